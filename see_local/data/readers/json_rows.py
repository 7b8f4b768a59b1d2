"""JSON and JSON Lines, and rows that are passed in as dicts."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from see_local.data.readers.json_text import Cursor
from see_local.data.readers.text import TextFile
from see_local.program import InputError, Record, limits
from see_local.program.rows.json_values import record_of, refusal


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
        raise InputError(
            f"{path} line {cursor.line} comes after the end of a list. Save one list, or one object a line."
        )


def _wrapped(value: Any, path: Path) -> list[Any]:
    """The rows that a file's only object holds under one of its keys."""
    if not isinstance(value, dict) or path.suffix.lower() != ".json" or "messages" in value:
        return []
    lists = [key for key, item in value.items() if isinstance(item, list) and item and type(item[0]) is dict]
    if len(lists) > 1:
        raise InputError(f"{path} has rows under {' and '.join(map(repr, lists))}. Give each its own file.")
    return list(value[lists[0]]) if lists else []
