"""Moves on a program's examples and format. None of them needs a proposer."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random

from see_local.data.splits import stratified
from see_local.engines.protocol import TokenCounter
from see_local.program import Program, Row
from see_local.search.budget.lengths import NO_ROW
from see_local.search.budget.pricing import Budget
from see_local.search.filters import FIRST_RUNG
from see_local.search.ledger import Candidate, Draft, Ledger
from see_local.search.mistakes import Mistakes
from see_local.search.pool import Pool
from see_local.search.recipe import move
from see_local.search.sampling import Sampler
from see_local.search.setup import Setup

MISSED_AT_ONCE = 4
WORKED_SETS = (2, 4, 8)  # Examples that are added at once.
DRAWS = 6  # The most that a move offers in one round.
LABEL_PREFILLS = ("This is about", "The answer is")  # A small model picks a label better to end a sentence.
CHEAP_PREFIX = 0.02  # Of the budget.


@move("sample examples")
def sample(
    pool: Pool, baseline: Candidate, sampler: Sampler, engine: TokenCounter, vary_prefill: bool = True
) -> Iterator[Draft]:
    """New sets of examples that cover the labels. The first sets are small, and try each prefill in turn."""
    if pool.members:
        parent, prefills = pool.best, [pool.best.prompt.prefill] * DRAWS
    else:
        others = _prefills(baseline.program, engine) if vary_prefill else ()
        parent, prefills = baseline, ["", *others] * 2 * DRAWS
    size = max(sampler.small_set, len(parent.prompt.examples))
    for prefill in prefills:
        yield Draft(sampler.grown(parent.program.edit(examples=(), prefill=prefill), size), (parent,))


@move("reference")
def reference(setup: Setup, baseline: Candidate, budget: Budget, most: float = 0.33) -> Iterator[Draft]:
    """The reference, so that a search doesn't end below what needs no search. `most` is of the budget."""
    usable = set(setup.train)
    examples = tuple(
        row for row in setup.reference().prompt.examples if not setup.calibrates or row in usable
    )
    program = baseline.program.edit(examples=examples)
    if budget.prefix(program) + budget.rows(program, FIRST_RUNG) <= most:
        yield Draft(program, (baseline,))


@move("grow")
def grow(pool: Pool, ledger: Ledger, sampler: Sampler, budget: Budget, rng: Random) -> Iterator[Draft]:
    """More examples at the end of the best prompt, where its cached prefix still serves.

    Two smaller sets come before the largest. If the largest is expensive, its size is tried only once.
    """
    best, own = pool.best, pool.best.prompt.examples
    longest = max(
        len(program.prompt.examples)
        for program, each in ledger.candidates.items()
        if each.move != reference.name
    )
    for draw in range(DRAWS):
        largest = sampler.grown(best.program)
        examples = largest.prompt.examples
        for sets in (1, 2):
            yield _with_examples(examples[: len(own) + sets * sampler.small_set], best)
        if (draw == 0 and len(examples) > 1.5 * longest) or budget.prefix(largest) < CHEAP_PREFIX:
            # In covering order it would end on the commonest answers alone, and the model would favour them.
            yield _with_examples([*own, *stratified(examples[len(own) :], rng)], best)


@move("reformat")
def reformat(
    pool: Pool, engine: TokenCounter, setup: Setup, unless_labels_are_shown: bool = False
) -> Iterator[Draft]:
    """The best prompt with each other prefill, and laid out as one message."""
    best, prefills = pool.best, _prefills(pool.best.program, engine)
    if setup.offers_tools or (
        unless_labels_are_shown and best.program.decoding.choices and best.prompt.examples
    ):
        return
    for prefill in [*prefills, ""]:
        yield Draft(best.program.edit(layout="turns", prefill=prefill), (best,))
    if prefills and not setup.train[0].history:
        yield Draft(best.program.edit(layout="message", prefill="Output:"), (best,))


@move("add missed")
def add_missed(pool: Pool, mistakes: Mistakes, labels: Sequence[str], rng: Random) -> Iterator[Draft]:
    """Add rows that the prompt gets wrong, at its end."""
    for member, missed in _missed_samples(pool, mistakes, labels, rng):
        yield _with_examples([*member.prompt.examples, *missed], member)


