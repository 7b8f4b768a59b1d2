"""JSON and JSON Lines, and rows that are passed in as dicts."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from see_local.core import limits
from see_local.core.errors import InputError
from see_local.data.readers.chats import with_turns_as_columns
from see_local.data.records import Number, Record, cell_text

UNREADABLE = (ValueError, TypeError, RecursionError)
CONTENT = re.compile(r"\S")
SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def records(text: str, path: Path) -> list[Record]:
    """The file is a series of objects, or one list of them, which may sit inside a wrapper."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    limits.check_count(text.count("\n{"), limits.ROWS, "rows", path)  # Without parsing them.
    values = list(itertools.islice(_values(text, path), limits.ROWS + 1))
    if len(values) == 1 and (items := _items(values[0][1], path)) is not None:
        limits.check_count(len(items), limits.ROWS, "rows", path)
        values = [(f"{path} item {number}", item) for number, item in enumerate(items, start=1)]
    return _records(values)


def from_values(rows: Iterable[Mapping[str, Any]], name: str) -> list[Record]:
    values = []
    for number, row in enumerate(rows, start=1):
        source = f"{name} row {number}"
        limits.check_count(number, limits.ROWS, "rows", name)
        try:
            values.append((source, _decoded(json.dumps(row, default=_plain_value), 0)[0]))
        except UNREADABLE as error:
            raise _refusal(source, error) from error
        limits.check_value(values[-1][1], source)
    return _records(values)


def _plain_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _values(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    line, counted, end = 1, 0, 0
    while found := CONTENT.search(text, end):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        source = f"{path} line {line}"
        try:
            value, end = _decoded(text, found.start())
        except UNREADABLE as error:
            raise _refusal(source, error) from error
        yield source, value


def _decoded(text: str, start: int) -> tuple[Any, int]:
    value, end = _DECODER.raw_decode(text, start)
    if SURROGATE_ESCAPE.search(text, start, end):
        cell_text(value).encode()  # Fails on a lone surrogate.
    return value, end


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key comes twice")
    return members


_DECODER = json.JSONDecoder(
    parse_int=Number, parse_float=Number, parse_constant=lambda _: None, object_pairs_hook=_object
)


def _refusal(source: str, error: Exception) -> InputError:
    too_deep = f"nested too deeply: the limit is {limits.NESTING} levels"
    cause = too_deep if isinstance(error, RecursionError) else getattr(error, "reason", error)
    return InputError(f"{source} is not valid JSON ({cause}). Correct it, or delete the row.")


def _items(value: Any, path: Path) -> list[Any] | None:
    if isinstance(value, list):
        return value
    if not isinstance(value, dict) or path.suffix.lower() != ".json" or "messages" in value:
        return None
    lists = [key for key, item in value.items() if isinstance(item, list) and item and type(item[0]) is dict]
    if len(lists) > 1:
        raise InputError(f"{path} has rows under {' and '.join(map(repr, lists))}. Give each its own file.")
    return value[lists[0]] if lists else None


def _records(values: list[tuple[str, Any]]) -> list[Record]:
    for source, value in values:
        if not isinstance(value, dict):
            raise InputError(f'{source} is not an object. Write it like {{"input": "…", "output": "…"}}.')
        if "messages" in value:  # Its parts are written out as text before the row is checked.
            limits.check_value(value, source)
    return with_turns_as_columns([Record(*pair) for pair in values])
