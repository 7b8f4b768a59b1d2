"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from see_local.core import limits
from see_local.core.errors import InputError
from see_local.core.events import Emit
from see_local.data.readers import json_rows
from see_local.data.records import Record

BATCH = 256  # Rows.
BUFFER = 2**20  # Bytes. Without one, Arrow reads a whole row group at once.


def records(path: Path, emit: Emit) -> Iterator[Record]:
    return json_rows.from_values(_rows(path, emit), str(path))


def _rows(path: Path, emit: Emit) -> Iterator[dict[str, Any]]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise InputError(
            f"Reading {path} needs pyarrow. Run `pip install '.[parquet]'` in see-local's folder."
        ) from error
    try:
        with path.open("rb") as file:
            stored = pyarrow.parquet.ParquetFile(file, buffer_size=BUFFER, pre_buffer=False)
            about, size = stored.metadata, 0
            limits.check_count(about.num_rows, limits.ROWS, "rows", path)
            limits.check_count(about.num_rows * about.num_columns, limits.CELLS, "cells", path)
            for batch in stored.iter_batches(BATCH, use_threads=False):
                size += batch.nbytes  # A small file can unpack to any size.
                limits.check_count(size, limits.UNPACKED_BYTES, "bytes when it is unpacked", path)
                # Arrow knows how many digits a float has, and whether bytes are text.
                columns = [
                    column if pyarrow.types.is_nested(column.type) else column.cast(pyarrow.string())
                    for column in batch.columns
                ]
                yield from pyarrow.record_batch(columns, names=batch.schema.names).to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"Can't read {path} as Parquet ({error}). Export it again, or as CSV.") from error
