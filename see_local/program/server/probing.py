"""Finds out what a server really does. It may ignore an option silently, so each is tested by its effect."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from ..prompts.messages import Message, ToolSupport
from ..requests import ABILITIES, PREFILLED, Ability, Constraint, Reply, Request
from .connection import Connection, Refusal
from .dialect import NEUTRAL_OPTIONS, SPELLINGS, Dialect
from .listing import capacity_of, is_ollama
from .logprobs import Logprobs
from .ollama import OllamaDialect
from .tokens import Tokenizer
from .tool_support import probe_tool_support

ONE_TOKEN = "The"
USER, ASSISTANT = Message("user", "Hi"), Message("assistant", "Hi")
SYSTEM = Message("system", " ".join(["Hi"] * 64))  # Longer than any default one that it may replace.
GREETING = Request((USER,), max_tokens=1)
SAMPLED = Request((USER,), max_tokens=1, temperature=0.5)
TURNS = Request((USER, ASSISTANT, USER), max_tokens=1)
INSTRUCTED = Request((SYSTEM, USER), max_tokens=1)
BEGUN = Request((USER,), ONE_TOKEN, max_tokens=1)
THINKING = Request((USER,), max_tokens=1, thinking=True)
BRIEF_THOUGHT, THINKING_ROOM = 256, 1024  # Tokens: enough to think about a greeting, and about an answer.
UNLIKELY = ["zq7", "qz9"]  # No model says these unless it is made to.
TRIALS: dict[Ability, Constraint] = {
    "choice": Constraint("choice", json.dumps(UNLIKELY)),
    "json": Constraint("json", json.dumps({"type": "string", "enum": UNLIKELY})),
    "regex": Constraint("regex", json.dumps("|".join(UNLIKELY))),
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
    always_thinks: bool
    weights: str  # Whatever it says that tells one model from another.
    context: int | None
    slots: int | None


def probe(connection: Connection, model: dict[str, Any], tokenizer: Tokenizer) -> Capabilities:
    kind = OllamaDialect if is_ollama(connection) else Dialect
    # A request with a seed can bring down vLLM's CPU build, and nothing says which build this is.
    dialect = _with_options(connection, kind(model["id"], takes_seeds=model.get("owned_by") != "vllm"))
    greeted, thought = dialect.complete(connection.ask, replace(GREETING, max_tokens=BRIEF_THOUGHT))
    trials = TURNS, INSTRUCTED, BEGUN, replace(GREETING, wants_logprob=True), THINKING
    turns, instructed, prefilled, rated, thinking = (_tried(connection, dialect, each) for each in trials)

    def added(reply: Reply | None) -> int:
        return reply.usage.prompt_tokens - greeted.usage.prompt_tokens if reply else 0

    takes_prefill = added(prefilled) in {1, 2}  # A turn that is closed, not continued, adds its markers.
    # Mistral's template puts the system text in the last turn, and drops it if that turn is a prefill.
    both = takes_prefill and _tried(connection, dialect, replace(INSTRUCTED, prefill=ONE_TOKEN))
    dialect = replace(
        dialect,
        has_system_turn=added(instructed) > 0 and not (both and added(both) < added(instructed)),
        takes_prefill=takes_prefill,
        echoes_prefill=bool(prefilled and prefilled.text.startswith(ONE_TOKEN)),
        gives_logprobs=bool(rated and rated.logprob is not None),
        thinking_room=THINKING_ROOM if thought else 0,
    )
    dialect = replace(dialect, spellings=_spellings(connection, dialect))
    word, (context, slots) = tokenizer.length(USER.content), capacity_of(connection, model)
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
        always_thinks=bool(thought) or "think>" in greeted.text,
        weights=json.dumps([model["id"], (model.get("meta") or {}).get("size")]),
        context=context,
        slots=slots,
    )


def with_tool_support(connection: Connection, dialect: Dialect) -> Dialect:
    """vLLM refuses tools unless it was started with a parser. Told to call none, it only renders them."""

    def length(sent: Dialect, messages: tuple[Message, ...], tools: str, support: ToolSupport) -> int:
        request = Request(messages, max_tokens=1, tools=tools)
        reply = _tried(connection, replace(sent, tool_support=support), request)
        return reply.usage.prompt_tokens if reply else 0

    for options in ({}, {"tool_choice": "none"}):
        trial = replace(dialect, tool_options=options)
        if (support := probe_tool_support(partial(length, trial))).tools:
            break
    return replace(trial, tool_support=support)


def _with_options(connection: Connection, dialect: Dialect) -> Dialect:
    """Tried on a sampled request, since a server may check its sampling options only then."""
    if _tried(connection, dialect, SAMPLED):
        return dialect
    dialect = replace(dialect, options={})
    dialect.generate(connection.ask, SAMPLED)  # If this is refused too, the cause is not an option.
    for ways in NEUTRAL_OPTIONS:
        extended = [replace(dialect, options=dialect.options | way) for way in ways]
        dialect = next((each for each in extended if _tried(connection, each, SAMPLED)), dialect)
    return dialect


def _tried(connection: Connection, dialect: Dialect, request: Request) -> Reply | None:
    with suppress(Refusal):
        return dialect.generate(connection.ask, request)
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
