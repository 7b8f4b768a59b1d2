"""Finds the answer in a reply. The rule is data, so that an export can state exactly what was done."""

import re
from functools import lru_cache
from typing import NamedTuple


class Step(NamedTuple):
    """Search the text, and keep group 1. With no match, a required step means that there is no answer."""

    pattern: str
    required: bool = False


Rule = tuple[Step, ...]

# A minus is a sign only where it doesn't join two things, as in 3-4.
_NUMBER = r"(?<![\w.,])((?:[-−][$€£]?)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?)"

WHOLE: Rule = (
    Step(r"(?s)\A.*</think>(.*)"),
    Step(r"(?s)\A(?!\s*<think>)(.*)", required=True),
    Step(r"(?is)\A(?:.*\n)?[ *#]*(?:final answer|answer|output)\**:[*\s]*(.*)"),
)
FIRST_LINE: Rule = (*WHOLE, Step(r"(\S[^\n]*)", required=True))
FIRST_PARAGRAPH: Rule = (*WHOLE, Step(r"(?s)(\S.*?)(?:\n\s*\n|\Z)", required=True))
CONCLUSION: Rule = (*WHOLE, Step(r"(?is)\A.*\banswer is[:*\s]*(.*)"), Step(r"(\S[^\n]*)", required=True))
JSON_OBJECT: Rule = (*WHOLE, Step(r"(?s)\A[^{]*(\{.*\})", required=True))
NUMBER: Rule = (
    *WHOLE,
    Step(rf"(?is)\A.*\banswer is[:*\s]*[$€£]?(?>{_NUMBER})(?!\s*[-+*/x×=]\s*\d)"),
    Step(rf"{_NUMBER}\D*\Z", required=True),
)
CHOICE: Rule = (
    *WHOLE,
    Step(r"(?is)\A.*\b(?:answer|option|choice) is[:*\s]*(.*)"),
    Step(r"\A[\s*(]*([A-Za-z])(?:[).:*]|[ \t]*(?:\n|\Z))"),
    Step(r"(?s)\A.*\(([A-Z])\)"),
    Step(r"\A([A-Za-z])\Z", required=True),
)


@lru_cache(maxsize=4096)  # A search gets the same short replies again and again.
def extract(reply: str, rule: Rule) -> str | None:
    for pattern, required in rule:
        if found := re.search(pattern, reply):
            reply = found[1]
        elif required:
            return None
    return reply.strip() or None
