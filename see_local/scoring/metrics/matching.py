"""The metrics that compare an answer's text with each accepted one."""

from collections import Counter

from see_local.program import Row, normalize
from see_local.program.reading.decoding import Validity
from see_local.program.reading.extraction import FIRST_LINE
from see_local.program.reading.text import labels_mentioned
from see_local.program.reading.words import without_emphasis, words_in
from see_local.scoring.metrics.base import Grade, Matching, RowMetric, register


def _exact(answer: str, gold: str) -> float:
    return normalize(answer) == normalize(gold)


def _token_f1(answer: str, gold: str) -> float:
    given, wanted = (Counter(words_in(without_emphasis(normalize(text)))) for text in (answer, gold))
    if not (given or wanted):
        return _exact(answer, gold)
    return 2 * (given & wanted).total() / (given.total() + wanted.total())


class Contains(RowMetric):
    """The task's other labels are looked for too, since the answer may be only a part of one of them."""

    def grade_row(self, row: Row, answer: str) -> Grade:
        accepted = frozenset(map(normalize, self.accepted(row)))
        labels = self.labels if accepted <= self.labels else self.labels | accepted
        return Grade(float(bool(accepted & labels_mentioned(answer, labels))))


register(
    Matching(
        name="exact",
        match=_exact,
        extraction=FIRST_LINE,
        validity=Validity(labels="equals"),
        spare_tokens=8,
        uses_labels="if_inferred",
    ),
    Contains(
        name="contains", validity=Validity(labels="mentions"), spare_tokens=48, uses_labels="if_inferred"
    ),
    Matching(name="f1", match=_token_f1, spare_tokens=32, part_credit=True),
)
