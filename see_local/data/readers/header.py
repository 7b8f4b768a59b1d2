"""What text tables and worksheets share: finding the header, and naming each row's cells by it."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from see_local.core.events import Emit, Note
from see_local.program import InputError, Record
from see_local.program.prompts.markup import plain
from see_local.program.rows.records import ANSWER_NAMES, INPUT_NAMES

TOP = 20  # The lines among which a header is looked for.


class Line(NamedTuple):
    source: str
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


@dataclass(frozen=True)
class Header:
    expected: Sequence[str]
    emit: Emit

    def is_named_by(self, cells: Iterable[str]) -> bool:
        names, expected = set(map(plain, cells)), set(map(plain, self.expected))
        usual = names & INPUT_NAMES and names & ANSWER_NAMES
        return bool(usual or (expected and expected <= names))

    def place(self, lines: Sequence[Line]) -> int | None:
        """The first line that holds names we know, or else the first that is wider than a title."""
        top = lines[:TOP]
        wide = max(1, median([line.filled for line in top] or [0]) / 2)
        named = (place for place, line in enumerate(top) if self.is_named_by(line.cells))
        return next(named, next((place for place, line in enumerate(top) if line.filled > wide), None))

    def records(self, lines: Iterable[Line]) -> Iterator[Record]:
        """`lines` holds no empty ones."""
        rest = iter(lines)
        if not (top := list(itertools.islice(rest, TOP))):
            return
        start = self.place(top) or 0
        if start:
            self.emit(Note(f"The header is {top[start].source}. What is above it is taken for a title."))
        yield from _named(top[start], itertools.chain(top[start + 1 :], rest))


def _named(header: Line, rows: Iterable[Line]) -> Iterator[Record]:
    headings = [heading.strip() for heading in header.cells]
    names = [heading or f"column {place}" for place, heading in enumerate(headings, start=1)]
    seen, repeats = Counter[str](), {}
    for place, name in enumerate(names):
        while plain(names[place]) in seen:
            seen[plain(name)] += 1
            names[place] = f"{name} ({seen[plain(name)]})"
        if names[place] != name:
            repeats[plain(names[place])] = plain(name)
        seen[plain(names[place])] = 1
    for source, cells in rows:
        if any(map(str.strip, cells[len(names) :])) or any(headings[len(cells) :]):
            raise InputError(
                f"{source} has {len(cells)} fields, and the header has {len(names)}. "
                "Fill in what is missing, and put quotes around text that holds the separator."
            )
        named = zip(names, headings, cells, strict=False)
        kept = {name: cell for name, heading, cell in named if heading or cell.strip()}
        yield Record(source, kept, repeats)
