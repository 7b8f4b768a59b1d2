"""Chooses the requests that a free replica takes next, so that a prefix stays where it is cached."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from see_local.program import Request
from see_local.program.server.logprobs import common_length
from see_local.program.server.prefixes import Prefix, by_prefix, own_work, shared_work

SMALLEST_CHUNK = 8
REMEMBERED = 32  # Of a replica's latest prefixes.


class Scheduler:
    def __init__(self, largest_chunk: int) -> None:
        self._largest_chunk = largest_chunk
        self._cached: dict[int, deque[Prefix]] = defaultdict(lambda: deque(maxlen=REMEMBERED))
        self._requests: Sequence[Request] = ()
        self._waiting: dict[Prefix, list[int]] = {}

    def begin(self, requests: Sequence[Request]) -> None:
        self._requests = requests
        self._waiting = by_prefix(requests, range(len(requests)))

    def take_back(self, places: Iterable[int]) -> None:
        waiting = {place for group in self._waiting.values() for place in group}
        self._waiting = by_prefix(self._requests, sorted(waiting.union(places)))

    def assign(self, replica: int, others: Collection[int]) -> list[int]:
        """Chunks shrink as the batch does, so that replicas finish together. `others` are not late.

        A replica takes a prefix that another has cached only if reading it is less work than the backlog.
        """

        def extra_work(prefix: Prefix) -> int:
            own = self._unread(replica, prefix)
            return own - min((self._unread(other, prefix) for other in others), default=own)

        left = sum(map(len, self._waiting.values()))
        size = min(self._largest_chunk, max(SMALLEST_CHUNK, left // (2 * (len(others) + 1))))
        chunk: list[int] = []
        for lost, prefix in sorted((extra_work(prefix), prefix) for prefix in self._waiting):
            if len(chunk) == size or (lost > 0 and lost > self._backlog()):
                break
            group, room = self._waiting.pop(prefix), size - len(chunk)
            chunk += group[:room]
            if group[room:]:
                self._waiting[prefix] = group[room:]
            if prefix in self._cached[replica]:
                self._cached[replica].remove(prefix)
            self._cached[replica].append(prefix)
        return chunk

    def _unread(self, replica: int, prefix: Prefix) -> int:
        return min((_beyond(held, prefix) for held in self._cached[replica]), default=shared_work(prefix))

    def _backlog(self) -> int:
        return sum(own_work(self._requests[place]) for group in self._waiting.values() for place in group)


@lru_cache(maxsize=2**14)
def _beyond(held: Prefix, prefix: Prefix) -> int:
    return shared_work(prefix[common_length(held, prefix) :])
