"""Attention for many sequences packed into one row, with keys and values kept in shared slots."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from see_local.engines.torch.prefix_tree import PrefixTree, Slots, shared_length

# What it costs to start another group, in units of one token attending to one slot.
COPY_COST = 8  # For each slot that the group reads.
CALL_COST = {"cpu": 1_000, "cuda": 500_000}
LARGE_MASK = 50_000  # In the same units. Under it, a call for each head costs more than it saves.
ALIGNMENT = 32  # Of a group's slots. A GPU needs that for its mask, and oneDNN compiles each new shape.


class Span(NamedTuple):
    """A sequence's slots, of which the last `new` are computed in this step."""

    path: Slots
    new: int


class Group:
    """Neighbouring sequences with much in common. They attend together, over the union of their slots."""

    def __init__(self, spans: Sequence[Span], tree: PrefixTree, device: torch.device) -> None:
        trunk = min(shared_length(spans[0].path, span.path) for span in spans)
        tails = np.concatenate([span.path[trunk:] for span in spans])
        branches, columns = np.unique(tails, return_inverse=True)
        slots = np.concatenate([spans[0].path[:trunk], branches])
        slots = np.pad(slots, (0, -len(slots) % ALIGNMENT), mode="edge")
        foreign = np.ones((len(spans), len(slots)), dtype=bool)
        foreign[:, :trunk] = False
        numbers = np.arange(len(spans))
        foreign[numbers.repeat([len(span.path) - trunk for span in spans]), trunk + columns] = False
        owners = torch.from_numpy(numbers.repeat([span.new for span in spans])).to(device)
        queries = np.concatenate([span.path[-span.new :] for span in spans])
        self.size = len(queries)
        self._slots = torch.from_numpy(slots).to(device)
        self._queries = torch.from_numpy(tree.positions[queries]).to(device)[:, None]
        self._keys = torch.from_numpy(tree.positions[slots]).to(device)
        self._foreign = torch.from_numpy(foreign).to(device)[owners]
        self._masks: dict[tuple[int | None, int], Tensor] = {}
        self._rows: dict[int, Tensor] = {}

    def read(self, stored: Tensor) -> Tensor:
        """Its own slots of a layer, with each head's in one block, which matrix products need to be fast."""
        _, heads, width = stored.shape
        if heads not in self._rows:
            each_head = torch.arange(heads, device=stored.device)[:, None]
            self._rows[heads] = (self._slots * heads + each_head).flatten()
        return stored.view(-1, width).index_select(0, self._rows[heads]).view(heads, -1, width)

    def mask(self, window: int | None, repeats: int, dtype: torch.dtype) -> Tensor:
        """A token sees its own sequence up to itself, and no further back than the layer's window."""
        if (window, repeats) not in self._masks:
            hidden = self._foreign | (self._keys > self._queries)
            if window:
                hidden |= self._keys <= self._queries - window
            bias = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
            self._masks[window, repeats] = bias[:, None].expand(-1, repeats, -1).flatten(0, 1)
        return self._masks[window, repeats]


class Pack:
    """All that the attention layers need to know about one step."""

    def __init__(self, spans: Sequence[Span], tree: PrefixTree, device: torch.device) -> None:
        self._tree = tree
        self._new_slots = torch.from_numpy(np.concatenate([path[-new:] for path, new in spans])).to(device)
        self._groups = [Group(each, tree, device) for each in _neighbours(spans, CALL_COST[device.type])]

    def attend(
        self, layer: int, queries: Tensor, entries: Tensor, scale: float, window: int | None
    ) -> Tensor:
        """All are (tokens, heads, width). `entries` has the key heads, and then the value heads."""
        stored = self._tree.write(layer, self._new_slots, entries)
        (tokens, heads, width), key_heads = queries.shape, entries.shape[1] // 2
        repeats = heads // key_heads
        # Query heads that share a key head are stacked as more tokens, so no key is copied for them.
        stacked = queries.reshape(tokens, key_heads, repeats, width).transpose(0, 1).flatten(1, 2)
        parts = stacked.split([group.size * repeats for group in self._groups], 1)
        outputs = [
            _attend(own, group.read(stored), group.mask(window, repeats, queries.dtype), scale)
            for group, own in zip(self._groups, parts, strict=True)
        ]
        joined = outputs[0] if len(outputs) == 1 else torch.cat(outputs, 1)
        return joined.view(key_heads, tokens, repeats, -1).transpose(0, 1).reshape(tokens, heads, -1)


def _neighbours(spans: Sequence[Span], call_cost: int) -> Iterator[list[Span]]:
    """A span joins the group before it, unless the masked work that this adds costs more than a new one."""
    members, tokens, slots = [spans[0]], spans[0].new, len(spans[0].path)
    for span in spans[1:]:
        added = len(span.path) - shared_length(span.path, members[-1].path)
        masked = tokens * added + span.new * (slots + added - len(span.path))
        if masked > call_cost + COPY_COST * (len(span.path) - added):
            yield members
            members, tokens, slots, added = [], 0, 0, len(span.path)
        members.append(span)
        tokens, slots = tokens + span.new, slots + added
    yield members


def _attend(queries: Tensor, entries: Tensor, mask: Tensor, scale: float) -> Tensor:
    """On a CPU, torch's fused kernel gains nothing from bfloat16, and plain products of matrices do."""
    keys, values = entries.chunk(2)
    if not (queries.is_cpu and queries.dtype == torch.bfloat16):
        return scaled_dot_product_attention(queries[None], keys[None], values[None], mask, scale=scale)[0]
    if mask.numel() < LARGE_MASK:
        return torch.baddbmm(mask, queries, keys.mT, alpha=scale).softmax(-1) @ values
    heads = zip(queries * scale, keys, values, strict=True)
    return torch.stack([(query @ key.T).add_(mask).softmax(-1) @ value for query, key, value in heads])
