"""What needs a server's tokenizer: lengths and control markers."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from math import ceil
from typing import Any

from .connection import Refusal

BYTES_PER_TOKEN = 3  # Where there is no tokenizer to ask. It errs on the long side.
REMEMBERED = 2**15  # Texts.
MARKER_SHAPE = re.compile(r"<\|[^<>\s]{1,40}\|>|</?s>|\[/?[A-Z_]{4,20}\]|<(?:start|end)_of_turn>|<[be]os>")
ZERO_WIDTH_SPACE = "\u200b"

Ask = Callable[[str, Any], dict[str, Any]]  # From a route and a body to the server's answer.


class Tokenizer:
    def __init__(self, ask: Ask, model: str) -> None:
        self._ask = ask
        self._model = model
        self.is_exact = False
        with suppress(Refusal):
            self.is_exact = bool(self._tokens("?"))
        self._lengths: dict[str, int] = {"": 0}

    def length(self, text: str) -> int:
        if (length := self._lengths.get(text)) is not None:
            return length
        length = ceil(len(text.encode()) / BYTES_PER_TOKEN)
        if self.is_exact:
            if len(self._lengths) > REMEMBERED:
                self._lengths = {"": 0}
            with suppress(Refusal):  # A server that refuses a row may refuse to tokenize it too.
                length = len(self._tokens(text))
            self._lengths[text] = length
        return length

    def total(self, texts: Sequence[str], concurrency: int) -> int:
        """The sum of their lengths. Those that are not known yet are asked for at the same time."""
        if self.is_exact and len(unknown := {text for text in texts if text not in self._lengths}) > 1:
            with ThreadPoolExecutor(concurrency) as pool:
                list(pool.map(self.length, unknown))
        return sum(map(self.length, texts))

    def defused(self, text: str) -> str:
        """Put a gap in each control marker, so that a row which quotes one can't end its turn."""

        def gapped(found: re.Match[str]) -> str:
            is_marker = not self.is_exact or self.length(found[0]) == 1
            return found[0][0] + ZERO_WIDTH_SPACE + found[0][1:] if is_marker else found[0]

        return MARKER_SHAPE.sub(gapped, text)

    def _tokens(self, text: str) -> list[int]:
        # vLLM reads `prompt`, and llama.cpp `content`.
        body = {"model": self._model, "prompt": text, "content": text, "add_special_tokens": False}
        return list(self._ask("/tokenize", body).get("tokens") or ())
