"""The metrics that compare an answer's text with each accepted one."""

import re
import string
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from see_local.program import Row, Validity, labels_mentioned, normalize, without_emphasis, words_in
from see_local.program.reading.extraction import FIRST_LINE, Pattern
from see_local.scoring.metrics.base import Grade, Matching, Metric, RowMetric, Statistics, register

NO_LABEL = 0
_PUNCTUATION = str.maketrans("-", " ", string.punctuation.replace("-", ""))


def _exact(answer: str, gold: str) -> float:
    return normalize(answer) == normalize(gold)


def _overlap_f1(given: list[str], wanted: list[str]) -> float:
    return 2 * (Counter(given) & Counter(wanted)).total() / max(1, len(given) + len(wanted))


def _token_f1(answer: str, gold: str) -> float:
    given, wanted = (words_in(without_emphasis(normalize(text))) for text in (answer, gold))
    return _overlap_f1(given, wanted) if given or wanted else _exact(answer, gold)


class Contains(RowMetric):
    """The task's other labels are looked for too, since the answer may be only a part of one of them."""

    def grade_row(self, row: Row, answer: str) -> Grade:
        accepted = frozenset(map(normalize, self.accepted(row)))
        labels = self.labels if accepted <= self.labels else self.labels | accepted
        return Grade(float(bool(accepted & labels_mentioned(answer, labels))))


@dataclass(frozen=True, kw_only=True)
class MacroF1(RowMetric):
    """F1 for each label that is a right answer or a prediction. A rare one counts as much as a common one."""

    _numbers: dict[str, int] = field(default_factory=dict, init=False)

    def aggregate(self, statistics: Statistics) -> float:
        right, true, given = statistics[:, 0], *statistics[:, 1:].astype(int).T
        mentions = np.bincount(np.concatenate([true, given]))[1:]
        hits = np.bincount(true, right, len(mentions) + 1)[1:]
        return float((2 * hits[mentions > 0] / mentions[mentions > 0]).mean())

    def grade_row(self, row: Row, answer: str) -> Grade:
        if (given := normalize(answer)) in map(normalize, self.accepted(row)):
            return Grade(1, tallies=(self._number(given),) * 2)
        wrong = self._number(given) if given in self.labels else NO_LABEL
        return Grade(0, tallies=(self._number(normalize(row.answer)), wrong))

    def _number(self, label: str) -> int:
        return self._numbers.setdefault(label, len(self._numbers) + 1)


def _one_label(metric: Metric) -> Metric:
    return replace(metric, extraction=FIRST_LINE, validity=Validity(labels="equals"), spare_tokens=8)


MENTIONS = Validity(labels="mentions")
register(
    _one_label(Matching(name="exact", match=_exact, uses_labels="if_inferred")),
    _one_label(MacroF1(name="macro-f1", uses_labels="always", is_mean=False, part_credit=True)),
    Contains(name="contains", validity=MENTIONS, spare_tokens=48, uses_labels="if_inferred"),
    Matching(name="f1", match=_token_f1, spare_tokens=32, part_credit=True),
)


def _induction_words(text: str) -> list[str]:
    """As the instruction-induction tasks compare answers (Honovich et al., 2022).

    It destroys decimals and minus signs, so it is for those tasks only.
    """
    text = re.sub(r"Sentence [12]:?", " ", text.replace(" and ", " "))
    sentence = text.strip().partition("\n")[0].partition(".")[0]
    return sentence.lower().translate(_PUNCTUATION).split()


def _has_phrase(given: list[str], wanted: list[str]) -> float:
    return bool(wanted) and f" {' '.join(wanted)} " in f" {' '.join(given)} "


def _by_words(match: Callable[[list[str], list[str]], float]) -> Callable[[str, str], float]:
    return lambda answer, gold: match(_induction_words(answer), _induction_words(gold))


_same_words = _by_words(lambda given, wanted: given == wanted != [])
_same_set = _by_words(lambda given, wanted: set(given) == set(wanted) != set())
_first_sentence = partial(Matching, extraction=(*FIRST_LINE, Pattern(r"\A([^.]*)")))
register(
    _first_sentence(name="induction-exact", match=_same_words, spare_tokens=4),
    _first_sentence(name="induction-contains", match=_by_words(_has_phrase), spare_tokens=16),
    _first_sentence(name="induction-set", match=_same_set, spare_tokens=4),
    _first_sentence(name="induction-f1", match=_by_words(_overlap_f1), spare_tokens=16, part_credit=True),
)
