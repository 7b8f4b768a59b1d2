"""The splits that a task comes with, as files in its folder or as a column."""

import re
from collections.abc import Collection
from pathlib import Path

from see_local.core.events import Emit, Note
from see_local.core.task import SPLITS
from see_local.data.readers import COMPRESSED, SUFFIXES
from see_local.data.table import Table
from see_local.program import Columns, InputError
from see_local.program.prompts.markup import plain
from see_local.program.rows.records import UNSPLIT, Parts, cell_text

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "validation", "valid", "val", "eval"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SHARD = re.compile(r"-\d+-of-\d+(-[0-9a-f]+)?$")  # As in train-00000-of-00002.parquet.
NOT_ROWS = {"dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json"}


def _data_files(folder: Path) -> list[Path]:
    """Those in the folder, and then those in its `data` folder, where Hugging Face keeps them."""
    paths = [*sorted(folder.glob("*")), *sorted(folder.glob("data/*"))]
    known = (path for path in paths if path.suffix.lower() in (*SUFFIXES, *COMPRESSED))
    return [path for path in known if path.name not in NOT_ROWS and path.name[0] != "."]


def file_of(split: str, folder: Path, any_name: bool = True) -> Path | None:
    """The file with the split's own name. Failing that, and with `any_name`, the first with a usual name."""
    paths = _data_files(folder)
    readable = [path for path in paths if path.suffix.lower() in SUFFIXES]
    exact = [path for path in readable if path.parent == folder and path.stem.lower() == split]
    if len(exact) > 1:
        raise InputError(f"{folder} has both {exact[0].name} and {exact[1].name}. Keep one.")
    usual = [path for path in readable + paths if any_name and _split_of(path) == split]
    return next(iter(exact + usual), None)


def _split_of(path: Path) -> str | None:
    stem = Path(path.stem).stem if path.suffix.lower() in COMPRESSED else path.stem
    return SPLIT_NAMES.get(SHARD.sub("", stem.lower()))


def unread_files(folder: Path, read: Collection[Path], only_splits: bool) -> str:
    """A warning, if the folder has other data files. With `only_splits`, those named like a split."""
    unread = (path for path in _data_files(folder) if path not in read)
    names = [str(path.relative_to(folder)) for path in unread if _split_of(path) or not only_splits]
    if not names:
        return ""
    listed = ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
    return (
        f"These files in {folder} are not read: {listed}. Each split is one file. "
        "To choose the files, name them under train, dev and test in a task.toml."
    )


def by_split_column(parts: Parts, table: Table, columns: Columns, emit: Emit) -> Parts:
    taken = [*columns.inputs, columns.answer, columns.group]
    if UNSPLIT not in parts or "split" not in table.free(taken):
        return parts
    values = {value: SPLIT_NAMES.get(plain(value)) for value in table.values("split")}
    if len(values) == 1 or not any(values.values()):
        return parts
    if not all(values.values()) or "train" not in values.values():
        text = (
            "The column 'split' is ignored, and the rows are split afresh. To keep its splits, "
            "write train, dev or test in every row, and train in some."
        )
        emit(Note(text, warning=True))
        return parts
    emit(Note("The column 'split' gives each row's split. To split the rows afresh, delete that column."))
    split: Parts = {name: [] for name in SPLITS if name in values.values()}
    for record in parts[UNSPLIT]:
        split[SPLIT_NAMES[plain(cell_text(record.cell("split")))]].append(record)
    return split


def with_test_rows(parts: Parts, emit: Emit) -> Parts:
    if UNSPLIT in parts or "test" in parts:
        return parts
    if "dev" in parts:
        emit(Note("There are no labelled test rows, so the dev rows are used as test rows."))
        return {"train": parts["train"], "test": parts["dev"]}
    emit(Note("There are no labelled test rows, so the train rows are split for you."))
    return {UNSPLIT: parts["train"]}
