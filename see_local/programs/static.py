"""The program that gives every row the same prompt."""

from collections.abc import Sequence

from see_local.core.task import Row
from see_local.engines.protocol import Request
from see_local.programs.base import Exchange, Program


class Static(Program):
    def exchange(self, row: Row) -> Exchange:
        reply = yield self.decoding.request(self.prompt, self.prompt.messages(row))
        return self.decoding.read(reply)

    def template(self, columns: Sequence[str]) -> Request:
        return self.decoding.request(self.prompt, self.prompt.template(columns))
