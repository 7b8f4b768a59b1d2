"""Builds a bank from labelled rows, and fits its classifier. Each row is predicted without its own family."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from random import Random

import numpy as np
from numpy.typing import NDArray

from see_local.data.families import family_numbers
from see_local.data.splits import grouped, sample_by_answer
from see_local.fitting.softmax import Weight, fit_logistic, fit_softmax
from see_local.program import Row, normalize, tags_in
from see_local.program.retrieval.bank import Bank, Fit, Floats, Index, Integers, dense, kernel, texts_of

MOST_SUPPORT = 4000  # Rows. The regression's cost grows with their cube. All rows still vote.
MOST_MEASURED = 1500  # Rows that the weights and the usual distances are fitted on.
RIDGE = 0.2
UNUSUAL = 0.05  # This share of the bank's own rows is far enough from the rest to lose some familiarity.
ASSUMED = [Weight(1, 1, least=0.01), Weight(0, 1), Weight(0, 1, least=None)]
ASSUMED_FOR_TAGS = [Weight(8, 4), Weight(0, 2), Weight(0, 1, least=None), Weight(-4, 4, least=None)]


def build_bank(
    rows: Sequence[Row], labels: Sequence[str], index: Index | None = None, has_tags: bool = False
) -> Bank:
    """`labels` are spelled as they are answered. With no `index`, rows are compared by their words."""
    index = index or Index(texts_of(rows, labels), None, None)
    places, rng = {id(row): place for place, row in enumerate(rows)}, Random(0)
    sample = sample_by_answer(rows, MOST_SUPPORT if labels else 200, rng)
    support = np.array([places[id(row)] for row in sample])
    right = (right_tags if has_tags else right_labels)(rows, labels)
    fit = _regression(index, np.array(family_numbers(rows)), right, support, has_tags)
    measured = rng.sample(rows, min(len(rows), MOST_MEASURED))
    (draft := Bank(rows, labels, index, fit)).look_up(measured)
    matches = [draft.match(row) for row in measured]
    unusual, usual = np.quantile([match.nearest for match in matches], [UNUSUAL, 0.5])
    fit = replace(fit, familiar=np.array([unusual - (usual - unusual) / 2, unusual]) - [2e-4, 1e-4])
    signals, right = np.array([match.signals for match in matches]), right[[places[id(r)] for r in measured]]
    if has_tags:
        weights = fit_logistic(signals, right, ASSUMED_FOR_TAGS).weights
        fit = replace(fit, weights=weights, threshold=np.array(best_threshold(weights @ signals, right)))
    elif labels:
        weights = fit_softmax(signals, np.indices(right.shape)[1], right, ASSUMED, 0).weights
        fit = replace(fit, weights=weights)
    return Bank(rows, labels, index, fit)


def best_threshold(log_odds: Floats, right: NDArray[np.bool_]) -> float:
    """With calibrated probabilities, micro-F1 is highest at a threshold of half that F1."""
    hits = right.ravel()[np.argsort(-log_odds, axis=None)].cumsum()
    half = max(0.05, float((hits / (np.arange(1, hits.size + 1) + right.sum())).max()))
    return float(np.log(half / (1 - half)))


def right_tags(rows: Sequence[Row], tags: Sequence[str]) -> NDArray[np.bool_]:
    return np.array([tags_in(row.answer, tags) for row in rows])


def right_labels(rows: Sequence[Row], labels: Sequence[str]) -> NDArray[np.bool_]:
    """A line for each row, which marks the labels that it accepts."""
    numbers: Mapping[str, int] = {normalize(label): number for number, label in enumerate(labels)}
    right = np.zeros((len(rows), len(labels)), bool)
    for line, row in zip(right, rows if labels else (), strict=False):
        line[[numbers[label] for label in map(normalize, row.answers) if label in numbers]] = True
    return right


def _regression(
    index: Index, families: Integers, right: NDArray[np.bool_], support: Integers, has_tags: bool
) -> Fit:
    (rows, labels), sampled = right.shape, len(support)
    shares = 1 if has_tags else np.maximum(1, right[support].sum(1, keepdims=True))
    targets = np.vstack([right[support] / shares, np.eye(labels)])
    frequencies = (right.sum(0) + 1) / (rows + 2 if has_tags else right.sum() + labels)
    support = np.concatenate([support, rows + np.arange(labels)])
    columns = index.vectors[support].T
    similarities = dense(index.vectors[support] @ columns)
    spread = np.array(max(0.01, 1 - float(similarities[:sampled, :sampled].mean())))
    inverse = np.linalg.inv(kernel(similarities, spread) + RIDGE * np.eye(len(support)))
    coefficients = inverse @ (targets - frequencies)

    # Leaving a family out has a closed form, so no regression is fitted again.
    in_support = grouped(zip(families[support[:sampled]].tolist(), range(sampled), strict=True))
    members = grouped(zip(families.tolist(), range(rows), strict=True))
    outputs, scales = dict[int, Floats](), _scales(index, families)
    for family, own in in_support.items() if labels else ():
        correction = np.linalg.solve(inverse[np.ix_(own, own)], coefficients[own])
        is_whole = len(own) == len(members[family])
        places = support[own].tolist() if is_whole else members[family]
        alike = similarities[own] if is_whole else dense(index.vectors[places] @ columns)
        lines = kernel(np.minimum(1, alike * scales[places, None]), spread)
        outputs.update(zip(places, lines @ coefficients - lines @ inverse[:, own] @ correction, strict=True))
    return Fit(
        families=families,
        spread=spread,
        familiar=np.zeros(2),
        labels=right.astype(np.int8) if has_tags else right.argmax(1) if labels else np.zeros(0, int),
        frequencies=frequencies,
        support=support,
        coefficients=coefficients.astype(np.float32),
        held_out=np.array(list(outputs), int),
        held_out_outputs=np.array(list(outputs.values()), np.float32),
        weights=np.zeros(0),
        scales=scales,
    )


def _scales(index: Index, families: Integers) -> Floats:
    """A new row's vector is made only of the runs of characters that the bank knows, and so seems nearer.

    A banked row stands in for a new one only if it loses the runs that no other family has.
    """
    if index.embeddings is not None:
        return np.ones(len(families), np.float32)
    entries, names = index.vectors.tocoo(), -1 - np.arange(len(index.texts) - len(families))
    owners, any_owner = np.append(families, names)[entries.row], np.zeros(entries.shape[1], int)
    any_owner[entries.col] = owners
    is_shared = np.bincount(entries.col, owners != any_owner[entries.col]) > 0
    known = np.bincount(entries.row, entries.data**2 * is_shared[entries.col])[: len(families)]
    return np.asarray(np.maximum(known, 1e-6) ** -0.5, np.float32)
