"""What the embedded engine runs: our forward pass for a model like Llama, and transformers' for others."""

from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from see_local.engines.torch.checkpoint import Checkpoint
from see_local.engines.torch.llama import Llama, is_like_llama
from see_local.engines.torch.packed_attention import Pack
from see_local.models.hardware import fit_threads_to_quota
from see_local.models.weights import load_config


class Decoder(Protocol):
    config: Any
    device: torch.device
    dtype: torch.dtype

    def __call__(self, tokens: Tensor, positions: Tensor, read: Tensor, pack: Pack, /) -> Tensor:
        """Compute one step's tokens, and give the logits of those at the places `read`."""


def load_decoder(folder: Path, device: str, dtype: str, trusted: bool, context: int, int8: bool) -> Decoder:
    fit_threads_to_quota()
    config = load_config(folder, trusted)
    checkpoint = Checkpoint(folder, torch.device(device), getattr(torch, dtype), int8)
    if is_like_llama(config, checkpoint):
        return Llama(config, checkpoint)
    from see_local.engines.torch.model import TransformersDecoder, load_model  # It takes seconds to import.

    # In their stored type, weights stay mapped from their files until their layer is quantized.
    model = load_model(folder, device, "auto" if int8 else dtype, trusted, context)
    return TransformersDecoder(model, checkpoint.dtype, int8)
