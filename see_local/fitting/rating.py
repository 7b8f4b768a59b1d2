"""Fits a program's confidence, and its threshold for an error rate, on rows that the program doesn't show.

The threshold comes from Learn then Test (Angelopoulos et al., 2021).
Thresholds are tested in a fixed order with exact binomial tests, until one fails. The order follows from the
confidences alone, and not from which rows were right, so the tests need no correction for being many.
"""

import math
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import numpy as np
import scipy

from see_local.core.events import Activity, Emit, Note
from see_local.core.task import Task
from see_local.fitting.confidence import Evidence, Scale, can_rate, evidence_for
from see_local.program import InputError, Prediction, Program, Row
from see_local.program.retrieval.bank import Bank
from see_local.program.retrieval.index import Floats, Integers
from see_local.scoring.evaluator import Evaluator

MOST_ROWS = 300  # For confidence alone.
ALLOWED_ERRORS = 50  # A bound uses up to as many rows as would have this many errors at its rate.


Outcome = tuple[Evidence, bool]  # A held-out row's, and whether its answer was right.
RISK = 0.05  # The chance that the bound doesn't hold.
LEAST_CONFIDENCE = 0.5  # An answer that is more likely wrong than right is never given, even with room.
CAUTION = 1.5  # The first threshold is the likeliest to pass if errors are this much commoner than stated.
USEFUL_SHARE = 0.1  # More rows are asked for only if they would let this share be answered.
GROWTH = 1.1 ** np.arange(1, 100)  # Multiples of the rows at hand.


class Bound(NamedTuple):
    threshold: float  # Infinite if no answer is proven to keep to the error rate.
    share: float  # Of the rows, at or above it.
    missing_rows: int | None = None  # If none is proven: about how many more rows would do, if any would.


class Rater(NamedTuple):
    bank: Bank | None
    scale: Scale
    threshold: float

    def rate(self, rows: Sequence[Row], predictions: Sequence[Prediction]) -> list[tuple[Prediction, float]]:
        """Each prediction with its confidence. An answer below the threshold is kept, and marked unsure."""
        confidences = map(self.scale.confidence, evidence_for(rows, predictions, self.bank))
        return [
            (each._replace(status="unsure") if each.status == "ok" and rate < self.threshold else each, rate)
            for each, rate in zip(predictions, confidences, strict=True)
        ]


def held_out(task: Task, program: Program, max_error: float | None) -> list[Row]:
    """Train and dev rows, one for each input, that share no input or group with the prompt's own examples."""
    shown = {row.input_key for row in program.examples}
    rows = task.train + task.dev
    groups = {row.group for row in rows if row.group and row.input_key in shown}
    unseen = {row.input_key: row for row in rows if row.input_key not in shown and row.group not in groups}
    most = max(MOST_ROWS, round(ALLOWED_ERRORS / max_error) if max_error else 0)
    return Random(0).sample(list(unseen.values()), len(unseen))[:most]


def outcomes_of(
    program: Program, rows: Sequence[Row], bank: Bank | None, evaluator: Evaluator, emit: Emit
) -> list[Outcome]:
    emit(Activity(f"Fitting the confidence on {len(rows):,} labelled rows"))
    evaluator.run([program], rows)
    cells = [evaluator.cells[program][row] for row in rows]
    if not can_rate(predictions := [cell.prediction for cell in cells], bank):
        raise InputError(
            "The server gives no log-probabilities, which confidence needs for this task. Use vLLM."
        )
    return list(zip(evidence_for(rows, predictions, bank), (cell.score == 1 for cell in cells), strict=True))


def fit_rater(outcomes: Sequence[Outcome], bank: Bank | None, max_error: float | None, emit: Emit) -> Rater:
    evidence, right = [each for each, _ in outcomes], [is_right for _, is_right in outcomes]
    scale = Scale.fitted(evidence, right)
    if max_error is None:
        return Rater(bank, scale, 0)
    found = bound(list(map(scale.confidence, evidence)), right, max_error)
    emit(_note(found, len(outcomes), max_error))
    return Rater(bank, scale, found.threshold)


def _note(found: Bound, rows: int, max_error: float) -> Note:
    rate = f"{100 * max_error:g}%"
    if found.threshold < math.inf:
        return Note(
            f"With 95% confidence, at most {rate} of the answers rated {found.threshold:.3f} or more are "
            f"wrong. That is {found.share:.0%} of {rows:,} labelled rows. The rest are unsure."
        )
    remedy = "Even the surest answers are often wrong, so more rows won't help. Try another model"
    if found.missing_rows:
        remedy = f"That needs about {found.missing_rows:,} more labelled rows. Add them and optimize again"
    return Note(
        f"{rows:,} labelled rows can't prove an error of at most {rate}, so every row is unsure. "
        f"{remedy}, or raise --max-error.",
        warning=True,
    )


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
