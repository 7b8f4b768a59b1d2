"""Tokenizes a long shared text once, and then only its end again with each text that follows it."""

from collections.abc import Callable

from see_local.program.server.label_tree import common_length

OVERLAPS = (8, 32)  # Characters. The shorter, the more prompts share it, and so the ids of each row.

Ids = tuple[int, ...]


class Surround:
    """The text on either side of a row.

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
