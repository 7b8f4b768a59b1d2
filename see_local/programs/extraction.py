# ruff: noqa: RUF001
"""Finds the answer in a reply. The rule is data, so that an export can state exactly what was done.

Every pattern must work in Python's own `re`, and take time in proportion to the reply's length.
"""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from see_local.core.text import FENCE, FENCE_OPENING, FENCED, unfenced


class Step(NamedTuple):
    """Search the text, and keep group 1. With no match, a required step means that there is no answer."""

    pattern: str
    required: bool = False


Rule = tuple[Step, ...]

# The word "answer", in the languages that chat models write most.
ANSWER = (
    r"(?i:(?:final )?answer|respuesta|resposta|risposta|réponse|antwort|ответ"
    r"|(?:最终|正确)?答案|答え|正解|정답|उत्तर|الإجابة|الجواب|คำตอบ)"
)


def _marker(word: str) -> str:
    """`Word:`, which may be a heading or in bold."""
    return rf"[ #]*+(?:\*++{word}(?:\*++ ?[:：]|[:：]\**+)|{word} ?[:：])\s*+"


_BLOCK = rf"{FENCE_OPENING}(?>(?:(?!{FENCE}).)*)[`~]*+"  # A code block, with its fences.
# What may introduce a block: a line that ends in a colon, or a sentence of three words or more.
_INTRODUCTION = r"(?:[^\n`~]*+\n\s*+){0,3}?(?:[^\n`~]*[:：]|(?:[^\s`~]++ ){2}[^\n`~]*[.!])\s++"

_AFTER_THINKING = Step(r"(?s)\A.*</think>(.*)")
_NOT_THINKING = Step(r"(?s)\A(?!\s*<think>)(.*)", required=True)
_BOLD_ANSWER = Step(rf"(?s)\A(?:.*\n)?[ #]*+\*\*{ANSWER}[:：] ++([^\n]*)\*\*")
# Later in a reply, a marker in lower case or in a code block is more likely to be a key in some data.
_LATER_ANSWER = Step(rf"(?s)\A(?!\s*+{FENCE}).*\n(?! *+answer){_marker(ANSWER)}(.*)")
_LEADING_ANSWER = Step(rf"(?s)\A\s*+{_marker(ANSWER)}(.*)")
_LEADING_OUTPUT = Step(rf"(?s)\A\s*+{_marker('(?i:output)')}(.*)")
_ANSWER_IS = Step(r"(?is)\A.*\banswer is\b(?::\*\*|\*\*:|:)?\s*+(.*)")
_FIRST_BLOCK = Step(rf"(?s)\A\s*+(?:{_INTRODUCTION})??({_BLOCK})")
_FIRST_LINE = Step(rf"(?s)\A\s*+({_BLOCK}|[^\n]+)", required=True)
_FIRST_PARAGRAPH = Step(rf"(?s)\A\s*+({_BLOCK}|.+?(?=\n[ \t\r]*+\n|\Z))", required=True)
_UNFENCED = Step(FENCED)
_UNEXCLAIMED = Step(r"\A¡?+([^\n!！]*[^\s\d!！])\s?[!！]++\s*+\Z")

VISIBLE: Rule = (_AFTER_THINKING, _NOT_THINKING)
MARKED: Rule = (_BOLD_ANSWER, _LATER_ANSWER, _LEADING_ANSWER, _LEADING_OUTPUT)
WHOLE: Rule = (*VISIBLE, *MARKED, _UNFENCED)
FIRST_LINE: Rule = (*VISIBLE, *MARKED, _FIRST_BLOCK, _FIRST_LINE, _UNFENCED, _UNEXCLAIMED)
FIRST_PARAGRAPH: Rule = (*VISIBLE, *MARKED, _FIRST_BLOCK, _FIRST_PARAGRAPH, _UNFENCED)
CONCLUSION: Rule = (*VISIBLE, *MARKED, _ANSWER_IS, _FIRST_BLOCK, _FIRST_LINE, _UNFENCED, _UNEXCLAIMED)
# What follows the last marker, in a reply that was asked to end with one.
AFTER_REASONING: Rule = (
    *VISIBLE,
    Step(rf"(?s)\A.*{ANSWER}\**+ ?[:：]\**+\s*+(.*)", required=True),
    Step(r"(?s)\A([^*]*+)\*\*\s*+\Z"),
)

_TRIMMING = frozenset(CONCLUSION + FIRST_PARAGRAPH) - frozenset(VISIBLE)
_MAY_BE_CUT = re.compile(r"[\n:：!！]|(?i:answer is)")  # Those steps leave any other text whole.
_EDGES: Rule = (_LEADING_ANSWER, _LEADING_OUTPUT, _UNEXCLAIMED)


@lru_cache(maxsize=4096)  # A search gets the same short replies again and again.
def extract(reply: str, rule: Rule) -> str | None:
    for pattern, required in rule:
        if found := re.search(pattern, reply):
            reply = found[1]
        elif required:
            return None
    return reply.strip() or None


def fitted(rule: Rule, answers: Collection[str]) -> Rule:
    """The rule without the steps that would cut something out of an accepted answer."""
    texts = {text.strip() for each in filter(_MAY_BE_CUT.search, answers) for text in (each, unfenced(each))}

    def cuts(step: Step) -> bool:
        matches = filter(None, map(re.compile(step.pattern).search, texts))
        return any(found[1] != found.string for found in matches)

    return tuple(step for step in rule if step not in _TRIMMING or not cuts(step))


@lru_cache(maxsize=4096)
def forms_of(accepted: str, rule: Rule) -> tuple[str, ...]:
    """An accepted answer, and what the rule makes of it if that only drops a marker or an exclamation mark.

    A rule is fitted to the train and dev answers, so it may still trim a reply that equals a test answer.
    """
    bare = extract(accepted, _EDGES)
    read = bare != accepted and extract(accepted, rule)
    return (accepted, read) if read and extract(read, _EDGES) == bare else (accepted,)
