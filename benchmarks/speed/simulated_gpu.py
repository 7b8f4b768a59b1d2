"""A simulated engine, with the costs of Llama 3 8B under vLLM on an H100. No model runs.

The costs are worked out from published figures. vLLM's own time on the CPU is left out.
"""

import itertools
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass

from see_local.engines.local import EncodedRequest, LocalEngine
from see_local.engines.protocol import Steps
from see_local.engines.text.chat import ChatFormat
from see_local.program import Reply, Usage

# NVIDIA's data sheet for the H100 SXM, each with the share of it that we assume is reached.
FLOPS, BANDWIDTH, MEMORY = 989e12 * 0.6, 3.35e12 * 0.8, 80e9 * 0.9
# Llama 3 8B in 16 bits: 32 layers of width 4,096, with 8 key heads of width 128.
WEIGHT_BYTES, CACHE_BYTES = 16.06e9, 2 * 32 * 8 * 128 * 2
TOKEN_FLOPS, ATTENTION_FLOPS = 2 * 6.98e9, 4 * 32 * 4096  # The second is for each token that is attended to.
# vLLM's limits on such a GPU, and the block that see-local asks for.
STEP_TOKENS, STEP_SEQUENCES, BLOCK = 16_384, 1024, 16
ROW_BLOCKS = 12  # A prompt that differs from the last one only in these is not looked up.

PREFILL_RATE = FLOPS / TOKEN_FLOPS
LEAST_STEP_SECONDS = WEIGHT_BYTES / BANDWIDTH
CACHE_BLOCKS = int((MEMORY - WEIGHT_BYTES) / CACHE_BYTES / BLOCK)


@dataclass
class Running:
    job: EncodedRequest
    output: list[int]
    cached: int
    done: int  # Tokens whose keys and values are there.


class SimulatedGpu(LocalEngine):
    """A search's clock gets the simulated time in place of the time that simulating takes."""

    def __init__(
        self, chat: ChatFormat, reply: Callable[[EncodedRequest], list[int]], step_tokens: int
    ) -> None:
        super().__init__(chat, context=8192)
        self.busy_seconds = self.full_seconds = 0.0  # A step is full if arithmetic bounds it, and not memory.
        self.prompt_tokens = 0  # That were computed.
        self._write, self._step_tokens = reply, step_tokens
        self._blocks: OrderedDict[int, None] = OrderedDict()
        self._last: tuple[int, ...] = ()

    def close(self) -> None:
        """It holds no model."""

    def _steps(self, jobs: list[EncodedRequest]) -> Steps:
        waiting, running = deque(jobs), list[Running]()
        while waiting or running:
            began = time.monotonic()
            seconds = self._step(waiting, running)
            finished = [each for each in running if each.done >= len(each.job.prompt) + len(each.output) - 1]
            running = [each for each in running if each.done < len(each.job.prompt) + len(each.output) - 1]
            self.idle_seconds += time.monotonic() - began - seconds
            yield {each.job.place: self._reply(each.job, each.output, each.cached) for each in finished}

    def _reply(self, job: EncodedRequest, output: list[int], cached: int) -> Reply:
        if not job.wanted:
            return super()._reply(job, output, cached)
        logprobs = [-0.1 if token in output else -3.0 for token in job.wanted]
        return Reply(usage=Usage(len(job.prompt), cached), logprobs=logprobs)

    def _step(self, waiting: deque[EncodedRequest], running: list[Running]) -> float:
        room, place, flops, own_tokens = self._step_tokens, 0, 0.0, 0
        while room and (place < len(running) or (waiting and place < STEP_SEQUENCES)):
            if place == len(running):
                job = waiting.popleft()
                running.append(Running(job, self._write(job), cached := self._cached(job.prompt), cached))
            each, place = running[place], place + 1
            unread = max(0, len(each.job.prompt) - each.done)
            new = min(room, unread or 1)
            flops += new * (TOKEN_FLOPS + ATTENTION_FLOPS * (each.done + new / 2))
            self.prompt_tokens += min(new, unread)
            each.done, room = each.done + new, room - new
            own_tokens += each.done - each.cached  # A shared prefix is read from memory once in a step.
        arithmetic, reading = flops / FLOPS, LEAST_STEP_SECONDS + own_tokens * CACHE_BYTES / BANDWIDTH
        self.busy_seconds += max(arithmetic, reading)
        self.full_seconds += arithmetic if arithmetic >= reading else 0
        return max(arithmetic, reading)

    def _cached(self, prompt: tuple[int, ...]) -> int:
        """Whole blocks are kept, and the least recently used go first."""
        last, self._last = self._last, prompt
        ends = range(max(0, len(prompt) // BLOCK - ROW_BLOCKS) * BLOCK, len(prompt), BLOCK)
        alike = itertools.takewhile(lambda end: prompt[ends[0] : end] == last[ends[0] : end], ends)
        shared = max(alike)
        if shared == ends[0] or prompt[: ends[0]] != last[: ends[0]]:  # It is not just another row.
            key, shared = 0, 0
            for end in range(BLOCK, len(prompt), BLOCK):
                key = hash((key, prompt[end - BLOCK : end]))
                shared += BLOCK * (shared == end - BLOCK and key in self._blocks)
                self._blocks[key] = self._blocks.pop(key, None)
            while len(self._blocks) > CACHE_BLOCKS:
                self._blocks.popitem(last=False)
        return min(shared, len(prompt) - 1) // BLOCK * BLOCK
