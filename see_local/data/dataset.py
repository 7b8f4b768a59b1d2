"""Reads a TASK argument into rows, with the settings from its task file and the flags."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path

from see_local.core.events import Emit, Note
from see_local.core.settings import DataSettings
from see_local.core.task import SPLITS, Rows, Source
from see_local.data import steps
from see_local.data.answer_cells import Needs, read_answers
from see_local.data.conventions import tool_calls
from see_local.data.conventions.cautions import cautions, rival_answers
from see_local.data.conventions.conversations import with_turns_as_columns
from see_local.data.conventions.exports import answer_in_export
from see_local.data.conventions.notations import Kind
from see_local.data.conventions.split_column import by_split_column, with_test_rows
from see_local.data.conventions.starting_prompts import shared_column, starting_prompt
from see_local.data.conventions.structures import with_structures
from see_local.data.conventions.unlabelled import without_unlabelled
from see_local.data.readers import DataFile
from see_local.data.sheet import NO_ANSWER, Sheet
from see_local.data.task_file import bundled_tasks, locate
from see_local.program import Columns, InputError, Record, Row
from see_local.program.prompts import markup
from see_local.program.rows.columns import required
from see_local.program.rows.json_values import from_values
from see_local.program.rows.records import UNSPLIT, Parts, as_json


@dataclass(frozen=True)
class Dataset:
    name: str
    settings: DataSettings  # The task's own, overridden by the flags.
    columns: Columns
    parts: dict[str, list[Row]]  # By split, or all under UNSPLIT.
    files: tuple[Path, ...]
    kind: Kind | None = None  # What the answers are, where the way that they are written shows it.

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
    needs_of: Callable[[DataSettings], Needs],
    defaults: DataSettings | None = None,
) -> Dataset:
    """`usual` has an earlier run's columns, which are used if the source has them and no others are named.

    Its `defaults` apply in that case too, unless the task or the flags set others.
    """
    class_names = not usual or usual.class_names
    name, settings, files, parts = _records(source, flags, class_names, emit)
    named = markup.fields_in(settings.instruction or "") or settings.input_columns
    parts, system = with_turns_as_columns(parts, named, usual, settings.answer_column, emit)
    first = next(iter(parts))
    sheet = Sheet(parts[first], str(files.get(first, first)))
    if defaults and usual and all(map(sheet.has, usual.inputs)):
        settings = _over(defaults, settings, system)
    elif defaults:
        usual = None
    needs = needs_of(settings)
    if settings.steps:
        settings = settings.edit(input_columns=(named := steps.columns_read(settings, sheet)), instruction="")
    prompt_column, shared = shared_column(sheet, parts, [*named, settings.answer_column or ""])
    columns = replace(_columns(sheet, settings, usual, prompt_column, needs, emit), class_names=class_names)
    steps.refuse_clashes(settings.steps, columns.inputs)
    if settings.instruction is None:
        origin = "system turn" if system else repr(prompt_column)
        settings = settings.edit(instruction=starting_prompt(system or shared, origin, files, emit))

    parts = by_split_column(parts, sheet, columns, emit)
    if columns.answer:
        parts = without_unlabelled(parts, sheet, columns.answer, emit)
    parts = with_test_rows(parts, emit)
    records = [record for each in parts.values() for record in each]
    has_frame = bool(settings.steps or markup.fields_in(settings.instruction or ""))
    columns = with_structures(columns, records, usual, has_frame)
    rows, kind = _rows(records, columns, needs, bool(columns.tools or settings.tools), emit)
    rows, tools = tool_calls.with_shared_tools(rows, settings.tools)
    tool_calls.refuse_unknown_tools(rows, tools)
    prompt = "\n".join(filter(None, [settings.instruction, *(s.instruction for s in settings.steps), shared]))
    for note in cautions(sheet, columns, records, rows, prompt, inferred=not (named or usual)):
        emit(note)
    remaining = iter(rows)
    by_part = {part: [next(remaining) for _ in each] for part, each in parts.items()}
    settings = settings.edit(tools=tools) if tools else settings
    return Dataset(name, settings, columns, by_part, tuple(files.values()), kind)


def _over(defaults: DataSettings, settings: DataSettings, system: str) -> DataSettings:
    """What belongs to the earlier metric or prompt goes, if that is replaced."""
    kept = set(defaults.model_fields_set)
    if settings.metric:
        kept -= {"function_file"}
    if settings.metric not in {None, defaults.metric}:
        kept -= {"judge", "constraint", "json_schema"}
    if system or settings.steps or settings.instruction is not None:
        kept -= {"instruction", "steps"}
    merged = DataSettings(**{name: getattr(defaults, name) for name in kept}).under(settings)
    stored = {step.name: step.function_name for step in defaults.steps}
    named = (step.edit(function_name=step.function_name or stored.get(step.name)) for step in merged.steps)
    return merged.edit(steps=tuple(named))


def _rows(
    records: Sequence[Record], columns: Columns, needs: Needs, has_tools: bool, emit: Emit
) -> tuple[list[Row], Kind | None]:
    cells = [required(record, columns.answer) for record in records] if columns.answer else []
    kind: Kind | None = None
    if not cells:
        rows = list(map(columns.row, records))
    elif needs.reads_calls or (tool_calls.are_calls(cells, has_tools) and (has_tools or not needs.is_named)):
        rows, kind = list(map(tool_calls.with_calls, map(columns.row, records), cells, records)), "calls"
    else:
        answers, kind = read_answers(cells, columns, needs, emit)
        rows = list(map(columns.row, records, answers))
    if needs.reads_columns:
        texts = (json.dumps(as_json(record.cells), ensure_ascii=False) for record in records)
        rows = [replace(row, cells=text) for row, text in zip(rows, texts, strict=True)]
    return rows, kind


def _records(
    source: Source | None, flags: DataSettings, class_names: bool, emit: Emit
) -> tuple[str, DataSettings, dict[str, Path], Parts]:
    if not (source is None or isinstance(source, str | PathLike)):
        return "rows", flags, {}, _given_rows(source)
    name, folder, spec = locate(fspath(source or _default_task(emit)))
    settings, files = spec.settings(folder, flags), spec.files(folder, emit)
    expected = [*settings.input_columns, *filter(None, [settings.answer_column])]
    parts = {
        part: list(DataFile(path, settings.encoding, settings.sheet, expected, class_names).records(emit))
        for part, path in files.items()
    }
    return name, settings, files, parts


def _default_task(emit: Emit) -> str:
    if Path("task.toml").exists():
        emit(Note("No task was named, so this uses ./task.toml."))
        return "task.toml"
    emit(Note("No task was named, so this uses the demo: model-written help-desk tickets."))
    return str(bundled_tasks()["demo"])


def _given_rows(source: Rows | Mapping[str, Rows]) -> Parts:
    if isinstance(source, Mapping):
        if not {"train", "test"} <= source.keys() <= set(SPLITS):
            raise InputError("Give a list of rows, or lists under the keys train, test and optionally dev.")
        parts: dict[str, Rows] = {split: source[split] for split in SPLITS if split in source}
    else:
        parts = {UNSPLIT: source}
    records = {part: list(from_values(rows, part)) for part, rows in parts.items()}
    if empty := [part for part in records if not records[part]]:
        raise InputError(f"The {empty[0]} list has no rows. Give each row as a dict.")
    return records


def _columns(
    sheet: Sheet,
    settings: DataSettings,
    usual: Columns | None,
    prompt_column: str | None,
    needs: Needs,
    emit: Emit,
) -> Columns:
    inputs, answer = _fields(sheet, settings), settings.answer_column
    if usual and not inputs and all(map(sheet.has, usual.inputs)):
        inputs = usual.inputs
    if usual and not answer and (sheet.has(usual.answer) or not (usual.answer or needs.needs_answers)):
        answer = usual.answer or NO_ANSWER
    tools = None if settings.steps else tool_calls.tools_column(sheet, [*inputs, answer or ""])
    others, group = [prompt_column, tools], settings.group_column
    columns = sheet.choose(inputs, answer or answer_in_export(sheet), group, others, needs.needs_answers)
    if usual and not (usual.tools or needs.reads_calls):  # A run that offered none goes on doing so.
        tools = None
    for note in () if answer else rival_answers(sheet, columns):
        emit(note)
    return replace(
        columns, separator=settings.answer_separator or (usual.separator if usual else None), tools=tools
    )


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
