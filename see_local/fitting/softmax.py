"""Softmax regression over a few signals, each of which gives every label of a row a score."""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from see_local.program.retrieval.bank import Floats, Integers, log_softmax


class Weight(NamedTuple):
    """What is assumed of a signal's weight before any row is seen: a normal distribution, and a bound."""

    mean: float
    deviation: float
    least: float | None = 0


class Softmax(NamedTuple):
    weights: Floats
    bias: Floats  # For each label.
    loss: float  # Summed over the rows, with the penalty for departing from what was assumed.
    chances: Floats  # Of each row's right options.


def fit_logistic(signals: Floats, right: NDArray[np.bool_], assumed: list[Weight]) -> Softmax:
    """`signals` is (rows, signals, tags). Each tag of a row is right or wrong by itself."""
    cases, outcomes = signals.transpose(0, 2, 1).reshape(-1, len(assumed)), right.ravel()
    options = np.stack([cases, np.zeros_like(cases)], axis=2)
    right = np.stack([outcomes, ~outcomes], axis=1)
    return fit_softmax(options, np.zeros(right.shape, int), right, assumed, 0)


def fit_softmax(
    signals: Floats, labels: Integers, right: NDArray[np.bool_], assumed: list[Weight], bias_deviation: float
) -> Softmax:
    """`signals` is (rows, signals, options). `labels` names each row's options, of which some are `right`."""
    answerable, count = np.asarray(right.any(axis=1)), int(labels.max(initial=0)) + 1
    signals, labels, right = signals[answerable], labels[answerable], right[answerable]
    bias = Weight(0, bias_deviation, None) if bias_deviation else Weight(0, 1)
    means, deviations, bounds = zip(*assumed, *[bias] * count, strict=True)

    def loss(parameters: Floats) -> tuple[float, Floats]:
        weights, biases = np.split(parameters, [len(assumed)])
        logprobs = log_softmax(weights @ signals + biases[labels])
        accepted = np.where(right, logprobs, -np.inf)
        excess = np.exp(logprobs) - np.exp(log_softmax(accepted))
        by_label = np.bincount(labels.ravel(), excess.ravel(), count) * bool(bias_deviation)
        slope = np.concatenate([np.einsum("ro,rso->s", excess, signals), by_label])
        distance = (parameters - means) / deviations
        value = distance @ distance / 2 - np.logaddexp.reduce(accepted, axis=1).sum()
        return value, slope + distance / deviations

    found = scipy.optimize.minimize(loss, means, jac=True, bounds=[(least, None) for least in bounds])
    (weights, biases), chances = np.split(found.x, [len(assumed)]), np.zeros(len(answerable))
    chances[answerable] = np.exp(log_softmax(weights @ signals + biases[labels])).sum(axis=1, where=right)
    return Softmax(weights, biases, float(found.fun), chances)
