"""How the instruction-induction tasks compare answers (Honovich et al., 2022).

It destroys decimals and minus signs, so it is for those tasks only.
"""

import re
import string
from collections import Counter

from see_local.program.reading.extraction import FIRST_LINE, Extraction, Pattern
from see_local.scoring.metrics.base import Matching, register

FIRST_SENTENCE: Extraction = (*FIRST_LINE, Pattern(r"\A([^.]*)"))

_PUNCTUATION = str.maketrans("-", " ", string.punctuation.replace("-", ""))


def words(text: str) -> list[str]:
    text = re.sub(r"Sentence [12]:?", " ", text.replace(" and ", " "))
    sentence = text.strip().partition("\n")[0].partition(".")[0]
    return sentence.lower().translate(_PUNCTUATION).split()


def exact(answer: str, gold: str) -> float:
    return words(answer) == words(gold) != []


def same_set(answer: str, gold: str) -> float:
    return set(words(answer)) == set(words(gold)) != set()


def contains(answer: str, gold: str) -> float:
    return bool(words(gold)) and f" {' '.join(words(gold))} " in f" {' '.join(words(answer))} "


def token_f1(answer: str, gold: str) -> float:
    given, wanted = Counter(words(answer)), Counter(words(gold))
    return 2 * (given & wanted).total() / max(1, given.total() + wanted.total())


register(
    Matching(name="induction-exact", match=exact, extraction=FIRST_SENTENCE, spare_tokens=4),
    Matching(name="induction-contains", match=contains, extraction=FIRST_SENTENCE, spare_tokens=16),
    Matching(name="induction-set", match=same_set, extraction=FIRST_SENTENCE, spare_tokens=4),
    Matching(
        name="induction-f1", match=token_f1, extraction=FIRST_SENTENCE, spare_tokens=16, part_credit=True
    ),
)
