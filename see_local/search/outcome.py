"""What a finished search hands to the test pass."""

import random

from see_local.core.task import Task
from see_local.scoring.evaluator import Evaluator
from see_local.scoring.verdict import Contenders, TestPass
from see_local.search.state import Search
from see_local.search.steps.shortening import shortest


def final_test(search: Search, evaluator: Evaluator, task: Task) -> TestPass:
    baseline, pool = search.baseline.program, search.pool
    shuffled = random.Random(f"reference {search.settings.seed}").sample(search.train, len(search.train))
    reference = baseline.edit(examples=search.sizer.fitting(baseline, shuffled))
    best = short = baseline
    if pool.members:
        best, short = pool.best.program, shortest(pool, search.ledger, search.evaluator).program
    return TestPass(evaluator, Contenders(baseline, best, short, reference), task.test, pool.rows or task.dev)
