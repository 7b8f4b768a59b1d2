"""The test pass in detail: row by row, label by label and field by field."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from see_local.program import Decoding, Row
from see_local.scoring.labels import LabelScore, confusions, scores_of
from see_local.scoring.metrics.json_fields import compared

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


class FieldScore(NamedTuple):
    path: str
    before: float
    after: float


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
    test: Sequence[Row], predictions: dict[str, Any], names: Sequence[str], decoding: Decoding
) -> dict[str, dict[str, LabelScore]]:
    """For each of the named prompts, each label's precision and recall."""

    def scores(cells: list[dict[str, Any]]) -> dict[str, LabelScore]:
        graded = [(row, cell["answer"], cell["score"]) for row, cell in zip(test, cells, strict=True)]
        return scores_of(graded, decoding)

    return {name: scores(predictions[name]) for name in names}


def field_scores(outcomes: Sequence[Outcome]) -> list[FieldScore]:
    """For each field of the right answers, the share of rows in which each prompt has it right."""
    marks: dict[str, list[list[bool]]] = defaultdict(list)
    for row, *replies in outcomes:
        wrong = [
            {each.path for each in compared(row, reply["answer"]) if not each.right} for reply in replies
        ]
        for field in compared(row, None):
            marks[field.path].append([field.path not in paths for paths in wrong])
    return [FieldScore(path, *map(fmean, zip(*rows, strict=True))) for path, rows in marks.items()]
