"""A model as transformers loads and runs it, with no cache and no batches."""

import gc
from collections.abc import Sequence
from pathlib import Path

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    PreTrainedModel,
)

from see_local.engines.failures import explained_failures
from see_local.engines.text.chat import ChatFormat
from see_local.models.hardware import fit_threads_to_quota
from see_local.models.weights import from_folder
from see_local.program import Request


def load_model(folder: Path, device: str, dtype: str, trusted: bool) -> PreTrainedModel:
    """Some chat models, such as Mistral Small 3.1, exist only inside a multimodal one."""
    fit_threads_to_quota()
    config = from_folder(AutoConfig, folder, trusted)
    is_wrapped = hasattr(config, "vision_config") and type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING
    kind = AutoModelForImageTextToText if is_wrapped else AutoModelForCausalLM
    model: PreTrainedModel = from_folder(kind, folder, trusted, dtype=dtype, use_safetensors=True).to(device)
    return model


@explained_failures()
@torch.inference_mode()
def plain_logprobs(
    folder: Path, device: str, dtype: str, trusted: bool, requests: Sequence[Request]
) -> list[list[float]]:
    """Of each token of each request's continuation. The model's memory is given back afterwards."""
    chat, model, found = ChatFormat.load(folder, trusted), load_model(folder, device, dtype, trusted), []
    for request in requests:
        prompt, continuation = chat.encode(request), chat.encode_continuation(request)
        tokens = torch.tensor([prompt + continuation], device=device)
        logits = model(input_ids=tokens, use_cache=False).logits[0, len(prompt) - 1 : -1].float()
        found.append(logits.log_softmax(-1)[range(len(continuation)), list(continuation)].tolist())
    del model
    gc.collect()
    torch.cuda.empty_cache()
    return found
