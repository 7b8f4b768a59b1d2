"""From an address to an engine whose server has been probed."""

import hashlib
import json
import os
from contextlib import closing
from dataclasses import asdict, dataclass

from see_local.engines.protocol import ABILITIES, PREFILLED, Proposer
from see_local.engines.server.connection import KEY, PROPOSER_KEY, Connection, root_of
from see_local.engines.server.engine import ServerEngine
from see_local.engines.server.probing import find_model, probe
from see_local.engines.server.tokens import Tokenizer
from see_local.engines.weights import DEFAULT_CONTEXT
from see_local.errors import InputError
from see_local.events import Activity, Emit, Note
from see_local.settings import ModelSettings

UNSTATED_CONTEXT = 4096


def reach_task_model(settings: ModelSettings, emit: Emit) -> ServerEngine:
    connection = Connection(str(settings.base_url), KEY, settings.request_timeout)
    engine = _reach(connection, settings.model, "with --model", settings.max_model_len, settings, emit)
    if not (engine.offer.context or settings.max_model_len):
        emit(Note(f"The server doesn't state its context, so it is taken to be {engine.context:,} tokens."))
    if engine.lacks:
        implied = {PREFILLED[kind] for kind in PREFILLED if engine.lacks & {kind, "prefill"}}
        lacking = ", or ".join(words for name, words in ABILITIES.items() if name in engine.lacks - implied)
        emit(Note(f"The server can't {lacking}. Whatever needs that is switched off."))
    return engine


def fingerprints_of(engine: ServerEngine) -> dict[str, str]:
    """A server that restarts with another model, context or ability would not repeat the run's journal."""
    seen = [asdict(engine.offer.dialect), engine.offer.weights, engine.context, engine.offer.markers]
    return {"server": hashlib.sha256(json.dumps(seen).encode()).hexdigest()}


@dataclass(frozen=True)
class ServedGuest:
    """A proposer or judge on a server. Its name is its address, with `#MODEL` if that serves several."""

    name: str
    measure: ServerEngine

    @classmethod
    def invite(cls, name: str, settings: ModelSettings, emit: Emit) -> "ServedGuest":
        # One server's key is never sent to another.
        has_own_key = PROPOSER_KEY in os.environ or root_of(settings.base_url or name) != root_of(name)
        connection = Connection(name, PROPOSER_KEY if has_own_key else KEY, settings.request_timeout)
        model = name.partition("#")[2]
        return cls(name, _reach(connection, model, f"as {connection.root}#MODEL", None, settings, emit))

    @property
    def role(self) -> Proposer:
        return Proposer(self.name, self.measure.context)

    @property
    def fingerprints(self) -> dict[str, str]:
        return fingerprints_of(self.measure)

    def fits(self) -> bool:
        return True

    def load(self) -> ServerEngine:
        return self.measure


def _reach(
    connection: Connection,
    name: str | None,
    how_to_name: str,
    context: int | None,
    settings: ModelSettings,
    emit: Emit,
) -> ServerEngine:
    emit(Activity(f"Asking {connection.root} what it can do"))
    with closing(connection):
        model = find_model(connection, name, how_to_name)
        tokenizer = Tokenizer(connection.ask, model["id"])
        offer = probe(connection, model, tokenizer)
    if context and offer.context and context > offer.context:
        raise InputError(f"The server reads at most {offer.context} tokens. Lower --max-model-len to that.")
    context = context or min(offer.context or UNSTATED_CONTEXT, DEFAULT_CONTEXT)
    return ServerEngine(connection, offer, tokenizer, context, settings.concurrency, emit)
