"""A transformers model: loading it, laying out its weights for a CPU, running it plainly, releasing it."""

import gc
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn
from transformers import GenerationConfig, PreTrainedModel

from see_local.engines.failures import explained_failures
from see_local.engines.local import EncodedRequest, LocalEngine
from see_local.engines.protocol import Steps
from see_local.engines.text.chat import ChatFormat, Format
from see_local.models.hardware import fit_threads_to_quota
from see_local.models.weights import from_folder, load_config
from see_local.program import Reply, Request

TYPICAL_TOKENS = 64
JOBS_PER_STEP = 8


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
        for parent in model.modules():  # Swapped one at a time, so weights are never held twice.
            for name, child in parent.named_children():
                if type(child) is nn.Linear:
                    setattr(parent, name, PrepackedLinear(child))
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


class InfillingEngine(LocalEngine):
    """Runs a proposer that has no chat template. Its requests are few, so transformers' own loop will do."""

    def __init__(self, model: PreTrainedModel, chat: Format, context: int) -> None:
        super().__init__(chat, context)
        self._model: Any = model

    def close(self) -> None:
        del self._model
        release_memory()

    def _steps(self, jobs: list[EncodedRequest]) -> Steps:
        while jobs:
            alike = [job for job in jobs if _sampling(job) == _sampling(jobs[0])][:JOBS_PER_STEP]
            jobs = [job for job in jobs if job not in alike]
            yield self._write(alike)

    @torch.inference_mode()
    def _write(self, jobs: list[EncodedRequest]) -> dict[int, Reply]:
        temperature, max_tokens = _sampling(jobs[0])
        width, pad = max(len(job.prompt) for job in jobs), min(self.chat.end_tokens)
        padded = [(pad,) * (width - len(job.prompt)) + job.prompt for job in jobs]
        mask = [[0] * (width - len(job.prompt)) + [1] * len(job.prompt) for job in jobs]
        torch.manual_seed(sum(job.request.seed for job in jobs))
        options = GenerationConfig(
            max_new_tokens=max_tokens,
            do_sample=bool(temperature),
            temperature=temperature or None,
            eos_token_id=sorted(self.chat.end_tokens),
            pad_token_id=pad,
            decoder_start_token_id=self._model.generation_config.decoder_start_token_id,
        )
        inputs, attended = torch.tensor([padded, mask], device=self._model.device)
        tokens = self._model.generate(inputs, attention_mask=attended, generation_config=options)
        written = tokens[:, 1 if self._model.config.is_encoder_decoder else width :].tolist()
        replies = {}
        for job, output in zip(jobs, written, strict=True):
            ends = (place + 1 for place, token in enumerate(output) if token in self.chat.end_tokens)
            replies[job.place] = self._reply(job, output[: next(ends, None)], cached=0)  # Without padding.
        return replies


def _sampling(job: EncodedRequest) -> tuple[float, int]:
    return job.request.temperature, job.request.max_tokens
