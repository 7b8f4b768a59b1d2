"""The embedded engine: continuous batching over a decoder, with shared prefixes computed once."""

import itertools
from collections import deque
from dataclasses import replace

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from see_local.engines.failures import is_out_of_memory
from see_local.engines.local import EncodedRequest, LocalEngine
from see_local.engines.protocol import Steps
from see_local.engines.text.chat import ChatFormat
from see_local.engines.text.grammars import guide_factory
from see_local.engines.torch.decoders import Decoder
from see_local.engines.torch.drafts import EarlierReplies
from see_local.engines.torch.packed_attention import Pack, Span
from see_local.engines.torch.prefix_tree import PrefixTree, shared_length
from see_local.engines.torch.sequence import Sequence
from see_local.models.hardware import release_memory
from see_local.models.weights import head_width
from see_local.program import Reply, Usage

CPU_CACHE_BYTES = 2**30
GPU_CACHE_SHARE = 0.7  # Of the memory that the weights leave free.
# Enough to keep the hardware busy, and few enough to check the time limit often.
STEP_TOKENS = {"cpu": 256, "cuda": 2048}
STEP_COST = {"cpu": 24, "cuda": 256}  # What reading the weights costs a step, in tokens that take as long.
# Not cuDNN's, which makes a new plan for each shape. Ours change in every step.
ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
Work = list[tuple[Sequence, int]]  # Each sequence in a step, with how many of its tokens are computed.


