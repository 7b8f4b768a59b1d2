"""How likely an answer is to be right, and the threshold for an error rate, fitted on held-out rows."""

import math
from collections.abc import Sequence
from random import Random
from typing import NamedTuple, Self

import numpy as np
import scipy

from see_local.core.events import Activity, Emit, Note
from see_local.core.task import Task
from see_local.data.families import family_of, outside
from see_local.fitting.softmax import Weight, fit_logistic
from see_local.program import InputError, Prediction, Program, Row, labels_mentioned, normalize
from see_local.program.retrieval.bank import Bank, Floats, Integers
from see_local.scoring import Evaluator

EDGE = 1e-6  # Keeps log-odds finite.
ASSUMED = [Weight(1, 1, least=0.02), Weight(0, 3, least=None)]
MOST_ROWS = 300  # For confidence alone.
ALLOWED_ERRORS = 50  # A bound uses up to as many rows as would have this many errors at its rate.
RISK = 0.05  # The chance that the bound doesn't hold.
LEAST_CONFIDENCE = 0.5  # An answer that is more likely wrong than right is never given, even with room.
CAUTION = 1.5  # The first threshold is the likeliest to pass if errors are this much commoner than stated.
USEFUL_SHARE = 0.1  # More rows are asked for only if they would let this share be answered.
GROWTH = 1.1 ** np.arange(1, 100)  # Multiples of the rows at hand.


class Evidence(NamedTuple):
    log_odds: float  # That the answer is right, before they are calibrated.
    familiarity: float  # From 0 to 1. It is 0 for a row with no valid answer too.


Outcome = tuple[Evidence, bool]  # A held-out row's, and whether its answer was right.


class Scale(NamedTuple):
    """Platt scaling: a line through the log-odds."""

    slope: float = 1
    intercept: float = 0

    @classmethod
    def fitted(cls, evidence: Sequence[Evidence], right: Sequence[bool]) -> Self:
        pairs = [(each, is_right) for each, is_right in zip(evidence, right, strict=True) if each.familiarity]
        if not pairs:
            return cls()
        signals = np.array([[[each.log_odds], [1]] for each, _ in pairs])
        outcomes = np.array([[is_right] for _, is_right in pairs])
        return cls(*fit_logistic(signals, outcomes, ASSUMED).weights.tolist())

    def confidence(self, evidence: Evidence) -> float:
        probability = scipy.special.expit(self.slope * evidence.log_odds + self.intercept)
        return round(float(probability) * evidence.familiarity, 6)


def can_rate(predictions: Sequence[Prediction], bank: Bank | None) -> bool:
    """Without labels, it takes the replies' log-probabilities, which some servers don't give."""
    are_given = any(each.reply.logprob is not None or each.probabilities is not None for each in predictions)
    return are_given or bool(bank and bank.labels and not bank.has_tags)


def evidence_for(rows: Sequence[Row], predictions: Sequence[Prediction], bank: Bank | None) -> list[Evidence]:
    """A generated answer has two witnesses: its own probability, and the classifier's for the same label."""
    labels = {normalize(label): number for number, label in enumerate(bank.labels if bank else ())}
    known = frozenset(labels)
    if bank:
        bank.look_up(rows)

    def evidence(row: Row, prediction: Prediction) -> Evidence:
        if prediction.status != "ok" or not prediction.answer:
            return Evidence(0, 0)
        probabilities = [] if prediction.reply.logprob is None else [np.exp(prediction.reply.logprob)]
        if prediction.probabilities is not None:
            probabilities = [prediction.probabilities.max()]
        elif bank and not bank.has_tags and len(named := labels_mentioned(prediction.answer, known)) == 1:
            probabilities.append(np.exp(bank.prior(bank.match(row))[labels[min(named)]]))
        log_odds = scipy.special.logit(np.clip(probabilities, EDGE, 1 - EDGE)).sum()
        return Evidence(float(log_odds), bank.familiarity(bank.match(row)) if bank else 1)

    return list(map(evidence, rows, predictions))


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
    """Train and dev rows, one from each family that has none of the prompt's own examples."""
    shown, rows = {row.input_key for row in program.examples}, task.train + task.dev
    others = outside((row for row in rows if row.input_key in shown), rows)
    unseen = {family_of(row): row for row in Random(0).sample(others, len(others))}
    most = max(MOST_ROWS, round(ALLOWED_ERRORS / max_error) if max_error else 0)
    return list(unseen.values())[:most]


def outcomes_of(
    program: Program, rows: Sequence[Row], bank: Bank | None, evaluator: Evaluator, emit: Emit
) -> list[Outcome]:
    emit(Activity(f"Fitting the confidence on {len(rows):,} labelled rows"))
    evaluator.run([program], rows)
    cells = [evaluator.cells[program][row] for row in rows]
    if not can_rate(predictions := [cell.prediction for cell in cells], bank):
        raise InputError("The server gives no log-probabilities, which confidence needs here. Use vLLM.")
    return list(zip(evidence_for(rows, predictions, bank), (cell.score == 1 for cell in cells), strict=True))


def fit_rater(outcomes: Sequence[Outcome], bank: Bank | None, max_error: float | None, emit: Emit) -> Rater:
    evidence, right = [each for each, _ in outcomes], [is_right for _, is_right in outcomes]
    scale = Scale.fitted(evidence, right)
    if max_error is None:
        return Rater(bank, scale, 0)
    found = bound(list(map(scale.confidence, evidence)), right, max_error)
    rate, rows = f"{100 * max_error:g}%", f"{len(outcomes):,} labelled rows"
    if found.threshold < math.inf:
        claim = f"at most {rate} of the answers rated {found.threshold:.3f} or more are wrong"
        emit(Note(f"With 95% confidence, {claim}. That is {found.share:.0%} of {rows}. The rest are unsure."))
    else:
        remedy = "Even the surest answers are often wrong, so more rows won't help. Try another model"
        if missing := found.missing_rows:
            remedy = f"That needs about {missing:,} more labelled rows. Add them and optimize again"
        what = f"{rows} can't prove an error of at most {rate}, so every row is unsure"
        emit(Note(f"{what}. {remedy}, or raise --max-error.", warning=True))
    return Rater(bank, scale, found.threshold)


def bound(confidences: Sequence[float], right: Sequence[bool], max_error: float) -> Bound:
    """Learn then Test (Angelopoulos et al., 2021): exact binomial tests of each threshold, until one fails.

    Their order follows from the confidences alone, so they need no correction for being many.
    """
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