@move("swap missed")
def swap_missed(pool: Pool, mistakes: Mistakes, labels: Sequence[str], rng: Random) -> Iterator[Draft]:
    """Put rows that the prompt gets wrong in place of examples, with the same answer where there is one."""
    for member, missed in _missed_samples(pool, mistakes, labels, rng):
        if examples := list(member.prompt.examples):
            for row in missed:
                alike = [place for place, example in enumerate(examples) if example.answer == row.answer]
                examples[rng.choice(alike or range(len(examples)))] = row
            yield _with_examples(examples, member)


@move("cross examples")
def cross(pool: Pool) -> Iterator[Draft]:
    """The first half of the best prompt's examples, followed by the last half of another member's."""
    best, *others = pool.members
    for other in sorted(others, key=lambda other: -pool.distance(best, other)):
        for first, second in ((best, other), (other, best)):
            head, tail = first.prompt.examples, second.prompt.examples
            yield _with_examples([*head[: len(head) // 2], *tail[len(tail) // 2 :]], first, second)


@move("reorder")
def reorder(pool: Pool, rng: Random) -> Iterator[Draft]:
    """Shuffle the later half of the examples, which affects a model most, or else all of them."""
    examples = pool.best.prompt.examples
    for kept in [len(examples) // 2, 0] * (DRAWS // 2):
        shuffled = rng.sample(examples[kept:], len(examples) - kept)
        yield _with_examples([*examples[:kept], *shuffled], pool.best)


@move("prune")
def prune(pool: Pool, rng: Random) -> Iterator[Draft]:
    """Drop a quarter of the examples."""
    examples = pool.best.prompt.examples
    for _ in range(DRAWS if examples else 0):
        dropped = rng.sample(examples, max(1, len(examples) // 4))
        yield _with_examples([example for example in examples if example not in dropped], pool.best)


@move("worked examples")
def worked(pool: Pool, mistakes: Mistakes, rng: Random) -> Iterator[Draft]:
    """For a prompt that reasons in steps: its own replies to train rows that it got right."""
    best, reasoning = pool.best, pool.best.prompt.reasoning
    if not reasoning or reasoning.mode != "steps":
        return
    replies = {row: cell.prediction.reply for row, cell in mistakes.tried(best).items() if cell.score == 1}
    solved = [
        replace(row, worked=reply.text.strip()) for row, reply in replies.items() if reply.finish == "stop"
    ]
    for size in WORKED_SETS:
        yield _with_examples([*best.prompt.examples, *stratified(solved, rng)[:size]], best)


@move("own replies")
def own_replies(pool: Pool, mistakes: Mistakes, rng: Random) -> Iterator[Draft]:
    """For rows with no answers: the replies to train rows that the metric gave full marks."""
    passed = {
        row: replace(row, answers=(cell.prediction.answer,))
        for member in reversed(pool.members)
        for row, cell in mistakes.tried(member).items()
        if cell.score == 1 and cell.prediction.answer and not row.answers
    }
    for size in WORKED_SETS if passed else ():
        yield _with_examples(rng.sample(list(passed.values()), min(size, len(passed))), pool.best)


def _prefills(program: Program, engine: TokenCounter) -> Sequence[str]:
    if program.decoding.tools or engine.lacks.intersection(
        program.edit(prefill="Answer:").request(NO_ROW).needs
    ):
        return ()
    return LABEL_PREFILLS if program.decoding.choices else ["Answer:"]


def _missed_samples(
    pool: Pool, mistakes: Mistakes, labels: Sequence[str], rng: Random
) -> Iterator[tuple[Candidate, list[Row]]]:
    """None for a task with labels. There they bias the model to other labels, and `rebalance` does better."""
    for member in [] if labels else pool.members * DRAWS:
        if missed := [row for row in mistakes.of(member) if row.answers]:
            yield member, rng.sample(missed, min(MISSED_AT_ONCE, len(missed)))


def _with_examples(examples: Iterable[Row], *parents: Candidate) -> Draft:
    return Draft(parents[0].program.edit(examples=tuple(dict.fromkeys(examples))), parents)
