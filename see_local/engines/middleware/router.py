"""The task model and the auxiliary models as one engine. Those that don't fit together take turns."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from see_local.core.events import Activity, Emit
from see_local.engines.middleware import Middleware, call_on_some
from see_local.engines.protocol import ModelInfo, RunningEngine, TokenCounter
from see_local.program import Reply, Request
from see_local.program.requests import TASK_MODEL, Call, Watch


@dataclass(frozen=True)
class Auxiliary(ABC):
    """A proposer or judge that is not the task model."""

    info: ModelInfo
    counter: TokenCounter
    fingerprints: dict[str, str]

    def fits(self) -> bool:
        """Whether there is memory for it beside the models that are loaded."""
        return True

    @abstractmethod
    def load(self) -> RunningEngine: ...


class Router(Middleware):
    def __init__(
        self, load: Callable[[], RunningEngine], auxiliaries: Sequence[Auxiliary], emit: Emit
    ) -> None:
        super().__init__(first := load())
        counters = {TASK_MODEL: first, **{model.info.name: model.counter for model in auxiliaries}}
        self.count = lambda request: counters[request.model].count(request)
        self._loading_seconds = 0.0  # Since the first load.
        self._load_task_model = load
        self._auxiliaries = {model.info.name: model for model in auxiliaries}
        self._loaded = {TASK_MODEL: first}
        self._emit = emit

    @property
    def idle_seconds(self) -> float:
        """Time spent loading models or waiting for a server. It doesn't count against the search's limit."""
        return self._loading_seconds + sum(engine.idle_seconds for engine in self._loaded.values())

    def _call(self, call: Call, requests: Sequence[Request], watch: Watch) -> list[Reply]:
        replies: dict[int, Reply] = {}
        for name in sorted({request.model for request in requests}, key=lambda n: (n not in self._loaded, n)):
            places = [place for place, request in enumerate(requests) if request.model == name]
            replies |= call_on_some(self._engine_for(name), call, requests, places, watch)
        return [replies[place] for place in range(len(requests))]

    def close(self) -> None:
        while self._loaded:
            self._loaded.popitem()[1].close()

    def _engine_for(self, name: str) -> RunningEngine:
        if name not in self._loaded:
            began = time.monotonic()
            self._emit(Activity(f"Loading {name or 'the task model again'}"))
            self._make_room(name)
            self._loaded[name] = self._auxiliaries[name].load() if name else self._load_task_model()
            self._emit(Activity(""))
            self._loading_seconds += time.monotonic() - began - self._loaded[name].idle_seconds
        return self._loaded[name]

    def _make_room(self, name: str) -> None:
        """The task model is the last to go. It sizes its cache by what is free, so it returns alone."""
        while self._loaded and (name == TASK_MODEL or not self._auxiliaries[name].fits()):
            _, engine = self._loaded.popitem()
            self._loading_seconds += engine.idle_seconds
            engine.close()
