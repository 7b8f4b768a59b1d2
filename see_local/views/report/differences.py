"""Marks what changed between two instructions."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

ALIKE = 0.5  # Lines that share less are shown whole, since marks on single words would be noise.


class Piece(NamedTuple):
    mark: Literal["same", "removed", "added"]
    text: str


def differences(before: str, after: str) -> Iterator[Piece]:
    """By line, and by word within lines that are alike."""
    for is_same, old, new in _runs(f"{before}\n".splitlines(True), f"{after}\n".splitlines(True)):
        words = [re.findall(r"\s+|\S+", text) for text in (old, new)]
        is_alike = not is_same and SequenceMatcher(None, old.split(), new.split()).ratio() >= ALIKE
        for same, removed, added in _runs(*words) if is_alike else [(is_same, old, new)]:
            pieces = [Piece("same", added)] if same else [Piece("removed", removed), Piece("added", added)]
            yield from (piece for piece in pieces if piece.text)


def _runs(old: list[str], new: list[str]) -> Iterator[tuple[bool, str, str]]:
    for kind, old_start, old_end, start, end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        yield kind == "equal", "".join(old[old_start:old_end]), "".join(new[start:end])
