"""Decodes JSON one value at a time. Numbers stay as they were written."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from see_local.core import limits
from see_local.core.errors import InputError
from see_local.data.records import Number, cell_text

UNREADABLE = (ValueError, TypeError, RecursionError)
CONTENT = re.compile(r"\S")
SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
LONGEST_TOKEN = 16  # Characters. An error this near to the end of a block may only be a token cut in two.


def decoded(text: str, start: int = 0) -> tuple[Any, int]:
    """The value that begins at `start`, and where it ends."""
    value, end = _DECODER.raw_decode(text, start)
    if SURROGATE_ESCAPE.search(text, start, end):
        cell_text(value).encode()  # Fails on a lone surrogate.
    return value, end


def refusal(source: str, cause: Exception | str) -> InputError:
    too_deep = f"nested too deeply: the limit is {limits.NESTING} levels"
    reason = too_deep if isinstance(cause, RecursionError) else getattr(cause, "reason", cause)
    return InputError(f"{source} is not valid JSON ({reason}). Correct it, or delete the row.")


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


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key comes twice")
    return members


_DECODER = json.JSONDecoder(
    parse_int=Number, parse_float=Number, parse_constant=lambda _: None, object_pairs_hook=_object
)
