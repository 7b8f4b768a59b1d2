"""A file's rows with their predictions, as a table or as JSON."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from see_local.core.markup import plain
from see_local.data.records import Record, cell_text, spell

DELIMITERS = {".csv": ",", ".tsv": "\t"}
SUFFIXES = (*DELIMITERS, ".jsonl", ".json")
# A cell that a spreadsheet would run as a formula, in ASCII or in full width. A signed number is not one.
FORMULA = re.compile(r"(?![-+]\d[\d.,]*\Z)(?:[\t\r]|\s*[-+=@\uff0d\uff0b\uff1d\uff20])")


class Labelled(NamedTuple):
    record: Record
    answer: str | None
    status: str


class Written(NamedTuple):
    text: str
    defused: int = 0  # Cells that were given an apostrophe.


def write(predictions: Sequence[Labelled], suffix: str) -> Written:
    taken = {plain(name) for prediction in predictions for name in prediction.record.cells}
    column = "prediction"
    while {column, f"{column}_status"} & taken:
        column = f"new_{column}"
    rows = [
        each.record.cells | {column: each.answer, f"{column}_status": each.status} for each in predictions
    ]
    if suffix == ".jsonl":
        return Written("".join(f"{spell(row)}\n" for row in rows))
    if suffix == ".json":
        return Written("[\n" + ",\n".join(map(spell, rows)) + "\n]\n")
    names = list(dict.fromkeys(name for prediction in predictions for name in prediction.record.cells))
    return _table([*names, column, f"{column}_status"], rows, DELIMITERS[suffix])


def defused(cell: str) -> str:
    return f"'{cell}" if FORMULA.match(cell) else cell


def _table(names: list[str], rows: list[dict[str, Any]], delimiter: str) -> Written:
    text, changed = io.StringIO(), 0
    writer = csv.writer(text, delimiter=delimiter)
    for cells in [names, *([cell_text(row.get(name)) for name in names] for row in rows)]:
        safe = list(map(defused, cells))
        changed += sum(map(str.__ne__, cells, safe))
        writer.writerow(safe)
    return Written(text.getvalue(), changed)
