"""Runs a proposer that has no chat template. Its requests are few, so transformers' own loop will do."""

from typing import Any

import torch
from transformers import (
    GenerationConfig,
    PreTrainedModel,
)

from see_local.engines.local import EncodedRequest, LocalEngine
from see_local.engines.protocol import Steps
from see_local.engines.text.counting import Format
from see_local.engines.torch.model import release_memory
from see_local.program import Reply

JOBS_PER_STEP = 8


class InfillingEngine(LocalEngine):
    def __init__(self, model: PreTrainedModel, chat: Format, context: int) -> None:
        super().__init__(chat, context)
        self._model: Any = model

    def close(self) -> None:
        del self._model
        release_memory()

    def _steps(self, jobs: list[EncodedRequest]) -> Steps:
        waiting = list(jobs)
        while waiting:
            alike = [job for job in waiting if _sampling(job) == _sampling(waiting[0])][:JOBS_PER_STEP]
            waiting = [job for job in waiting if job not in alike]
            outputs = zip(alike, self._write(alike), strict=True)
            yield {job.place: self._ended(job, output) for job, output in outputs}

    @torch.inference_mode()
    def _write(self, jobs: list[EncodedRequest]) -> list[list[int]]:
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
        tokens = self._model.generate(
            torch.tensor(padded, device=self._model.device),
            attention_mask=torch.tensor(mask, device=self._model.device),
            generation_config=options,
        )
        written: list[list[int]] = tokens[:, 1 if self._model.config.is_encoder_decoder else width :].tolist()
        return written

    def _ended(self, job: EncodedRequest, output: list[int]) -> Reply:
        """The reply, without the padding that follows its end."""
        ends = [place for place, token in enumerate(output) if token in self.chat.end_tokens]
        return self._reply(job, output[: ends[0] + 1] if ends else output, cached=0)


def _sampling(job: EncodedRequest) -> tuple[float, int]:
    return job.request.temperature, job.request.max_tokens
