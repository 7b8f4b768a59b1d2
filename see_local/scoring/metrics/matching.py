"""The metrics that compare an answer's text with each accepted one."""

import re
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from functools import partial

from see_local.core.text import mentions, normalize
from see_local.programs import extraction
from see_local.programs.decoding import Validity
from see_local.scoring.metrics.base import AnswerForm, Matching, register

TOKEN = re.compile(r"-?\d+(?:[.,]\d+)+|-\d+|\w+")


def _exact(answer: str, gold: str) -> float:
    return normalize(answer) == normalize(extraction.extract(gold, extraction.WHOLE) or gold)


def _same_set(answer: str, gold: str) -> float:
    def items(text: str) -> set[str]:
        pieces = re.split(r"(?m)[,;\n]|\band\s|^[ \t]*(?:[-*•]|\d+[.)])\s", text.strip().strip("[]"))
        return {normalize(piece) for piece in pieces if piece.strip()}

    return items(answer) == items(gold)


def _token_f1(answer: str, gold: str) -> float:
    given, wanted = (Counter(TOKEN.findall(normalize(text))) for text in (answer, gold))
    if not (given or wanted):
        return _exact(answer, gold)
    return 2 * (given & wanted).total() / (given.total() + wanted.total())


def _same_number(answer: str, gold: str) -> float:
    def value(text: str) -> Decimal | None:
        number = extraction.extract(text, extraction.NUMBER)
        return Decimal(re.sub("[,$€£]", "", number).replace("−", "-")) if number else None

    return value(answer) == value(gold)


def _same_choice(answer: str, gold: str) -> float:
    return answer.upper() == (extraction.extract(gold, extraction.CHOICE) or "").upper()


def _final(name: str, match: Callable[[str, str], float], rule: extraction.Rule, form: str) -> Matching:
    """A metric whose answer may come at the end of some reasoning."""
    return Matching(
        name=name,
        match=match,
        rule=rule,
        reasoning_rule=None,
        validity=Validity(cut_off="none"),
        spare_tokens=192,
        answer_form=AnswerForm(form, partial(extraction.extract, rule=rule)),
    )


register(
    Matching(
        name="exact",
        match=_exact,
        one_line_rule=extraction.FIRST_LINE,
        validity=Validity(labels="equals"),
        spare_tokens=8,
        uses_labels="if_inferred",
    ),
    Matching(
        name="contains",
        match=mentions,
        validity=Validity(labels="mentions"),
        spare_tokens=48,
        uses_labels="if_inferred",
    ),
    Matching(name="set", match=_same_set, rule=extraction.FIRST_PARAGRAPH, spare_tokens=16, joins_lists=True),
    Matching(name="f1", match=_token_f1, spare_tokens=32, part_credit=True),
    _final("number", _same_number, extraction.NUMBER, "a number"),
    _final("choice", _same_choice, extraction.CHOICE, "a letter such as (B)"),
)
