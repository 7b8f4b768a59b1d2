"""Spreadsheets. A cell that is not text is read as a spreadsheet shows it, unformatted."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from datetime import datetime
from functools import reduce
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from see_local.core.events import Note
from see_local.data.readers.header import Header, Line
from see_local.program import InputError, Record, limits
from see_local.program.prompts.markup import plain

FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]{0,200}?\br="([A-Z]{1,3})(\d{1,7})"[^>]{0,200}(?<!/)>')


def records(path: Path, sheet: str | None, header: Header) -> Iterator[Record]:
    try:
        if zipfile.is_zipfile(path):
            _check_size(path)
        with CalamineWorkbook.from_path(path) as book:
            return header.records(_chosen_sheet(book, path, sheet, header))
    except (CalamineError, OSError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Can't read {path} as a workbook ({error}). Save it again without a password, or as CSV."
        ) from error


def _check_size(path: Path) -> None:
    """A sheet is loaded as one rectangle, so a single cell in its far corner would take all the memory."""
    with zipfile.ZipFile(path) as archive:
        size = sum(part.file_size for part in archive.infolist())
        limits.check_count(size, limits.UNPACKED_BYTES, "bytes when it is unpacked", path)
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            rows, columns = 0, {b"A"}
            for cell in FILLED_CELL.finditer(archive.read(name)):
                rows = max(rows, int(cell[2]))
                columns.add(cell[1])
            last = max(columns, key=lambda letters: (len(letters), letters))
            if rows * reduce(lambda number, letter: 26 * number + letter - 64, last, 0) > limits.CELLS:
                raise InputError(
                    f"{path} has a sheet that reaches {last.decode()}{rows}, and the limit is "
                    f"{limits.CELLS:,} cells. Clear any stray cell far from the table, or save a sample."
                )


def _chosen_sheet(book: CalamineWorkbook, path: Path, wanted: str | None, header: Header) -> list[Line]:
    worksheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted:
        names = [sheet.name for sheet in worksheets if plain(sheet.name) == plain(wanted)]
        if not names:
            listed = ", ".join(repr(sheet.name) for sheet in worksheets)
            raise InputError(f"{path} has no sheet {wanted!r}. Its sheets are {listed}. Change --sheet.")
        return _lines(book, path, names[0])
    visible = (sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible)
    sheets = {name: lines for name in visible if (lines := _lines(book, path, name))}
    tables = [name for name, lines in sheets.items() if header.place(lines) is not None] or list(sheets)
    if len(tables) > 1:
        raise InputError(f"{path} has tables in {', '.join(map(repr, tables))}. Name one with --sheet.")
    if len(sheets) > 1:
        header.emit(Note(f"Of the sheets in {path}, only {tables[0]!r} holds a table."))
    return sheets[tables[0]] if tables else []


def _lines(book: CalamineWorkbook, path: Path, name: str) -> list[Line]:
    sheet = book.get_sheet_by_name(name)
    top, _ = sheet.start or (0, 0)
    limits.check_count(sheet.height * sheet.width, limits.CELLS, "cells", path)
    rows = enumerate(sheet.to_python(), start=top + 1)
    lines = (Line(f"{path} row {number}", list(map(_shown, cells))) for number, cells in rows)
    return [line for line in lines if line.filled]


def _shown(cell: object) -> str:
    match cell:
        case bool():
            return str(cell).upper()
        case float():
            return str(int(cell)) if cell.is_integer() and abs(cell) < 2**63 else f"{cell:.15g}"
        case datetime():
            return str(cell).removesuffix(" 00:00:00")
    return str(cell)
