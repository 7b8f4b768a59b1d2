"""What a finished search hands to the test pass."""

from collections import Counter
from dataclasses import replace
from random import Random

from see_local.core.events import Activity, Emit
from see_local.core.task import Task
from see_local.data.splits import stratified
from see_local.fitting.calibration import classifier_alone
from see_local.scoring.evaluator import Evaluator
from see_local.scoring.verdict import Contenders, TestPass
from see_local.search.setup import Setup
from see_local.search.state import Search
from see_local.search.steps.shortening import shortest


def final_test(search: Search, evaluator: Evaluator, task: Task) -> TestPass:
    setup, pool = search.setup, search.pool
    best = short = setup.start
    if pool.members:
        best, short = pool.best.program, shortest(pool, search.ledger, search.evaluator).program
    dev = pool.rows or setup.dev
    if setup.calibrates:  # Its rows were the hardest ones, whose score can't be set beside a test score.
        dev = stratified(task.dev, Random(0))[: len(dev)]
    [(commonest, _)] = Counter(
        setup.metric.canonical(row.answer) for row in task.train + task.dev
    ).most_common(1)
    programs = Contenders(setup.incumbent, best, short, setup.reference())
    classifier = classifier_alone(setup.bank, best.decoding) if setup.bank and setup.bank.labels else None
    return TestPass(evaluator, programs, classifier, commonest, task.tested, dev, task.must_pass)


def with_usable_reference(test: TestPass, setup: Setup, emit: Emit) -> TestPass:
    """The reference changes if the server turns out to refuse one of its examples."""
    emit(Activity("Testing the reference"))
    if test.is_estimate:
        return test
    reference = None
    while reference != setup.reference():
        test.evaluator.run([reference := setup.reference()], setup.dev[:1])
    return replace(test, programs=test.programs._replace(reference=setup.reference()))
