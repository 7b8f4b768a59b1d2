"""Fits how far a language model's list of tags should move the classifier's odds."""

from collections.abc import Mapping

import numpy as np

from see_local.fitting.bank import right_tags
from see_local.fitting.softmax import Weight, fit_logistic
from see_local.program import Prediction, Row
from see_local.program.retrieval.bank import Bank
from see_local.program.retrieval.calibration import TagCalibration
from see_local.program.retrieval.lookup import Lookup

# The classifier is calibrated already, so its weight stays at 1.
ASSUMED = [Weight(1, 0.001), Weight(0, 3), Weight(0, 1.5, least=None)]
LEAST_EVIDENCE = 2.0  # In log-likelihood. With less, the model's help may be noise, and it is left out.


def without_model(bank: Bank) -> TagCalibration:
    return TagCalibration(0, 1, 0, reach=0, threshold=float(bank.fit.threshold))


def calibrate_tags(lookup: Lookup, predictions: Mapping[Row, Prediction]) -> tuple[TagCalibration, float]:
    """Also returns the geometric mean of the probability of a row's tags, less a penalty for the fit."""
    bank = lookup.bank
    if not predictions:
        return without_model(bank), 0
    priors = np.array(list(map(lookup.prior, predictions)))
    named = np.array(list(map(lookup.named_tags, predictions.values())))
    right = right_tags(list(predictions), bank.labels)
    fit, alone = (
        fit_logistic(np.stack([priors, signal, np.ones_like(priors)], axis=1), right, ASSUMED)
        for signal in (named, np.zeros_like(named))
    )
    score = float(np.exp(-fit.loss / len(predictions)))
    if alone.loss - fit.loss < LEAST_EVIDENCE:
        return without_model(bank), score
    _, weight, bias = fit.weights.tolist()
    return TagCalibration(len(bank.labels), 1, weight, (bias,), weight, float(bank.fit.threshold)), score
