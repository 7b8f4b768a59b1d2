"""The metrics that compare an answer's text with each accepted one."""

import re
import string
from collections import Counter
from functools import partial

from see_local.program import Row, normalize
from see_local.program.reading.choices import CHOICE
from see_local.program.reading.decoding import Validity
from see_local.program.reading.extraction import FIRST_LINE, Extraction, Pattern, extract
from see_local.program.reading.text import labels_mentioned
from see_local.program.reading.words import without_emphasis, words_in
from see_local.scoring.metrics.base import AnswerForm, Grade, Matching, RowMetric, register

FIRST_SENTENCE: Extraction = (*FIRST_LINE, Pattern(r"\A([^.]*)"))

_PUNCTUATION = str.maketrans("-", " ", string.punctuation.replace("-", ""))


def _exact(answer: str, gold: str) -> float:
    return normalize(answer) == normalize(gold)


def _overlap_f1(given: list[str], wanted: list[str]) -> float:
    return 2 * (Counter(given) & Counter(wanted)).total() / max(1, len(given) + len(wanted))


def _token_f1(answer: str, gold: str) -> float:
    given, wanted = (words_in(without_emphasis(normalize(text))) for text in (answer, gold))
    return _overlap_f1(given, wanted) if given or wanted else _exact(answer, gold)


def _letter(text: str) -> str | None:
    letter = extract(text, CHOICE)
    return normalize(letter) if letter else None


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
    Matching(
        name="choice",
        match=lambda answer, gold: normalize(answer) == _letter(gold),
        extraction=CHOICE,
        reasoning_extraction=None,
        validity=Validity(cut_off="none"),
        spare_tokens=192,
        answer_form=AnswerForm("a letter such as (B)", _letter),
    ),
)


def _induction_words(text: str) -> list[str]:
    """As the instruction-induction tasks compare answers (Honovich et al., 2022).

    It destroys decimals and minus signs, so it is for those tasks only.
    """
    text = re.sub(r"Sentence [12]:?", " ", text.replace(" and ", " "))
    sentence = text.strip().partition("\n")[0].partition(".")[0]
    return sentence.lower().translate(_PUNCTUATION).split()


def _induction_exact(answer: str, gold: str) -> float:
    return _induction_words(answer) == _induction_words(gold) != []


def _induction_set(answer: str, gold: str) -> float:
    return set(_induction_words(answer)) == set(_induction_words(gold)) != set()


def _induction_contains(answer: str, gold: str) -> float:
    given, wanted = (" ".join(_induction_words(text)) for text in (answer, gold))
    return bool(wanted) and f" {wanted} " in f" {given} "


def _induction_f1(answer: str, gold: str) -> float:
    return _overlap_f1(_induction_words(answer), _induction_words(gold))


_first_sentence = partial(Matching, extraction=FIRST_SENTENCE)
register(
    _first_sentence(name="induction-exact", match=_induction_exact, spare_tokens=4),
    _first_sentence(name="induction-contains", match=_induction_contains, spare_tokens=16),
    _first_sentence(name="induction-set", match=_induction_set, spare_tokens=4),
    _first_sentence(name="induction-f1", match=_induction_f1, spare_tokens=16, part_credit=True),
)
