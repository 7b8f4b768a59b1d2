"""Rows that a finished run has not seen, with their inputs under the names that its prompt uses."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from see_local.core.errors import InputError
from see_local.core.events import Emit, Note, ignore
from see_local.core.markup import plain
from see_local.core.settings import DataSettings
from see_local.core.task import Row, Task
from see_local.data import chats
from see_local.data.columns import inputs_of
from see_local.data.dataset import Dataset
from see_local.data.readers import DataFile, json_rows
from see_local.data.records import MISSING, UNSPLIT, Record
from see_local.data.sheet import Sheet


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


class NewRows:
    """A file's rows, for a prompt that reads `columns`. They are checked at once, and never all in memory."""

    def __init__(
        self, path: Path, data: DataSettings, columns: Sequence[str], emit: Emit, class_names: bool = True
    ) -> None:
        self._columns = columns
        self._inputs = [name.strip() for name in data.input_columns or columns]
        self._file = DataFile(path, data.encoding, data.sheet, self._inputs, class_names)
        self.count = 0
        names: dict[str, None] = {}
        for record, _ in self._rows(emit):
            self.count += 1
            names |= dict.fromkeys(record.cells)
        self.names = list(names)  # The records' top-level keys, as written and in the order first seen.

    def __iter__(self) -> Iterator[tuple[Record, Row]]:
        return self._rows(ignore)

    def _rows(self, emit: Emit) -> Iterator[tuple[Record, Row]]:
        for place, (written, record) in enumerate(self._records(emit)):
            if not place:
                self._check_columns(record)
            yield written, _renamed(Row(inputs_of(record, self._inputs), (), record.source), self._columns)

    def _records(self, emit: Emit) -> Iterator[tuple[Record, Record]]:
        """Each as it should be written out, and as its inputs are read. The two differ only for a chat."""
        records = self._file.records(emit)
        first = next(records)
        records = itertools.chain([first], records)
        if not (key := chats.conversation_key(first)):
            yield from ((record, record) for record in records)
            return
        shown, first_chat, varying = chats.parts_named(self._inputs), chats.read_chat(first, key), set[str]()
        for record in records:
            chat = chats.read_chat(record, key)
            varying.update(chats.varying_parts([first_chat, chat]))
            read = chat.as_record(shown)
            yield read._replace(cells=read.cells | record.cells), read
        if unseen := chats.unseen_parts(varying, shown):
            emit(Note(unseen, warning=True))

    def _check_columns(self, first: Record) -> None:
        """Refuse a column that the file lacks. One that only some rows lack is reported with its row."""
        sheet = Sheet([first], str(self._file.path))
        for name in self._inputs:
            if sheet.has(name) or all(record.cell(name) is MISSING for _, record in self._records(ignore)):
                sheet.named(name, "Name the column to read in its place with --input-column.")


def given_rows(values: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> list[tuple[Record, Row]]:
    """Rows that a program passes in as dicts."""
    records = json_rows.from_values(values, "input")
    return [(record, Row(inputs_of(record, columns), (), record.source)) for record in records]


def _renamed(row: Row, columns: Sequence[str]) -> Row:
    """By name if the names are the same, and otherwise in order."""
    if len(row.inputs) != len(columns):
        names = ", ".join(map(repr, columns))
        raise InputError(f"The run's prompt reads {names}. Give one --input-column for each, in that order.")
    fields = {plain(name): text for name, text in row.inputs}
    by_name = fields.keys() == set(map(plain, columns))
    texts = [fields[plain(name)] for name in columns] if by_name else fields.values()
    return replace(row, inputs=tuple(zip(columns, texts, strict=False)))
