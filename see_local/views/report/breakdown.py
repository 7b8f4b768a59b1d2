"""The test pass in detail: row by row, label by label and field by field."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from see_local.program import Decoding, Row
from see_local.scoring.labels import LabelScore, confusions, scores_of
from see_local.scoring.metrics.structured import compared

MOST_LABELS = 20  # In a matrix.
CHANGES = ("fixed", "broken", "still wrong", "still right")


class Outcome(NamedTuple):
    row: Row
    before: dict[str, Any]
    after: dict[str, Any]

    @property
    def change(self) -> str:
        before, after = self.before["score"], self.after["score"]
        if before != after:
            return "fixed" if after > before else "broken"
        return "still right" if after == 1 else "still wrong"


class Confusion(NamedTuple):
    """A line for each label: how often it got each of the labels, and last how often it got anything else."""

    labels: list[str]
    lines: list[list[int]]
    left_out: int


def outcomes(test: Sequence[Row], predictions: dict[str, Any]) -> list[Outcome]:
    rows = map(Outcome._make, zip(test, predictions["baseline"], predictions["best"], strict=True))
    return sorted(rows, key=lambda outcome: CHANGES.index(outcome.change))


def confusion(outcomes: Sequence[Outcome], labels: Sequence[str]) -> Confusion:
    """The best prompt's confusion matrix. If there are many labels, it shows the most confused."""
    pairs = confusions(((row, after["answer"], after["score"]) for row, _, after in outcomes), labels)
    mistakes = Counter(label for pair in pairs.elements() if pair[0] != pair[1] for label in pair)
    every = sorted({*labels, *(true for true, _ in pairs)})
    shown = sorted(sorted(every, key=lambda label: -mistakes[label])[:MOST_LABELS])
    totals = Counter(true for true, _ in pairs.elements())
    lines = [[pairs[true, given] for given in shown] for true in shown]
    lines = [[*line, totals[true] - sum(line)] for true, line in zip(shown, lines, strict=True)]
    return Confusion(shown, lines, len(every) - len(shown))


def by_label(
    test: Sequence[Row], cells: dict[str, Any], decoding: Decoding
) -> dict[str, dict[str, LabelScore]]:
    """Each label's precision and recall, from each prompt's cells."""
    scores = {}
    for name, own in cells.items():
        graded = [(row, cell["answer"], cell["score"]) for row, cell in zip(test, own, strict=True)]
        scores[name] = scores_of(graded, decoding)
    return scores


def field_scores(outcomes: Sequence[Outcome]) -> list[tuple[str, float, float]]:
    """For each field of the right answers, the share of rows that have it right before and after."""
    marks: dict[str, tuple[list[bool], list[bool]]] = defaultdict(lambda: ([], []))
    for row, *replies in outcomes:
        for side, reply in enumerate(replies):
            wrong = {each.path for each in compared(row, reply["answer"]) if not each.right}
            for field in compared(row, None):
                marks[field.path][side].append(field.path not in wrong)
    return [(path, fmean(before), fmean(after)) for path, (before, after) in marks.items()]
