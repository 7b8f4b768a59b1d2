"""A row as it was read, before its columns have been given roles. JSON numbers stay as they were written."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from .. import limits
from ..errors import InputError
from ..prompts.markup import plain

ANSWER_NAMES = {"output", "answer", "answers", "label", "target", "expected", "completion"}
GOLD_NAMES = {
    *("ideal", "expected_output", "expected_answer", "__expected", "ground_truth", "ground_truths"),
    *("gold", "gold_label", "reference", "references", "reference_answer", "correct_answer"),
}
INPUT_NAMES = {"input", "inputs", "text", "question", "prompt"}
MISSING = object()
UNSPLIT = "data"

UNREADABLE = (ValueError, TypeError, RecursionError)
SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


class Number(str):
    """A JSON number as it was written: 1.50 stays 1.50."""


class Record(NamedTuple):
    """A cell is text or a JSON value, whose numbers are text too."""

    source: str
    cells: dict[str, Any]
    # The columns whose heading repeats an earlier one, as in {"sprint (2)": "sprint"}.
    repeats: Mapping[str, str] = MappingProxyType({})

    def cell(self, column: str) -> Any:
        """The cell under a name or a dotted path, or else MISSING."""
        return self.cells[column] if column in self.cells else _look_up(self.cells, plain(column))


Parts = dict[str, list[Record]]  # By split, or all under UNSPLIT.


def column_names(records: Iterable[Record]) -> list[str]:
    """Nested objects give dotted paths, unless one is named as an answer."""
    names: dict[str, None] = {}
    flat_keys = None
    for record in records:
        is_flat = dict not in map(type, record.cells.values())
        if not (is_flat and record.cells.keys() == flat_keys):  # Most rows have the keys of the row before.
            names |= dict.fromkeys(_paths(record.cells))
            flat_keys = record.cells.keys() if is_flat else None
    return list(names)


def cell_text(cell: Any) -> str:
    if cell is None or cell is MISSING:
        return ""
    return str(cell) if isinstance(cell, str) else spell(cell)


def spell(value: Any) -> str:
    """As JSON."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{spell(key)}: {spell(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(spell, value)) + "]"
    return str(value) if isinstance(value, Number) else json.dumps(value, ensure_ascii=False)


def as_json(cell: Any) -> Any:
    """With its numbers as numbers."""
    return json.loads(spell(cell))


def _paths(cells: dict[str, Any]) -> Iterator[str]:
    for name, cell in cells.items():
        if isinstance(cell, dict) and plain(name) not in ANSWER_NAMES | GOLD_NAMES:
            yield from (f"{plain(name)}.{path}" for path in _paths(cell))
        else:
            yield plain(name)


def _look_up(cells: Any, path: str) -> Any:
    if not isinstance(cells, dict | list):
        return MISSING
    for key, cell in cells.items() if isinstance(cells, dict) else enumerate(cells):
        name = plain(str(key))
        if name == path:
            return cell
        if path.startswith(f"{name}.") and (found := _look_up(cell, path[len(name) + 1 :])) is not MISSING:
            return found
    return MISSING


def from_values(rows: Iterable[Mapping[str, Any]], name: str) -> Iterator[Record]:
    for number, row in enumerate(rows, start=1):
        source = f"{name} row {number}"
        limits.check_count(number, limits.ROWS, "rows", name)
        try:
            line = json.dumps(row, default=_plain_value).encode()
        except UNREADABLE as error:
            raise refusal(source, error) from error
        yield from_line(line, source)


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
