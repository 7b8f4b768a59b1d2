"""How likely an answer is to be right."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy

from see_local.fitting.softmax import Weight, fit_logistic
from see_local.program import Prediction, Row, normalize
from see_local.program.reading.text import labels_mentioned
from see_local.program.retrieval.bank import Bank

EDGE = 1e-6  # Keeps log-odds finite.
ASSUMED = [Weight(1, 1, least=0.02), Weight(0, 3, least=None)]


class Evidence(NamedTuple):
    log_odds: float  # That the answer is right, before they are calibrated.
    familiarity: float  # From 0 to 1. It is 0 for a row with no valid answer too.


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
