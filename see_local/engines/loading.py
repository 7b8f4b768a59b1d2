"""From settings to a model that is ready: on this machine, in replicas, or behind a server."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from see_local.engines.chat import ChatFormat
from see_local.engines.choosing import settle, settle_server
from see_local.engines.failures import explained_failures
from see_local.engines.launch import Launch
from see_local.engines.local import LocalEngine, Measure
from see_local.engines.proposers import invite
from see_local.engines.protocol import Ability, Request, Ruler, Running
from see_local.engines.registry import find_model
from see_local.engines.replicas.engine import ReplicatedEngine
from see_local.engines.server.connection import is_address
from see_local.engines.server.engine import ServerEngine
from see_local.engines.server.reaching import fingerprints_of, reach_task_model
from see_local.engines.weights import (
    DEFAULT_CONTEXT,
    fetch_weights,
    fingerprints,
    local_weights,
    longest_context,
)
from see_local.errors import InputError
from see_local.events import Emit, Note, ignore
from see_local.settings import ModelSettings


@dataclass(frozen=True, kw_only=True)
class LocalLaunch(Launch):
    """A model that is on disk, and an engine that can run it."""

    folder: Path
    device: str

    @property
    def fingerprints(self) -> dict[str, str]:
        return fingerprints(self.folder)

    def load(self, emit: Emit = ignore) -> Running:
        if self.settings.replicas == 1:
            return self.load_here()
        gpus = self.settings.tensor_parallel_size if self.device == "cuda" else 0
        load = partial(_load_replica, self.settings, self.fingerprints)
        with explained_failures():
            return ReplicatedEngine(
                _measure(self.folder, self.settings), load, self.settings.replicas, gpus, emit
            )

    @explained_failures()
    def load_here(self) -> LocalEngine:
        trusted = self.settings.trust_remote_code
        context, chat = _context(self.folder, self.settings), ChatFormat.load(self.folder, trusted)
        if self.settings.engine == "vllm":
            from see_local.engines.vllm_engine import VllmEngine

            return VllmEngine(self.folder, chat, context, self.device, self.settings)
        from see_local.engines.torch_engine import TorchEngine

        return TorchEngine.load(self.folder, chat, context, self.device, self.settings.dtype, trusted=trusted)


@dataclass(frozen=True, kw_only=True)
class ServerLaunch(Launch):
    engine: ServerEngine

    @property
    def fingerprints(self) -> dict[str, str]:
        return fingerprints_of(self.engine)

    def load(self, emit: Emit = ignore) -> Running:
        return self.engine


def prepare(settings: ModelSettings, emit: Emit, proposers: Sequence[str] = ()) -> Launch:
    """Settle every choice and fetch the weights. Whatever can be refused without loading is refused here."""
    if not settings.is_served:
        return prepare_local(settings, emit, proposers)
    engine = reach_task_model(settings := settle_server(settings), emit)
    settings = settings.model_copy(update={"model": engine.offer.dialect.model})
    others = [name for name in proposers if name != settings.model]
    return ServerLaunch(settings=settings, guests=invite(others, settings, emit), engine=engine)


def prepare_local(settings: ModelSettings, emit: Emit, proposers: Sequence[str] = ()) -> LocalLaunch:
    settings, hardware = settle(settings, proposers, emit)
    model = find_model(str(settings.model))
    others = [name for name in proposers if is_address(name) or find_model(name) != model]
    guests = invite(others, settings, emit)  # A wrong address is known before a long download.
    folder = fetch_weights(model, settings.offline, emit, settings.trust_remote_code)
    return LocalLaunch(settings=settings, guests=guests, folder=folder, device=hardware.device)


def survey(settings: ModelSettings, emit: Emit, proposers: Sequence[str]) -> tuple[ModelSettings, Ruler]:
    """Settle every choice, and fetch nothing."""
    if settings.is_served:
        launch = prepare(settings, emit)
        return launch.settings, launch.load()
    settings, _ = settle(settings, proposers, emit)
    return settings, ruler_for(settings, emit)


def ruler_for(settings: ModelSettings, emit: Emit) -> Ruler:
    """The model's own tokenizer if it is on this machine, and otherwise an estimate."""
    model = find_model(settings.model) if settings.model else None
    if model and (folder := local_weights(model)):
        return _measure(folder, settings)
    context = settings.max_model_len or min((model and model.context) or DEFAULT_CONTEXT, DEFAULT_CONTEXT)
    cause = f"{settings.model} is not on this machine" if model else "No --model was named"
    emit(Note(f"{cause}, so a token is taken to be four characters, and the context {context:,} tokens."))
    return _RoughRuler(context)


@dataclass(frozen=True)
class _RoughRuler:
    context: int
    reply_lead: str = ""
    lacks: frozenset[Ability] = frozenset()

    def count(self, request: Request) -> int:
        texts = [*(message.content for message in request.messages), request.prefill, request.continuation]
        return sum(map(len, texts)) // 4 + 5 * (len(request.messages) + 1)


def _context(folder: Path, settings: ModelSettings) -> int:
    longest = longest_context(folder, settings.trust_remote_code)
    if (settings.max_model_len or 0) > longest:
        raise InputError(f"This model reads at most {longest} tokens. Lower --max-model-len to that.")
    return settings.max_model_len or min(longest, DEFAULT_CONTEXT)


def _measure(folder: Path, settings: ModelSettings) -> Measure:
    return Measure(ChatFormat.load(folder, settings.trust_remote_code), _context(folder, settings))


def _load_replica(settings: ModelSettings, expected: dict[str, str]) -> LocalEngine:
    """Runs in an actor, which may be on another machine."""
    os.environ["VLLM_CPU_OMP_THREADS_BIND"] = "nobind"  # Or every replica would claim the same cores.
    launch = prepare_local(settings, ignore)
    if launch.fingerprints != expected:
        raise InputError(f"A replica's machine has other files for {settings.model}. Copy this one's there.")
    return launch.load_here()
