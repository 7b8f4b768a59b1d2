"""The confidence above which answers keep to an error rate, by Learn then Test (Angelopoulos et al., 2021).

Thresholds are tested in a fixed order with exact binomial tests, until one fails. The order follows from the
confidences alone, and not from which rows were right, so the tests need no correction for being many.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from see_local.program.retrieval.index import Floats, Integers

RISK = 0.05  # The chance that the bound doesn't hold.
LEAST_CONFIDENCE = 0.5  # An answer that is more likely wrong than right is never given, even with room.
CAUTION = 1.5  # The first threshold is the likeliest to pass if errors are this much commoner than stated.
USEFUL_SHARE = 0.1  # More rows are asked for only if they would let this share be answered.
GROWTH = 1.1 ** np.arange(1, 100)  # Multiples of the rows at hand.


class Bound(NamedTuple):
    threshold: float  # Infinite if no answer is proven to keep to the error rate.
    share: float  # Of the rows, at or above it.
    missing_rows: int | None = None  # If none is proven: about how many more rows would do, if any would.


def bound(confidences: Sequence[float], right: Sequence[bool], max_error: float) -> Bound:
    order = np.argsort(-np.array(confidences), kind="stable")
    ranked = np.array(confidences)[order]
    # Each threshold answers this many rows. Rows with the same confidence stay together.
    is_last_of_its_value = ranked > np.append(ranked[1:], -1)
    counts = 1 + np.flatnonzero(is_last_of_its_value & (ranked >= min(LEAST_CONFIDENCE, 1 - max_error)))
    if not len(counts):
        return Bound(math.inf, 0)
    errors = np.cumsum(~np.array(right)[order])[counts - 1]
    expected = np.minimum(CAUTION * np.cumsum(1 - ranked)[counts - 1], counts)
    first = int(np.argmin(_p_values(expected, counts, max_error)))
    if passed := int(np.cumprod(_p_values(errors[first:], counts[first:], max_error) <= RISK).sum()):
        answered = counts[first + passed - 1]
        return Bound(float(ranked[answered - 1]), answered / len(ranked))
    # More rows would bring errors at about the rate seen, and one more is allowed for luck.
    useful = counts >= USEFUL_SHARE * len(ranked)
    for growth in GROWTH:
        if (_p_values(growth * errors[useful] + 1, growth * counts[useful], max_error) <= RISK).any():
            return Bound(math.inf, 0, math.ceil((growth - 1) * len(ranked)))
    return Bound(math.inf, 0)


def _p_values(errors: Floats, counts: Floats | Integers, max_error: float) -> Floats:
    """The binomial chance of so few errors at that rate. It is defined for fractions of an error too."""
    return np.asarray(scipy.special.betainc(np.maximum(counts - errors, 1e-9), errors + 1, 1 - max_error))
