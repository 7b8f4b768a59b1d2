"""A file's rows with their predictions, as a table or as JSON."""

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from see_local.program import Record, added_columns, cell_text
from see_local.program.rows.records import spell

DELIMITERS = {".csv": ",", ".tsv": "\t"}
SUFFIXES = (*DELIMITERS, ".jsonl", ".json")
# A cell that a spreadsheet would run as a formula, in ASCII or in full width. A signed number is not one.
FORMULA = re.compile(r"(?![-+]\d[\d.,]*\Z)(?:[\t\r]|\s*[-+=@\uff0d\uff0b\uff1d\uff20])")


class Labelled(NamedTuple):
    record: Record
    answer: str | None
    status: str
    confidence: float = 0


class Writer:
    """Turns batches of rows into text. `names` are the input file's own columns."""

    def __init__(
        self, suffix: str, names: Sequence[str], with_confidence: bool = False, adds_columns: bool = True
    ) -> None:
        self._suffix, self._added = suffix, added_columns(names, with_confidence) if adds_columns else []
        self._names = [*names, *self._added]
        self.ending = "\n]\n" if suffix == ".json" else ""

    def text(self, batch: Sequence[Labelled], is_first: bool) -> tuple[str, int]:
        """The text, and how many of its cells were given an apostrophe."""
        rows = [each.record.cells | dict(zip(self._added, each[1:], strict=False)) for each in batch]
        if self._suffix == ".jsonl":
            return "".join(f"{spell(row)}\n" for row in rows), 0
        if self._suffix == ".json":
            return ("[\n" if is_first else ",\n") + ",\n".join(map(spell, rows)), 0
        lines = [[cell_text(row.get(name)) for name in self._names] for row in rows]
        text, changed = io.StringIO(), 0
        writer = csv.writer(text, delimiter=DELIMITERS[self._suffix])
        for cells in [self._names, *lines] if is_first else lines:
            writer.writerow(safe := list(map(defused, cells)))
            changed += sum(map(str.__ne__, cells, safe))
        return text.getvalue(), changed


def defused(cell: str) -> str:
    return f"'{cell}" if FORMULA.match(cell) else cell
