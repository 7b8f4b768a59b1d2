"""A result in detail: row by row, label by label, field by field, and the words that changed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from statistics import fmean
from typing import Any, Literal, NamedTuple

from see_local.program import Decoding, Row
from see_local.scoring.labels import LabelScore, confusions, scores_of
from see_local.scoring.metrics.structured import compared

MOST_LABELS = 20  # In a matrix.
CHANGES = ("fixed", "broken", "still wrong", "still right")

ALIKE = 0.5  # Lines that share less are shown whole, since marks on single words would be noise.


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


class Piece(NamedTuple):
    mark: Literal["same", "removed", "added"]
    text: str


def differences(before: str, after: str) -> Iterator[Piece]:
    """By line, and by word within lines that are alike."""
    for is_same, old, new in _runs(f"{before}\n".splitlines(True), f"{after}\n".splitlines(True)):
        words = [re.findall(r"\s+|\S+", text) for text in (old, new)]
        is_alike = not is_same and SequenceMatcher(None, old.split(), new.split()).ratio() >= ALIKE
        for same, removed, added in _runs(*words) if is_alike else [(is_same, old, new)]:
            pieces = [Piece("same", added)] if same else [Piece("removed", removed), Piece("added", added)]
            yield from (piece for piece in pieces if piece.text)


def _runs(old: list[str], new: list[str]) -> Iterator[tuple[bool, str, str]]:
    for kind, old_start, old_end, start, end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        yield kind == "equal", "".join(old[old_start:old_end]), "".join(new[start:end])
