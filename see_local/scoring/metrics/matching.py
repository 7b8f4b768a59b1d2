"""The metrics that compare an answer's text with each accepted one."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection
from decimal import Decimal
from functools import lru_cache

from see_local.scoring import extraction
from see_local.scoring.metrics import induction
from see_local.scoring.metrics.base import Mark, RowMetric
from see_local.task import Row


class Matching(RowMetric):
    def __init__(self, match: Callable[[str, str], float], rule: extraction.Rule, spare_tokens: int) -> None:
        self.match, self.rule, self.spare_tokens = match, rule, spare_tokens

    def mark(self, row: Row, answer: str) -> Mark:
        return Mark(float(max(self.match(answer, gold) for gold in row.answers)))


@lru_cache(maxsize=4096)
def normalize(text: str) -> str:
    """Drop what doesn't change an answer: case, spacing, and quotes, emphasis or a full stop around it."""
    text = " ".join(unicodedata.normalize("NFC", text).casefold().split())
    return text.lstrip(" \"'`*“‘").rstrip(" \"'`*”’.") or text


def mentions(text: str, phrase: str) -> bool:
    """Whether the text holds the phrase whole: not negated, and not as part of a longer word or number."""
    before = r"(?<![\w-])(?<!\d[.,])(?<!\bnot )(?<!n't )(?<!\bnot a )(?<!\bnot an )"
    return bool(re.search(rf"{before}{re.escape(normalize(phrase))}(?!\w|-\w|[.,]\d)", normalize(text)))


def labels_mentioned(text: str, labels: Collection[str]) -> set[str]:
    """The labels that the text names, leaving out any that is only part of a longer one."""
    found = {label for label in labels if mentions(text, label)}
    return {label for label in found if not any(label in other for other in found - {label})}


def _exact(answer: str, gold: str) -> float:
    return normalize(answer) == normalize(extraction.extract(gold, extraction.WHOLE) or gold)


def _same_set(answer: str, gold: str) -> float:
    def items(text: str) -> set[str]:
        pieces = re.split(r"(?m)[,;\n]|\band\s|^[ \t]*(?:[-*•]|\d+[.)])\s", text.strip().strip("[]"))
        return {normalize(piece) for piece in pieces if piece.strip()}

    return items(answer) == items(gold)


def _token_f1(answer: str, gold: str) -> float:
    given, wanted = (
        Counter(re.findall(r"-?\d+(?:[.,]\d+)+|-\d+|\w+", normalize(text))) for text in (answer, gold)
    )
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


MATCHING = {
    "exact": Matching(_exact, extraction.WHOLE, spare_tokens=8),
    "contains": Matching(mentions, extraction.WHOLE, spare_tokens=48),
    "set": Matching(_same_set, extraction.FIRST_PARAGRAPH, spare_tokens=16),
    "f1": Matching(_token_f1, extraction.WHOLE, spare_tokens=32),
    "number": Matching(_same_number, extraction.NUMBER, spare_tokens=192),
    "choice": Matching(_same_choice, extraction.CHOICE, spare_tokens=192),
    "induction-exact": Matching(induction.exact, induction.FIRST_SENTENCE, spare_tokens=4),
    "induction-contains": Matching(induction.contains, induction.FIRST_SENTENCE, spare_tokens=16),
    "induction-set": Matching(induction.same_set, induction.FIRST_SENTENCE, spare_tokens=4),
    "induction-f1": Matching(induction.token_f1, induction.FIRST_SENTENCE, spare_tokens=16),
}
