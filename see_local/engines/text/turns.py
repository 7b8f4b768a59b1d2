"""Tokenizes a conversation a turn at a time, because a search's prompts share most of their examples."""

import itertools
import re
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

NOWHERE = "(?!)"


class TurnTokenizer:
    """A tokenizer splits at its markers first. So text can be cut before any that ignores its neighbours."""

    def __init__(self, tokenizer: "PreTrainedTokenizerBase") -> None:
        markers = (
            re.escape(token.content)
            for token in tokenizer.added_tokens_decoder.values()
            if token.special and not (token.lstrip or token.single_word or token.normalized)
        )
        self._before_marker = re.compile(f"(?={'|'.join(markers) or NOWHERE})")
        # The chat template writes the BOS itself.
        self._ids = lru_cache(8192)(
            lambda text: tokenizer.encode(text, add_special_tokens=False, verbose=False)
        )

    def __call__(self, text: str) -> list[int]:
        return list(itertools.chain.from_iterable(map(self._ids, self._before_marker.split(text))))
