"""The embedded engine: continuous batching over a transformers model, with shared prefixes computed once."""

import itertools
from collections import deque
from dataclasses import dataclass, field, replace

import torch
from transformers import AttentionInterface, PreTrainedModel

from see_local.engines.failures import is_out_of_memory
from see_local.engines.local import EncodedRequest, LocalEngine
from see_local.engines.protocol import Steps
from see_local.engines.text.chat import ChatFormat
from see_local.engines.text.grammars import Guide, guide_factory
from see_local.engines.torch.model import release_memory
from see_local.engines.torch.packed_attention import Pack, PrefixTree, Span, packed_attention
from see_local.program import InputError, Reply, Usage
from see_local.program.server.tokens import common_length

CPU_CACHE_BYTES = 2**30
GPU_CACHE_SHARE = 0.7  # Of the memory that the weights leave free.
# Enough to keep the hardware busy, and few enough to check the time limit often.
STEP_TOKENS = {"cpu": 256, "cuda": 2048}
# A step this small is bound by reading the weights, so speculative tokens (guesses) can fill it for free.
FREE_TOKENS = {"cpu": 24, "cuda": 128}
Work = list[tuple["Sequence", int]]  # Each sequence in a step, with how many of its tokens are computed.
NGRAM_SIZES = (9, 5, 3, 2)  # Of the latest tokens, which are looked up. A longer match allows a longer guess.


@dataclass
class Sequence:
    """A job in progress.

    The first `len(path)` of its tokens and then its guess are computed, or will be in this step.
    """

    job: EncodedRequest
    tokens: list[int]
    path: list[int]
    cached: int
    guide: Guide | None
    generator: torch.Generator = field(default_factory=torch.Generator)
    logprobs: list[float] = field(default_factory=list)
    guess: list[int] = field(default_factory=list)

    def choose(self, logits: torch.Tensor) -> None:
        if self.guide:
            forbidden = torch.from_numpy(self.guide.forbidden()).to(logits.device)
            logits = logits.masked_fill(forbidden, -torch.inf)
        if temperature := self.job.request.temperature:
            chances = (logits / temperature).softmax(-1).cpu()
            self.tokens.append(int(torch.multinomial(chances, 1, generator=self.generator)))
        else:
            self.tokens.append(int(logits.argmax()))
        if self.job.request.wants_logprob:
            self.logprobs.append(float(logits.log_softmax(-1)[self.tokens[-1]]))
        if self.guide:  # Forced tokens, such as a JSON key's, are computed together in the next step.
            self.tokens += self.guide.take(self.tokens[-1], self.job.length - len(self.tokens))

    def guessed(self, most: int) -> list[int]:
        """What followed the latest tokens when they last occurred. Replies copy much from their prompts."""
        most = min(most, self.job.length - len(self.tokens) - 1)
        if most <= 0 or self.job.continuation or len(self.path) < len(self.tokens):
            return []
        text = "".join(map(chr, self.tokens))  # A string can be searched quickly.
        for size in NGRAM_SIZES:
            if (found := text.rfind(text[-size:], 0, -1)) >= 0:
                return self.tokens[found + size :][: min(most, size - 1)]
        return []


