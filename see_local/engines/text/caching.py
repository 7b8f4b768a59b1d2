"""Renders and tokenizes only once what a search's requests share: turns, templates and prefixes."""

import itertools
import re
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

from see_local.program import Message
from see_local.program.server.tokens import common_length

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

NOWHERE = "(?!)"
SLOT = "\ufdd3"  # A Unicode noncharacter.
FEWEST_TURNS = 8
SAMPLE = 'A "b" & \\d\r\n\n\n\té  f'
OVERLAPS = (8, 32)  # Characters. The shorter, the more prompts share it, and so the ids of each row.

Ids = tuple[int, ...]
Render = Callable[[tuple[Message, ...], str, bool, str], str]  # From messages, a prefill, thinking and tools.


def turn_tokenizer(tokenizer: "PreTrainedTokenizerBase") -> Callable[[str], list[int]]:
    """A tokenizer splits at its markers first. So text can be cut before any that ignores its neighbours."""
    special = (token for token in tokenizer.added_tokens_decoder.values() if token.special)
    markers = (each.content for each in special if not (each.lstrip or each.single_word or each.normalized))
    before_marker = re.compile(f"(?={'|'.join(map(re.escape, markers)) or NOWHERE})")
    # The chat template writes the BOS itself.
    ids = lru_cache(8192)(lambda text: tokenizer.encode(text, add_special_tokens=False, verbose=False))
    return lambda text: list(itertools.chain.from_iterable(map(ids, before_marker.split(text))))


class TemplateCache:
    """Fills in a skeleton, which prompts with the same first turn and number of examples share.

    Running the template on every turn of a long conversation is far slower.
    """

    def __init__(self, render: Render) -> None:
        self._render = render
        self._pieces = lru_cache(maxsize=256)(lambda *parts: render(*parts).split(SLOT))
        roles = ["user", "assistant"] * 2 + ["user"]
        sample = tuple(Message(role, f"{number} {SAMPLE}") for number, role in enumerate(roles))
        self._is_faithful = self._filled(sample, "", False, "") == render(sample, "", False, "")

    def __call__(self, messages: tuple[Message, ...], prefill: str, thinking: bool, tools: str) -> str:
        can_fill = self._is_faithful and len(messages) >= FEWEST_TURNS
        filled = can_fill and self._filled(messages, prefill, thinking, tools)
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
    is_plain = text and text == text.strip() and not any(mark in text for mark in ("<", "/", SLOT))
    return Message(role, SLOT) if is_plain and role in {"user", "assistant"} else message


class TokenizedPrompt:
    """The text on either side of a row, with its opening tokenized once.

    A row may change how the end of the opening is tokenized, so that end is tokenized again with it. If one
    token of the overlap comes out as it is in the whole opening, then so does every token before it.
    """

    def __init__(self, opening: str, closing: str, tokenize: Callable[[str], Ids]) -> None:
        self._opening_ids, self._closing = tokenize(opening), closing
        for length in OVERLAPS:
            self._overlap = opening[-length:]
            self._overlap_ids = tokenize(self._overlap)
            self._agreed = common_length(reversed(self._opening_ids), reversed(self._overlap_ids))
            if self._agreed > 1:
                break

    def ids_with(self, row: str, tokenize: Callable[[str], Ids]) -> Ids | None:
        """The ids of the whole text, unless the row reaches further back than the overlap."""
        ids = tokenize(self._overlap + row + self._closing)
        kept = common_length(self._overlap_ids, ids)
        changed = len(self._overlap_ids) - kept
        if changed >= self._agreed:
            return None
        return self._opening_ids[: len(self._opening_ids) - changed] + ids[kept:]
