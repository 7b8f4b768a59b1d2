"""Combines the classifier's probabilities with the language model's, where the model could matter."""

from dataclasses import dataclass

import numpy as np

from see_local.retrieval.bank import log_softmax
from see_local.retrieval.index import Floats, Integers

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
        return margin(prior) < self.reach

    def shortlisted(self, prior: Floats) -> Integers:
        return np.sort(np.argsort(-prior, kind="stable")[: self.shortlist])

    def combined(self, prior: Floats, logprobs: Floats) -> Floats:
        """The shortlist keeps the probability that the classifier gave it, and shares it out anew."""
        labels, combined = self.shortlisted(prior), prior.copy()
        logits = self.classifier_weight * prior[labels] + self.model_weight * logprobs
        logits += np.array(self.bias)[labels] if self.bias else 0
        combined[labels] = log_softmax(logits) + np.logaddexp.reduce(prior[labels])
        return combined


def margin(prior: Floats) -> float:
    """The log-odds of the likeliest label against the next. With one label, no other can win."""
    return float(np.diff(np.sort(prior)[-2:])[0]) if len(prior) > 1 else ALWAYS
