"""The marks in a user's prompt: `{{column}}` for a row's field, and `<keep>` around text that must stay."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from see_local.errors import InputError

# Doubled braces that hold a quote or a colon are a piece of JSON.
MARK = re.compile(r"""(\\?)\{\{ *([^\s{}"':](?:[^{}"':\n]*[^ {}"':\n])?) *\}\}""")


class Parts(NamedTuple):
    instruction: str
    kept: tuple[str, ...]  # Passages of the instruction.
    frame: str  # The rest of the prompt from about its first field on, with the break that precedes it.


def plain(column: str) -> str:
    """Column names match in any letter case."""
    return column.strip().lower()


def fields_in(text: str) -> tuple[str, ...]:
    spellings: dict[str, str] = {}
    for escaped, name in MARK.findall(text):
        if not escaped:
            spellings.setdefault(plain(name), name)
    return tuple(spellings.values())


def fill(text: str, inputs: Iterable[tuple[str, str]] = ()) -> str:
    """In one pass, so that a field's own text is never read as a mark."""
    fields = {plain(column): value for column, value in inputs}
    return MARK.sub(lambda mark: mark[0][1:] if mark[1] else fields.get(plain(mark[2]), ""), text)


def escape(text: str) -> str:
    return MARK.sub(lambda mark: f"{mark[1]}\\{mark[0].removeprefix(mark[1])}", text)


def take_apart(written: str) -> Parts:
    pieces = re.split("(</?keep>)", written)
    tags, texts = pieces[1::2], pieces[::2]
    if tags != ["<keep>", "</keep>"] * (len(tags) // 2):
        raise InputError("The prompt's <keep> and </keep> don't pair up. Close each passage before the next.")
    text = "".join(texts).strip()
    cut = _frame_start(text)
    passages, room = [], cut + len("".join(texts)) - len("".join(texts).lstrip())
    for place, piece in enumerate(texts):
        if place % 2 and (passage := fill(piece[: max(0, room)]).strip()):
            passages.append(passage)
        room -= len(piece)
    return Parts(fill(text[:cut]), tuple(passages), text[cut:])


def _frame_start(text: str) -> int:
    """The break before the first field's line, or before a caption or tag that stands right above it."""
    first = next((mark for mark in MARK.finditer(text) if not mark[1]), None)
    if first is None:
        return len(text)
    *above, _ = text[: first.start()].split("\n")
    if above and re.fullmatch(r".{0,40}:|<[\w-]+>|#+ .*|\"\"\"|```\w*", above[-1].strip()):
        above.pop()
    return len("\n".join(above).rstrip())
