"""A model that is ready to be loaded or asked, and its engine's life from load to release."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from see_local.engines.protocol import Proposer, Running
from see_local.engines.roster import Guest, Roster
from see_local.errors import EngineError, ServerError
from see_local.events import Activity, Emit, ignore
from see_local.settings import ModelSettings


@dataclass(frozen=True, kw_only=True)
class Launch(ABC):
    """In `settings`, nothing that matters to the engine is left on `auto`."""

    settings: ModelSettings
    guests: tuple[Guest, ...] = ()

    @property
    @abstractmethod
    def fingerprints(self) -> dict[str, str]:
        """Hashes that tell the task model from any other."""

    @abstractmethod
    def load(self, emit: Emit = ignore) -> Running: ...

    @property
    def pins(self) -> dict[str, str]:
        proposers = " ".join(digest for guest in self.guests for digest in guest.fingerprints.values())
        return self.fingerprints | {"proposers": proposers}

    @property
    def proposers(self) -> dict[str, Proposer]:
        return {guest.name: guest.role for guest in self.guests}

    @contextmanager
    def start(self, log: Path, emit: Emit) -> Iterator[Roster]:
        emit(Activity(f"Loading {self.settings.model}"))
        try:
            with _output_sent_to(log), closing(Roster(lambda: self.load(emit), self.guests, emit)) as engine:
                yield engine
        except ServerError:
            raise  # Its log is the server's.
        except EngineError as error:
            raise EngineError(f"{error} The engine's log is {log}.") from error


@contextmanager
def _output_sent_to(log: Path) -> Iterator[None]:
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
