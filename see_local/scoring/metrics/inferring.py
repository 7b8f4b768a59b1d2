"""Chooses a metric from a task's answers, when the user names none."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median

from see_local.data.conventions.answer_cells import AnswerKind
from see_local.data.vocabulary import are_copied, recur
from see_local.program import Row

NUMBER = re.compile(r"-?(0|[1-9]\d{0,8})(\.\d+)?")  # A leading zero, or many digits, makes it a code.
SHORT = 5  # Words.
BY_KIND: dict[AnswerKind | None, tuple[str, str]] = {
    "tags": ("set", "the answers are lists of tags"),
    "calls": ("tool-call", "the answers are tool calls"),
    "final numbers": ("number", "the answers are numbers"),
    "phrases": ("contains", "the answers are phrases that a reply must contain"),
}


def infer_metric(rows: Sequence[Row], kind: AnswerKind | None = None) -> tuple[str, str]:
    """A metric's name, and the reason for it. `kind` is what the answers' notation showed them to be."""
    if kind in BY_KIND:
        return BY_KIND[kind]
    counts = Counter(row.answer for row in rows)
    # One broken object should be reported as broken, and not turn the task into another kind.
    if sum(count for answer, count in counts.items() if answer.startswith("{")) > counts.total() / 2:
        return "json", "the answers are JSON objects"
    if recur(counts):
        copied = are_copied([(row.answer, row) for row in rows])
        return "exact", "the answers are copied from their rows" if copied else "the answers are labels"
    if all(map(NUMBER.fullmatch, counts)):
        return "number", "the answers are numbers"
    if median(len(answer.split()) for answer in counts) > SHORT:
        return "f1", "the answers are long text"
    return "exact", "the answers are short text"
