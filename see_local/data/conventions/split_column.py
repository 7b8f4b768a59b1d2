"""Splits that a file gives in a column, and what to do when the test split is missing."""

from see_local.core.events import Emit, Note
from see_local.core.task import SPLITS
from see_local.data.folders import SPLIT_NAMES
from see_local.data.sheet import Sheet
from see_local.program import Columns
from see_local.program.prompts.markup import plain
from see_local.program.rows.records import UNSPLIT, Parts, cell_text

COLUMN = "split"


def by_split_column(parts: Parts, sheet: Sheet, columns: Columns, emit: Emit) -> Parts:
    if UNSPLIT not in parts or COLUMN not in sheet.free([*columns.inputs, columns.answer, columns.group]):
        return parts
    values = {value: SPLIT_NAMES.get(plain(value)) for value in sheet.values(COLUMN)}
    if len(values) == 1 or not any(values.values()):
        return parts
    if not all(values.values()) or "train" not in values.values():
        text = (
            f"The column {COLUMN!r} is ignored, and the rows are split afresh. To keep its splits, "
            "write train, dev or test in every row, and train in some."
        )
        emit(Note(text, warning=True))
        return parts
    emit(Note(f"The column {COLUMN!r} gives each row's split. To split the rows afresh, delete that column."))
    split: Parts = {name: [] for name in SPLITS if name in values.values()}
    for record in parts[UNSPLIT]:
        split[SPLIT_NAMES[plain(cell_text(record.cell(COLUMN)))]].append(record)
    return split


def with_test_rows(parts: Parts, emit: Emit) -> Parts:
    if UNSPLIT in parts or "test" in parts:
        return parts
    if "dev" in parts:
        emit(Note("There are no labelled test rows, so the dev rows are used as test rows."))
        return {"train": parts["train"], "test": parts["dev"]}
    emit(Note("There are no labelled test rows, so the train rows are split for you."))
    return {UNSPLIT: parts["train"]}
