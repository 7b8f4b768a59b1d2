"""Combines the classifier's probabilities with the language model's, where the model could matter."""

from dataclasses import dataclass

import numpy as np

from .bank import log_softmax
from .index import Floats, Integers

ALWAYS = 1e9  # A reach that covers every row.


@dataclass(frozen=True)
class Calibration:
    """By default the model is asked about every row, and its scores are taken as they are."""

    shortlist: int  # How many of the classifier's likeliest labels the model scores.
    classifier_weight: float = 0
    model_weight: float = 1
    bias: tuple[float, ...] = ()  # For each label.
    reach: float = ALWAYS  # The largest lead of the classifier's first label that the model can overturn.

    def needs_model(self, prior: Floats) -> bool:
        return self.margin(prior) < self.reach

    def margin(self, prior: Floats) -> float:
        """The log-odds of the likeliest label against the next. With one label, no other can win."""
        return float(np.diff(np.sort(prior)[-2:])[0]) if len(prior) > 1 else ALWAYS

    def shortlisted(self, prior: Floats) -> Integers:
        return np.sort(np.argsort(-prior, kind="stable")[: self.shortlist])

    def combined(self, prior: Floats, logprobs: Floats) -> Floats:
        """The shortlist keeps the probability that the classifier gave it, and shares it out anew."""
        labels, combined = self.shortlisted(prior), prior.copy()
        logits = self.classifier_weight * prior[labels] + self.model_weight * logprobs
        logits += np.array(self.bias)[labels] if self.bias else 0
        combined[labels] = log_softmax(logits) + np.logaddexp.reduce(prior[labels])
        return combined


@dataclass(frozen=True)
class TagCalibration(Calibration):
    """For tags, the prior has each one's log-odds, and the model only names it or doesn't."""

    threshold: float = 0.5  # A tag whose combined log-odds are above this is given.

    def needs_model(self, prior: Floats) -> bool:
        without, named = (self.combined(prior, np.full(len(prior), each)) > self.threshold for each in (0, 1))
        return self.reach == ALWAYS or bool((without != named).any())

    def margin(self, prior: Floats) -> float:
        return float(np.abs(prior).min())

    def combined(self, prior: Floats, logprobs: Floats) -> Floats:
        """In place of log-probabilities, give 1 for each tag that the model named and 0 for the others."""
        return self.classifier_weight * prior + self.model_weight * logprobs + sum(self.bias)

    def chosen(self, log_odds: Floats) -> list[int]:
        """The likeliest first."""
        return [int(tag) for tag in np.argsort(-log_odds, kind="stable") if log_odds[tag] > self.threshold]
