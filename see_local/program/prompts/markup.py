"""The markup in a user's prompt: `{{column}}` for a row's field, and `<keep>` around text that must stay."""

import re
from collections.abc import Iterator, Sequence

from ..errors import InputError

# Doubled braces that hold a quote or a colon are a piece of JSON.
PLACEHOLDER = re.compile(r"""(\\?)\{\{ *([^\s{}"':](?:[^{}"':\n]*[^ {}"':\n])?) *\}\}""")
CAPTION = re.compile(r".{0,40}:|<[\w-]+>|#+ .*|\"\"\"|```\w*")
USER_TURN = "\n\n[user]\n"  # What comes before this is the system turn, though the prompt has fields.


def plain(column: str) -> str:
    """Column names match in any letter case."""
    return column.strip().lower()


def fields_in(text: str) -> tuple[str, ...]:
    spellings: dict[str, str] = {}
    for escaped, name in PLACEHOLDER.findall(text):
        if not escaped:
            spellings.setdefault(plain(name), name)
    return tuple(spellings.values())


def split(text: str, columns: Sequence[str]) -> Iterator[str | int]:
    """The text in pieces. A placeholder becomes its column's position, and is dropped if there is none."""
    positions = {plain(column): position for position, column in enumerate(columns)}
    end = 0
    for found in PLACEHOLDER.finditer(text):
        yield text[end : found.start()]
        yield found[0][1:] if found[1] else positions.get(plain(found[2]), "")
        end = found.end()
    yield text[end:]


def unescape(text: str) -> str:
    return "".join(map(str, split(text, ())))


def escape(text: str) -> str:
    return PLACEHOLDER.sub(lambda found: f"{found[1]}\\{found[0].removeprefix(found[1])}", text)


def take_apart(written: str) -> tuple[str, tuple[str, ...], str]:
    """The instruction, its kept passages, and the frame: the rest, from the break before the first field."""
    pieces = re.split("(</?keep>)", written)
    tags, texts = pieces[1::2], pieces[::2]
    if tags != ["<keep>", "</keep>"] * (len(tags) // 2):
        raise InputError("The prompt's <keep> and </keep> don't pair up. Close each passage before the next.")
    text = "".join(texts).strip()
    cut = _frame_start(text)
    passages, room = [], cut + len("".join(texts)) - len("".join(texts).lstrip())
    for place, piece in enumerate(texts):
        if place % 2 and (passage := unescape(piece[: max(0, room)]).strip()):
            passages.append(passage)
        room -= len(piece)
    return unescape(text[:cut]), tuple(passages), text[cut:]


def _frame_start(text: str) -> int:
    """The line break before the first field's line, or before a caption or tag directly above that line."""
    first = next((found for found in PLACEHOLDER.finditer(text) if not found[1]), None)
    if first is None:
        return len(text)
    if USER_TURN in text[: first.start()]:
        return text.index(USER_TURN)
    *above, _ = text[: first.start()].split("\n")
    if above and CAPTION.fullmatch(above[-1].strip()):
        above.pop()
    return len("\n".join(above).rstrip())
