"""Finds the labels that are likely wrong, and the rows to label next. No row's own label rates it."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from see_local.fitting.bank import right_labels, right_tags
from see_local.program import NONE, Row
from see_local.program.retrieval.bank import Bank, Index, dense, texts_of

DOUBTED = 0.5  # A row is listed if its doubt is more than this.
STRONG_DOUBT = 0.9
MIXED_SHARE, FEWEST_MIXED = 0.25, 4  # Of two labels' rows, that are taken for the other one.


class Suspect(NamedTuple):
    row: Row
    suggestion: str
    doubt: float  # The suggestion's share of the probability that it and the row's answer have together.

    @property
    def is_strong(self) -> bool:
        return self.doubt >= STRONG_DOUBT


class MixedPair(NamedTuple):
    labels: tuple[str, str]
    rows: int
    mixed: int


def suspects(bank: Bank) -> list[Suspect]:
    """The likeliest first."""
    bank.look_up(bank.rows)
    found = _of_tags(bank) if bank.has_tags else _of_labels(bank)
    return sorted(found, key=lambda suspect: -suspect.doubt)


def mixed_pairs(bank: Bank) -> list[MixedPair]:
    """The pairs of labels that the rows can't tell apart, the worst first."""
    if bank.has_tags:
        return []
    counts = np.zeros((len(bank.labels),) * 2, int)
    np.add.at(counts, (bank.fit.labels, [bank.prior(bank.match(row)).argmax() for row in bank.rows]), 1)
    pairs = (
        MixedPair((one, other), int(counts[[a, b]].sum()), int(counts[a, b] + counts[b, a]))
        for (a, one), (b, other) in itertools.combinations(enumerate(bank.labels), 2)
    )
    mixed = (pair for pair in pairs if pair.mixed >= max(FEWEST_MIXED, MIXED_SHARE * pair.rows))
    return sorted(mixed, key=lambda pair: -pair.mixed / pair.rows)


def worth_labelling(bank: Bank, rows: Sequence[Row], count: int) -> list[int]:
    """Each time, the place of the row that is near the most rows which are doubtful and far from any label.

    An odd row is doubtful too, but its label would tell little about the others.
    """
    texts, known = texts_of([*bank.rows, *rows], ()), len(bank.rows)
    if bank.index.embeddings is None:
        vectors = Index(texts, None, None).vectors
    else:
        vectors = np.vstack([bank.index.vectors[:known], bank.index.encode(texts[known:])])
    doubts = np.ones(len(rows))  # Without labels to be unsure of, rows are chosen only to cover the others.
    if bank.labels and not bank.has_tags:
        bank.look_up(rows)
        doubts = 1 - np.exp([bank.prior(bank.match(row)).max() for row in rows])
    similarities = dense(vectors[known:] @ vectors[known:].T)
    covered, chosen = dense(vectors[known:] @ vectors[:known].T).max(axis=1), list[int]()
    for _ in range(min(count, len(rows))):
        gains = np.maximum(similarities - covered, 0) @ doubts
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, similarities[chosen[-1]])
    return chosen


def _of_labels(bank: Bank) -> Iterator[Suspect]:
    for row, right in zip(bank.rows, right_labels(bank.rows, bank.labels), strict=True):
        prior = bank.prior(bank.match(row))
        own, other = np.logaddexp.reduce(prior[right]), int(np.where(right, -np.inf, prior).argmax())
        if (doubt := float(expit(prior[other] - own))) > DOUBTED:
            yield Suspect(row, bank.labels[other], doubt)


def _of_tags(bank: Bank) -> Iterator[Suspect]:
    """Only the most doubtful tag is added or dropped."""
    for row, right in zip(bank.rows, right_tags(bank.rows, bank.labels), strict=True):
        doubts = expit(np.where(right, -1, 1) * bank.prior(bank.match(row)))
        if doubts.max() > DOUBTED:
            changed = right ^ (np.arange(len(right)) == doubts.argmax())
            suggestion = ", ".join(itertools.compress(bank.labels, changed)) or NONE
            yield Suspect(row, suggestion, float(doubts.max()))
