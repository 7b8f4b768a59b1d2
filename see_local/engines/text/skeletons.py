"""Renders a long conversation by filling in a skeleton. Running the template on every turn is far slower."""

import itertools
from collections.abc import Callable
from functools import lru_cache

from see_local.program import Message

SLOT = "\ufdd3"  # A Unicode noncharacter.
FEWEST_TURNS = 8
SAMPLE = 'A "b" & \\d\r\n\n\n\té  f'

Render = Callable[[tuple[Message, ...], str, bool, str], str]  # From messages, a prefill, thinking and tools.


class Skeletons:
    """Prompts with the same first turn and number of examples share a skeleton."""

    def __init__(self, render: Render) -> None:
        self._render = render
        self._pieces = lru_cache(maxsize=256)(lambda *parts: render(*parts).split(SLOT))
        roles = ["user", "assistant"] * 2 + ["user"]
        sample = tuple(Message(role, f"{number} {SAMPLE}") for number, role in enumerate(roles))
        self._is_faithful = self._filled(sample, "", False, "") == render(sample, "", False, "")

    def __call__(self, messages: tuple[Message, ...], prefill: str, thinking: bool, tools: str) -> str:
        filled = (
            self._is_faithful
            and len(messages) >= FEWEST_TURNS
            and self._filled(messages, prefill, thinking, tools)
        )
        return filled or self._render(messages, prefill, thinking, tools)

    def _filled(self, messages: tuple[Message, ...], prefill: str, thinking: bool, tools: str) -> str:
        skeleton = (messages[0], *map(_blanked, messages[1:-1]), messages[-1])
        texts = [own.content for own, bare in zip(messages, skeleton, strict=True) if bare.content == SLOT]
        pieces = self._pieces(skeleton, prefill, thinking, tools)
        if len(pieces) != len(texts) + 1:
            return ""
        return "".join(itertools.chain.from_iterable(zip(pieces, [*texts, ""], strict=True)))


@lru_cache(maxsize=8192)
def _blanked(message: Message) -> Message:
    """A template may trim a turn, or look in it for a tag or a switch such as /think. Such a turn stays."""
    role, text = message
    is_plain = (
        role in {"user", "assistant"}
        and text
        and text == text.strip()
        and not any(mark in text for mark in ("<", "/", SLOT))
    )
    return Message(role, SLOT) if is_plain else message
