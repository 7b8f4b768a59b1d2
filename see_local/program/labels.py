"""Labels as tokens. Where their tokens part, a model's choice is read, and can be biased."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

MOST_TOKENS = 20  # In one reading. vLLM's server gives no more by default.
END = -1  # Stands for the end of a label that another label continues.
# For the labels' own tokens. A constraint also allows other ways to spell them, which have no bias.
LIFT = 10

Tokens = tuple[int, ...]
Tokenize = Callable[[str], Tokens]
Bias = tuple[tuple[str, float], ...]
"""Labels, each with what is added to its log-probability. Unlike token ids, these suit any tokenizer."""


class Fork(NamedTuple):
    """A place where labels part: the tokens that they share, and those that may come next."""

    prefix: Tokens
    tokens: Tokens


class LabelTree:
    """A token that all remaining labels share is certain, so the model is read only at the forks."""

    def __init__(self, labels: Sequence[Sequence[int]]) -> None:
        self._paths = [(*label, END) for label in labels]
        following: dict[Tokens, dict[int, list[int]]] = defaultdict(dict)
        for place, path in enumerate(self._paths):
            for depth, token in enumerate(path):
                following[path[:depth]].setdefault(token, []).append(place)
        # After each fork's prefix: the tokens that may come next, each with the places of its labels.
        self.branches = {prefix: own for prefix, own in sorted(following.items()) if len(own) > 1}
        self.forks = [
            Fork(prefix, tuple(sorted(own.keys() - {END})[start : start + MOST_TOKENS]))
            for prefix, own in self.branches.items()
            for start in range(0, len(own.keys() - {END}), MOST_TOKENS)
        ]
        # The tokens that are computed to read every fork, besides the prompt's.
        self.size = len({prefix[:end] for prefix in self.branches for end in range(len(prefix) + 1)})

    def logprobs(self, readings: Sequence[Sequence[float]]) -> tuple[float, ...]:
        """`readings` has the model's log-probability for each token of each fork."""
        read: dict[Tokens, dict[int, float]] = defaultdict(dict)
        for fork, reading in zip(self.forks, readings, strict=True):
            read[fork.prefix].update(zip(fork.tokens, reading, strict=True))
        for prefix, values in read.items():
            if END in self.branches[prefix]:  # The label ends unless the model continues it.
                values[END] = math.log(max(1e-9, 1 - sum(map(math.exp, values.values()))))
            top = max(values.values())
            total = top + math.log(sum(math.exp(each - top) for each in values.values()))
            read[prefix] = {token: each - total for token, each in values.items()}
        return tuple(
            math.fsum(read[path[:depth]][token] for depth, token in enumerate(path) if path[:depth] in read)
            for path in self._paths
        )

    def logit_bias(self, bias: Sequence[float]) -> dict[int, float]:
        """At each fork, a token gets the mean bias of its labels. Only the differences there count.

        A token has one value wherever it comes, so one that several forks offer keeps its first.
        """
        values = {END: 0.0}
        for own in sorted(self.branches.values(), key=lambda own: END not in own):
            wanted = {token: fmean(bias[place] for place in places) for token, places in own.items()}
            shifts = [values[token] - wanted[token] for token in wanted if token in values]
            shift = fmean(shifts or [LIFT - min(wanted.values())])
            values = {token: round(value + shift, 3) for token, value in wanted.items()} | values
        leading = {token: float(LIFT) for prefix in self.branches for token in prefix}
        return {token: value for token, value in sorted((leading | values).items()) if token != END}

    def label_bias(self, logit_bias: Mapping[int, float]) -> list[float]:
        """The reverse of `logit_bias`: a bias that makes the same differences at every fork."""
        bias = [0.0] * len(self._paths)
        for own in self.branches.values():
            values = {place: logit_bias.get(token, 0) for token, places in own.items() for place in places}
            for place, value in values.items():
                bias[place] += value - fmean(values.values())
        return bias


def tree_of(labels: Iterable[str], tokenize: Tokenize) -> LabelTree:
    return _tree(tuple(map(tokenize, labels)))


def logit_bias(bias: Bias, tokenize: Tokenize) -> dict[int, float]:
    """What a server is sent. The labels are spelled as they would be written, with any space before them."""
    return tree_of(dict(bias), tokenize).logit_bias([value for _, value in bias])


_tree = lru_cache(LabelTree)