class TorchEngine(LocalEngine):
    def __init__(self, model: PreTrainedModel, chat: ChatFormat, context: int, capacity: int = 0) -> None:
        super().__init__(chat, context)
        kinds = set(getattr(model.config.get_text_config(), "layer_types", None) or ())
        has_other_layers = kinds - {"full_attention", "sliding_attention"} or model.config.is_encoder_decoder
        if has_other_layers or not model.is_backend_compatible():
            raise InputError(f"The embedded engine can't run {type(model).__name__}. Use --engine vllm.")
        AttentionInterface.register("see_local_packed", packed_attention)
        model.set_attn_implementation("see_local_packed")
        self._model = model
        self._step_tokens = STEP_TOKENS[model.device.type]
        self.tree = PrefixTree(max(context, capacity or _affordable_slots(model)))
        self._new_guide = guide_factory(chat, model.config.get_text_config().vocab_size)

    def close(self) -> None:
        del self._model, self.tree
        release_memory()

    def forget(self) -> None:
        """Empty the prefix cache."""
        self.tree.clear()

    def _steps(self, jobs: list[EncodedRequest]) -> Steps:
        waiting = deque(jobs)
        running: list[Sequence] = []
        while waiting or running:
            try:
                work = self._schedule(running, waiting)
                logits = self._forward(work)
            except BaseException as error:
                self.tree.clear()  # It names slots that were never written.
                if not (is_out_of_memory(error) and self._shrink()):
                    raise
                waiting.extendleft(sequence.job for sequence in reversed(running))
                running = []
                continue
            finished = {
                sequence.job.place: reply
                for (sequence, _), rows in zip(work, logits, strict=True)
                if len(rows) and (reply := self._advance(sequence, rows))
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
        """Fill a step with the running sequences' next tokens, then with new jobs, and then with guesses."""
        self.tree.begin_step()
        for sequence in running:
            self.tree.pin(sequence.path)
        work: Work = []
        room = self._step_tokens
        while room and (len(work) < len(running) or (waiting and self._admit(waiting, running))):
            sequence = running[len(work)]
            tokens = sequence.tokens[len(sequence.path) :][:room]
            self.tree.extend(sequence.path, tokens)
            work.append((sequence, len(tokens)))
            room -= len(tokens)
        spare = min(room, FREE_TOKENS[self._model.device.type] - (self._step_tokens - room))
        for place, (sequence, new) in enumerate(work):
            sequence.guess = sequence.guessed(most=-(-spare // (len(work) - place)))
            self.tree.extend(sequence.path, sequence.guess)
            work[place] = sequence, new + len(sequence.guess)
            spare -= len(sequence.guess)
        return work

    def _admit(self, waiting: deque[EncodedRequest], running: list[Sequence]) -> bool:
        """Start the next job, if the cache has room to finish it and all the running jobs."""
        job = waiting[0]
        path = self.tree.match(job.prompt[:-1])  # The last token is always computed, for its logits.
        self.tree.pin(path)
        promised = sum(sequence.job.length - len(sequence.path) for sequence in running)
        if promised + job.length - len(path) > self.tree.unpinned:
            return False
        guide = self._new_guide(job.request.constraint) if job.request.constraint else None
        tokens = [*job.prompt, *job.continuation[:-1]]
        running.append(Sequence(waiting.popleft(), tokens, path, len(path), guide))
        running[-1].generator.manual_seed(job.request.seed)
        return True

    @torch.inference_mode()
    def _forward(self, work: Work) -> tuple[torch.Tensor, ...]:
        """Compute the step. A sequence gets the logits that predict its continuation, or its next token."""
        tokens: list[int] = []
        positions: list[int] = []
        read: list[range] = []
        for sequence, new in work:
            end = len(sequence.path)
            tokens += (sequence.tokens[end - new : end] + sequence.guess)[:new]
            positions += range(end - new, end)
            known = sequence.job.prompt if sequence.job.continuation else sequence.tokens
            wanted = min(new, max(0, end - len(known) + 1))
            read.append(range(len(tokens) - wanted, len(tokens)))
        device = self._model.device
        spans = [Span(sequence.path, new) for sequence, new in work]
        output = self._model(
            input_ids=torch.tensor([tokens], device=device),
            position_ids=torch.tensor([positions], device=device),
            logits_to_keep=torch.tensor(list(itertools.chain(*read)), dtype=torch.long, device=device),
            use_cache=False,
            pack=Pack(spans, self.tree, device),
        )
        return tuple(output.logits[0].split([len(rows) for rows in read]))

    def _advance(self, sequence: Sequence, logits: torch.Tensor) -> Reply | None:
        job, logits = sequence.job, logits.float()
        if job.wanted:
            logprobs = logits[0].log_softmax(-1)[list(job.wanted)].tolist()
            return Reply(usage=Usage(len(job.prompt), sequence.cached), logprobs=logprobs)
        if not job.continuation:
            return self._write(sequence, logits)
        targets = list(job.continuation[len(sequence.logprobs) :][: len(logits)])
        sequence.logprobs += logits.log_softmax(-1)[range(len(targets)), targets].tolist()
        if len(sequence.logprobs) < len(job.continuation):
            return None
        return Reply(usage=Usage(job.length, sequence.cached), logprob=sum(sequence.logprobs))

    def _write(self, sequence: Sequence, logits: torch.Tensor) -> Reply | None:
        """Choose a token, and go on choosing for as long as the guess has been right."""
        job, start = sequence.job, len(sequence.tokens)
        while (written := sequence.tokens[start:]) == sequence.guess[: len(written)]:
            sequence.choose(logits[len(written)])
            reply = self._reply(job, sequence.tokens[len(job.prompt) :], sequence.cached)
            if sequence.logprobs:
                reply = replace(reply, logprob=sum(sequence.logprobs))
            if sequence.guide and sequence.guide.matcher.is_stopped():
                return replace(reply, finish="stop")
            if reply.finish == "stop" or reply.usage.output_tokens == job.request.max_tokens:
                return reply
        del sequence.path[start + common_length(written, sequence.guess) :]
        return None


def _affordable_slots(model: PreTrainedModel) -> int:
    config = model.config.get_text_config()
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    slot_bytes = 2 * config.num_hidden_layers * heads * width * model.dtype.itemsize
    on_gpu = model.device.type == "cuda"
    spare = torch.cuda.mem_get_info(model.device)[0] * GPU_CACHE_SHARE if on_gpu else CPU_CACHE_BYTES
    return int(min(spare // slot_bytes, 2**18))
