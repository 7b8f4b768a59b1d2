"""Meta-prompts are text files of chat turns, in which `$name` marks a value. The last turn is the prefill."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from string import Template

from see_local.program import Message, Request, Row

TEMPERATURE = 0.5


@cache
def sources() -> dict[str, str]:
    paths = sorted(Path(__file__).with_name("metaprompts").iterdir())
    return {path.name.removesuffix(".txt"): path.read_text(encoding="utf-8") for path in paths}


def ask(name: str, max_tokens: int, seed: int, temperature: float = TEMPERATURE, /, **values: str) -> Request:
    """Values are put in once, after the file is split into turns, so nothing in them is read as markup.

    A reply that opens with a tag ends where that is closed. Any other ends with its line.
    """
    _, *parts = re.split(r"(?m)^=== (\w+)\n", sources()[name])
    *turns, (_, prefill) = (
        Message(role, Template(text.strip()).substitute(values))
        for role, text in zip(parts[::2], parts[1::2], strict=True)
    )
    stop = prefill.replace("<", "</") if parts[-1].startswith("<") else "\n"
    return Request(tuple(turns), prefill, max_tokens, temperature, seed, (stop,), purpose="propose")


@cache
def worked_instructions() -> list[str]:
    """The instructions in the meta-prompts' own worked examples, which a weak model may copy."""
    return [text for source in sources().values() for text in re.findall(r"<instruction>([^$<]+)</", source)]


def clipped_fields(cases: Iterable[Mapping[str, str]], width: int) -> str:
    return "\n\n".join("\n".join(f"{key}: {clip(case[key], width)}" for key in case) for case in cases)


def clipped_pairs(rows: Iterable[Row], width: int) -> str:
    return clipped_fields(({"Input": row.text, "Output": row.answer} for row in rows), width)


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else text[:width] + "…"