class TorchEngine(LocalEngine):
    def __init__(self, model: Decoder, chat: ChatFormat, context: int, capacity: int = 0) -> None:
        super().__init__(chat, context)
        self._model = model
        self._step_tokens = STEP_TOKENS[model.device.type]
        self.tree = PrefixTree(max(context, capacity or _affordable_slots(model)))
        self._new_guide = guide_factory(chat, model.config.vocab_size)
        self._earlier = EarlierReplies()

    def close(self) -> None:
        del self._model, self.tree
        release_memory()

    def forget(self) -> None:
        """Empty the prefix cache, and drop the replies that drafts are taken from."""
        self.tree.clear()
        self._earlier = EarlierReplies()

    def _steps(self, jobs: list[EncodedRequest]) -> Steps:
        waiting = deque(jobs)
        running: list[Sequence] = []
        while waiting or running:
            try:
                work = self._schedule(running, waiting)
                logits, read = self._forward(work)
                likeliest = logits.max(-1).indices.tolist()  # On a CPU, argmax takes five times as long.
            except BaseException as error:
                self.tree.clear()  # It names slots that were never written.
                if not (is_out_of_memory(error) and self._shrink()):
                    raise
                waiting.extendleft(sequence.job for sequence in reversed(running))
                running = []
                continue
            finished = {
                sequence.job.place: reply
                for (sequence, _), rows in zip(work, read, strict=True)
                if likeliest[rows] and (reply := self._advance(sequence, logits[rows], likeliest[rows]))
            }
            running = [sequence for sequence in running if sequence.job.place not in finished]
            yield finished

    def _shrink(self) -> bool:
        """Halve the step and the cache, if either can be."""
        if self._step_tokens == 1 and self.tree.capacity == self.context:
            return False
        self._step_tokens = max(1, self._step_tokens // 2)
        self.tree = PrefixTree(max(self.context, self.tree.capacity // 2))
        return True

    def _schedule(self, running: list[Sequence], waiting: deque[EncodedRequest]) -> Work:
        """Fill a step with the running sequences' next tokens, then with new jobs, and then with drafts."""
        self.tree.begin_step()
        for sequence in running:
            self.tree.pin(sequence.path)
        work: Work = []
        room = self._step_tokens
        while room and (len(work) < len(running) or (waiting and self._admit(waiting, running))):
            sequence = running[len(work)]
            tokens = sequence.tokens[len(sequence.path) : len(sequence.path) + room]
            self.tree.extend(sequence.path, tokens)
            work.append((sequence, len(tokens)))
            room -= len(tokens)
        # After n tokens that match, the next k are right about (n / (n + k))² of the time. A draft goes on
        # while that chance is above the share of this step's cost that its tokens make up.
        reach = (1 + STEP_COST[self._model.device.type] / (self._step_tokens - room)) ** 0.5 - 1
        for place, (sequence, new) in enumerate(work):
            sequence.draft = sequence.drafted(reach, most=room // (len(work) - place))
            self.tree.extend(sequence.path, sequence.draft)
            work[place] = sequence, new + len(sequence.draft)
            room -= len(sequence.draft)
        return work

    def _admit(self, waiting: deque[EncodedRequest], running: list[Sequence]) -> bool:
        """Start the next job, if the cache has room to finish it and all the running jobs."""
        job = waiting[0]
        prompt = job.prompt[:-1]  # The last token is always computed, for its logits.
        # Jobs are sorted, so the one before has most of the path.
        known = running[-1].path[: shared_length(prompt, running[-1].job.prompt)] if running else ()
        path = self.tree.match(prompt[len(known) :], known)
        self.tree.pin(path)
        promised = sum(sequence.job.length - len(sequence.path) for sequence in running)
        if promised + job.length - len(path) > self.tree.unpinned:
            return False
        guide = self._new_guide(job.request.constraint) if job.request.constraint else None
        tokens, drafter = [*job.prompt, *job.continuation[:-1]], self._earlier.drafter(job)
        running.append(Sequence(waiting.popleft(), tokens, path, len(path), guide, drafter))
        return True

    @torch.inference_mode()
    def _forward(self, work: Work) -> tuple[torch.Tensor, list[slice]]:
        """The step's logits, and each sequence's rows: those that predict its continuation or next token."""
        tokens: list[int] = []
        positions: list[int] = []
        read: list[int] = []
        ends = [0]
        for sequence, new in work:
            end = len(sequence.path)
            tokens += (sequence.tokens[end - new : end] + sequence.draft)[:new]
            positions += range(end - new, end)
            known = sequence.job.prompt if sequence.job.continuation else sequence.tokens
            read += range(len(tokens) - min(new, end - len(known) + 1), len(tokens))
            ends.append(len(read))
        device = self._model.device
        pack = Pack([Span(sequence.path, new) for sequence, new in work], self.tree, device)
        inputs = torch.tensor(tokens + positions + read, device=device)  # One copy to a GPU, and not three.
        ids, places, rows = inputs.split([len(tokens), len(tokens), len(read)])
        with sdpa_kernel(ATTENTION_KERNELS):
            logits = self._model(ids, places, rows, pack)
        return logits, list(itertools.starmap(slice, itertools.pairwise(ends)))

    def _advance(self, sequence: Sequence, logits: torch.Tensor, likeliest: list[int]) -> Reply | None:
        job = sequence.job
        if job.wanted:
            logprobs = logits[0].log_softmax(-1, torch.float32)[list(job.wanted)].tolist()
            return Reply(usage=Usage(len(job.prompt), sequence.cached), logprobs=logprobs)
        if not job.continuation:
            return self._write(sequence, logits, likeliest)
        targets = list(job.continuation[len(sequence.logprobs) :][: len(logits)])
        sequence.logprobs += logits.log_softmax(-1, torch.float32)[range(len(targets)), targets].tolist()
        if len(sequence.logprobs) < len(job.continuation):
            return None
        return Reply(usage=Usage(job.length, sequence.cached), logprob=sum(sequence.logprobs))

    def _write(self, sequence: Sequence, logits: torch.Tensor, likeliest: list[int]) -> Reply | None:
        """Choose a token, and go on choosing for as long as the draft has been right."""
        job, tokens, start = sequence.job, sequence.tokens, len(sequence.tokens)
        while (written := tokens[start:]) == sequence.draft[: len(written)]:
            sequence.choose(logits[len(written)], likeliest[len(written)])
            is_whole = bool(sequence.guide and sequence.guide.matcher.is_stopped())
            has_ended = is_whole or len(tokens) == job.length or tokens[-1] in self.chat.end_tokens
            if has_ended or job.request.stop:
                reply = self._reply(job, tokens[len(job.prompt) :], sequence.cached)
                if has_ended or reply.finish == "stop":
                    self._earlier.keep(job, tokens[len(job.prompt) :])
                    logprob = sum(sequence.logprobs) if sequence.logprobs else None
                    return replace(reply, logprob=logprob, finish="stop" if is_whole else reply.finish)
        del sequence.path[start + shared_length(written, sequence.draft) :]
        return None


def _affordable_slots(model: Decoder) -> int:
    config = model.config
    width = head_width(config)
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    slot_bytes = 2 * config.num_hidden_layers * heads * width * model.dtype.itemsize
    on_gpu = model.device.type == "cuda"
    spare = torch.cuda.mem_get_info(model.device)[0] * GPU_CACHE_SHARE if on_gpu else CPU_CACHE_BYTES
    return int(min(spare // slot_bytes, 2**18))
