"""Steps that fit a search's sizes to its budget, so that every phase gets a turn on any hardware."""

import math
from dataclasses import dataclass

from see_local.core.events import SpeedMeasured
from see_local.data.splits import stratified
from see_local.program import Program
from see_local.search.state import Search

TIMED_ROWS = FEWEST_DEV_ROWS = 8
PROBING_SHARE = 0.15  # Of a round's budget.
MOST_PROBED_ROWS = 32
DRAFTS_A_PASS, MOST_PASSES = 16, 16  # A round takes up to this many drafts for each pass over its moves.
FEWEST_ROUNDS = 40  # Rounds build on each other, so they only widen while the budget buys this many.
RACED_SHARE = 0.3  # Of the dev rows, that a typical candidate is scored on.


@dataclass(frozen=True)
class MeasureSpeed:
    """Opens the first phase with a small batch, so that later ones can be priced."""

    until: float  # The share of the budget that the phase ends by.
    example_sets: int = 0  # In the program that is timed.

    def __call__(self, search: Search) -> None:
        search.start_round(self.until)
        search.evaluator.run([_typical(search, self.example_sets)], search.dev[:TIMED_ROWS])
        search.emit(SpeedMeasured())


@dataclass(frozen=True)
class ChooseDevRows:
    """Uses as many dev rows as are affordable. The number only grows."""

    programs: int  # How many the remaining budget must be able to score on all those rows.
    example_sets: int = 0  # In the program that is priced while the pool is empty.

    def __call__(self, search: Search) -> None:
        pool, budget = search.pool, search.budget
        budget.calibrate()
        program = pool.best.program if pool.members else _typical(search, self.example_sets)
        rows = max(FEWEST_DEV_ROWS, int((1 - budget.spent) / max(1e-9, budget.rows(program, self.programs))))
        if rows > len(pool.rows):
            pool.widen(search.dev[:rows])


@dataclass(frozen=True)
class SizePool:
    size: int
    programs_each: int = 0  # The pool shrinks, down to 2, until the budget scores this many for each member.
    grows: bool = False  # Whether an ample budget widens the rounds, and the pool with them.

    def __call__(self, search: Search) -> None:
        pool, budget, program = search.pool, search.budget, search.best.program
        if self.grows and pool.members:  # More dev rows come before more candidates, so all are priced.
            draft = budget.prefix(program) + budget.rows(program, RACED_SHARE * len(search.dev))
            pool.passes = max(1, min(MOST_PASSES, int(1 / max(1e-9, draft * FEWEST_ROUNDS * DRAFTS_A_PASS))))
        affordable = round(1 / max(1e-9, self.programs_each * budget.rows(program, len(pool.rows))))
        pool.size = max(2, min(round(self.size * math.sqrt(pool.passes)), affordable))


def widen_if_perfect(search: Search) -> None:
    """No candidate can beat one that gets every row right, so the dev rows double until it doesn't."""
    pool, budget = search.pool, search.budget
    while pool.members and pool.score(pool.best) == 1 and len(pool.rows) < len(search.dev):
        rows = search.dev[: 2 * len(pool.rows)]
        if budget.pool(pool, len(rows) - len(pool.rows)) > budget.allowance(1):
            return
        pool.widen(rows)


def find_mistakes(search: Search) -> None:
    """Run the members on train rows that are not among their examples."""
    pool, mistakes, evaluator = search.pool, search.mistakes, search.evaluator
    order, spare = stratified(search.train, search.rng), PROBING_SHARE * (search.until - search.budget.spent)
    for member in pool.members:
        shown = (probe := mistakes.probe(member)).prompts[search.last].examples
        rows = [row for row in evaluator.unscored(probe, order) if row not in shown]
        rows = rows[: max(FEWEST_DEV_ROWS, min(MOST_PROBED_ROWS, len(pool.rows) // 3)) * pool.passes]
        spare -= search.budget.rows(probe, len(rows))
        if spare < 0 and any(map(mistakes.of, pool.members)):
            return
        evaluator.run([probe], rows)
        evaluator.explain(probe, list(filter(mistakes.of(member).__contains__, rows)))


def _typical(search: Search, sets: int) -> Program:
    start = search.start.program
    return search.sampler.grown(start, search.last, sets * search.sampler.small_set) if sets else start
