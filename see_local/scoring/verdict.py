"""The test pass. It runs once, after the search has fixed every program that is compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from see_local.core.events import Activity, Emit
from see_local.core.task import Row
from see_local.programs import Program
from see_local.scoring.evaluator import Evaluator
from see_local.scoring.stats import Gain, paired_gain


class Contenders(NamedTuple):
    baseline: Program
    best: Program
    short: Program
    reference: Program  # The baseline with random examples, which needs no search.


@dataclass(frozen=True)
class TestPass:
    evaluator: Evaluator
    programs: Contenders
    test: Sequence[Row]
    dev: Sequence[Row]  # The rows that selected the winner.

    def run(self, emit: Emit) -> None:
        for name, program, rows in (
            ("the best prompt", self.programs.best, [*self.test, *self.dev]),
            ("the short prompt", self.programs.short, [*self.test, *self.dev]),
            ("the starting prompt", self.programs.baseline, [*self.test, *self.dev]),
            ("the reference", self.programs.reference, self.test),
        ):
            emit(Activity(f"Testing {name}"))
            self.evaluator.run([program], rows)

    def gain_over(self, other: Program) -> Gain:
        before, after = (self.evaluator.statistics(each, self.test) for each in (other, self.programs.best))
        return paired_gain(before, after, self.evaluator.metric)

    def recommended(self, gain: Gain) -> Literal["best", "baseline"]:
        """Replacing the user's prompt takes a proven gain. If they gave none, a tie is enough."""
        start = self.programs.baseline.prompt
        unopposed = not (start.instruction or start.frame) and gain.mean >= 0
        return "best" if gain.verdict == "improved" or unopposed else "baseline"
