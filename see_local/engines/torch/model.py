"""A transformers model: loading it, laying out its weights for a CPU, and giving its memory back."""

import gc
import platform
from collections.abc import Sequence
from pathlib import Path

import torch
import transformers
from torch import nn
from transformers import PreTrainedModel

from see_local.engines.failures import explained_failures
from see_local.engines.text.chat import ChatFormat
from see_local.models.hardware import fit_threads_to_quota
from see_local.models.weights import from_folder, load_config
from see_local.program import Request

TYPICAL_TOKENS = 64


def load_model(folder: Path, device: str, dtype: str, trusted: bool) -> PreTrainedModel:
    fit_threads_to_quota()
    config = load_config(folder, trusted)
    kind: type = transformers.AutoModelForCausalLM
    if config.is_encoder_decoder:
        kind = transformers.AutoModelForSeq2SeqLM
        dtype = "float32" if dtype == "float16" else dtype  # T5's activations overflow it.
    elif hasattr(config, "vision_config") and type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        # Some chat models, such as Mistral Small 3.1, exist only inside a multimodal one.
        kind = transformers.AutoModelForImageTextToText
    model: PreTrainedModel = from_folder(kind, folder, trusted, dtype=dtype, use_safetensors=True).to(device)
    return model


def load_prepacked(folder: Path, device: str, dtype: str, trusted: bool) -> PreTrainedModel:
    """On an x86 CPU, the weights are laid out for oneDNN once, and not on every call.

    This about halves the time of a step that holds only a few tokens, as every decoding step does.
    """
    model = load_model(folder, device, dtype, trusted)
    if device == "cpu" and platform.machine() in {"x86_64", "AMD64"} and torch.backends.mkldnn.is_available():
        _prepack(model)
    return model


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


@explained_failures()
@torch.inference_mode()
def plain_logprobs(
    folder: Path, device: str, dtype: str, trusted: bool, requests: Sequence[Request]
) -> list[list[float]]:
    """Of each token of each continuation, with no cache and no batches. The model is then released."""
    chat, model, found = ChatFormat.load(folder, trusted), load_model(folder, device, dtype, trusted), []
    for request in requests:
        prompt, continuation = chat.encode(request), chat.encode_continuation(request)
        tokens = torch.tensor([prompt + continuation], device=device)
        logits = model(input_ids=tokens, use_cache=False).logits[0, len(prompt) - 1 : -1].float()
        found.append(logits.log_softmax(-1)[range(len(continuation)), list(continuation)].tolist())
    del model
    release_memory()
    return found


class PrepackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), TYPICAL_TOKENS)
        self.bias = linear.bias

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        if not states.numel():  # The output head, in a step that only reads prompts.
            return states.new_empty(*states.shape[:-1], self.packed.shape[0])
        linear = torch.ops.mkldnn._linear_pointwise
        result: torch.Tensor = linear(states, self.packed, self.bias, "none", [], "")
        return result


def _prepack(model: nn.Module) -> None:
    """Swap the model's linear layers in place, one at a time, so that the weights are never held twice."""
    for name, child in model.named_children():
        if type(child) is nn.Linear:
            setattr(model, name, PrepackedLinear(child))
        else:
            _prepack(child)
