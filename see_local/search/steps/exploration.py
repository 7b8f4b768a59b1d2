"""Looks for runs of a pipeline that end right, since only those can give its middle steps examples."""

from collections.abc import Sequence
from random import Random

from see_local.program import Row
from see_local.scoring.evaluator import Evaluator
from see_local.search.budget.pricing import Budget
from see_local.search.filters import SMALL_SET
from see_local.search.pool import Pool
from see_local.search.traces import Traces

ROWS_A_TRY, MOST_TRIES = 16, 3
SHARE = 0.1  # Of the budget that is left.


def explore(
    pool: Pool, traces: Traces, evaluator: Evaluator, budget: Budget, train: Sequence[Row], rng: Random
) -> None:
    """Run the best pipeline on unsolved train rows, until enough are solved to double its examples.

    If it solves none, or has met them all, its earlier steps are sampled.
    """
    best, until = pool.best.program, budget.after(SHARE)
    wanted = max(SMALL_SET, *(2 * len(prompt.examples) for prompt in best.prompts.values()))
    for attempt in range(MOST_TRIES):
        solved = dict(traces.solved())
        unsolved = [row for row in train if row not in solved]
        if len(solved) >= wanted or not unsolved or budget.spent > until:
            return
        is_stuck = (attempt and not solved) or not evaluator.unscored(best, unsolved)
        program = best.sampled(rng.randrange(1, 2**31)) if is_stuck else best
        rows = evaluator.unscored(program, unsolved)
        evaluator.run([program], rng.sample(rows, min(len(rows), ROWS_A_TRY)))
