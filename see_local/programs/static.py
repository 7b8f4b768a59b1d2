"""The program that gives every row the same prompt."""

from collections.abc import Sequence

from see_local.core.messages import Message
from see_local.core.task import Row
from see_local.engines.protocol import Request
from see_local.programs.base import Exchange, Program
from see_local.programs.reasoning import reason_then_answer, reasoning_request


class Static(Program):
    def exchange(self, row: Row) -> Exchange:
        request = self._request(self.prompt.messages(row), row.tools)
        if self.prompt.reasoning:
            return (yield from reason_then_answer(request, self.decoding))
        return self.decoding.read((yield request))

    def template(self, columns: Sequence[str]) -> Request:
        return self._request(self.prompt.template(columns))

    def _request(self, messages: tuple[Message, ...], tools: str = "") -> Request:
        if self.prompt.reasoning:
            return reasoning_request(self.prompt, self.prompt.reasoning, messages)
        return self.decoding.request(self.prompt, messages, tools)
