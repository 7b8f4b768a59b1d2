"""Records from JSON text and from dicts. Numbers stay as they were written."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .. import limits
from ..errors import InputError
from .records import Number, Record, cell_text

UNREADABLE = (ValueError, TypeError, RecursionError)
SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def from_values(rows: Iterable[Mapping[str, Any]], name: str) -> Iterator[Record]:
    for number, row in enumerate(rows, start=1):
        source = f"{name} row {number}"
        limits.check_count(number, limits.ROWS, "rows", name)
        try:
            value, _ = decoded(json.dumps(row, default=_plain_value))
        except UNREADABLE as error:
            raise refusal(source, error) from error
        limits.check_value(value, source)
        yield record_of(source, value)


def from_line(line: bytes, source: str) -> Record:
    try:
        value, end = decoded(text := line.decode("utf-8-sig").strip())
        if end < len(text):
            raise ValueError("more text follows it")
    except UNREADABLE as error:
        raise refusal(source, error) from error
    limits.check_value(value, source)
    return record_of(source, value)


def _plain_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def record_of(source: str, value: Any) -> Record:
    if not isinstance(value, dict):
        raise InputError(f'{source} is not an object. Write it like {{"input": "…", "output": "…"}}.')
    return Record(source, value)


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


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key comes twice")
    return members


_DECODER = json.JSONDecoder(
    parse_int=Number, parse_float=Number, parse_constant=lambda _: None, object_pairs_hook=_object
)
