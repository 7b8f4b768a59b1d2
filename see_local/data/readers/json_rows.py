"""JSON and JSON Lines, decoded one row at a time."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from see_local.data.readers.text import TextFile
from see_local.program import InputError, Record, limits
from see_local.program.rows.records import UNREADABLE, decoded, record_of, refusal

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
                    line = self.line + self._text.count("\n", self._place, error.pos)
                    column = error.colno if line > self.line else error.pos - self._place + 1
                    raise refusal(source, f"{error.msg}: line {line} column {column}") from error
                blocks *= 4  # So that a long value is decoded only a few times.
            except UNREADABLE as error:
                raise refusal(source, error) from error
            else:
                self._move_to(end)
                return value

    def _move_to(self, place: int) -> None:
        self.line += self._text.count("\n", self._place, place)
        self._place = place

    def _read(self, blocks: int) -> bool:
        if more := "".join(itertools.islice(self._blocks, blocks)):
            self._text, self._place = self._text[self._place :] + more, 0
        return bool(more)


def records(text: TextFile) -> Iterator[Record]:
    """The file is a series of objects, or one list of them, which may sit inside a wrapper."""
    path, cursor = text.path, Cursor(text.blocks(newline=None))
    if text.counts["\n"] > limits.ROWS:  # Then count the rows without parsing them.
        limits.check_count(sum(block.count("\n{") for block in text.blocks()), limits.ROWS, "rows", path)
    return itertools.starmap(record_of, _list(cursor, path) if cursor.take("[") else _series(cursor, path))


def _series(cursor: Cursor, path: Path) -> Iterator[tuple[str, Any]]:
    is_first = True
    while cursor.peek():
        source = f"{path} line {cursor.line}"
        value = cursor.value(source)
        if is_first and not cursor.peek() and (items := _wrapped(value, path)):
            yield from ((f"{path} item {number}", item) for number, item in enumerate(items, start=1))
        else:
            yield source, value
        is_first = False


def _list(cursor: Cursor, path: Path) -> Iterator[tuple[str, Any]]:
    """The items that follow an opening bracket."""
    number = 0
    while not cursor.take("]"):
        if number and not cursor.take(","):
            raise refusal(f"{path} line {cursor.line}", f"no comma or closing bracket after item {number}")
        number += 1
        cursor.peek()
        yield (source := f"{path} item {number}"), cursor.value(source)
    if cursor.peek():
        remedy = "Save one list, or one object a line."
        raise InputError(f"{path} line {cursor.line} comes after the end of a list. {remedy}")


def _wrapped(value: Any, path: Path) -> list[Any]:
    """The rows that a file's only object holds under one of its keys."""
    if not isinstance(value, dict) or path.suffix.lower() != ".json" or "messages" in value:
        return []
    lists = [key for key, item in value.items() if isinstance(item, list) and item and type(item[0]) is dict]
    if len(lists) > 1:
        raise InputError(f"{path} has rows under {' and '.join(map(repr, lists))}. Give each its own file.")
    return list(value[lists[0]]) if lists else []
