"""Adds other work to the batches that pass through, so that it needs fewer decoding steps of its own."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from see_local.engines.middleware import Middleware
from see_local.program import LimitReached, Reply, Request
from see_local.program.requests import Call, Watch, unwatched

BatchWork = Generator[list[Request], list[Reply], None]
"""Yields each batch of requests that it needs, and receives their replies."""


class SharedBatches(Middleware):
    _work: BatchWork | None = None
    _waiting: Sequence[Request] = ()  # The added work's.

    @contextmanager
    def adding(self, work: BatchWork) -> Iterator[None]:
        """Whatever is left of the work at the end gets batches of its own."""
        self._work, self._waiting = work, next(work, [])
        try:
            yield
            while self._waiting:
                self._call("generate", [], unwatched)
        finally:
            self._work, self._waiting = None, []

    def _call(self, call: Call, requests: Sequence[Request], watch: Watch) -> list[Reply]:
        if call != "generate" or not (self._work and self._waiting):
            return super()._call(call, requests, watch)
        batch, self._waiting, own = [*requests, *self._waiting], [], len(requests)
        try:
            replies = self._engine.generate(batch, lambda finished: watch(_before(own, finished)))
        except LimitReached as limit:
            raise LimitReached(str(limit), _before(own, limit.replies)) from None
        with suppress(StopIteration):
            self._waiting = self._work.send(replies[own:])
        return replies[:own]


def _before(end: int, replies: Mapping[int, Reply]) -> dict[int, Reply]:
    return {place: reply for place, reply in replies.items() if place < end}
