"""Our extensions' moves, on a prompt's examples and format. None of them needs the model to write."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from see_local.data.splits import by_answer, stratified
from see_local.prompt import Prompt
from see_local.search.candidates import Candidate, Draft
from see_local.search.racing import FIRST_RUNG, SMALL_SET
from see_local.search.state import Search
from see_local.task import Row

MISSED_AT_ONCE = 4
DRAWS = 6  # The most that a move offers in one round.
LABEL_OPENERS = ("This is about", "The answer is")
LONGEST_TRIAL = 0.12  # The share of the budget that a first look at one prompt may take.
AMPLE_SETS = 2  # Past this many small sets examples add little, and a first look gets half as long.
CHEAP_READING = 0.02  # Of the budget.


def covering_order(search: Search) -> list[Row]:
    """The train rows in a random order that shows every answer once before it shows any twice."""
    laps = itertools.zip_longest(*by_answer(search.train, search.rng))
    return [row for lap in laps for row in search.rng.sample(lap, len(lap)) if row]


def small_set_size(search: Search) -> int:
    """The fewest examples, from eight up, that show each label equally often, and at least twice."""
    labels = len(search.evaluator.grading.labels) or 1
    return labels * max(2, -(-SMALL_SET // labels))


def largest_set(search: Search, prompt: Prompt) -> Prompt:
    """The prompt with as many freshly drawn examples added as the limits allow. The budget is one of them."""
    grown = search.sizer.fill(prompt, list(dict.fromkeys([*prompt.examples, *covering_order(search)])))
    while len(grown.examples) > max(2, len(prompt.examples)) and _is_too_long(search, grown, prompt):
        grown = replace(grown, examples=grown.examples[: len(grown.examples) * 7 // 8])
    return grown


def openers(search: Search) -> list[str]:
    """Words that may open a reply. A small model chooses a label better if it ends a sentence."""
    if not _can_prefill(search):
        return [""]
    return ["", *(LABEL_OPENERS if search.evaluator.grading.choices else ["Answer:"])]


def sample(search: Search) -> Iterator[Draft]:
    """Fresh sets that cover the labels. The first ones are small, and try each opener by turns."""
    if search.pool.members:
        parent, size = search.pool.best, max(small_set_size(search), len(search.pool.best.prompt.examples))
        prefills = [parent.prompt.prefill] * DRAWS
    else:
        parent, size = search.ledger.candidates[search.starts[0]], small_set_size(search)
        prefills = openers(search) * 2 * DRAWS
    for prefill in prefills:
        drawn = largest_set(search, replace(parent.prompt, examples=(), prefill=prefill))
        yield Draft(replace(drawn, examples=drawn.examples[:size]), (parent,))


def grow(search: Search) -> Iterator[Draft]:
    """More examples at the end of the best prompt, where each costs only its own tokens.

    The largest set waits for two smaller ones. Where it is dear, nothing near its size is tried twice.
    """
    best, step = search.pool.best, small_set_size(search)
    longest = max(len(prompt.examples) for prompt in search.ledger.candidates)
    for draw in range(DRAWS):
        largest = largest_set(search, best.prompt)
        for laps in (1, 2):
            yield _with_examples(largest.examples[: len(best.prompt.examples) + laps * step], best)
        is_untried = draw == 0 and len(largest.examples) > 1.5 * longest
        if is_untried or search.budget.prefix(largest) < CHEAP_READING:
            # In covering order it would end on the commonest answers alone, and the model would favour them.
            added = stratified(largest.examples[len(best.prompt.examples) :], search.rng)
            yield _with_examples([*best.prompt.examples, *added], best)


def reformat(search: Search) -> Iterator[Draft]:
    """The best prompt with each other opener, and in one message."""
    best = search.pool.best
    for prefill in [*openers(search)[1:], ""]:
        yield Draft(replace(best.prompt, layout="turns", prefill=prefill), (best,))
    if _can_prefill(search):
        yield Draft(replace(best.prompt, layout="message", prefill="Output:"), (best,))


def add_missed(search: Search) -> Iterator[Draft]:
    """Add rows that the prompt gets wrong, at its end."""
    for member, missed in _missed_samples(search):
        yield _with_examples([*member.prompt.examples, *missed], member)


def swap_missed(search: Search) -> Iterator[Draft]:
    """Put rows that the prompt gets wrong in place of examples, with the same answer where there is one."""
    for member, missed in _missed_samples(search):
        if examples := list(member.prompt.examples):
            for row in missed:
                alike = [place for place, example in enumerate(examples) if example.answer == row.answer]
                examples[search.rng.choice(alike or range(len(examples)))] = row
            yield _with_examples(examples, member)


def cross(search: Search) -> Iterator[Draft]:
    """The first half of the best prompt's examples, followed by the last half of another member's."""
    best, *others = search.pool.members
    for other in sorted(others, key=lambda other: -search.pool.distance(best, other)):
        for first, second in ((best, other), (other, best)):
            head, tail = first.prompt.examples, second.prompt.examples
            yield _with_examples([*head[: len(head) // 2], *tail[len(tail) // 2 :]], first, second)


def reorder(search: Search) -> Iterator[Draft]:
    """Shuffle the later half of the examples, which sways a model most, or else all of them."""
    best = search.pool.best
    examples = best.prompt.examples
    for kept in [len(examples) // 2, 0] * (DRAWS // 2):
        yield _with_examples(
            [*examples[:kept], *search.rng.sample(examples[kept:], len(examples) - kept)], best
        )


def prune(search: Search) -> Iterator[Draft]:
    """Drop a quarter of the examples."""
    best = search.pool.best
    examples = best.prompt.examples
    for _ in range(DRAWS if examples else 0):
        dropped = search.rng.sample(examples, max(1, len(examples) // 4))
        yield _with_examples([example for example in examples if example not in dropped], best)


def _is_too_long(search: Search, grown: Prompt, parent: Prompt) -> bool:
    is_ample = len(grown.examples) > AMPLE_SETS * small_set_size(search)
    trial = search.budget.prefix(grown, [parent]) + search.budget.rows(grown, FIRST_RUNG)
    return trial > LONGEST_TRIAL / (2 if is_ample else 1)


def _can_prefill(search: Search) -> bool:
    request = search.evaluator.grading.request(Prompt(prefill="Answer:"), search.dev[0])
    return search.engine.lacks.isdisjoint(request.needs)


def _missed_samples(search: Search) -> Iterator[tuple[Candidate, list[Row]]]:
    """None where answers are labels: there they only make new favourites, and `rebalance` does better."""
    if search.evaluator.grading.labels:
        return
    for member in search.pool.members * DRAWS:
        if missed := search.missed(member):
            yield member, search.rng.sample(missed, min(MISSED_AT_ONCE, len(missed)))


def _with_examples(examples: Iterable[Row], *parents: Candidate) -> Draft:
    return Draft(replace(parents[0].prompt, examples=tuple(dict.fromkeys(examples))), parents)
