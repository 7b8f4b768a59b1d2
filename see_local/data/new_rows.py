"""Rows that a finished run has not seen, with their inputs under the names that its prompt uses."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from see_local.core.errors import InputError
from see_local.core.events import Emit, Note
from see_local.core.markup import plain
from see_local.core.settings import DataSettings
from see_local.core.task import Row, Task
from see_local.data.columns import Sheet, inputs_of
from see_local.data.dataset import UNSPLIT, Dataset
from see_local.data.readers import read_records
from see_local.data.records import Record


def held_out_rows(dataset: Dataset, task: Task, emit: Emit) -> tuple[Row, ...]:
    """The test split. For a single file, every row whose input the search has not seen."""
    dataset.refuse_gaps()
    given = dataset.parts.get("test") or dataset.parts[UNSPLIT]
    rows = [_renamed(row, task.columns) for row in given]
    seen = {row.input_key for row in task.train + task.dev}
    unseen = [row for row in rows if row.input_key not in seen]
    if len(unseen) == len(rows):
        return tuple(rows)
    overlap = f"{len(rows) - len(unseen):,} of these {len(rows):,} rows are in the run's train or dev rows"
    if UNSPLIT not in dataset.parts:
        emit(Note(f"{overlap}, which inflates the score.", warning=True))
        return tuple(rows)
    if not unseen:
        raise InputError(f"All {overlap}. Give rows that the search has not seen.")
    emit(Note(f"{overlap}, and are left out."))
    return tuple(unseen)


def unlabelled_rows(
    path: Path, data: DataSettings, columns: Sequence[str], emit: Emit
) -> list[tuple[Record, Row]]:
    wanted = data.input_columns or columns
    sheet = Sheet(read_records(path, data.encoding, data.sheet, wanted, emit), str(path))
    remedy = "Name the column to read in its place with --input-column."
    inputs = [sheet.named(name, remedy) for name in wanted]
    return [(record, _renamed(Row(inputs_of(record, inputs), ()), columns)) for record in sheet.records]


def _renamed(row: Row, columns: Sequence[str]) -> Row:
    """By name if the names are the same, and otherwise in order."""
    if len(row.inputs) != len(columns):
        names = ", ".join(map(repr, columns))
        raise InputError(f"The run's prompt reads {names}. Give one --input-column for each, in that order.")
    fields = {plain(name): text for name, text in row.inputs}
    by_name = fields.keys() == set(map(plain, columns))
    texts = [fields[plain(name)] for name in columns] if by_name else fields.values()
    return replace(row, inputs=tuple(zip(columns, texts, strict=False)))
