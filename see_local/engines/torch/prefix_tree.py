"""The prefix cache: a slot for the keys and values of each token that was computed."""

from array import array
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import torch

ROOT = NEVER = -1  # In place of a slot, and of a step.

Slots: TypeAlias = "array[int]"  # numpy reads one without a copy, which a list would need in every step.


def shared_length(one: Any, other: Any) -> int:
    """Of the common prefix of two arrays or tuples. Slices are compared far faster than single items."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low


class PrefixTree:
    """A trie of tokens whose nodes are slots for keys and values, so that a shared prefix is stored once.

    When it is full, the least recently used leaves go first.
    Time moves in steps. A slot that was used in the current step is pinned.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.positions = np.zeros(capacity, dtype=np.int64)
        self._layers: dict[int, torch.Tensor] = {}
        self.clear()

    def clear(self) -> None:
        self._slot_of: dict[tuple[int, int], int] = {}
        self._edge_of: dict[int, tuple[int, int]] = {}
        self._free = list(reversed(range(self.capacity)))
        self._last_used = np.full(self.capacity, NEVER)
        self._step = self._pinned = 0

    def __len__(self) -> int:
        return len(self._edge_of)

    def begin_step(self) -> None:
        self._step, self._pinned = self._step + 1, 0

    def match(self, tokens: Iterable[int], known: Iterable[int] = ()) -> Slots:
        """The `known` path, and then the slots of as many of the tokens as are stored after it."""
        path = array("q", known)
        slot = path[-1] if path else ROOT
        for token in tokens:
            if (child := self._slot_of.get((slot, token))) is None:
                break
            path.append(slot := child)
        return path

    def pin(self, path: Slots) -> None:
        slots = np.asarray(path)
        self._pinned += int(np.count_nonzero(self._last_used[slots] != self._step))
        self._last_used[slots] = self._step

    @property
    def unpinned(self) -> int:
        return self.capacity - self._pinned

    def extend(self, path: Slots, tokens: Iterable[int]) -> None:
        """Append a pinned slot to the pinned `path` for each token."""
        for token in tokens:
            edge = (path[-1] if path else ROOT, token)
            if (slot := self._slot_of.get(edge)) is None:
                if not self._free:
                    self._evict()
                slot = self._slot_of[edge] = self._free.pop()
                self._edge_of[slot] = edge
                self.positions[slot] = len(path)
            path.append(slot)
            if self._last_used[slot] != self._step:
                self._last_used[slot] = self._step
                self._pinned += 1

    def write(self, layer: int, slots: torch.Tensor, entries: torch.Tensor) -> torch.Tensor:
        """Store a layer's keys and values, and return all that it has. Memory is touched as slots fill."""
        if layer not in self._layers:
            self._layers[layer] = entries.new_empty(self.capacity, *entries.shape[1:])
        return self._layers[layer].index_copy_(0, slots, entries)

    def _evict(self) -> None:
        # A slot is used whenever its descendants are, so this order never takes a parent before its child.
        count = max(1, self.capacity // 32)
        oldest = np.argpartition(self._last_used * self.capacity - self.positions, count - 1)[:count]
        for slot in oldest[self._last_used[oldest] != self._step].tolist():
            del self._slot_of[self._edge_of.pop(slot)]
            self._last_used[slot] = NEVER
            self._free.append(slot)
