"""Decides which slot of the key-value store holds which token, so that a shared prefix is stored once."""

from collections.abc import Iterable

import numpy as np

ROOT = -1
NEVER = -1


class PrefixTree:
    """A trie of tokens whose nodes are slots. When it is full, the least recently used leaves go first.

    Time moves in steps. A slot that was used in the current step is pinned.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.positions = np.zeros(capacity, dtype=np.int64)
        self.clear()

    def clear(self) -> None:
        self._slot_of: dict[tuple[int, int], int] = {}
        self._edge_of: dict[int, tuple[int, int]] = {}
        self._free = list(reversed(range(self.capacity)))
        self._last_used = np.full(self.capacity, NEVER)
        self._step = 0

    def __len__(self) -> int:
        return len(self._edge_of)

    def begin_step(self) -> None:
        self._step += 1

    def match(self, tokens: Iterable[int]) -> list[int]:
        """The slots of the longest stored prefix of `tokens`."""
        path, slot = [], ROOT
        for token in tokens:
            if (child := self._slot_of.get((slot, token))) is None:
                break
            path.append(slot := child)
        return path

    def pin(self, path: list[int]) -> None:
        self._last_used[path] = self._step

    @property
    def unpinned(self) -> int:
        return int(np.count_nonzero(self._last_used != self._step))

    def extend(self, path: list[int], tokens: Iterable[int]) -> None:
        """Append a pinned slot to the pinned `path` for each token."""
        for token in tokens:
            edge = (path[-1] if path else ROOT, token)
            if edge not in self._slot_of:
                if not self._free:
                    self._evict()
                slot = self._slot_of[edge] = self._free.pop()
                self._edge_of[slot] = edge
                self.positions[slot] = len(path)
            path.append(self._slot_of[edge])
            self._last_used[path[-1]] = self._step

    def _evict(self) -> None:
        # A slot is used whenever its descendants are, so this order never takes a parent before its child.
        oldest = np.lexsort((-self.positions, self._last_used))[: max(1, self.capacity // 32)]
        for slot in oldest[self._last_used[oldest] != self._step].tolist():
            del self._slot_of[self._edge_of.pop(slot)]
            self._last_used[slot] = NEVER
            self._free.append(slot)
