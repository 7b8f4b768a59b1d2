"""Moves that correct a model's bias toward a few labels, which causes most of a small model's mistakes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from see_local.program import Program, Row, normalize
from see_local.program.reading.text import labels_mentioned
from see_local.scoring.evaluator import Cell
from see_local.search.ledger import Draft
from see_local.search.recipe import answering, move
from see_local.search.state import Search

DAMPING = 0.7  # A full correction overshoots.
LARGEST_FACTOR = 2
KEPT_TAIL = 3  # The last examples affect a model so much that changing them would hide the correction.
IN_PLACE_OF_A_LIST = "those in the examples"


@move("unlist")
def unlist(search: Search, name: str) -> Iterator[Draft]:
    """Take the list of labels out of the instruction. It biases the model, and the examples show them."""
    prompt = search.best.prompts[name]
    yield search.best.with_prompt(name, prompt.reworded(without_list(prompt.wording, search.labels)))


@move("rebalance", answering)
def rebalance(search: Search, name: str) -> Iterator[Draft]:
    """Show more of the labels that a prompt gives too seldom, and fewer of those that it gives too often."""
    for member in (search.best, *search.pool.members):
        if examples := member.prompts[name].examples:
            remixed = _remixed(search, examples, _factors(search.evaluator.cells[member.program]))
            # Any excess is cut from the front.
            yield member.with_examples(name, search.sizer.fitting(member.program, name, remixed[::-1])[::-1])


def are_listed(search: Search) -> bool:
    """In any of the best program's instructions."""
    wordings = (prompt.wording for prompt in search.best.prompts.values())
    return any(wording != without_list(wording, search.labels) for wording in wordings)


def are_shown(search: Search) -> bool:
    """In the best program's examples."""
    return bool(search.labels and search.best.program.examples)


def hides_a_label(search: Search, program: Program) -> bool:
    """Whether a prompt neither names nor shows a label that the user's prompt lists."""
    for name, prompt in program.prompts.items():
        original, labels = search.start.prompts[name].wording, frozenset(search.labels)
        if without_list(original, search.labels) != original:
            unnamed = labels_mentioned(original, labels) - labels_mentioned(prompt.instruction, labels)
            if unnamed - set(map(_label, prompt.examples)):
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


def _factors(cells: Mapping[Row, Cell]) -> dict[str, float]:
    """For each label, how many times as often it should be shown."""
    due = Counter(map(_label, cells))
    answers = (row.answer if cell.score == 1 else cell.prediction.answer for row, cell in cells.items())
    given = Counter(normalize(answer or "") for answer in answers)
    factors = {label: ((due[label] + 1) / (given[label] + 1)) ** DAMPING for label in due}
    return {label: min(LARGEST_FACTOR, max(1 / LARGEST_FACTOR, factor)) for label, factor in factors.items()}


def _remixed(search: Search, examples: Sequence[Row], factors: dict[str, float]) -> list[Row]:
    shown, head = Counter(map(_label, examples)), list(examples[:-KEPT_TAIL])
    spare, used, rng = defaultdict[str, list[Row]](list), set(examples), search.rng
    for row in rng.sample(search.train, len(search.train)):
        spare[_label(row)] += [] if row in used else [row]
    for label, factor in factors.items():
        change = max(1, int(shown[label] * factor + rng.random())) - shown[label]
        for row in [row for row in reversed(head) if _label(row) == label][: max(0, -change)]:
            head.remove(row)
        for row in spare[label][: max(0, change)]:
            head.insert(rng.randint(0, len(head)), row)
    return [*head, *examples[-KEPT_TAIL:]]


def _label(row: Row) -> str:
    return normalize(row.answer)
