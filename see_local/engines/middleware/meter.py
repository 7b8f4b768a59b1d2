"""Enforces a search's limits. Each batch's time is logged, so that a resumed search sees the same times."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from see_local.core.events import Emit, Spent
from see_local.engines.middleware import Middleware, call_on_some
from see_local.engines.middleware.journal import Batch, JournaledEngine
from see_local.program import LimitReached, Reply, Request, Usage, Watch, unwatched
from see_local.program.requests import Call


class Diverged(Exception):
    """The search asks for something other than its journal has, as it may after an upgrade."""


@dataclass(eq=False)
class MeteredEngine(Middleware):
    """An engine that logs what each batch costs, and stops before it would pass a limit."""

    journaled: JournaledEngine
    max_seconds: float | None
    max_tokens: int | None
    emit: Emit
    clock: Callable[[], float] = time.monotonic
    first_batch: int = 0  # Searches that share a journal number their batches from far apart.

    def __post_init__(self) -> None:
        super().__init__(self.journaled)
        self.batches: list[Batch] = []
        self._earlier = Batch("")  # The total cost of all batches but the latest.
        self._last_read = self.clock()
        self._steps: deque[float] = deque(maxlen=32)  # Seconds for each of the latest steps.

    @property
    def seconds(self) -> float:
        return self._earlier.seconds + sum(batch.seconds for batch in self.batches[-1:])

    @property
    def usage(self) -> Usage:
        return sum((batch.usage for batch in self.batches[-1:]), self._earlier.usage)

    def share(self, seconds: float, tokens: float) -> float:
        """The part of the budget that this much work takes, by whichever limit is tighter."""
        return max(seconds / (self.max_seconds or math.inf), tokens / (self.max_tokens or math.inf))

    def _call(self, call: Call, requests: Sequence[Request], watch: Watch) -> list[Reply]:
        self._begin(call, requests)

        def charge(finished: Mapping[int, Reply]) -> None:
            self._steps.append(self._charge(list(finished.values())))
            # A step can't be interrupted, so stop while there is still time for a slow one.
            if self.max_seconds and self.seconds + 1.25 * max(self._steps) > self.max_seconds:
                answered = self.journaled.answered(call, requests)
                self._log(replace(self.batches[-1], state="out_of_time", answered=answered))
                raise self._out_of_time(call, requests)
            watch(finished)

        replies = super()._call(call, requests, charge)
        self._log(replace(self.batches[-1], state="done"))
        self._last_read = self.clock()
        return replies

    def _begin(self, call: Call, requests: Sequence[Request]) -> None:
        """Open the next batch, at the cost that is logged for it if this is a replay."""
        fresh = Batch(self.journaled.digest(call, requests))
        if requests and all(request.purpose == "propose" for request in requests):
            fresh = replace(fresh, work="proposer" if any(r.model for r in requests) else "writing")
        logged = self.journaled.journal.batch(self.first_batch + len(self.batches))
        if logged and logged.digest != fresh.digest:
            raise Diverged
        if self.max_tokens and not logged:
            worst = sum(self.count(r) + (r.max_tokens if call == "generate" else 0) for r in requests)
            if self.usage.total + worst > self.max_tokens:
                raise LimitReached("max_tokens")
        self._earlier = Batch("", seconds=self.seconds, usage=self.usage)
        self.batches.append(logged or fresh)
        if logged and logged.state == "out_of_time":
            raise self._out_of_time(call, requests)

    def _out_of_time(self, call: Call, requests: Sequence[Request]) -> LimitReached:
        replies = call_on_some(self.journaled, call, requests, self.batches[-1].answered, unwatched)
        return LimitReached("max_time", replies)

    def _charge(self, replies: list[Reply]) -> float:
        batch, now = self.batches[-1], self.clock()
        seconds, self._last_read = now - self._last_read, now
        charged = replace(batch, seconds=batch.seconds + seconds, replies=batch.replies + len(replies))
        if not replies and int(charged.seconds) == int(batch.seconds):
            self.batches[-1] = charged  # Steps that finish nothing are logged once a second.
            return seconds
        usage = sum((reply.usage for reply in replies), batch.usage)
        attended = batch.attended + sum(r.usage.computed * r.usage.prompt_tokens for r in replies)
        longest = max([batch.longest_reply, *(reply.usage.output_tokens for reply in replies)])
        self._log(replace(charged, usage=usage, attended=attended, longest_reply=longest))
        return seconds

    def _log(self, batch: Batch) -> None:
        self.batches[-1] = batch
        self.journaled.journal.set_batch(self.first_batch + len(self.batches) - 1, batch)
        seconds, usage = self.seconds, self.usage
        self.emit(Spent(seconds, self.share(seconds, usage.total), **vars(usage)))
