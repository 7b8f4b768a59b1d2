"""A server that has been probed, and answers one request at a time in the form that it obeys."""

import re
from dataclasses import replace

from ..errors import InputError
from ..prompts.messages import Message, ToolSupport, uses_tools
from ..requests import ABILITIES, TOO_LONG, Ability, Call, Request
from .connection import Connection, Refusal
from .listing import served_model
from .logprobs import Logprobs
from .probing import probe, with_tool_support
from .refusals import Outcome
from .tokens import Ask, Tokenizer

OVER_LONG = re.compile(r"(?i)maximum model length|context.(length|size|window)|`max_new_tokens` must be <=")


class Server:
    def __init__(self, connection: Connection, name: str | None, how_to_name: str = "with --model") -> None:
        model = served_model(connection, name, how_to_name)
        self.connection, self.tokenizer = connection, Tokenizer(connection.ask, model["id"])
        self.capabilities = probe(connection, model, self.tokenizer)
        self._dialect, self._knows_tools = self.capabilities.dialect, False
        self._logprobs = Logprobs(self._dialect)

    def tool_support(self) -> ToolSupport:
        """It is probed only for a task that needs it."""
        if not self._knows_tools:
            self._dialect, self._knows_tools = with_tool_support(self.connection, self._dialect), True
            self._logprobs = Logprobs(self._dialect)
        return self._dialect.tool_support

    def prepare(self, request: Request, call: Call = "generate") -> None:
        """Refuse a request that needs what the server lacks. Call this from one thread at a time."""
        needs: list[Ability] = request.needs if call == "generate" else [call]
        for ability in filter(self.capabilities.lacks.__contains__, needs):
            raise InputError(
                f"The server at {self.connection.root} can't {ABILITIES[ability]}, which this needs. "
                "Use another server or engine."
                + ("" if ability in {"prefill", "score"} else " Or pass --constraint none.")
            )
        if not self._knows_tools and uses_tools(request.messages, request.tools):
            self.tool_support()

    def outcome(self, request: Request, call: Call = "generate", ask: Ask | None = None) -> Outcome:
        """The reply, or the failure. `ask` is the connection's own, unless a batch can be cancelled."""
        ask, defused = ask or self.connection.ask, self.tokenizer.defused
        try:
            messages = tuple(Message(role, defused(text)) for role, text in request.messages)
            request = replace(request, messages=messages, tools=defused(request.tools))
            if call == "score":
                return self._logprobs.of_continuation(ask, request)
            return (self._logprobs.of_labels if request.labels else self._dialect.generate)(ask, request)
        except Exception as error:
            return TOO_LONG if isinstance(error, Refusal) and OVER_LONG.search(str(error)) else error
