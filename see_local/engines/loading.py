"""From settings to a running engine, and its life from load to release."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from see_local.engines.chat import ChatFormat
from see_local.engines.choosing import settle
from see_local.engines.failures import explained_failures
from see_local.engines.hardware import free_bytes
from see_local.engines.local import LocalEngine, Measure
from see_local.engines.proposers import Guest
from see_local.engines.protocol import Proposer, Request, Ruler
from see_local.engines.registry import find_model
from see_local.engines.roster import Roster
from see_local.engines.weights import (
    DEFAULT_CONTEXT,
    fetch_weights,
    fingerprints,
    local_weights,
    longest_context,
)
from see_local.errors import EngineError, InputError
from see_local.events import Activity, Emit, Note
from see_local.settings import ModelSettings


@dataclass(frozen=True)
class Launch:
    """A model that is on disk and an engine that can run it. In `settings`, nothing is left on `auto`."""

    settings: ModelSettings
    folder: Path
    device: str
    guests: tuple[Guest, ...] = ()

    @property
    def pins(self) -> dict[str, str]:
        proposers = " ".join(
            digest for guest in self.guests for digest in fingerprints(guest.folder).values()
        )
        return fingerprints(self.folder) | {"proposers": proposers}

    @property
    def proposers(self) -> dict[str, Proposer]:
        return {guest.name: guest.role for guest in self.guests}

    @contextmanager
    def start(self, log: Path, emit: Emit) -> Iterator[Roster]:
        emit(Activity(f"Loading {self.settings.model}"))
        try:
            room = partial(free_bytes, self.device)
            with _output_sent_to(log), closing(Roster(self.load, self.guests, room, emit)) as engine:
                yield engine
        except EngineError as error:
            raise EngineError(f"{error} The engine's log is {log}.") from error

    @explained_failures()
    def load(self) -> LocalEngine:
        trusted = self.settings.trust_remote_code
        context, chat = _context(self.folder, self.settings), ChatFormat.load(self.folder, trusted)
        if self.settings.engine == "vllm":
            from see_local.engines.vllm_engine import VllmEngine

            return VllmEngine(self.folder, chat, context, self.device, self.settings)
        from see_local.engines.torch_engine import TorchEngine

        return TorchEngine.load(self.folder, chat, context, self.device, self.settings.dtype, trusted=trusted)


def prepare(settings: ModelSettings, emit: Emit, proposers: Sequence[str] = ()) -> Launch:
    """Settle every choice and fetch the weights. Whatever can be refused without loading is refused here."""
    settings, hardware = settle(settings, proposers, emit)
    model = find_model(str(settings.model))
    folder = fetch_weights(model, settings.offline, emit, settings.trust_remote_code)
    guests = tuple(
        Guest.invite(name, hardware.device, settings, emit)
        for name in dict.fromkeys(proposers)
        if find_model(name) != model
    )
    return Launch(settings, folder, hardware.device, guests)


def survey(settings: ModelSettings, emit: Emit, proposers: Sequence[str]) -> tuple[ModelSettings, Ruler]:
    """Settle every choice, and fetch nothing."""
    settings, _ = settle(settings, proposers, emit)
    return settings, ruler_for(settings, emit)


def ruler_for(settings: ModelSettings, emit: Emit) -> Ruler:
    """The model's own tokenizer if it is on this machine, and otherwise an estimate."""
    model = find_model(settings.model) if settings.model else None
    if model and (folder := local_weights(model)):
        return Measure(ChatFormat.load(folder, settings.trust_remote_code), _context(folder, settings))
    context = settings.max_model_len or min((model and model.context) or DEFAULT_CONTEXT, DEFAULT_CONTEXT)
    cause = f"{settings.model} is not on this machine" if model else "No --model was named"
    emit(Note(f"{cause}, so a token is taken to be four characters, and the context {context:,} tokens."))
    return _RoughRuler(context)


@dataclass(frozen=True)
class _RoughRuler:
    context: int
    reply_lead: str = ""

    def count(self, request: Request) -> int:
        texts = [*(message.content for message in request.messages), request.prefill, request.continuation]
        return sum(map(len, texts)) // 4 + 5 * (len(request.messages) + 1)


def _context(folder: Path, settings: ModelSettings) -> int:
    longest = longest_context(folder, settings.trust_remote_code)
    if (settings.max_model_len or 0) > longest:
        raise InputError(f"This model reads at most {longest} tokens. Lower --max-model-len to that.")
    return settings.max_model_len or min(longest, DEFAULT_CONTEXT)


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
