"""Reads a data file into records whose cells are exactly as written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from see_local.core.events import Emit, ignore
from see_local.data.readers import json_rows, parquet, tables
from see_local.data.readers.text import TextFile
from see_local.program import InputError, Record, from_values, limits

TABLES, JSON, WORKBOOKS = (".csv", ".tsv"), (".jsonl", ".ndjson", ".json"), (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (*TABLES, *JSON, *WORKBOOKS, ".parquet")
COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")


@dataclass(frozen=True)
class DataFile:
    """The columns that are `expected` help to tell a table's header from a title above it."""

    path: Path
    encoding: str | None = None
    sheet: str | None = None
    expected: Sequence[str] = ()

    def records(self, emit: Emit = ignore) -> Iterator[Record]:
        """One pass over the file. Only a workbook, or JSON rows nested under a key, is loaded whole."""
        count = 0
        for count, record in enumerate(self._unchecked(emit), start=1):
            limits.check_count(count, limits.ROWS, "rows", self.path)
            limits.check_value(record.cells, record.source)
            yield record
        if not count:
            raise InputError(f"{self.path} has no rows. Check that it is the right file.")

    def _unchecked(self, emit: Emit) -> Iterator[Record]:
        path, suffix, header = self.path, self.path.suffix.lower(), tables.Header(self.expected, emit)
        if suffix in SUFFIXES and path.is_file():
            limits.check_count(path.stat().st_size, limits.FILE_BYTES, "bytes", path)
        if suffix in TABLES:
            return tables.text_records(self._text, header)
        if suffix in JSON:
            return json_rows.records(self._text)
        if suffix in WORKBOOKS:
            return tables.workbook_records(path, self.sheet, header)
        if suffix == ".parquet":
            return from_values(parquet.rows(path, emit), str(path))
        if suffix in COMPRESSED:
            raise InputError(f"{path} is compressed. Unpack it, and name the data file that it holds.")
        raise InputError(f"Can't read {path}: save it as CSV, or as another of {', '.join(SUFFIXES)}.")

    @cached_property
    def _text(self) -> TextFile:
        return TextFile(self.path, self.encoding or "utf-8")
