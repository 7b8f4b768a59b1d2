"""The test pass. It runs once, after the search has fixed every program that is compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from see_local.core.events import Activity, Emit
from see_local.program import Program, Reply, Row
from see_local.scoring.evaluator import Cell, Evaluator, statistics_of
from see_local.scoring.metrics.base import Case, Statistics
from see_local.scoring.stats import Gain, VerdictName, paired_gain

Recommended = Literal["best", "baseline", "reference"]


class Contenders(NamedTuple):
    baseline: Program
    best: Program
    short: Program
    reference: Program  # The baseline with random examples, which needs no search.


class Verdict(NamedTuple):
    gain: Gain  # The best program's, over the baseline.
    gain_over_reference: Gain
    gain_over_classifier: Gain | None
    recommended: Recommended
    constant: Statistics  # The grades for always giving the commonest answer.
    gain_over_constant: Gain  # The recommended program's.
    ship: bool


@dataclass(frozen=True)
class TestPass:
    evaluator: Evaluator
    programs: Contenders
    classifier: Program | None  # For labels: the program that needs no language model.
    commonest: str  # The commonest answer in the train and dev rows.
    test: Sequence[Row]
    dev: Sequence[Row]  # The rows that selected the winner.
    must_pass: Sequence[Row] = ()
    is_estimate: bool = False  # From cross-validation, whose folds share rows, so that it proves nothing.

    @property
    def rows_name(self) -> str:
        return "rows" if self.is_estimate else "test rows"

    def verdict_on(self, gain: Gain) -> VerdictName:
        return "no_proven_gain" if self.is_estimate else gain.verdict

    def misses(self, program: Program) -> list[Row]:
        return self.evaluator.misses(program.shipped, self.must_pass)

    def score_main(self, emit: Emit) -> None:
        """All that the gain needs. It comes first, so that stopping later loses only the extras."""
        self._score("the best prompt", [self.programs.best], self.test, emit)
        self._score("the starting prompt", [self.programs.baseline], self.test, emit)

    def score_extras(self, emit: Emit) -> None:
        baseline, best, short, reference = self.programs
        self.evaluator.run(filter(None, [reference, self.classifier]), self.test)
        self._score("the short prompt", [short], self.test, emit)
        self._score("on the dev rows", [short, best, baseline], self.dev, emit)
        if self.evaluator.metric.uses_judge:
            emit(Activity("Asking the judge for its reasons"))
            for program in dict.fromkeys([best, baseline]):
                self.evaluator.explain(program, self.test)

    def main_verdict(self) -> tuple[Gain, Recommended]:
        """Replacing the user's prompt takes a proven gain. If they gave none, a tie is enough.

        A higher estimate is enough too, and so is passing the must-pass rows that the user's prompt misses.
        """
        baseline, best = self.programs[:2]
        gain = self._gain_over(baseline)
        if bool(self.misses(baseline)) != bool(self.misses(best)) and gain.verdict != "worse":
            return gain, "baseline" if self.misses(best) else "best"
        unopposed = not any(each.outline or each.examples for each in baseline.prompts.values())
        is_better = gain.mean > 0 if self.is_estimate else gain.verdict == "improved"
        return gain, "best" if is_better or (unopposed and gain.mean >= 0) else "baseline"

    def verdict(self) -> Verdict:
        (gain, recommended), over_reference = self.main_verdict(), self._gain_over(self.programs.reference)
        beats_best = self.verdict_on(over_reference) == "worse"
        beats_baseline = over_reference.mean < gain.mean - 1e-9
        if beats_best and beats_baseline and not self.misses(self.programs.reference):
            recommended = "reference"
        metric, program = self.evaluator.metric, getattr(self.programs, recommended)
        answer = program.decoding.read(Reply(self.commonest)).answer
        cases = [Case(row, answer) for row in self.test]
        constant = statistics_of(metric.grade(cases, self.evaluator.engine))
        over_constant = paired_gain(constant, self.evaluator.statistics(program, self.test), metric)
        varies = len({cell.prediction.answer for cell in self.cells(program)}) > 1
        over_classifier = self._gain_over(self.classifier) if self.classifier else None
        ship = over_constant.verdict == "improved" and varies
        return Verdict(gain, over_reference, over_classifier, recommended, constant, over_constant, ship)

    def cells(self, program: Program) -> list[Cell]:
        return [self.evaluator.cells[program][row] for row in self.test]

    def _score(self, name: str, programs: Sequence[Program], rows: Sequence[Row], emit: Emit) -> None:
        if any(self.evaluator.unscored(program, rows) for program in programs):
            emit(Activity(f"Testing {name}"))
            self.evaluator.run(programs, rows)

    def _gain_over(self, rival: Program) -> Gain:
        before, after = (self.evaluator.statistics(each, self.test) for each in (rival, self.programs.best))
        return paired_gain(before, after, self.evaluator.metric)
