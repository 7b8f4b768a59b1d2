"""The task model and its proposers, as one engine. Those that don't fit together are loaded in turn."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from see_local.engines.protocol import TASK_MODEL, Proposer, Reply, Request, Ruler, Running, Watch, unwatched
from see_local.events import Activity, Emit


class Guest(Protocol):
    """A model that writes prompts, or judges replies, for the task model."""

    @property
    def name(self) -> str: ...

    @property
    def role(self) -> Proposer: ...

    @property
    def measure(self) -> Ruler: ...

    @property
    def fingerprints(self) -> dict[str, str]: ...

    def fits(self) -> bool:
        """Whether there is memory for it beside what is loaded."""

    def load(self) -> Running: ...


class Roster:
    def __init__(self, load: Callable[[], Running], guests: Sequence[Guest], emit: Emit) -> None:
        first = load()
        self.context = first.context
        self.has_system_turn = first.has_system_turn
        self.reply_lead = first.reply_lead
        self.lacks = first.lacks
        self._loading_seconds = 0.0  # Since the first load.
        self._load_task_model = load
        self._guests = {guest.name: guest for guest in guests}
        self._measures = {TASK_MODEL: first, **{guest.name: guest.measure for guest in guests}}
        self._loaded = {TASK_MODEL: first}
        self._emit = emit

    @property
    def idle_seconds(self) -> float:
        """Spent on loading, or on waiting for a server. They are not the search's."""
        return self._loading_seconds + sum(engine.idle_seconds for engine in self._loaded.values())

    def count(self, request: Request) -> int:
        return self._measures[request.model].count(request)

    def generate(self, requests: Sequence[Request], watch: Watch = unwatched) -> list[Reply]:
        replies: dict[int, Reply] = {}
        for name in sorted({request.model for request in requests}, key=lambda n: (n not in self._loaded, n)):
            places = [place for place, request in enumerate(requests) if request.model == name]

            def relay(finished: Mapping[int, Reply], places: list[int] = places) -> None:
                watch({places[index]: reply for index, reply in finished.items()})

            own = self._engine(name).generate([requests[place] for place in places], relay)
            replies.update(zip(places, own, strict=True))
        return [replies[place] for place in range(len(requests))]

    def score(self, requests: Sequence[Request], watch: Watch = unwatched) -> list[Reply]:
        return self._engine(TASK_MODEL).score(requests, watch)

    def close(self) -> None:
        while self._loaded:
            self._loaded.popitem()[1].close()

    def _engine(self, name: str) -> Running:
        if name not in self._loaded:
            began = time.monotonic()
            self._emit(Activity(f"Loading {name or 'the task model again'}"))
            self._make_room(name)
            self._loaded[name] = self._guests[name].load() if name else self._load_task_model()
            self._emit(Activity(""))
            self._loading_seconds += time.monotonic() - began - self._loaded[name].idle_seconds
        return self._loaded[name]

    def _make_room(self, name: str) -> None:
        """The task model is the last to go. It sizes its cache by what is free, so it returns alone."""
        while self._loaded and (name == TASK_MODEL or not self._guests[name].fits()):
            _, engine = self._loaded.popitem()
            self._loading_seconds += engine.idle_seconds
            engine.close()
