"""Looks for runs of a pipeline that end right, since only those can give its middle steps examples."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from see_local.core.task import Row
from see_local.programs import Pipeline
from see_local.scoring.evaluator import Evaluator
from see_local.search.budget.pricing import Budget
from see_local.search.pool import Pool
from see_local.search.traces import Traces

ENOUGH_ROWS = 8  # That have ended right.
ROWS_A_TRY, MOST_TRIES = 16, 4
SHARE = 0.15  # Of the budget that is left.


def explore(
    pool: Pool, traces: Traces, evaluator: Evaluator, budget: Budget, train: Sequence[Row], rng: Random
) -> None:
    """Run the best pipeline on more train rows, in turns as it is and with its earlier steps sampled."""
    best, until = pool.best.program, budget.after(SHARE)
    assert isinstance(best, Pipeline)
    for attempt in range(MOST_TRIES):
        if len(solved := set(traces.solved())) >= ENOUGH_ROWS or budget.spent > until:
            return
        program = replace(best, draw=rng.randrange(1, 2**31)) if attempt % 2 else best
        rows = evaluator.unscored(program, (row for row in train if row not in solved))
        evaluator.run([program], rng.sample(rows, min(len(rows), ROWS_A_TRY)))
