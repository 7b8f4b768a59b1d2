"""The test pass. It runs once, after the search has fixed every program that is compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from see_local.core.events import Activity, Emit
from see_local.core.task import Row
from see_local.engines.protocol import Reply
from see_local.programs import Program
from see_local.scoring.evaluator import Cell, Evaluator, statistics_of
from see_local.scoring.metrics.base import Case, Statistics
from see_local.scoring.stats import Gain, paired_gain

Recommended = Literal["best", "baseline", "reference"]


class Contenders(NamedTuple):
    baseline: Program
    best: Program
    short: Program
    reference: Program  # The baseline with random examples, which needs no search.


class Verdict(NamedTuple):
    gain: Gain  # The best program's, over the baseline.
    gain_over_reference: Gain
    recommended: Recommended
    constant: Statistics  # The grades for always giving the commonest answer.
    gain_over_constant: Gain  # The recommended program's.
    ship: bool


@dataclass(frozen=True)
class TestPass:
    evaluator: Evaluator
    programs: Contenders
    commonest: str  # The commonest answer in the train and dev rows.
    test: Sequence[Row]
    dev: Sequence[Row]  # The rows that selected the winner.

    def score(self, emit: Emit) -> None:
        for name, program, rows in (
            ("the reference", self.programs.reference, self.test),
            ("the best prompt", self.programs.best, [*self.test, *self.dev]),
            ("the short prompt", self.programs.short, [*self.test, *self.dev]),
            ("the starting prompt", self.programs.baseline, [*self.test, *self.dev]),
        ):
            emit(Activity(f"Testing {name}"))
            self.evaluator.run([program], rows)

    def run(self, emit: Emit) -> Verdict:
        self.score(emit)
        metric, programs = self.evaluator.metric, self.programs._asdict()
        grades = {name: self.evaluator.statistics(programs[name], self.test) for name in programs}
        gain, over_reference = (
            paired_gain(grades[name], grades["best"], metric) for name in ("baseline", "reference")
        )
        # Replacing the user's prompt takes a proven gain. If they gave none, a tie is enough.
        unopposed = not self.programs.baseline.prompt.outline and gain.mean >= 0
        recommended: Recommended = "best" if gain.verdict == "improved" or unopposed else "baseline"
        if (
            over_reference.verdict == "worse" and over_reference.mean < gain.mean - 1e-9
        ):  # It is above the baseline too.
            recommended = "reference"
        answer = self.programs.best.decoding.read(Reply(self.commonest)).answer
        constant = statistics_of(
            metric.grade([Case(row, answer) for row in self.test], self.evaluator.engine)
        )
        over_constant = paired_gain(constant, grades[recommended], metric)
        varies = len({cell.prediction.answer for cell in self.cells(programs[recommended])}) > 1
        return Verdict(
            gain,
            over_reference,
            recommended,
            constant,
            over_constant,
            over_constant.verdict == "improved" and varies,
        )

    def cells(self, program: Program) -> list[Cell]:
        return [self.evaluator.cells[program][row] for row in self.test]
