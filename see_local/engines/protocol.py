"""What the rest of see-local may ask of a model."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Literal, Protocol

from see_local.program import InputError, Reply, Request, ToolSupport
from see_local.program.requests import ABILITIES, Ability, Call, Generating, Watch, unwatched


@dataclass(frozen=True)
class ModelInfo:
    """`kind` is what the model can complete: a chat, a blank anywhere in a text, or only a text's end."""

    name: str
    context: int
    kind: Literal["chat", "infill", "completion"] = "chat"
    can_think: bool = False

    def require_chat(self, use: str) -> None:
        if self.kind != "chat":
            raise InputError(f"{self.name} has no chat template, which {use} needs. Name a chat model.")


Auxiliaries = Mapping[str, ModelInfo]  # The proposers and judges that are not the task model, by name.


Steps = Generator[dict[int, Reply], None, None]


def gather(steps: Steps, watch: Watch) -> list[Reply]:
    """Take every step of a batch, and put its replies in order."""
    replies: dict[int, Reply] = {}
    with closing(steps):
        for finished in steps:
            replies.update(finished)
            watch(finished)
    return [replies[place] for place in range(len(replies))]


class TokenCounter(Protocol):
    """What can be known of a model without its weights."""

    @property
    def context(self) -> int:
        """The most tokens that a request and its reply may hold."""

    @property
    def reply_lead(self) -> str:
        """What the chat template puts before a reply and leaves to the model: a space, or nothing."""

    @property
    def lacks(self) -> frozenset[Ability]:
        """The abilities that it doesn't have. Only a server lacks any."""

    @property
    def can_think(self) -> bool:
        """Whether the chat template has a thinking mode that a request can turn on."""

    @property
    def always_thinks(self) -> bool:
        """Whether the model thinks before every answer, with no way to turn that off."""

    def count(self, request: Request) -> int:
        """The request's length in tokens, once templated."""


class Engine(TokenCounter, Generating, Protocol):
    """Two batch calls, with results in order. An engine owns templating and tokens, and knows no tasks."""

    @property
    def has_system_turn(self) -> bool:
        """If not, the engine folds a system turn into the first user turn."""

    def tool_support(self) -> ToolSupport:
        """The engine writes out as text whatever the chat template has no place for."""

    def score(self, requests: Sequence[Request], watch: Watch = unwatched) -> list[Reply]:
        """Give the log-probability of each request's continuation, summed over its tokens."""


class RunningEngine(Engine, Protocol):
    """An engine that holds memory, processes or connections."""

    @property
    def idle_seconds(self) -> float:
        """How long it has waited for a server to come back."""

    def close(self) -> None: ...


class BatchCalls(ABC):
    """A base for engines, which routes both calls to one method."""

    def generate(self, requests: Sequence[Request], watch: Watch = unwatched) -> list[Reply]:
        return self._call("generate", requests, watch)

    def score(self, requests: Sequence[Request], watch: Watch = unwatched) -> list[Reply]:
        return self._call("score", requests, watch)

    @abstractmethod
    def _call(self, call: Call, requests: Sequence[Request], watch: Watch) -> list[Reply]: ...


class NoModel(BatchCalls):
    """The engine for a program that makes no requests. Any request is an error."""

    context, reply_lead, has_system_turn, lacks = 0, "", True, frozenset(ABILITIES)
    can_think = always_thinks = False

    def count(self, request: Request) -> int:
        raise AssertionError("no model is loaded")

    def tool_support(self) -> ToolSupport:
        return ToolSupport()

    def _call(self, call: Call, requests: Sequence[Request], watch: Watch) -> list[Reply]:
        raise AssertionError("no model is loaded")
