"""vLLM, in this process, driven a step at a time so that a batch can be watched and abandoned."""

import itertools
import json
import math
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from see_local.core.errors import EngineError
from see_local.core.settings import VLLM_ONLY, ModelSettings
from see_local.engines.local import Job, LocalEngine
from see_local.engines.protocol import Constraint, Reply, Steps, Usage
from see_local.engines.text.chat import ChatFormat

ENVIRONMENT = {
    # A child process would outlive a kill and keep the GPU.
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    # No usage reports, no downloads, and no address but loopback.
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "VLLM_USE_MODELSCOPE": "0",
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
    "FLASHINFER_NO_DOWNLOAD": "1",
    "VLLM_HAS_FLASHINFER_CUBIN": "1",  # Or it downloads kernels. Their users are switched off below.
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}

# Only whole blocks are cached, so each device gets the smallest that it supports.
# On a CPU, short steps keep the time limit tight, and compiling would cost more than it saves.
DEVICE_OPTIONS: dict[str, dict[str, Any]] = {
    "cuda": {"block_size": 16, "attention_config": {"use_trtllm_attention": False}},
    "cpu": {
        "block_size": 32,
        "enforce_eager": True,
        "max_num_batched_tokens": 512,
        "max_num_seqs": 128,
        "kv_cache_memory_bytes": 4 * 2**30,
    },
}

RUN_LENGTH = 8  # Of a continuation's tokens that one request reads.


@dataclass
class Reading:
    """A continuation's log-probabilities, by token, as they come in."""

    logprobs: dict[int, float] = field(default_factory=dict)
    cached: int = 0

    def take(self, job: Job, run: range, completion: Any, cached: int) -> range:
        """Keep the values up to where the model left the continuation, and return the rest of the run."""
        if run.start == 0:
            self.cached = cached
        for place, written, logprobs in zip(run, completion.token_ids, completion.logprobs, strict=False):
            self.logprobs[place] = logprobs[job.continuation[place]].logprob
            if written != job.continuation[place]:
                break
        return range(place + 1, run.stop)

    def reply(self, job: Job) -> Reply | None:
        if len(self.logprobs) < len(job.continuation):
            return None
        return Reply(usage=Usage(job.length, self.cached), logprob=math.fsum(self.logprobs.values()))


class VllmEngine(LocalEngine):
    def __init__(
        self, folder: Path, chat: ChatFormat, context: int, device: str, settings: ModelSettings
    ) -> None:
        super().__init__(chat, context)
        os.environ.update(ENVIRONMENT)
        from vllm import LLM

        chosen = settings.model_dump(include=set(VLLM_ONLY), exclude_none=True)
        self.llm = LLM(
            str(folder),
            dtype=settings.dtype,
            max_model_len=context,
            enable_prefix_caching=True,
            generation_config="vllm",
            # Left to choose, vLLM reads Mistral's own formats where a folder has them too.
            tokenizer_mode="hf",
            config_format="hf",
            load_format="safetensors",
            trust_remote_code=settings.trust_remote_code,
            use_tqdm_on_load=False,
            # The embedded engine's library, so that a constraint allows the same tokens on both.
            structured_outputs_config={"backend": "guidance"},
            **DEVICE_OPTIONS[device],
            **chosen,
        )
        self._engine = self.llm.llm_engine
        self._ids = map(str, itertools.count())
        # On a CPU, vLLM fails on a request that has its own seed and is read over several steps.
        self._seeds_each_request = device != "cpu"

    def close(self) -> None:
        from vllm.distributed import cleanup_dist_env_and_memory

        self._engine.engine_core.shutdown()
        del self._engine, self.llm
        cleanup_dist_env_and_memory()  # So that another model, or this one again, can be loaded.

    def forget(self) -> None:
        """Empty the prefix cache."""
        self.llm.reset_prefix_cache()

    def _steps(self, jobs: list[Job]) -> Steps:
        if not self._seeds_each_request:
            torch.manual_seed(sum(job.request.seed for job in jobs))
        pending: dict[str, tuple[Job, range]] = {}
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
                    elif reply := readings[job.place].reply(job):
                        finished[job.place] = reply
                yield finished
        except (GeneratorExit, EngineError):
            self._engine.abort_request(list(pending))
            raise

    def _submit(self, job: Job, run: range) -> str:
        """vLLM's own scoring reads nothing from the prefix cache. So a run of a continuation is decoded
        instead, from among its own tokens, with their log-probabilities reported at each step.
        """
        if job.wanted:
            return self._add(job.prompt, max_tokens=1, logprob_token_ids=list(job.wanted))
        if job.continuation:
            tokens = sorted(set(job.continuation[run.start : run.stop]))
            prompt = job.prompt + job.continuation[: run.start]
            return self._add(prompt, max_tokens=len(run), allowed_token_ids=tokens, logprob_token_ids=tokens)
        request = job.request
        return self._add(
            job.prompt,
            max_tokens=request.max_tokens,
            temperature=request.temperature,
            seed=request.seed if request.temperature and self._seeds_each_request else None,
            stop=list(request.stop),
            logprobs=0 if request.wants_logprob else None,
            stop_token_ids=sorted(self.chat.end_tokens),
            structured_outputs=_structured(request.constraint) if request.constraint else None,
        )

    def _add(self, tokens: tuple[int, ...], temperature: float = 0.0, **sampling: Any) -> str:
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        request_id = next(self._ids)
        sampling |= {"detokenize": bool(sampling.get("stop")), "output_kind": RequestOutputKind.FINAL_ONLY}
        parameters = SamplingParams(temperature=temperature, **sampling)
        self._engine.add_request(request_id, {"type": "token", "prompt_token_ids": list(tokens)}, parameters)
        return request_id


def _structured(constraint: Constraint) -> Any:
    from vllm.sampling_params import StructuredOutputsParams

    return StructuredOutputsParams(**{constraint.kind: json.loads(constraint.text)})
