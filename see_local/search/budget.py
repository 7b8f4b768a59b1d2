"""Prices work before it is done, as a share of the whole budget. Sizes and rounds all follow from this."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np

from see_local.engines.journal import Batch
from see_local.engines.meter import MeteredEngine
from see_local.engines.protocol import Request
from see_local.prompt import Prompt
from see_local.scoring.evaluator import Evaluator
from see_local.search.sizing import Sizer

TURN_TOKENS = 6  # The template's markers between a row and its reply, which no prefix covers.
TOKENS_PER_STEP = (8, 16, 32, 64, 128, 256)
DOUBLING_LENGTH = 4000  # After a prompt this long, attention makes a token take about twice the time.
WRITTEN_SHARE = 0.6  # Of an operator's token limit.


class Budget:
    """Scoring is priced at its logged rate. Writing has few tokens in each step, so steps pay a toll too."""

    def __init__(self, meter: MeteredEngine, evaluator: Evaluator, sizer: Sizer) -> None:
        self._meter = meter
        self._evaluator = evaluator
        self._sizer = sizer
        self._token_seconds = self._step_seconds = 0.0
        self._scoring_rate = self._proposer_rate = 0.0  # Seconds for a token after a short prompt.
        self._reply_tokens: dict[bool, float] = {}

    @property
    def spent(self) -> float:
        return self._meter.share(self._meter.seconds, self._meter.usage.total)

    def calibrate(self) -> None:
        """Learn from what has been run so far."""
        # Prompts with examples get short replies, and those without get chatty ones.
        lengths: dict[bool, list[int]] = {}
        for prompt, cells in list(self._evaluator.cells.items())[-50:]:
            lengths.setdefault(bool(prompt.examples), []).extend(
                c.reply.usage.output_tokens for c in cells.values()
            )
        self._reply_tokens |= {kind: fmean(tokens) for kind, tokens in lengths.items() if tokens}
        recent = [batch for batch in self._meter.batches[-50:] if batch.usage.computed]
        self._scoring_rate = _rate(recent, "scoring") or self._scoring_rate
        self._proposer_rate = _rate(recent, "proposer") or self._proposer_rate
        if not (batches := [batch for batch in recent if batch.work != "proposer"]):
            return
        seconds, tokens, steps = np.array([(b.seconds, _load(b), b.longest_reply) for b in batches]).T

        def error(toll: int) -> float:
            work = tokens + toll * steps
            return round(float(np.abs(work * seconds.sum() / work.sum() - seconds).sum()), 6)

        toll = min(TOKENS_PER_STEP, key=error)
        self._token_seconds = float(seconds.sum() / (tokens + toll * steps).sum())
        self._step_seconds = toll * self._token_seconds

    def rows(self, prompt: Prompt, count: float, reply: float | None = None) -> float:
        """Scoring `count` rows under a prompt whose prefix is cached."""
        own = self._sizer.typical_row + (reply or self._reply(prompt))
        each = self._meter.share(self._seconds(own + TURN_TOKENS, prompt), self._sizer.tokens(prompt) + own)
        return count * self._evaluator.metric.calls * each

    def prefix(self, prompt: Prompt, cached: Iterable[Prompt] = ()) -> float:
        """Reading a prompt for the first time. Under a token limit that costs no more than later times."""
        shared = max((_shared_part(prompt, other) for other in cached), default=0)
        return self._meter.share(self._seconds(self._sizer.tokens(prompt) * (1 - shared), prompt), 0)

    def writing(self, requests: Sequence[Request]) -> float:
        """One batch of operator requests."""
        lengths = [WRITTEN_SHARE * request.max_tokens for request in requests]
        tokens = sum(lengths) + sum(map(self._meter.count, requests))
        # Turns that several requests open with, such as a meta-prompt's worked examples, are computed once.
        whole = Counter(request.messages for request in requests if request.messages)
        shared = whole | Counter(messages[:-1] for messages in whole if messages[:-1])
        cached = sum((uses - 1) * self._meter.count(Request(turns)) for turns, uses in shared.items())
        if self._proposer_rate and any(request.model for request in requests):
            return self._meter.share((tokens - cached) * self._proposer_rate, tokens)
        return self._meter.share(
            (tokens - cached) * self._token_seconds + max(lengths, default=0) * self._step_seconds, tokens
        )

    def _seconds(self, tokens: float, prompt: Prompt) -> float:
        return tokens * (1 + self._sizer.tokens(prompt) / DOUBLING_LENGTH) * self._scoring_rate

    def _reply(self, prompt: Prompt) -> float:
        return self._reply_tokens.get(
            bool(prompt.examples), min(24, self._evaluator.grading.max_output_tokens)
        )


def _rate(batches: Sequence[Batch], work: str) -> float:
    chosen = [batch for batch in batches if batch.work == work]
    return sum(batch.seconds for batch in chosen) / max(1, sum(map(_load, chosen)))


def _load(batch: Batch) -> float:
    return batch.usage.computed + batch.attended / DOUBLING_LENGTH


def _shared_part(prompt: Prompt, other: Prompt) -> float:
    if (prompt.instruction, prompt.prefill, prompt.layout) != (
        other.instruction,
        other.prefill,
        other.layout,
    ):
        return 0
    same = [mine == theirs for mine, theirs in zip(prompt.examples, other.examples, strict=False)]
    return (1 + [*same, False].index(False)) / (1 + len(prompt.examples))
