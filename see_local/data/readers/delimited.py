"""Text tables whose cells are separated by commas, semicolons or tabs."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from see_local.core import limits
from see_local.core.errors import InputError
from see_local.data.readers.table import TOP, Header, Line
from see_local.data.readers.text import TextFile
from see_local.data.records import Record

DELIMITERS = ",;\t"
NO_DELIMITER = "\x1f"
SAMPLE = 100_000  # Characters.


def records(text: TextFile, header: Header) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.FILE_BYTES))
    dialect = _dialect(next(text.blocks(), "")[:SAMPLE], header)
    if max(text.counts["\n"], text.counts["\r"]) > limits.ROWS:  # Then count the rows without keeping them.
        limits.check_count(sum(1 for _ in _lines(text, dialect)) - TOP, limits.ROWS, "rows", text.path)
    return header.records(_lines(text, dialect))


def _dialect(sample: str, header: Header) -> dict[str, Any]:
    tables = {
        delimiter: [
            Line("", cells)
            for cells in csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter)
            if any(map(str.strip, cells))
        ]
        for delimiter in DELIMITERS
    }

    def fit(delimiter: str) -> tuple[bool, int]:
        """Whether the header then has known names, and how many lines have as many cells as it."""
        lines = tables[delimiter]
        if (place := header.place(lines)) is None:
            return False, 0
        cells = lines[place].cells
        named, alike = header.is_named_by(cells), sum(len(line.cells) == len(cells) for line in lines)
        by_chance = place and not named and alike < len(lines) / 2  # It is punctuation in a single column.
        return named, 0 if len(cells) == 1 or by_chance else alike

    delimiter = max(DELIMITERS, key=fit)
    if not fit(delimiter)[1]:
        return {"delimiter": NO_DELIMITER}
    _, *later = tables[delimiter][header.place(tables[delimiter]) or 0].cells
    # A space after the separator belongs to its cell, unless the header is written that way too.
    return {"delimiter": delimiter, "skipinitialspace": all(name.startswith(" ") for name in later)}


def _lines(text: TextFile, dialect: dict[str, Any]) -> Iterator[Line]:
    reader = csv.reader(text.lines(), strict=True, **dialect)
    path, number = str(text.path), 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Line(f"{path} line {number}", cells)
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path} line {number} has a stray quote ({error}). "
            "Put the field in quotes, and double those inside it."
        ) from error
