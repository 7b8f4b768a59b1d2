"""Moves on the examples that each row gets from the bank."""

from collections.abc import Iterator
from dataclasses import asdict, astuple, replace

from see_local.program import Program
from see_local.program.retrieval.lookup import RIVALS, Neighbours
from see_local.search.budget.lengths import Sizer
from see_local.search.budget.pricing import Budget
from see_local.search.ledger import Candidate, Draft
from see_local.search.pool import Pool
from see_local.search.recipe import move

FIRST_COUNTS = (8, 4, 2)  # The search starts with the most that it can afford.
MOST_NEIGHBOURS = 32
MOST_FOR_ONE = 0.5  # Of the remaining budget. Neighbours aren't cached, so every row pays for them.


def are_at_the_start(baseline: Candidate) -> bool:
    return bool(baseline.program.neighbours)


@move("neighbours")
def vary(pool: Pool, sizer: Sizer, budget: Budget) -> Iterator[Draft]:
    """The best program with another number, choice or order of neighbours, or with no other examples."""
    if not (start := (best := pool.best.program).lookup):
        return

    def fitted(program: Program) -> Program:
        return program.edit(examples=sizer.fitting(program, program.prompt.examples))

    def is_usable(program: Program) -> bool:
        price = budget.rows(program, len(pool.rows))
        return sizer.fits(program) and price <= MOST_FOR_ONE * (1 - budget.spent)

    rivals = min(RIVALS, len(start.bank.labels))
    lookups = (start.with_neighbours(count=count, labels=min(count, rivals)) for count in FIRST_COUNTS)
    firsts = (fitted(replace(best, lookup=each)) for each in lookups)
    base = best if best.neighbours else next(filter(is_usable, firsts), None)
    if not (base and (lookup := base.lookup)):
        return
    count, order, labels = astuple(lookup.neighbours)

    def varied(**changes: object) -> Program:
        return replace(base, lookup=lookup.with_neighbours(**changes))

    variants = [
        base,
        varied(labels=0 if labels else min(count, rivals)),
        base.edit(examples=()),
        varied(count=min(2 * count, MOST_NEIGHBOURS)),
        varied(order="nearest first" if order == "nearest last" else "nearest last"),
        varied(count=max(1, count // 2)),
        varied(**asdict(Neighbours())),
    ]
    for program in filter(is_usable, map(fitted, variants)):
        yield Draft(program, (pool.best,))
