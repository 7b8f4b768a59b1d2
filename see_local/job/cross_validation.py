"""Estimates a search's scores without test rows, by repeating it with each fold of the rows left out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from see_local.core.events import Activity, ignore
from see_local.core.task import Task
from see_local.data.splits import folds, split_off_dev
from see_local.job.testing import contenders
from see_local.program import Exchange, Program, Request, Row
from see_local.scoring.verdict import Contenders, TestPass
from see_local.search.state import Search, searched_part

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


def cross_validated(test: TestPass, search: Search, task: Task) -> TestPass:
    """The folds share one more budget. With less of it and fewer rows each, they tend to underestimate."""
    seconds, tokens, seed = search.settings.seconds, search.settings.max_tokens, search.settings.seed
    settings = search.settings.edit(
        max_time=seconds and seconds / FOLDS, max_tokens=tokens and tokens // FOLDS
    )
    found: dict[Row, Contenders] = {}
    for number, fold in enumerate(folds(task.rows, FOLDS, seed), start=1):
        search.emit(Activity(f"Cross-validating: search {number} of {FOLDS}"))
        left_out = set(fold)
        train, dev = split_off_dev([row for row in task.rows if row not in left_out], seed)
        rest = searched_part(replace(task, train=tuple(train), dev=tuple(dev or train), must_pass=()))
        own = replace(search, settings=settings, task=rest, emit=ignore, first_batch=number * BATCHES_APART)
        own.run()
        found |= dict.fromkeys(fold, contenders(own)._replace(baseline=search.incumbent))
    programs = (
        OutOfFold(final.prompts, final.decoding, final, {row: found[row][role] for row in found})
        for role, final in enumerate(test.programs)
    )
    return replace(test, is_estimate=True, programs=Contenders(*programs))
