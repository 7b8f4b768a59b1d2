"""Reads a TASK argument into rows, with the settings from its task file and the flags."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path

from see_local.core import markup
from see_local.core.errors import InputError
from see_local.core.events import Emit, Note
from see_local.core.settings import DataSettings
from see_local.core.task import SPLITS, Row, Rows, Source
from see_local.data.columns import Columns, Sheet
from see_local.data.conventions.conversations import with_turns_as_columns
from see_local.data.readers import json_rows, read_records
from see_local.data.records import Record
from see_local.data.task_file import bundled_tasks, locate

UNSPLIT = "data"


@dataclass(frozen=True)
class Dataset:
    name: str
    settings: DataSettings  # The task's own, overridden by the flags.
    columns: Columns
    parts: dict[str, list[Row]]  # By split, or all under UNSPLIT.
    files: tuple[Path, ...]

    @property
    def rows(self) -> list[Row]:
        return [row for rows in self.parts.values() for row in rows]

    def refuse_gaps(self) -> None:
        if gaps := self.columns.gaps(self.rows):
            raise InputError(gaps)


def read_dataset(
    source: Source | None,
    flags: DataSettings,
    emit: Emit,
    usual: Columns | None,
    joins_lists: Callable[[str | None], bool],
) -> Dataset:
    """`usual` has an earlier run's columns, which are used if the source has them and no others are named."""
    if source is None or isinstance(source, str | PathLike):
        name, folder, spec = locate(fspath(source or _default_task(emit)))
        settings, files = spec.settings(folder, flags), spec.files(folder)
        expected = [*settings.input_columns, *filter(None, [settings.answer_column])]
        records = {
            part: read_records(path, settings.encoding, settings.sheet, expected, emit)
            for part, path in files.items()
        }
    else:
        name, settings, files, records = "rows", flags, {}, _given_rows(source)
    run_inputs = usual.inputs if usual and not settings.input_columns else ()
    records, system = with_turns_as_columns(records, run_inputs, settings.answer_column, emit)
    sheets = {part: Sheet(records[part], str(files.get(part, part))) for part in records}
    first = next(iter(sheets.values()))
    if settings.instruction is None and system:
        emit(Note("The system turn that all the rows share is the starting prompt."))
        settings = settings.edit(instruction=markup.escape(system))
    columns = _columns(first, settings, usual)
    joined = joins_lists(settings.metric)
    parts = {part: [columns.row(record, joined) for record in sheets[part].records] for part in sheets}
    return Dataset(name, settings, columns, parts, tuple(files.values()))


def _default_task(emit: Emit) -> str:
    if Path("task.toml").exists():
        emit(Note("No task was named, so this uses ./task.toml."))
        return "task.toml"
    emit(Note("No task was named, so this uses the demo: model-written help-desk tickets."))
    return str(bundled_tasks()["demo"])


def _given_rows(source: Rows | Mapping[str, Rows]) -> dict[str, list[Record]]:
    if isinstance(source, Mapping):
        if not {"train", "test"} <= source.keys() <= set(SPLITS):
            raise InputError("Give a list of rows, or lists under the keys train, test and optionally dev.")
        parts: dict[str, Rows] = {split: source[split] for split in SPLITS if split in source}
    else:
        parts = {UNSPLIT: source}
    records = {part: list(json_rows.from_values(rows, part)) for part, rows in parts.items()}
    if empty := [part for part in records if not records[part]]:
        raise InputError(f"The {empty[0]} list has no rows. Give each row as a dict.")
    return records


def _columns(sheet: Sheet, settings: DataSettings, usual: Columns | None) -> Columns:
    inputs, answer = _fields(sheet, settings), settings.answer_column
    if usual and not inputs and all(map(sheet.has, usual.inputs)):
        inputs = usual.inputs
    if usual and not answer and sheet.has(usual.answer):
        answer = usual.answer
    separator = settings.answer_separator or (usual and usual.separator)
    return sheet.choose(inputs, answer, settings.group_column).edit(separator=separator)


def _fields(sheet: Sheet, settings: DataSettings) -> Sequence[str]:
    """The inputs that were named. A prompt that has fields shows the model those and no others."""
    fields = markup.fields_in(settings.instruction or "")
    for field in fields:
        placeholder = "{{" + field + "}}"
        sheet.named(
            field, f"Correct {placeholder} in the prompt, or write \\{placeholder} to keep it as text."
        )
    shown = set(map(markup.plain, fields))
    if fields and (unseen := [name for name in settings.input_columns if markup.plain(name) not in shown]):
        raise InputError(
            f"The prompt has no {{{{{unseen[0]}}}}}, so the model would never read that column. "
            "Add it to the prompt, or leave out --input-column."
        )
    return fields or settings.input_columns
