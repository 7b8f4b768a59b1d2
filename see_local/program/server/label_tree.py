"""Each label's probability when a reply is constrained to the labels, from as few readings as possible."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

MOST_TOKENS = 20  # In one reading. vLLM's server gives no more by default.
END = -1  # Stands for the end of a label that another label continues.


class Fork(NamedTuple):
    """A place where labels part: the tokens that they share, and those that may come next."""

    prefix: tuple[int, ...]
    tokens: tuple[int, ...]


class LabelTree:
    """A token that all remaining labels share is certain, so the model is read only at the forks."""

    def __init__(self, labels: Sequence[tuple[int, ...]]) -> None:
        self._paths = [(*label, END) for label in labels]
        following = defaultdict(set)
        for path in self._paths:
            for depth, token in enumerate(path):
                following[path[:depth]].add(token)
        self._choices = {prefix: tokens for prefix, tokens in sorted(following.items()) if len(tokens) > 1}
        self.forks = [
            Fork(prefix, tuple(sorted(tokens - {END})[start : start + MOST_TOKENS]))
            for prefix, tokens in self._choices.items()
            for start in range(0, len(tokens - {END}), MOST_TOKENS)
        ]

    def logprobs(self, readings: Sequence[Sequence[float]]) -> tuple[float, ...]:
        """`readings` has the model's log-probability for each token of each fork."""
        read: dict[tuple[int, ...], dict[int, float]] = defaultdict(dict)
        for fork, reading in zip(self.forks, readings, strict=True):
            read[fork.prefix].update(zip(fork.tokens, reading, strict=True))
        for prefix, values in read.items():
            if END in self._choices[prefix]:  # The label ends unless the model continues it.
                values[END] = math.log(max(1e-9, 1 - sum(map(math.exp, values.values()))))
        totals = {prefix: _log_sum(list(values.values())) for prefix, values in read.items()}
        return tuple(
            math.fsum(
                read[path[:depth]][token] - totals[path[:depth]]
                for depth, token in enumerate(path)
                if path[:depth] in totals
            )
            for path in self._paths
        )


def _log_sum(logprobs: Sequence[float]) -> float:
    top = max(logprobs)
    return top + math.log(sum(math.exp(each - top) for each in logprobs))


def common_length(one: Iterable[object], other: Iterable[object]) -> int:
    length = 0
    for mine, theirs in zip(one, other, strict=False):
        if mine != theirs:
            break
        length += 1
    return length
