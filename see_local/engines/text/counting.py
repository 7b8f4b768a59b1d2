"""Counts a request's tokens without loading any weights."""

from dataclasses import dataclass
from typing import Protocol

from see_local.engines.protocol import TokenCounter
from see_local.program import Message, Request, ToolSupport
from see_local.program.requests import Ability


class Format(Protocol):
    """Turns requests into a model's token ids, and its ids back into text."""

    has_system_turn: bool
    can_think: bool
    always_thinks: bool
    reply_lead: str
    end_tokens: set[int]

    @property
    def tool_support(self) -> ToolSupport: ...

    def encode(self, request: Request) -> tuple[int, ...]: ...

    def encode_continuation(self, request: Request) -> tuple[int, ...]: ...

    def decode(self, tokens: list[int]) -> str: ...


class LocalCounter:
    """Counts with the model's own tokenizer."""

    lacks: frozenset[Ability] = frozenset()

    def __init__(self, chat: Format, context: int) -> None:
        self.chat = chat
        self.context = context
        self.reply_lead = chat.reply_lead
        self.has_system_turn = chat.has_system_turn
        self.can_think, self.always_thinks = chat.can_think, chat.always_thinks

    def tool_support(self) -> ToolSupport:
        return self.chat.tool_support

    def count(self, request: Request) -> int:
        return len(self.chat.encode(request)) + len(self.chat.encode_continuation(request))


@dataclass(frozen=True)
class RoughCounter:
    """Estimates four characters a token, for a model whose tokenizer is not on this machine."""

    context: int
    reply_lead: str = ""
    lacks: frozenset[Ability] = frozenset()
    can_think: bool = False
    always_thinks: bool = False

    def count(self, request: Request) -> int:
        texts = [*(message.content for message in request.messages), request.prefill, request.continuation]
        return sum(map(len, [*texts, request.tools])) // 4 + 5 * (len(request.messages) + 1)


def reply_length(counter: TokenCounter, text: str) -> int:
    question = (Message("user", "?"),)
    return counter.count(Request(question, continuation=text)) - counter.count(Request(question))
