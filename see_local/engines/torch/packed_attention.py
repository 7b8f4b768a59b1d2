"""Attention for many sequences packed into one row, with keys and values kept in shared slots."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from see_local.program import InputError

# What it costs to start another group, in units of one token attending to one slot.
COPY_COST = 8  # For each slot that the group reads.
CALL_COST = {"cpu": 1_000, "cuda": 500_000}
LARGE_MASK = 50_000  # In the same units. Under it, a call for each head costs more than it saves.
ROOT = NEVER = -1  # In place of a slot, and of a step.


class Span(NamedTuple):
    """A sequence's slots, of which the last `new` are computed in this step."""

    path: list[int]
    new: int

    def shared_with(self, other: "Span") -> int:
        """The common prefix's length. Paths in a tree never rejoin, so bisection finds it."""
        places = range(min(len(self.path), len(other.path)))
        return bisect_left(places, True, key=lambda place: self.path[place] != other.path[place])


class PrefixTree:
    """A trie of tokens whose nodes are slots for keys and values, so that a shared prefix is stored once.

    When it is full, the least recently used leaves go first.
    Time moves in steps. A slot that was used in the current step is pinned.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.positions = np.zeros(capacity, dtype=np.int64)
        self._layers: dict[tuple[int, str], torch.Tensor] = {}  # Each as (slots, heads, width).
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

    def write(self, layer: int, kind: str, slots: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
        """Store a layer's keys or values. Memory is touched only as slots fill."""
        if (layer, kind) not in self._layers:
            self._layers[layer, kind] = states.new_empty(self.capacity, *states.shape[1:])
        return self._layers[layer, kind].index_copy_(0, slots, states)

    def _evict(self) -> None:
        # A slot is used whenever its descendants are, so this order never takes a parent before its child.
        oldest = np.lexsort((-self.positions, self._last_used))[: max(1, self.capacity // 32)]
        for slot in oldest[self._last_used[oldest] != self._step].tolist():
            del self._slot_of[self._edge_of.pop(slot)]
            self._last_used[slot] = NEVER
            self._free.append(slot)


class Group:
    """Neighbouring sequences with much in common. They attend together, over the union of their slots."""

    def __init__(self, spans: Sequence[Span], tree: PrefixTree, device: torch.device) -> None:
        trunk = min(map(spans[0].shared_with, spans))
        branches = sorted({slot for span in spans for slot in span.path[trunk:]})
        slots = np.array(spans[0].path[:trunk] + branches)
        owned = np.zeros((len(spans), len(slots)), dtype=bool)
        owned[:, :trunk] = True
        for own, span in zip(owned, spans, strict=True):
            own[trunk + np.searchsorted(slots[trunk:], span.path[trunk:])] = True
        owners = [number for number, span in enumerate(spans) for _ in range(span.new)]
        queries = [place for span in spans for place in range(len(span.path) - span.new, len(span.path))]
        self.size = len(queries)
        self.slots = torch.from_numpy(slots).to(device)
        self._queries = torch.tensor(queries, device=device)[:, None]
        self._keys = torch.from_numpy(tree.positions[slots]).to(device)
        self._foreign = torch.from_numpy(~owned).to(device)[owners]
        self._masks: dict[tuple[int | None, int], torch.Tensor] = {}

    def mask(self, window: int | None, repeats: int, dtype: torch.dtype) -> torch.Tensor:
        """A token sees its own sequence up to itself, and no further back than the layer's window."""
        if (window, repeats) not in self._masks:
            hidden = self._foreign | (self._keys > self._queries)
            if window:
                hidden |= self._keys <= self._queries - window
            bias = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
            self._masks[window, repeats] = bias.repeat(repeats, 1)
        return self._masks[window, repeats]


class Pack:
    """All that the attention layers need to know about one step."""

    def __init__(self, spans: Sequence[Span], tree: PrefixTree, device: torch.device) -> None:
        self.tree = tree
        self.new_slots = torch.tensor([slot for path, new in spans for slot in path[-new:]], device=device)
        self.groups = [Group(each, tree, device) for each in _neighbours(spans, CALL_COST[device.type])]


def _neighbours(spans: Sequence[Span], call_cost: int) -> Iterator[list[Span]]:
    """A span joins the group before it, unless the masked work that this adds costs more than a new one."""
    members, tokens, slots = [spans[0]], spans[0].new, len(spans[0].path)
    for span in spans[1:]:
        added = len(span.path) - span.shared_with(members[-1])
        masked = tokens * added + span.new * (slots + added - len(span.path))
        if masked > call_cost + COPY_COST * (len(span.path) - added):
            yield members
            members, tokens, slots, added = [], 0, 0, len(span.path)
        members.append(span)
        tokens, slots = tokens + span.new, slots + added
    yield members


def packed_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    *,
    pack: Pack,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    """An attention function in the form that transformers calls: (1, heads, tokens, width) in."""
    if options.get("softcap") or options.get("s_aux") is not None:
        raise InputError("The embedded engine can't run this model's kind of attention. Use --engine vllm.")
    keys = pack.tree.write(module.layer_idx, "keys", pack.new_slots, key[0].transpose(0, 1))
    values = pack.tree.write(module.layer_idx, "values", pack.new_slots, value[0].transpose(0, 1))
    heads, shared_heads = query.shape[1], key.shape[1]
    outputs = []
    for group, queries in zip(pack.groups, query.split([g.size for g in pack.groups], dim=2), strict=True):
        # Query heads that share a key head are stacked as more tokens, so no key is copied for them.
        attended = _attend(
            queries.reshape(shared_heads, -1, query.shape[-1]),
            keys.index_select(0, group.slots).transpose(0, 1),
            values.index_select(0, group.slots).transpose(0, 1),
            group.mask(sliding_window, heads // shared_heads, query.dtype),
            scaling or query.shape[-1] ** -0.5,
        )
        outputs.append(attended.reshape(1, heads, group.size, -1))
    return torch.cat(outputs, dim=2).transpose(1, 2), None


def _attend(
    queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, mask: torch.Tensor, scale: float
) -> torch.Tensor:
    """On a CPU, torch's fused kernel gains nothing from bfloat16, and plain products of matrices do."""
    if queries.is_cpu and queries.dtype == torch.bfloat16 and mask.numel() >= LARGE_MASK:
        heads = zip(queries * scale, keys, values, strict=True)
        return torch.stack([(query @ key.T).add_(mask).softmax(-1) @ value for query, key, value in heads])
    return scaled_dot_product_attention(queries[None], keys[None], values[None], mask, scale=scale)[0]
