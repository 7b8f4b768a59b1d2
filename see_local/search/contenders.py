"""The programs that a finished search hands to the test pass."""

import random

from see_local.scoring.verdict import Contenders
from see_local.search.state import Search
from see_local.search.steps.shortening import shortest


def contenders(search: Search, seed: int) -> Contenders:
    baseline, pool = search.baseline.program, search.pool
    shuffled = random.Random(f"reference {seed}").sample(search.train, len(search.train))
    reference = baseline.edit(examples=search.sizer.fitting(baseline, shuffled))
    if not pool.members:
        return Contenders(baseline, baseline, baseline, reference)
    return Contenders(
        baseline, pool.best.program, shortest(pool, search.ledger, search.evaluator).program, reference
    )
