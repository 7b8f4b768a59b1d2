"""Decodes a JSON file one value at a time."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from see_local.program.rows.json_values import UNREADABLE, decoded, refusal

CONTENT = re.compile(r"\S")
LONGEST_TOKEN = 16  # Characters. An error this near to the end of a block may only be a token cut in two.


class Cursor:
    """A position in JSON text that arrives in blocks. What lies before it is let go."""

    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks, self._text, self._place = blocks, "", 0
        self.line = 1

    def peek(self) -> str:
        """Move to the next character that is not white space, and return it. It is empty at the end."""
        while not (found := CONTENT.search(self._text, self._place)):
            self._move_to(len(self._text))
            if not self._read(1):
                return ""
        self._move_to(found.start())
        return found[0]

    def take(self, character: str) -> bool:
        """Move past the character, if it comes next."""
        if found := self.peek() == character:
            self._place += 1
        return found

    def value(self, source: str) -> Any:
        """The value that begins where `peek` stopped."""
        blocks = 1
        while True:
            try:
                value, end = decoded(self._text, self._place)
            except json.JSONDecodeError as error:
                cut_off = error.msg.startswith("Unterminated") or error.pos > len(self._text) - LONGEST_TOKEN
                if not (cut_off and self._read(blocks)):
                    raise refusal(source, self._described(error)) from error
                blocks *= 4  # So that a long value is decoded only a few times.
            except UNREADABLE as error:
                raise refusal(source, error) from error
            else:
                self._move_to(end)
                return value

    def _described(self, error: json.JSONDecodeError) -> str:
        line = self.line + self._text.count("\n", self._place, error.pos)
        column = error.colno if line > self.line else error.pos - self._place + 1
        return f"{error.msg}: line {line} column {column}"

    def _move_to(self, place: int) -> None:
        self.line += self._text.count("\n", self._place, place)
        self._place = place

    def _read(self, blocks: int) -> bool:
        if more := "".join(itertools.islice(self._blocks, blocks)):
            self._text, self._place = self._text[self._place :] + more, 0
        return bool(more)
