"""Moves on the examples that each row gets from the bank."""

from collections.abc import Iterator
from dataclasses import replace

from see_local.programs import Adaptive
from see_local.programs.neighbours import RIVALS, Neighbours
from see_local.search.budget.lengths import Sizer
from see_local.search.budget.pricing import Budget
from see_local.search.ledger import Candidate, Draft
from see_local.search.pool import Pool
from see_local.search.recipe import move

FIRST_COUNTS = (8, 4, 2)  # The search starts with the most that it can afford.
MOST_NEIGHBOURS = 32
MOST_FOR_ONE = 0.5  # Of the remaining budget. Neighbours aren't cached, so every row pays for them.


def are_at_the_start(baseline: Candidate) -> bool:
    return bool(baseline.program.own_examples)


@move("neighbours")
def vary(pool: Pool, sizer: Sizer, budget: Budget) -> Iterator[Draft]:
    """The best program with another number, choice or order of neighbours, or with no other examples."""
    best = pool.best.program
    assert isinstance(best, Adaptive)

    def fitted(program: Adaptive) -> Adaptive:
        return program.edit(examples=sizer.fitting(program, program.prompt.examples))

    def is_usable(program: Adaptive) -> bool:
        price = budget.rows(program, len(pool.rows))
        return sizer.fits(program) and price <= MOST_FOR_ONE * (1 - budget.spent)

    rivals = min(RIVALS, len(best.bank.labels))
    firsts = (fitted(best.with_neighbours(count=count, labels=min(count, rivals))) for count in FIRST_COUNTS)
    if not (base := best if best.neighbours.count else next(filter(is_usable, firsts), None)):
        return
    count, order, labels = base.neighbours.count, base.neighbours.order, base.neighbours.labels
    variants = [
        base,
        base.with_neighbours(labels=0 if labels else min(count, rivals)),
        base.edit(examples=()),
        base.with_neighbours(count=min(2 * count, MOST_NEIGHBOURS)),
        base.with_neighbours(order="nearest first" if order == "nearest last" else "nearest last"),
        base.with_neighbours(count=max(1, count // 2)),
        replace(base, neighbours=Neighbours()),
    ]
    for program in filter(is_usable, map(fitted, variants)):
        yield Draft(program, (pool.best,))
