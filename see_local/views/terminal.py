"""Consoles, and text that is safe to show on one."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich.console import Console, ConsoleDimensions
from rich.table import Column, Table
from rich.text import Text

LITERAL: dict[str, Any] = {"markup": False, "emoji": False, "highlight": False}  # Text stays text.
CELL = 80  # Characters.
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Escape the control characters that a terminal would act on."""
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def row_cells(row: dict[str, Any], *keys: str) -> list[str]:
    """A row's place in its file and its own id, then its input and these values, each cut to one line."""
    place = row["source"].rpartition("/")[2] + (f", id {row['id']}" if row["id"] else "")
    lines = map(one_line, [" ".join(row["input"].values()), *(row[key] or "" for key in keys)])
    return [one_line(place), *(line if len(line) <= CELL else f"{line[: CELL - 1]}…" for line in lines)]


def clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def verbatim_output() -> Iterator[Callable[[str], None]]:
    """Writes UTF-8 to a copy of standard output, which is not redirected while an engine runs.

    On a terminal, control characters are escaped.
    """
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "wb") as file:

        def write(text: str) -> None:
            file.write((printable(text) if file.isatty() else text).encode())
            file.flush()

        yield write


def plain_table(*columns: Column | str) -> Table:
    return Table(*columns, box=None, pad_edge=False, header_style="dim")


def texts(*headings: str) -> list[Column]:
    """Columns whose cells wrap, and are never cut."""
    return [Column(heading, overflow="fold") for heading in headings]


def figures(*headings: str) -> list[Column]:
    return [Column(heading, justify="right") for heading in headings]


def facts_table(facts: Mapping[str, str]) -> Table:
    table = Table.grid(Column(style="dim"), *texts(""), padding=(0, 2))
    for name, fact in facts.items():
        table.add_row(name, fact)
    return table


def print_prose(text: Text, console: Console) -> None:
    """A terminal would break a long line inside a word. Anywhere else, the line stays whole."""
    console.print(text, soft_wrap=not console.is_terminal)


def print_json(result: object) -> None:
    print(json.dumps(result, indent=2), flush=True)


def show(result: Any, as_json: bool, draw: Callable[[Any, Console], None]) -> None:
    if as_json:
        print_json(result)
    else:
        draw(result, Console(width=None if sys.stdout.isatty() else 120, **LITERAL))


class _OwnTerminal(Console):
    """Rich measures descriptors 0 to 2, and an engine sends two of those to its log."""

    @property  # type: ignore[misc]
    def size(self) -> ConsoleDimensions:
        columns, lines = os.get_terminal_size(self.file.fileno()) if self.file.isatty() else (0, 0)
        return ConsoleDimensions(columns or 80, lines or 24)


@contextmanager
def progress_console() -> Iterator[Console]:
    """A console on a copy of standard error, which is not redirected while an engine runs."""
    with os.fdopen(os.dup(2), "w", encoding=sys.stderr.encoding, errors="replace") as file:
        yield _OwnTerminal(file=file, force_terminal=file.isatty(), **LITERAL)
