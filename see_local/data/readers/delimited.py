"""Text tables whose cells are separated by commas, semicolons or tabs."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from see_local.core.events import Emit, Note, ignore
from see_local.data.readers.header import TOP, Header, Line
from see_local.data.readers.text import TextFile
from see_local.program import InputError, Record, limits

DELIMITERS = ",;\t"
NO_DELIMITER = "\x1f"
DECLARED = re.compile(r"sep=([^\w\s\"]|\t)[,;\t]*(?=[\r\n])")  # A first line that Excel obeys.
SAMPLE = 100_000  # Characters.


def records(text: TextFile, header: Header) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.FILE_BYTES))
    sample = next(text.blocks(), "")[:SAMPLE]
    declared = DECLARED.match(sample)
    dialect = {"delimiter": declared[1]} if declared else _dialect(sample, header)
    is_tsv = dialect["delimiter"] == "\t" and text.path.suffix.lower() == ".tsv"
    if is_tsv and _quotes_are_text(text, header.emit):
        dialect["quoting"] = csv.QUOTE_NONE
    if max(text.counts["\n"], text.counts["\r"]) > limits.ROWS:  # Then count the rows without keeping them.
        rows = sum(1 for _ in _lines(text, dialect, ignore)) - TOP
        limits.check_count(rows, limits.ROWS, "rows", text.path)
    return header.records(itertools.islice(_lines(text, dialect, header.emit), bool(declared), None))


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


def _quotes_are_text(text: TextFile, emit: Emit) -> bool:
    """Whether every line is a whole row, and reading quotes as CSV does would fail or would join lines.

    A script that joins cells with tabs writes such a file: it gives a quote no meaning.
    """
    if not any('"' in block for block in text.blocks()):
        return False
    tabs = (line.count("\t") for line in text.lines() if line.strip())
    if len(set(itertools.dropwhile(lambda count: not count, tabs))) > 1:  # A title has no tabs.
        return False
    reader, number = csv.reader(text.lines(), delimiter="\t", strict=True), 1
    with suppress(csv.Error):
        for _ in reader:
            if reader.line_num > number:
                break
            number += 1
        else:
            return False
    cause = f"{text.path} line {number} has a quote that doesn't enclose its cell"
    emit(Note(f"{cause}, so every quote in the file is read as text."))
    return True


def _lines(text: TextFile, dialect: dict[str, Any], emit: Emit) -> Iterator[Line]:
    reader = csv.reader(text.lines(), strict=True, **dialect)
    path, number = str(text.path), 1
    try:
        for cells in reader:
            if reader.line_num > number + 1 and _holds_rows(cells, dialect["delimiter"]):
                warning = (
                    f"{path} line {number} opens a quote that closes on line {reader.line_num}, "
                    "so those lines are read as one row. If each is a row, put quotes around "
                    "the cells that hold a quote, and double the quotes inside them."
                )
                emit(Note(warning, warning=True))
                emit = ignore  # Once is enough.
            if any(map(str.strip, cells)):
                yield Line(f"{path} line {number}", cells)
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path} line {number} has a stray quote ({error}). "
            "Put the field in quotes, and double those inside it."
        ) from error


def _holds_rows(cells: list[str], delimiter: str) -> bool:
    """Whether each line of a row would pass for a row by itself."""
    lines = [line.split(delimiter) for line in delimiter.join(cells).splitlines()]
    return len(cells) > 1 and all(len(line) == len(cells) and line[-1].strip() for line in lines)
