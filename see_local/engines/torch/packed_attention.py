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
        foreign = np.ones((len(spans), len(slots)), dtype=bool)
        foreign[:, :trunk] = False
        numbers = np.arange(len(spans))
        foreign[numbers.repeat([len(span.path) - trunk for span in spans]), trunk + columns] = False
        owners = torch.from_numpy(numbers.repeat([span.new for span in spans])).to(device)
        queries = np.concatenate([span.path[-span.new :] for span in spans])
        self.size = len(queries)
        self.slots = torch.from_numpy(slots).to(device)
        self._queries = torch.from_numpy(tree.positions[queries]).to(device)[:, None]
        self._keys = torch.from_numpy(tree.positions[slots]).to(device)
        self._foreign = torch.from_numpy(foreign).to(device)[owners]
        self._masks: dict[tuple[int | None, int], Tensor] = {}

    def mask(self, window: int | None, repeats: int, dtype: torch.dtype) -> Tensor:
        """A token sees its own sequence up to itself, and no further back than the layer's window."""
        if (window, repeats) not in self._masks:
            hidden = self._foreign | (self._keys > self._queries)
            if window:
                hidden |= self._keys <= self._queries - window
            # A GPU's kernel would copy the mask in every layer, unless its rows are aligned.
            width = hidden.shape[1]
            bias = hidden.new_zeros(self.size, repeats, width + -width % 16 * hidden.is_cuda, dtype=dtype)
            bias[..., :width].masked_fill_(hidden[:, None], -torch.inf)
            self._masks[window, repeats] = bias.flatten(0, 1)[:, :width]
        return self._masks[window, repeats]


class Pack:
    """All that the attention layers need to know about one step."""

    def __init__(self, spans: Sequence[Span], tree: PrefixTree, device: torch.device) -> None:
        self._tree = tree
        self._new_slots = torch.from_numpy(np.concatenate([path[-new:] for path, new in spans])).to(device)
        self._groups = [Group(each, tree, device) for each in _neighbours(spans, CALL_COST[device.type])]

    def attend(
        self,
        layer: int,
        queries: Tensor,
        entries: Tensor,
        key_heads: int,
        scale: float | None,
        window: int | None,
    ) -> Tensor:
        """Queries and the result are (tokens, heads, width). An entry has a token's keys, then values."""
        stored = self._tree.write(layer, self._new_slots, entries)
        tokens, heads, width = queries.shape
        repeats = heads // key_heads
        # Query heads that share a key head are stacked as more tokens, so no key is copied for them.
        stacked = queries.reshape(tokens, key_heads, repeats, width).transpose(0, 1).flatten(1, 2)
        outputs, start = [], 0
        for group in self._groups:
            read = stored.index_select(0, group.slots)
            keys = read[:, : key_heads * width].view(len(read), key_heads, -1).transpose(0, 1)
            values = read[:, key_heads * width :].view(len(read), key_heads, -1).transpose(0, 1)
            own, start = stacked[:, start : start + group.size * repeats], start + group.size * repeats
            mask = group.mask(window, repeats, queries.dtype)
            outputs.append(_attend(own, keys, values, mask, scale or width**-0.5))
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


def _attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float) -> Tensor:
    """On a CPU, torch's fused kernel gains nothing from bfloat16, and plain products of matrices do."""
    if queries.is_cpu and queries.dtype == torch.bfloat16 and mask.numel() >= LARGE_MASK:
        heads = zip(queries * scale, keys, values, strict=True)
        return torch.stack([(query @ key.T).add_(mask).softmax(-1) @ value for query, key, value in heads])
    return scaled_dot_product_attention(queries[None], keys[None], values[None], mask, scale=scale)[0]
