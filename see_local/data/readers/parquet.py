"""Parquet files."""

from pathlib import Path

from see_local.core import limits
from see_local.core.errors import InputError
from see_local.data.readers import json_rows
from see_local.data.records import Record

BATCH = 256  # Rows.


def records(path: Path) -> list[Record]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise InputError(
            f"Reading {path} needs pyarrow. Run `pip install '.[parquet]'` in see-local's folder."
        ) from error
    try:
        with path.open("rb") as file:
            stored = pyarrow.parquet.ParquetFile(file)
            about, batches, size = stored.metadata, [], 0
            limits.check_count(about.num_rows, limits.ROWS, "rows", path)
            limits.check_count(about.num_rows * about.num_columns, limits.CELLS, "cells", path)
            for batch in stored.iter_batches(BATCH):  # A small file can unpack to any size.
                batches.append(batch)
                size += batch.nbytes
                limits.check_count(size, limits.UNPACKED_BYTES, "bytes when it is unpacked", path)
        table = pyarrow.Table.from_batches(batches, stored.schema_arrow)
        for place, field in enumerate(table.schema):
            # Arrow knows how many digits a float has, and whether bytes are text.
            if not pyarrow.types.is_nested(field.type):
                table = table.set_column(place, field.name, table.column(place).cast(pyarrow.string()))
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"Can't read {path} as Parquet ({error}). Export it again, or as CSV.") from error
    return json_rows.from_values(table.to_pylist(), str(path))
