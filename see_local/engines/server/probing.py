"""Finds out what a server really does. It may ignore an option silently, so each is tested by its effect."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from see_local.core.errors import ServerError
from see_local.core.prompt import Message
from see_local.engines.protocol import ABILITIES, PREFILLED, Ability, Constraint, Reply, Request
from see_local.engines.server.connection import Connection, Refusal
from see_local.engines.server.dialect import CHAT, SPELLINGS, Dialect
from see_local.engines.server.logprobs import Logprobs
from see_local.engines.server.tokens import Tokenizer

ONE_TOKEN = "The"
USER, ASSISTANT = Message("user", "Hi"), Message("assistant", "Hi")
SYSTEM = Message("system", " ".join(["Hi"] * 64))  # Longer than any default one that it may replace.
GREETING = Request((USER,), max_tokens=1)
TURNS = Request((USER, ASSISTANT, USER), max_tokens=1)
INSTRUCTED = Request((SYSTEM, USER), max_tokens=1)
BEGUN = Request((USER,), ONE_TOKEN, max_tokens=1)
THINKING = Request((USER,), max_tokens=1, thinking=True)
UNLIKELY = ["zq7", "qz9"]  # No model says these unless it is made to.
TRIALS: dict[Ability, Constraint] = {
    "choice": Constraint("choice", json.dumps(UNLIKELY)),
    "json": Constraint("json", json.dumps({"type": "string", "enum": UNLIKELY})),
}


class Markers(NamedTuple):
    """The tokens that a chat template adds."""

    opening: int  # To a conversation of one user turn.
    system: int  # With a system turn. It is negative where that replaces a default one.
    turn: float  # With each further turn.

    def around(self, request: Request) -> int:
        has_system = request.messages[0].role == "system"
        turns = len(request.messages) - 1 - has_system
        return self.opening + self.system * has_system + round(self.turn * turns)


@dataclass(frozen=True)
class Capabilities:
    """What a server has been seen to do."""

    dialect: Dialect
    lacks: frozenset[Ability]
    markers: Markers
    reply_lead: str
    can_think: bool
    weights: str  # Whatever it says that tells one model from another.
    context: int | None
    slots: int | None  # llama.cpp serves this many requests at once, each from a cache of its own.


def served_model(connection: Connection, name: str | None, how_to_name: str) -> dict[str, Any]:
    """Its entry in the server's list. A server with one model needs no name."""
    try:
        listed = {str(entry["id"]): entry for entry in connection.ask("/v1/models")["data"]}
    except (LookupError, TypeError):
        raise ServerError(
            f"{connection.root} is not an OpenAI-compatible server. Check the address."
        ) from None
    if name in listed or (not name and len(listed) == 1):
        return dict(listed[name or next(iter(listed))])
    trouble = f"has no model {name!r}" if name else f"has {len(listed)} models"
    raise ServerError(
        f"The server at {connection.root} {trouble}. It serves: {', '.join(listed) or 'nothing'}. "
        f"Name one {how_to_name}."
    )


def probe(connection: Connection, model: dict[str, Any], tokenizer: Tokenizer) -> Capabilities:
    # A request with a seed can bring down vLLM's CPU build, and nothing says which build this is.
    dialect = Dialect(model["id"], takes_seeds=model.get("owned_by") != "vllm")
    if not (greeted := _tried(connection, dialect, GREETING)):
        dialect = replace(dialect, takes_further_options=False)
        greeted = dialect.reply(GREETING, connection.ask(CHAT, dialect.body(GREETING)))
    trials = TURNS, INSTRUCTED, BEGUN, replace(GREETING, wants_logprob=True), THINKING
    turns, instructed, prefilled, rated, thinking = (_tried(connection, dialect, each) for each in trials)

    def added(reply: Reply | None) -> int:
        return reply.usage.prompt_tokens - greeted.usage.prompt_tokens if reply else 0

    dialect = replace(
        dialect,
        has_system_turn=added(instructed) > 0,
        takes_prefill=added(prefilled) in {1, 2},  # A turn that is closed, not continued, adds its markers.
        echoes_prefill=bool(prefilled and prefilled.text.startswith(ONE_TOKEN)),
        gives_logprobs=bool(rated and rated.logprob is not None),
    )
    dialect = replace(dialect, spellings=_spellings(connection, dialect))
    word, properties = tokenizer.length(USER.content), _properties(connection)
    return Capabilities(
        dialect,
        lacks=frozenset(ABILITIES.keys() - _abilities(connection, dialect)),
        markers=Markers(
            opening=max(0, greeted.usage.prompt_tokens - word),
            system=added(instructed) - tokenizer.length(SYSTEM.content)
            if dialect.has_system_turn and tokenizer.is_exact
            else 0,
            turn=max(0, added(turns) / 2 - word),
        ),
        reply_lead=" " if greeted.text.startswith(" ") else "",
        can_think=added(thinking) != 0,
        weights=json.dumps([model["id"], (model.get("meta") or {}).get("size")]),
        context=model.get("max_model_len") or properties.get("default_generation_settings", {}).get("n_ctx"),
        slots=properties.get("total_slots"),
    )


def _tried(connection: Connection, dialect: Dialect, request: Request) -> Reply | None:
    with suppress(Refusal):
        return dialect.reply(request, connection.ask(CHAT, dialect.body(request)))
    return None


def _obeys(connection: Connection, dialect: Dialect, kind: Ability, prefill: str = "") -> bool:
    reply = _tried(connection, dialect, Request((USER,), prefill, max_tokens=16, constraint=TRIALS[kind]))
    return bool(reply and reply.text.strip().strip('"') in UNLIKELY)


def _spellings(connection: Connection, dialect: Dialect) -> dict[Ability, str]:
    """For each kind of constraint, the first way to ask for it that works."""
    found: dict[Ability, str] = {}
    for kind, names in SPELLINGS.items():
        for name in names:
            if kind not in found and _obeys(connection, replace(dialect, spellings={kind: name}), kind):
                found[kind] = name
    return found


def _abilities(connection: Connection, dialect: Dialect) -> set[Ability]:
    found = set(dialect.spellings)
    if dialect.takes_prefill:
        found.add("prefill")
        working = (kind for kind in dialect.spellings if _obeys(connection, dialect, kind, ONE_TOKEN))
        found.update(PREFILLED[kind] for kind in working)
        with suppress(Refusal):
            Logprobs(dialect).of_continuation(connection.ask, replace(GREETING, continuation=UNLIKELY[0]))
            found.add("score")
    return found


def _properties(connection: Connection) -> dict[str, Any]:
    """Only llama.cpp has them."""
    with suppress(Refusal):
        return connection.ask("/props")
    return {}
