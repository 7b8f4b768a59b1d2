"""What two sequences of tokens share."""

from collections.abc import Iterable


def common_length(one: Iterable[object], other: Iterable[object]) -> int:
    length = 0
    for mine, theirs in zip(one, other, strict=False):
        if mine != theirs:
            break
        length += 1
    return length
