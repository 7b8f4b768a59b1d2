"""The roles that a file's columns have, and the row that a record then gives."""

from collections.abc import Iterable

from see_local.core.errors import InputError
from see_local.core.settings import Strict
from see_local.core.task import Row
from see_local.data.records import MISSING, Record, cell_text


class Columns(Strict):
    inputs: tuple[str, ...]
    answer: str
    separator: str | None = None  # Between several accepted answers in one cell.
    group: str | None = None
    class_names: bool = False  # Whether class numbers are read as the names that a file stores for them.

    def row(self, record: Record, answers: tuple[str, ...]) -> Row:
        group = cell_text(required(record, self.group)).strip() if self.group else ""
        return Row(inputs_of(record, self.inputs), answers, record.source, group)

    def gaps(self, rows: Iterable[Row]) -> str:
        """A message about the rows that have no input or no answer, if there are any."""
        gaps = [row for row in rows if not (row.answer and row.has_input)]
        if not gaps:
            return ""
        row, more = gaps[0], f" {len(gaps):,} rows have such a gap." if len(gaps) > 1 else ""
        column = self.inputs[0] if row.answer else self.answer
        return f"{row.source} has an empty {column!r}. Fill it in, or delete the row.{more}"


def inputs_of(record: Record, columns: Iterable[str]) -> tuple[tuple[str, str], ...]:
    return tuple((column, cell_text(required(record, column))) for column in columns)


def required(record: Record, column: str) -> object:
    if (cell := record.cell(column)) is MISSING:
        raise InputError(f"{record.source} has no {column!r}. Add it, or delete the row.")
    return cell
