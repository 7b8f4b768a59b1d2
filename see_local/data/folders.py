"""Finds each split's file in a task's folder."""

import re
from collections.abc import Collection
from pathlib import Path

from see_local.data.readers import COMPRESSED, SUFFIXES
from see_local.program import InputError

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "validation", "valid", "val", "eval"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SHARD = re.compile(r"-\d+-of-\d+(-[0-9a-f]+)?$")  # As in train-00000-of-00002.parquet.
NOT_ROWS = {"dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json"}


def data_files(folder: Path) -> list[Path]:
    """Those in the folder, and then those in its `data` folder, where Hugging Face keeps them."""
    paths = [*sorted(folder.glob("*")), *sorted(folder.glob("data/*"))]
    return [
        path
        for path in paths
        if path.suffix.lower() in (*SUFFIXES, *COMPRESSED)
        and path.name not in NOT_ROWS
        and path.name[0] != "."
    ]


def file_of(split: str, folder: Path, any_name: bool = True) -> Path | None:
    """The file with the split's own name. Failing that, and with `any_name`, the first with a usual name."""
    paths = data_files(folder)
    readable = [path for path in paths if path.suffix.lower() in SUFFIXES]
    exact = [path for path in readable if path.parent == folder and path.stem.lower() == split]
    if len(exact) > 1:
        raise InputError(f"{folder} has both {exact[0].name} and {exact[1].name}. Keep one.")
    usual = [path for path in readable + paths if any_name and split_of(path) == split]
    return next(iter(exact + usual), None)


def split_of(path: Path) -> str | None:
    stem = Path(path.stem).stem if path.suffix.lower() in COMPRESSED else path.stem
    return SPLIT_NAMES.get(SHARD.sub("", stem.lower()))


def unread_files(folder: Path, read: Collection[Path], only_splits: bool) -> str:
    """A warning, if the folder has other data files. With `only_splits`, those named like a split."""
    paths = [path for path in data_files(folder) if path not in read and (split_of(path) or not only_splits)]
    names = [str(path.relative_to(folder)) for path in paths]
    if not names:
        return ""
    listed = ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
    return (
        f"These files in {folder} are not read: {listed}. Each split is one file. "
        "To choose the files, name them under train, dev and test in a task.toml."
    )
