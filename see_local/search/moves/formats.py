"""The move on a prompt's format: the words that open its reply, its layout, and its list of labels."""

import itertools
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from see_local.program import Program, labels_mentioned, normalize
from see_local.search.budget.sizer import NO_ROW
from see_local.search.ledger import Draft
from see_local.search.moves.examples import grown
from see_local.search.recipe import answering, move
from see_local.search.state import Search

LABEL_OPENERS = ("The answer is", "This is about")  # A model picks a label better to end a sentence.
IN_PLACE_OF_A_LIST = "those in the examples"


@move("reformat", answering)
def reformat(search: Search, name: str) -> Iterator[Draft]:
    """The best prompt in each format. All have the same few examples, so that only the format differs."""
    best, openers = search.best, _openers(search, name)
    shown = grown(search, best.program.edited(name, examples=(), layout="turns"), name, search.small_set)
    prompt = shown.prompts[name]
    unlisted = shown.with_prompt(name, prompt.reworded(without_list(prompt.wording, search.labels)))
    for program, opener in [*itertools.product([unlisted, shown], openers), (unlisted, ""), (shown, "")]:
        yield Draft(program.edited(name, prefill=opener), (best,), name)
    if openers and not (prompt.examples or search.train[0].history):  # Examples do far better as chat turns.
        yield Draft(shown.edited(name, layout="message", prefill="Output:"), (best,), name)


def _openers(search: Search, name: str) -> Sequence[str]:
    program = search.best.program.edited(name, prefill="Answer:")
    needs = (need for request in program.requests(NO_ROW) for need in request.needs)
    if search.offers_tools or search.engine.lacks.intersection(needs):
        return ()
    return LABEL_OPENERS if program.decoding.choices else ["Answer:"]


def hides_a_label(search: Search, program: Program) -> bool:
    """Whether a prompt neither names nor shows a label that the user's prompt lists."""
    for name, prompt in program.prompts.items():
        original, labels = search.start.prompts[name].wording, frozenset(search.labels)
        if without_list(original, search.labels) != original:
            unnamed = labels_mentioned(original, labels) - labels_mentioned(prompt.instruction, labels)
            if unnamed - {normalize(row.answer) for row in prompt.examples}:
                return True
    return False


@lru_cache
def without_list(wording: str, labels: tuple[str, ...]) -> str:
    """Only a bare list of all the labels is removed. One that says anything about them stays.

    So does a list of numbers or letters, which is a scale or a set of options, and part of its sentence.
    """
    if all(len(label) < 2 or not any(map(str.isalpha, label)) for label in labels):
        return wording
    names = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    label = rf"""["'`]?(?<!\w)(?:{names})(?!\w)["'`]?"""
    gap = r"(?:,? (?:and|or) |\s*[,;/|]\s*)"
    whole = rf"{label}(?:{gap}{label}){{{max(2, len(labels) - 1)},}}"
    wording = re.sub(rf"(?<= of):\s+(?={whole})", " ", wording, flags=re.IGNORECASE)
    return re.sub(whole, IN_PLACE_OF_A_LIST, wording, flags=re.IGNORECASE)
