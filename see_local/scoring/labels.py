"""Precision and recall for each label."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from see_local.program import Decoding, Row, normalize
from see_local.program.reading.tags import tags_in
from see_local.program.reading.text import labels_mentioned

Graded = tuple[Row, str | None, float]  # A row, its answer and its score.
Confusions = Counter[tuple[str, str]]
"""How often each right label met each given one. Both are normalized."""


class LabelScore(NamedTuple):
    rows: int  # That have this label.
    given: int
    precision: float | None  # None if it was never given.
    recall: float


def confusions(graded: Iterable[Graded], labels: Sequence[str]) -> Confusions:
    """An answer may be a sentence that names one label."""
    pairs, known = Confusions(), frozenset(labels)
    for row, answer, score in graded:
        true, given = normalize(row.answer), normalize(answer or "")
        if given not in known and len(named := labels_mentioned(given, known)) == 1:
            given = "" if true in named else min(named)
        pairs[true, true if score == 1 else given] += 1
    return pairs


def scores_of(graded: Sequence[Graded], decoding: Decoding) -> dict[str, LabelScore]:
    """Empty unless the task has labels or tags."""
    if decoding.tags:
        return tag_scores(graded, decoding.tags)
    return label_scores(confusions(graded, decoding.labels)) if decoding.labels else {}


def tag_scores(graded: Sequence[Graded], tags: Sequence[str]) -> dict[str, LabelScore]:
    """For each tag that some row has, commonest first."""
    wanted = np.array([tags_in(row.answer, tags) for row, _, _ in graded])
    named = np.array([tags_in(answer or "", tags) for _, answer, _ in graded])
    counts = zip(tags, *(marks.sum(0).tolist() for marks in (wanted, named, wanted & named)), strict=True)
    return {
        tag: LabelScore(rows, given, hits / given if given else None, hits / rows)
        for tag, rows, given, hits in sorted(counts, key=lambda each: -each[1])
        if rows
    }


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
