"""Precision and recall for each label."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from see_local.core.task import Row
from see_local.core.text import labels_mentioned, normalize

Confusions = Counter[tuple[str, str]]
"""How often each right label met each given one. Both are normalized."""


class LabelScore(NamedTuple):
    rows: int  # That have this label.
    given: int
    precision: float | None  # None if it was never given.
    recall: float


def confusions(graded: Iterable[tuple[Row, str | None, float]], labels: Sequence[str]) -> Confusions:
    """From each row with its answer and score. An answer may be a sentence that names one label."""
    pairs, known = Confusions(), frozenset(labels)
    for row, answer, score in graded:
        true, given = normalize(row.answer), normalize(answer or "")
        if given not in known and len(named := labels_mentioned(given, known)) == 1:
            given = "" if true in named else min(named)
        pairs[true, true if score == 1 else given] += 1
    return pairs


def label_scores(pairs: Confusions) -> dict[str, LabelScore]:
    """For each label that some row has, commonest first."""
    rows, given = Counter(true for true, _ in pairs.elements()), Counter(each for _, each in pairs.elements())
    return {
        label: LabelScore(
            count,
            given[label],
            pairs[label, label] / given[label] if given[label] else None,
            pairs[label, label] / count,
        )
        for label, count in sorted(rows.items(), key=lambda item: (-item[1], item[0]))
    }
