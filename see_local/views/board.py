"""The state of a run, as gathered from its events."""

import time
from collections import Counter
from dataclasses import dataclass, field

from see_local.core import events
from see_local.views.advice import verdict_text
from see_local.views.terminal import clock


@dataclass
class Board:
    search: events.SearchStarted | None = None
    spent: events.Spent = events.Spent(0, 0, 0, 0, 0)
    round: events.RoundStarted | None = None
    phase_began: float = 0.0
    rounds: Counter[int] = field(default_factory=Counter)
    standing: events.RoundEnded = events.RoundEnded((), (), 0)
    history: list[tuple[float, float]] = field(default_factory=list)  # (share of the budget, best dev score)
    activity: str = ""
    activity_began: float = field(default_factory=time.monotonic)
    progress: events.Progress | None = None
    began_at: int = 0  # What was done when the activity first reported progress.
    test: events.TestPriced | None = None
    verdict: str = ""  # Once it is saved.
    note: str = ""  # The search's latest note, until there is progress.

    def update(self, event: events.Event) -> None:
        match event:
            case events.Activity(label):
                self.activity, self.activity_began, self.progress = label, time.monotonic(), None
                self.note = ""
            case events.Progress() if event != self.progress:
                self.began_at = self.began_at if self.progress else event.done
                self.progress, self.note = event, ""
            case events.Note(text) if self.search:
                self.note = text
            case events.SearchStarted():
                self.search, self.activity = event, ""
            case events.TestPriced():
                self.test = event
            case events.VerdictSaved(record):
                self.verdict = verdict_text(record)
            case events.Spent():
                self.spent = event
            case events.RoundStarted():
                if self.round is None or self.round.phase != event.phase:
                    self.phase_began = self.spent.share
                self.round = event
            case events.RoundEnded(leaders) if self.round:
                self.standing = event
                self.rounds[self.round.phase] += 1
                self.history.append((self.spent.share, leaders[0].dev))

    @property
    def pace(self) -> str:
        """The activity's rate and the time that it has left, once they are known."""
        progress, seconds = self.progress, time.monotonic() - self.activity_began
        if not (progress and progress.unit and seconds and progress.done > self.began_at):
            return ""
        rate, unit = (progress.done - self.began_at) / seconds, progress.unit
        left = clock((progress.total - progress.done) / rate)
        return f"{progress.done:,} of {progress.total:,} {unit}, {rate:,.1f} {unit}/s, {left} left"

    @property
    def throughput(self) -> str:
        spent = self.spent
        if not (spent.seconds and spent.prompt_tokens):
            return ""
        computed = spent.prompt_tokens - spent.cached_tokens + spent.output_tokens
        cached = spent.cached_tokens / spent.prompt_tokens
        return f"{computed / spent.seconds:,.0f} tokens/s computed, {cached:.0%} cached"
