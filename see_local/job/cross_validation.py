"""Estimates a search's scores without test rows, by repeating it with each fold of the rows left out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from see_local.core.events import Activity, Emit, ignore
from see_local.core.task import Task
from see_local.data.splits import folds, split_off_dev
from see_local.engines.middleware.journal import JournaledEngine
from see_local.engines.middleware.meter import MeteredEngine
from see_local.engines.protocol import Auxiliaries
from see_local.program import Exchange, Program, Request, Row
from see_local.scoring.grading import Grading
from see_local.scoring.verdict import Contenders, TestPass
from see_local.search.outcome import final_test
from see_local.search.setup import Setup
from see_local.search.state import Search

FOLDS = 3
BATCHES_APART = 10**7


@dataclass(frozen=True, eq=False)
class OutOfFold(Program):
    """Stands in for a program. Each row is answered by one that was searched without it."""

    final: Program  # Searched on all the rows. It answers any other row.
    by_row: Mapping[Row, Program]

    __hash__, __eq__ = object.__hash__, object.__eq__

    @property
    def shipped(self) -> Program:
        return self.final

    def exchange(self, row: Row) -> Exchange:
        return self.by_row.get(row, self.final).exchange(row)

    def requests(self, row: Row) -> list[Request]:
        return self.final.requests(row)

    def to_json(self) -> dict[str, Any]:
        return self.final.to_json()


def cross_validated(
    test: TestPass,
    setup: Setup,
    task: Task,
    engine: JournaledEngine,
    auxiliaries: Auxiliaries,
    clock: Callable[[], float],
    emit: Emit,
) -> TestPass:
    """The folds share one more budget. With less of it and fewer rows each, they tend to underestimate."""
    settings, grading = setup.settings, Grading(setup.metric, setup.baseline.decoding)
    limits = (
        settings.seconds and settings.seconds / FOLDS,
        settings.max_tokens and settings.max_tokens // FOLDS,
    )
    found: dict[Row, Contenders] = {}
    for number, fold in enumerate(folds(task.rows, FOLDS, settings.seed), start=1):
        emit(Activity(f"Cross-validating: search {number} of {FOLDS}"))
        left_out = set(fold)
        train, dev = split_off_dev([row for row in task.rows if row not in left_out], settings.seed)
        own = replace(task, train=tuple(train), dev=tuple(dev or train), test=tuple(fold), must_pass=())
        metered = MeteredEngine(engine, *limits, ignore, clock, number * BATCHES_APART)
        search = Search(
            Setup(setup.method, settings, own, engine, grading, ignore), metered, auxiliaries, ignore
        )
        search.run()
        programs = final_test(search, test.evaluator, own).programs._replace(baseline=setup.incumbent)
        found |= dict.fromkeys(fold, programs)

    def out_of_fold(role: int, final: Program) -> OutOfFold:
        return OutOfFold(final.prompts, final.decoding, final, {row: found[row][role] for row in found})

    return replace(
        test,
        is_estimate=True,
        programs=Contenders(*(out_of_fold(*each) for each in enumerate(test.programs))),
    )
