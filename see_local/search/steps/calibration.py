"""Steps for a search that calibrates label scores. Its candidates are uncalibrated until the last step.

In a search that generates its answers, they leave the default method's behaviour as it is.
"""

from collections.abc import Sequence

from see_local.core.events import Emit, Note
from see_local.fitting.calibration import CalibratedScores
from see_local.program import Row
from see_local.scoring.evaluator import Evaluator, Scores
from see_local.search.budget.pricing import Budget
from see_local.search.ledger import Candidate, Draft, Ledger
from see_local.search.pool import Pool
from see_local.search.setup import Setup
from see_local.search.state import Search
from see_local.search.steps.sizes import ChooseDevRows, MeasureSpeed

FEWEST_ROWS, AMPLE_ROWS = 48, 96  # To fit a calibration on.
STAKE = 0.9  # Of the remaining budget. Rows that are scored before a limit cuts a batch off still count.


def scores(setup: Setup, evaluator: Evaluator) -> Scores:
    return CalibratedScores(evaluator) if setup.calibrates else evaluator


def measure_speed(search: Search, setup: Setup, emit: Emit) -> None:
    """A prompt with no examples may get long replies, which would make all work seem slow. Labels don't."""
    if setup.calibrates:
        emit(Note("Dev scores are the right label's probability, on the classifier's hardest rows."))
    search.call(MeasureSpeed(until=0.6, example_sets=0 if setup.calibrates else 1))


def leaves_enough(setup: Setup, pool: Pool, budget: Budget, dev: Sequence[Row]) -> bool:
    """Whether another candidate can be tried, with enough budget left to calibrate the winner."""
    if not (setup.calibrates and pool.members):
        return True
    rows = max(len(pool.rows), min(len(dev), FEWEST_ROWS))
    return budget.rows(pool.best.program, rows) <= STAKE * (1 - budget.spent)


def score_best(search: Search, pool: Pool, budget: Budget, evaluator: Evaluator, dev: Sequence[Row]) -> None:
    """Score the pool on more rows and its leader on still more, since a calibration needs many."""
    if search.setup.calibrates:
        search.start_round(max(STAKE, budget.spent))
        search.call(ChooseDevRows(vectors=5))
        search.end_round([])
        best = pool.best.program
        rows = evaluator.unscored(best, dev[:AMPLE_ROWS])
        evaluator.run(
            [best], rows[: budget.most(len(rows), lambda count: budget.rows(best, count), 1, STAKE)]
        )


def calibrate_best(pool: Pool, ledger: Ledger, baseline: Candidate, dev: Sequence[Row]) -> None:
    """Fit the winner's calibration on every row that it was scored on."""
    best = pool.best if pool.members else baseline
    if (finished := pool.scores.finished(best.program, dev)) != best.program:
        pool.members = [ledger.add(Draft(finished, (best,), move="calibrate"))]
