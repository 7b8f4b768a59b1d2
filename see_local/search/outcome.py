"""What a finished search hands to the test pass."""

from collections import Counter

from see_local.core.task import Task
from see_local.scoring.evaluator import Evaluator
from see_local.scoring.verdict import Contenders, TestPass
from see_local.search.state import Search
from see_local.search.steps.shortening import shortest


def final_test(search: Search, evaluator: Evaluator, task: Task) -> TestPass:
    setup, pool = search.setup, search.pool
    best = short = setup.baseline
    if pool.members:
        best, short = pool.best.program, shortest(pool, search.ledger, search.evaluator).program
    reference = None
    while reference != setup.reference():  # It changes if the server turns out to refuse one of its examples.
        evaluator.run([reference := setup.reference()], setup.dev[:1])
    [(commonest, _)] = Counter(row.answer for row in task.train + task.dev).most_common(1)
    programs = Contenders(setup.baseline, best, short, setup.reference())
    return TestPass(evaluator, programs, commonest, task.test, pool.rows or setup.dev)
