"""The metric for multiple choice: the reply picks the same letter as an accepted answer."""

from see_local.program import normalize
from see_local.program.reading.choices import CHOICE
from see_local.program.reading.decoding import Validity
from see_local.program.reading.extraction import extract
from see_local.scoring.metrics.base import AnswerForm, Matching, register


def _letter(text: str) -> str | None:
    letter = extract(text, CHOICE)
    return normalize(letter) if letter else None


register(
    Matching(
        name="choice",
        match=lambda answer, gold: normalize(answer) == _letter(gold),
        extraction=CHOICE,
        reasoning_extraction=None,
        validity=Validity(cut_off="none"),
        spare_tokens=192,
        answer_form=AnswerForm("a letter such as (B)", _letter),
    )
)
