"""Models that are ready to be loaded or asked, and their engines' lives from load to release."""

import os
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from see_local.core.events import Activity, Emit, ignore
from see_local.core.settings import ModelSettings
from see_local.engines.middleware import Middleware, call_on_some
from see_local.engines.protocol import ModelInfo, RunningEngine, TokenCounter
from see_local.program import TASK_MODEL, EngineError, Reply, Request, ServerError, Watch
from see_local.program.requests import Call


@dataclass(frozen=True)
class Auxiliary:
    """A proposer or judge that is not the task model. Unless a subclass loads it, it is behind a server."""

    info: ModelInfo
    counter: TokenCounter
    fingerprints: dict[str, str]

    def fits(self) -> bool:
        """Whether there is memory for it beside the models that are loaded."""
        return True

    def load(self) -> RunningEngine:
        return cast(RunningEngine, self.counter)  # A server's engine is its counter too.


class Router(Middleware):
    """The task model and the auxiliary models as one engine. Those that don't fit together take turns."""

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
            # The task model is the last to go. It sizes its cache by what is free, so it returns alone.
            while self._loaded and (name == TASK_MODEL or not self._auxiliaries[name].fits()):
                _, engine = self._loaded.popitem()
                self._loading_seconds += engine.idle_seconds
                engine.close()
            self._loaded[name] = self._auxiliaries[name].load() if name else self._load_task_model()
            self._emit(Activity(""))
            self._loading_seconds += time.monotonic() - began - self._loaded[name].idle_seconds
        return self._loaded[name]


@dataclass(frozen=True)
class Launch(ABC):
    """`settings` has every choice made: nothing that the engine needs is `auto`."""

    settings: ModelSettings
    fingerprints: dict[str, str]  # Hashes that tell the task model from any other.
    auxiliaries: tuple[Auxiliary, ...]

    @abstractmethod
    def load(self, emit: Emit = ignore) -> RunningEngine: ...

    @property
    def pins(self) -> dict[str, str]:
        digests = (digest for model in self.auxiliaries for digest in model.fingerprints.values())
        return self.fingerprints | {"proposers": " ".join(digests)}

    @property
    def auxiliary_info(self) -> dict[str, ModelInfo]:
        return {model.info.name: model.info for model in self.auxiliaries}

    @contextmanager
    def start(self, log: Path, emit: Emit, in_service: bool = False) -> Iterator[Router]:
        """This process's output goes to the log. A service gets it back once the model has loaded."""
        emit(Activity(f"Loading {self.settings.model}"))
        try:
            with ExitStack() as logging:
                logging.enter_context(output_sent_to(log))
                with closing(Router(lambda: self.load(emit), self.auxiliaries, emit)) as engine:
                    if in_service:
                        logging.close()
                    yield engine
        except ServerError:
            raise  # Its log is the server's.
        except EngineError as error:
            raise EngineError(f"{error} The engine's log is {log}.") from error


@contextmanager
def output_sent_to(log: Path = Path(os.devnull)) -> Iterator[None]:
    """Native libraries write straight to descriptors 1 and 2, so those are what must be moved."""
    _flush()
    with log.open("ab") as file, ExitStack() as restoring:
        for descriptor in (1, 2):
            restoring.callback(os.close, copy := os.dup(descriptor))
            restoring.callback(os.dup2, copy, descriptor)
            os.dup2(file.fileno(), descriptor)
        restoring.callback(_flush)
        yield


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):  # The log's disk may be full.
            stream.flush()
