"""The program that gives every row the same prompt."""

from collections.abc import Sequence
from typing import Self

from ..prompts.prompt import Prompt
from ..reading.decoding import Decoding, Exchange
from ..requests import Request
from ..rows.row import Row
from .base import MAIN, Program


class Static(Program):
    @classmethod
    def of(cls, prompt: Prompt, decoding: Decoding) -> Self:
        return cls({MAIN: prompt}, decoding)

    def exchange(self, row: Row) -> Exchange:
        return self.answer(MAIN, row)

    def templates(self, columns: Sequence[str]) -> dict[str, Request | None]:
        return {MAIN: self.decoding.request(self.prompts[MAIN], self.prompts[MAIN].template(columns))}
