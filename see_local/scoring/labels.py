"""Precision and recall for each label."""

from collections import Counter
from collections.abc import Iterable, Sequence

from see_local.program import Decoding, Row, labels_mentioned, normalize
from see_local.program.reading.text import tags_named
from see_local.results import LabelScore

Graded = tuple[Row, str | None, float]  # A row, its answer and its score.
Confusions = Counter[tuple[str, str]]
"""How often each right label met each given one. Both are normalized."""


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
    """For each label or tag that some row has, commonest first. Empty if the task has neither."""
    if tags := decoding.tags:
        pairs = [(tags_named(row.answer, tags), tags_named(answer or "", tags)) for row, answer, _ in graded]
    elif decoding.labels:
        pairs = [([true], [named]) for true, named in confusions(graded, decoding.labels).elements()]
    else:
        return {}
    rows = Counter(label for true, _ in pairs for label in true)
    given = Counter(label for _, named in pairs for label in named)
    hits = Counter(label for true, named in pairs for label in true if label in named)
    precision = {label: hits[label] / count for label, count in given.items()}
    return {
        label: LabelScore(rows=n, given=given[label], precision=precision.get(label), recall=hits[label] / n)
        for label, n in sorted(rows.items(), key=lambda pair: (-pair[1], pair[0]))
    }
