"""The ways to run a model that `engines.py` compares. Each gets the same token ids."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from see_local.engines.launch.prepare import LocalLaunch
from see_local.engines.local import LocalEngine
from see_local.engines.text.chat import ChatFormat
from see_local.engines.torch.engine import TorchEngine
from see_local.engines.vllm import DEVICE_OPTIONS, ENVIRONMENT, VllmEngine
from see_local.program import Request

PLAIN_BATCH = 16

Answers = list[str] | list[float]


@dataclass(frozen=True)
class System:
    generate: Callable[[Sequence[Request]], list[str]]
    score: Callable[[Sequence[Request]], list[float]]
    forget: Callable[[], object] = lambda: None  # Empties the prefix cache.


def ours(engine: LocalEngine) -> System:
    assert isinstance(engine, TorchEngine | VllmEngine)
    return System(
        lambda requests: [reply.text for reply in engine.generate(requests)],
        lambda requests: [reply.logprob or 0.0 for reply in engine.score(requests)],
        engine.forget,
    )


def plain_transformers(launch: LocalLaunch) -> System:
    chat = ChatFormat.load(launch.folder)
    model = AutoModelForCausalLM.from_pretrained(launch.folder, dtype=launch.settings.dtype).to(launch.device)
    pad = min(chat.end_tokens)

    def batches(requests: Sequence[Request]) -> list[Sequence[Request]]:
        return [requests[start : start + PLAIN_BATCH] for start in range(0, len(requests), PLAIN_BATCH)]

    def padded(batch: Sequence[Request]) -> tuple[torch.Tensor, torch.Tensor]:
        rows = [chat.encode(request) + chat.encode_continuation(request) for request in batch]
        width = max(map(len, rows))
        ids = [(pad,) * (width - len(row)) + row for row in rows]
        mask = [[0] * (width - len(row)) + [1] * len(row) for row in rows]
        return torch.tensor(ids, device=launch.device), torch.tensor(mask, device=launch.device)

    def generate(batch: Sequence[Request]) -> list[str]:
        ids, mask = padded(batch)
        output = model.generate(
            ids,
            attention_mask=mask,
            do_sample=False,
            max_new_tokens=batch[0].max_tokens,
            eos_token_id=sorted(chat.end_tokens),
            pad_token_id=pad,
        )
        return [chat.decode(tokens) for tokens in output[:, ids.shape[1] :].tolist()]

    @torch.inference_mode()
    def score(batch: Sequence[Request]) -> list[float]:
        ids, mask = padded(batch)
        lengths = [len(chat.encode_continuation(request)) for request in batch]
        positions = (mask.cumsum(1) - 1).clamp(min=0)
        logits = model(
            ids, attention_mask=mask, position_ids=positions, logits_to_keep=max(lengths) + 1
        ).logits
        read = logits[:, :-1].float().log_softmax(-1).gather(-1, ids[:, -max(lengths) :, None])
        return [float(row[-length:].sum()) for row, length in zip(read, lengths, strict=True)]

    return System(
        lambda requests: [text for batch in batches(requests) for text in generate(batch)],
        lambda requests: [value for batch in batches(requests) for value in score(batch)],
    )


def vllm_without_cache(launch: LocalLaunch) -> System:
    os.environ.update(ENVIRONMENT)
    from vllm import LLM

    llm = LLM(
        str(launch.folder),
        dtype=launch.settings.dtype,
        max_model_len=launch.settings.max_model_len,
        enable_prefix_caching=False,
        **DEVICE_OPTIONS[launch.device],
    )
    return bare_vllm(llm, ChatFormat.load(launch.folder))


def bare_vllm(llm: Any, chat: Any) -> System:
    """`LLM.generate`, and vLLM's own way to score."""
    from vllm import SamplingParams

    def run(requests: Sequence[Request], **sampling: Any) -> list[Any]:
        prompts = [{"prompt_token_ids": [*chat.encode(r), *chat.encode_continuation(r)]} for r in requests]
        parameters = SamplingParams(temperature=0, detokenize=False, **sampling)
        return list(llm.generate(prompts, parameters, use_tqdm=False))

    def generate(requests: Sequence[Request]) -> list[str]:
        outputs = run(requests, max_tokens=requests[0].max_tokens, stop_token_ids=sorted(chat.end_tokens))
        return [chat.decode(output.outputs[0].token_ids) for output in outputs]

    def score(requests: Sequence[Request]) -> list[float]:
        return [
            sum(
                output.prompt_logprobs[place][token].logprob
                for place, token in enumerate(chat.encode_continuation(request), len(chat.encode(request)))
            )
            for request, output in zip(requests, run(requests, max_tokens=1, prompt_logprobs=0), strict=True)
        ]

    return System(generate, score, llm.reset_prefix_cache)
