"""From an address to an engine whose server has been probed."""

import hashlib
import json
import os
from contextlib import closing
from dataclasses import asdict, dataclass

from see_local.core.events import Activity, Emit, Note
from see_local.core.settings import ModelSettings
from see_local.engines.protocol import ModelInfo
from see_local.engines.server.engine import ServerEngine
from see_local.models.weights import DEFAULT_CONTEXT
from see_local.program import InputError
from see_local.program.requests import ABILITIES, PREFILLED
from see_local.program.server.connection import Connection
from see_local.program.server.http import KEY, PROPOSER_KEY, root_of
from see_local.program.server.ollama import OllamaDialect
from see_local.program.server.server import Server

UNSTATED_CONTEXT = 4096
OLLAMA_NOTE = (
    "Prompts are kept within {:,} tokens, and scored with repeat_penalty 1. Give Ollama the same "
    "num_ctx and repeat_penalty where you ship, because it cuts a longer prompt silently."
)


def connect_task_model(settings: ModelSettings, emit: Emit) -> ServerEngine:
    connection = Connection(str(settings.base_url), KEY, settings.request_timeout)
    engine = _connect(connection, settings.model, "with --model", settings.max_model_len, settings, emit)
    if not (engine.capabilities.context or settings.max_model_len):
        emit(Note(f"The server doesn't state its context, so it is taken to be {engine.context:,} tokens."))
    if isinstance(engine.capabilities.dialect, OllamaDialect):
        emit(Note(OLLAMA_NOTE.format(engine.context)))
    if engine.lacks:
        implied = {PREFILLED[kind] for kind in PREFILLED if engine.lacks & {kind, "prefill"}}
        lacking = ", or ".join(words for name, words in ABILITIES.items() if name in engine.lacks - implied)
        emit(Note(f"The server can't {lacking}. Whatever needs that is switched off."))
    return engine


def fingerprints_of(engine: ServerEngine) -> dict[str, str]:
    """A server that restarts with another model, context or ability would not repeat the run's journal."""
    capabilities = engine.capabilities
    seen = [asdict(capabilities.dialect), capabilities.weights, engine.context, capabilities.markers]
    return {"server": hashlib.sha256(json.dumps(seen).encode()).hexdigest()}


@dataclass(frozen=True)
class ServedAuxiliary:
    """A proposer or judge on a server. Its name is its address, with `#MODEL` if that serves several."""

    name: str
    counter: ServerEngine

    @classmethod
    def connect(cls, name: str, settings: ModelSettings, emit: Emit) -> "ServedAuxiliary":
        # One server's key is never sent to another.
        has_own_key = PROPOSER_KEY in os.environ or root_of(settings.base_url or name) != root_of(name)
        connection = Connection(name, PROPOSER_KEY if has_own_key else KEY, settings.request_timeout)
        model = name.partition("#")[2]
        return cls(name, _connect(connection, model, f"as {connection.root}#MODEL", None, settings, emit))

    @property
    def info(self) -> ModelInfo:
        return ModelInfo(self.name, self.counter.context, can_think=self.counter.can_think)

    @property
    def fingerprints(self) -> dict[str, str]:
        return fingerprints_of(self.counter)

    def fits(self) -> bool:
        return True

    def load(self) -> ServerEngine:
        return self.counter


def _connect(
    connection: Connection,
    name: str | None,
    how_to_name: str,
    context: int | None,
    settings: ModelSettings,
    emit: Emit,
) -> ServerEngine:
    emit(Activity(f"Asking {connection.root} what it can do"))
    with closing(connection):
        capabilities = (server := Server(connection, name, how_to_name)).capabilities
    if context and capabilities.context and context > capabilities.context:
        raise InputError(
            f"The server reads at most {capabilities.context} tokens. Lower --max-model-len, or start the "
            "server with a longer context. For Ollama, set OLLAMA_CONTEXT_LENGTH."
        )
    context = context or min(capabilities.context or UNSTATED_CONTEXT, DEFAULT_CONTEXT)
    return ServerEngine(server, context, settings.concurrency, emit)
