"""Reads a data file into records whose cells are exactly as written."""

from collections.abc import Sequence
from pathlib import Path

from see_local.core import limits
from see_local.core.errors import InputError
from see_local.core.events import Emit, ignore
from see_local.core.files import read_text
from see_local.data.readers import delimited, json_rows, parquet, workbook
from see_local.data.readers.table import Header
from see_local.data.records import Record

TABLES, JSON, WORKBOOKS = (".csv", ".tsv"), (".jsonl", ".ndjson", ".json"), (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (*TABLES, *JSON, *WORKBOOKS, ".parquet")


def read_records(
    path: Path,
    encoding: str | None = None,
    sheet: str | None = None,
    expected: Sequence[str] = (),
    emit: Emit = ignore,
) -> list[Record]:
    """The columns that are `expected` help to tell a table's header from a title above it."""
    suffix, header = path.suffix.lower(), Header(expected, emit)
    if suffix in SUFFIXES and path.is_file():
        limits.check_count(path.stat().st_size, limits.FILE_BYTES, "bytes", path)
    if suffix in TABLES:
        records = delimited.records(_text(path, encoding), path, header)
    elif suffix in JSON:
        records = json_rows.records(_text(path, encoding), path)
    elif suffix in WORKBOOKS:
        records = workbook.records(path, sheet, header)
    elif suffix == ".parquet":
        records = parquet.records(path)
    else:
        raise InputError(f"Can't read {path}: save it as CSV, or as another of {', '.join(SUFFIXES)}.")
    if not records:
        raise InputError(f"{path} has no rows. Check that it is the right file.")
    limits.check_count(len(records), limits.ROWS, "rows", path)
    for record in records:
        limits.check_value(record.cells, record.source)
    return records


def _text(path: Path, encoding: str | None) -> str:
    remedy = "Save it as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16."
    text = read_text(path, encoding or "utf-8", remedy, limits.FILE_BYTES)
    limits.check_count(sum(map(text.count, ",;\t\n\r[{")), limits.CELLS, "separators and brackets", path)
    if "\0" in text:
        raise InputError(f"{path} holds NUL bytes. If it is UTF-16 text, pass --encoding utf-16-le.")
    return text
