"""A bank as a file of NumPy arrays. Its rows are stored as places among the run's train and dev rows."""

import io
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from see_local.core.errors import InputError
from see_local.core.files import write_whole
from see_local.core.task import Row, Task
from see_local.retrieval.bank import Bank, Fit
from see_local.retrieval.fitting import texts_of
from see_local.retrieval.index import Embed, Index, Integers


def write_bank(path: Path, bank: Bank[Row], task: Task) -> None:
    places = {id(row): place for place, row in enumerate(task.train + task.dev)}
    arrays: dict[str, Any] = vars(bank.fit) | {
        "places": [places[id(row)] for row in bank.rows],
        "names": np.array(bank.labels, str),
    }
    if bank.index.embeddings is not None:
        arrays["embeddings"] = bank.index.embeddings
    np.savez(content := io.BytesIO(), **arrays)
    write_whole(path, content.getvalue())


def read_bank(path: Path, task: Task, embed: Embed | None) -> Bank[Row]:
    known = task.train + task.dev
    return read_arrays(path, lambda places: [known[place] for place in places], embed)


def read_arrays(path: Path, rows_at: Callable[[Integers], Sequence[Row]], embed: Embed | None) -> Bank[Row]:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            rows, labels = rows_at(arrays["places"]), arrays["names"].tolist()
            index = Index(texts_of(rows, labels), arrays.get("embeddings"), embed)
            return Bank(
                rows,
                labels,
                index,
                Fit(**{part.name: arrays[part.name] for part in fields(Fit) if part.name in arrays}),
            )
    except (OSError, EOFError, ValueError, LookupError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is missing or damaged. Restore it from a copy, or start a new run."
        ) from error
