"""From an address to an engine whose server has been probed."""

import os
from contextlib import closing

from see_local.core.events import Activity, Emit, Note
from see_local.core.settings import ModelSettings
from see_local.engines.server.engine import ServerEngine
from see_local.program.requests import ABILITIES, PREFILLED
from see_local.program.server.connection import Connection
from see_local.program.server.http import KEY, PROPOSER_KEY, root_of
from see_local.program.server.ollama import OllamaDialect
from see_local.program.server.server import Server

OLLAMA_NOTE = (
    "Prompts are kept within {:,} tokens, and scored with repeat_penalty 1. Give Ollama the same "
    "num_ctx and repeat_penalty where you ship, because it cuts a longer prompt silently."
)


def connect_task_model(settings: ModelSettings, emit: Emit) -> ServerEngine:
    connection = Connection(str(settings.base_url), KEY, settings.request_timeout)
    server = _probed(connection, settings.model, "with --model", emit)
    engine = ServerEngine(server, settings.max_model_len, settings.concurrency, emit)
    if not (engine.capabilities.context or settings.max_model_len):
        emit(Note(f"The server doesn't state its context, so it is taken to be {engine.context:,} tokens."))
    if isinstance(engine.capabilities.dialect, OllamaDialect):
        emit(Note(OLLAMA_NOTE.format(engine.context)))
    if engine.lacks:
        implied = {PREFILLED[kind] for kind in PREFILLED if engine.lacks & {kind, "prefill"}}
        lacking = ", or ".join(words for name, words in ABILITIES.items() if name in engine.lacks - implied)
        emit(Note(f"The server can't {lacking}. Whatever needs that is switched off."))
    return engine


def connect_auxiliary(address: str, settings: ModelSettings, emit: Emit) -> ServerEngine:
    """The address ends in `#MODEL` if its server has several."""
    # One server's key is never sent to another.
    has_own_key = PROPOSER_KEY in os.environ or root_of(settings.base_url or address) != root_of(address)
    connection = Connection(address, PROPOSER_KEY if has_own_key else KEY, settings.request_timeout)
    server = _probed(connection, address.partition("#")[2], f"as {connection.root}#MODEL", emit)
    return ServerEngine(server, None, settings.concurrency, emit)


def _probed(connection: Connection, name: str | None, how_to_name: str, emit: Emit) -> Server:
    emit(Activity(f"Asking {connection.root} what it can do"))
    with closing(connection):
        return Server(connection, name, how_to_name)
