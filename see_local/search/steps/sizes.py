"""Steps that fit a search's sizes to its budget, so that every phase gets a turn on any hardware."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from see_local.core.events import SpeedMeasured
from see_local.data.splits import stratified
from see_local.program import Program, Row
from see_local.scoring.evaluator import Evaluator
from see_local.search.budget.pricing import Budget
from see_local.search.ledger import Candidate
from see_local.search.mistakes import Mistakes
from see_local.search.pool import Pool
from see_local.search.sampling import Sampler
from see_local.search.state import Search

TIMED_ROWS = FEWEST_DEV_ROWS = 8
PROBING_SHARE = 0.15  # Of a round's budget.
MOST_PROBED_ROWS = 32
LAP, MOST_LAPS = 16, 16  # A round has up to this many drafts for each lap that it makes of its moves.
FEWEST_ROUNDS = 40  # Rounds build on each other, so they only widen while the budget buys this many.
RACED_SHARE = 0.3  # Of the dev rows, that a typical candidate is scored on.


@dataclass(frozen=True)
class MeasureSpeed:
    """Opens the first phase with a small batch, so that later ones can be priced."""

    until: float  # The share of the budget that the phase ends by.
    example_sets: int = 0  # In the program that is timed.

    def __call__(self, search: Search, baseline: Candidate, sampler: Sampler) -> None:
        search.start_round(self.until)
        search.evaluator.run([_typical(baseline, sampler, self.example_sets)], search.dev[:TIMED_ROWS])
        search.emit(SpeedMeasured())


@dataclass(frozen=True)
class ChooseDevRows:
    """Uses as many dev rows as are affordable. The number only grows."""

    vectors: int  # How many programs the remaining budget must be able to score on all those rows.
    example_sets: int = 0  # In the program that is priced while the pool is empty.

    def __call__(
        self, pool: Pool, budget: Budget, dev: Sequence[Row], baseline: Candidate, sampler: Sampler
    ) -> None:
        budget.calibrate()
        program = pool.best.program if pool.members else _typical(baseline, sampler, self.example_sets)
        rows = max(FEWEST_DEV_ROWS, int((1 - budget.spent) / max(1e-9, budget.rows(program, self.vectors))))
        if rows > len(pool.rows):
            pool.widen(dev[:rows])


@dataclass(frozen=True)
class SizePool:
    size: int
    vectors_each: int = 0  # The pool shrinks, down to 2, until the budget buys this many for each member.
    grows: bool = False  # Whether an ample budget widens the rounds, and the pool with them.

    def __call__(self, pool: Pool, budget: Budget, baseline: Candidate, dev: Sequence[Row]) -> None:
        program = (pool.best if pool.members else baseline).program
        vector = budget.rows(program, len(pool.rows))
        if self.grows and pool.members:  # More dev rows come before more candidates, so all are priced.
            candidate = budget.prefix(program) + budget.rows(program, RACED_SHARE * len(dev))
            pool.laps = max(1, min(MOST_LAPS, int(1 / max(1e-9, candidate * FEWEST_ROUNDS * LAP))))
        largest = round(self.size * math.sqrt(pool.laps))
        pool.size = max(2, min(largest, round(1 / max(1e-9, self.vectors_each * vector))))


def widen_if_perfect(pool: Pool, budget: Budget, dev: Sequence[Row]) -> None:
    """No candidate can beat one that gets every row right, so the dev rows double until it doesn't."""
    while pool.members and pool.score(pool.best) == 1 and len(pool.rows) < len(dev):
        rows = dev[: 2 * len(pool.rows)]
        price = sum(budget.rows(member.program, len(rows) - len(pool.rows)) for member in pool.members)
        if price > budget.allowance(1):
            return
        pool.widen(rows)


def find_mistakes(
    pool: Pool,
    mistakes: Mistakes,
    evaluator: Evaluator,
    budget: Budget,
    train: Sequence[Row],
    rng: Random,
    until: float,
) -> None:
    """Run the members on train rows that are not among their examples."""
    order, spare = stratified(train, rng), PROBING_SHARE * (until - budget.spent)
    for member in pool.members:
        probe = mistakes.probe(member)
        rows = [row for row in evaluator.unscored(probe, order) if row not in probe.prompt.examples]
        rows = rows[: max(FEWEST_DEV_ROWS, min(MOST_PROBED_ROWS, len(pool.rows) // 3)) * pool.laps]
        spare -= budget.rows(probe, len(rows))
        if spare < 0 and any(map(mistakes.of, pool.members)):
            return
        evaluator.run([probe], rows)
        evaluator.explain(probe, list(filter(mistakes.of(member).__contains__, rows)))


def _typical(baseline: Candidate, sampler: Sampler, sets: int) -> Program:
    return sampler.grown(baseline.program, sets * sampler.small_set) if sets else baseline.program
