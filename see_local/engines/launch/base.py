"""A model that is ready to be loaded or asked, and its engine's life from load to release."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from see_local.core.events import Activity, Emit, ignore
from see_local.core.settings import ModelSettings
from see_local.engines.middleware.router import Auxiliary, Router
from see_local.engines.protocol import ModelInfo, RunningEngine
from see_local.program import EngineError, ServerError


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
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        _flush()
        with log.open("ab") as file:
            for descriptor in saved:
                os.dup2(file.fileno(), descriptor)
        yield
    finally:
        _flush()
        for descriptor, copy in saved.items():
            os.dup2(copy, descriptor)
            os.close(copy)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):  # The log's disk may be full.
            stream.flush()
