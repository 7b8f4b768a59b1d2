"""Most of a small model's wrong labels come from favouring a few. These moves even that out."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from see_local.prompt import Prompt
from see_local.scoring.metrics.matching import mentions, normalize
from see_local.search.candidates import Draft
from see_local.search.state import Search
from see_local.task import Row

DAMPING = 0.7  # A whole correction overshoots.
LARGEST_FACTOR = 2
KEPT_TAIL = 3  # The last examples sway a model so much that changing them would swamp the correction.
IN_PLACE_OF_A_LIST = "those in the examples"


def unlist(search: Search) -> Iterator[Draft]:
    """Take the list of labels out of the instruction. It breeds favourites, and the examples show them."""
    best, labels = search.pool.best, search.evaluator.grading.labels
    if labels and (wording := without_list(best.prompt.wording, labels)) != best.prompt.wording:
        yield Draft(best.prompt.reworded(wording), (best,))


def hides_a_label(search: Search, prompt: Prompt) -> bool:
    """Whether the user's prompt lists a label that this one neither names nor shows."""
    labels, original = search.evaluator.grading.labels, search.starts[0].wording
    may_unlist = labels and search.settings.method == "see" and search.settings.extensions
    if not may_unlist or without_list(original, labels) == original:
        return False
    unshown = {*labels} - {*map(_label, prompt.examples)}
    return any(mentions(original, label) and not mentions(prompt.instruction, label) for label in unshown)


def without_list(wording: str, labels: Sequence[str]) -> str:
    """Only a bare list of all the labels goes. One that says anything about them stays."""
    names = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    label = rf"""["'`]?(?<!\w)(?:{names})(?!\w)["'`]?"""
    gap = r"(?:,? (?:and|or) |\s*[,;/|]\s*)"
    whole = rf"{label}(?:{gap}{label}){{{max(2, len(labels) - 1)},}}"
    return re.sub(whole, IN_PLACE_OF_A_LIST, wording, flags=re.IGNORECASE)


def rebalance(search: Search) -> Iterator[Draft]:
    """Show more of the labels that a prompt gives too seldom, and fewer of those that it gives too often."""
    best, *others = search.pool.members
    for member in (best, best, *others):
        if member.prompt.examples:
            yield Draft(_remixed(search, member.prompt, _factors(search, member.prompt)), (member,))


def _factors(search: Search, prompt: Prompt) -> dict[str, float]:
    """For each label, how many times as often it should be shown."""
    due: Counter[str] = Counter()
    given: Counter[str] = Counter()
    for row, cell in search.evaluator.cells[prompt].items():
        due[_label(row)] += 1
        given[_label(row) if cell.score == 1 else normalize(cell.answer or "")] += 1
    factors = {label: ((due[label] + 1) / (given[label] + 1)) ** DAMPING for label in due}
    return {label: min(LARGEST_FACTOR, max(1 / LARGEST_FACTOR, factor)) for label, factor in factors.items()}


def _remixed(search: Search, prompt: Prompt, factors: dict[str, float]) -> Prompt:
    rng, shown = search.rng, Counter(map(_label, prompt.examples))
    head, tail = list(prompt.examples[:-KEPT_TAIL]), prompt.examples[-KEPT_TAIL:]
    spare = [row for row in rng.sample(search.train, len(search.train)) if row not in prompt.examples]
    for label, factor in factors.items():
        change = max(1, int(shown[label] * factor + rng.random())) - shown[label]
        for row in [row for row in reversed(head) if _label(row) == label][: max(0, -change)]:
            head.remove(row)
        for row in [row for row in spare if _label(row) == label][: max(0, change)]:
            head.insert(rng.randint(0, len(head)), row)
    # What the limits have no room for is cut from the front.
    fitted = search.sizer.fill(prompt, [*head, *tail][::-1])
    return replace(prompt, examples=fitted.examples[::-1])


def _label(row: Row) -> str:
    return normalize(row.answer)
