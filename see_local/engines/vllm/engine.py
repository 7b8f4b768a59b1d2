"""vLLM, in this process, driven a step at a time so that a batch can be watched and abandoned."""

import copy
import itertools
import json
import math
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from see_local.core.settings import ModelSettings
from see_local.engines.local import EncodedRequest, LocalEngine
from see_local.engines.protocol import Steps
from see_local.engines.text.chat import ChatFormat
from see_local.engines.vllm.options import arguments_for, check_options, set_environment
from see_local.models.hardware import Hardware
from see_local.program import EngineError, Reply, Usage

RUN_LENGTH = 8  # Of a continuation's tokens that one request reads.


@dataclass
class Reading:
    """A continuation's log-probabilities, by token, as they come in."""

    logprobs: dict[int, float] = field(default_factory=dict)
    cached: int = 0

    def take(self, job: EncodedRequest, run: range, completion: Any, cached: int) -> range:
        """Keep the values up to where the model left the continuation, and return the rest of the run."""
        if run.start == 0:
            self.cached = cached
        for place, written, logprobs in zip(run, completion.token_ids, completion.logprobs, strict=False):
            self.logprobs[place] = logprobs[job.continuation[place]].logprob
            if written != job.continuation[place]:
                break
        return range(place + 1, run.stop)


class VllmEngine(LocalEngine):
    def __init__(
        self, folder: Path, chat: ChatFormat, context: int, hardware: Hardware, settings: ModelSettings
    ) -> None:
        super().__init__(chat, context)
        set_environment()
        from vllm import LLM, EngineArgs

        check_options(settings, [each.name for each in fields(EngineArgs)])
        self._tokenizer_folder = _saved_for_vllm(chat)
        arguments = {"tokenizer": self._tokenizer_folder.name} | arguments_for(settings, context, hardware)
        self.llm = LLM(str(folder), **arguments)
        self._engine = self.llm.llm_engine
        self._ids = map(str, itertools.count())
        # On a CPU, vLLM fails on a request that has its own seed and is read over several steps.
        self._seeds_each_request = hardware.has_gpu

    def close(self) -> None:
        from vllm.distributed import cleanup_dist_env_and_memory

        self._engine.engine_core.shutdown()
        del self._engine, self.llm
        self._tokenizer_folder.cleanup()
        cleanup_dist_env_and_memory()  # So that another model, or this one again, can be loaded.

    def forget(self) -> None:
        """Empty the prefix cache."""
        self.llm.reset_prefix_cache()

    def _steps(self, jobs: list[EncodedRequest]) -> Steps:
        if not self._seeds_each_request:
            torch.manual_seed(sum(job.request.seed for job in jobs))
        pending: dict[str, tuple[EncodedRequest, range]] = {}
        readings = {job.place: Reading() for job in jobs if job.continuation}
        try:
            for job in jobs:
                places = range(len(job.continuation))
                for run in [places[start : start + RUN_LENGTH] for start in places[::RUN_LENGTH]] or [places]:
                    pending[self._submit(job, run)] = job, run
            while pending:
                finished = {}
                for output in self._engine.step():
                    job, run = pending.pop(output.request_id)
                    completion, cached = output.outputs[0], output.num_cached_tokens or 0
                    if completion.finish_reason not in {"stop", "length"}:
                        raise EngineError(f"vLLM ended a request with {completion.finish_reason!r}.")
                    if job.wanted:
                        logprobs = [completion.logprobs[0][token].logprob for token in job.wanted]
                        finished[job.place] = Reply(usage=Usage(len(job.prompt), cached), logprobs=logprobs)
                    elif not job.continuation:
                        written = self._reply(job, list(completion.token_ids), cached)
                        finished[job.place] = replace(written, logprob=completion.cumulative_logprob)
                    elif rest := readings[job.place].take(job, run, completion, cached):
                        pending[self._submit(job, rest)] = job, rest
                    elif len((reading := readings[job.place]).logprobs) == len(job.continuation):
                        logprob = math.fsum(reading.logprobs.values())
                        finished[job.place] = Reply(usage=Usage(job.length, reading.cached), logprob=logprob)
                yield finished
        except (GeneratorExit, EngineError):
            self._engine.abort_request(list(pending))
            raise

    def _submit(self, job: EncodedRequest, run: range) -> str:
        """vLLM's own scoring reads nothing from the prefix cache. So a run of a continuation is decoded
        instead, from among its own tokens, with their log-probabilities reported at each step.
        """
        if job.wanted:
            return self._add(job.prompt, max_tokens=1, logprob_token_ids=list(job.wanted))
        if job.continuation:
            tokens = sorted(set(job.continuation[run.start : run.stop]))
            prompt = job.prompt + job.continuation[: run.start]
            return self._add(prompt, max_tokens=len(run), allowed_token_ids=tokens, logprob_token_ids=tokens)
        from vllm.sampling_params import StructuredOutputsParams

        request = job.request
        grammar = request.constraint and {request.constraint.kind: json.loads(request.constraint.text)}
        return self._add(
            job.prompt,
            max_tokens=request.max_tokens,
            temperature=request.temperature,
            seed=request.seed if request.temperature and self._seeds_each_request else None,
            stop=list(request.stop),
            logprobs=0 if request.wants_logprob else None,
            stop_token_ids=sorted(self.chat.end_tokens),
            structured_outputs=StructuredOutputsParams(**grammar) if grammar else None,
        )

    def _add(self, tokens: tuple[int, ...], temperature: float = 0.0, **sampling: Any) -> str:
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        request_id = next(self._ids)
        sampling |= {"detokenize": bool(sampling.get("stop")), "output_kind": RequestOutputKind.FINAL_ONLY}
        parameters = SamplingParams(temperature=temperature, **sampling)
        self._engine.add_request(request_id, {"type": "token", "prompt_token_ids": list(tokens)}, parameters)
        return request_id


def _saved_for_vllm(chat: ChatFormat) -> TemporaryDirectory[str]:
    """Our tokenizer, with the end of turn as its EOS: vLLM lets no other token end a constrained reply."""
    folder, tokenizer = TemporaryDirectory(prefix="see-local-"), copy.deepcopy(chat.tokenizer)
    if (end := chat.end_of_turn) is not None:
        tokenizer.eos_token = tokenizer.convert_ids_to_tokens(end)
    tokenizer.save_pretrained(folder.name)
    return folder
