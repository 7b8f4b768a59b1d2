"""The test pass. It runs once, after the search has fixed every program that is compared."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from see_local.core.events import Activity, Emit
from see_local.program import Program, Reply, Row, normalize
from see_local.scoring.evaluator import Cell, Evaluator, statistics_of
from see_local.scoring.labels import LabelScore, scores_of
from see_local.scoring.metrics.base import Case, Statistics
from see_local.scoring.stats import Gain, VerdictName, paired_gain

Recommended = Literal["best", "baseline", "reference"]
NAMES = {"best": "best prompt", "baseline": "starting prompt", "reference": "reference"}
FAILURES = {"truncated": "cut off", "invalid": "invalid", "too_long": "too long", "refused": "refused"}
COLLAPSED, EXCESS = 0.9, 0.1  # One answer has this share of the replies, and this much more than it should.
SHARP = 0.2  # A difference between two programs' rates of one failure.
FEW_DEV_ROWS = 20
NAMED = 5  # Labels in a message.
QUOTED = 60  # Characters of an answer in a message.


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


def symptoms(test: TestPass, verdict: Verdict) -> Iterator[str]:
    """Signs in the test pass that a score is not what it seems."""
    for role in dict.fromkeys([verdict.recommended, "best"]):
        if role == verdict.recommended or test.programs.best != getattr(test.programs, verdict.recommended):
            program = getattr(test.programs, role)
            yield from _collapse(test, program, NAMES[role])
            yield from _labels_never_given(test, program, NAMES[role])
    if misses := test.misses(getattr(test.programs, verdict.recommended)):
        named = ", ".join(row.source for row in misses[:NAMED]) + (" and more" if len(misses) > NAMED else "")
        yield f"The {NAMES[verdict.recommended]} misses {len(misses):,} of the must-pass rows: {named}."
    yield from _uneven_failures(test)
    yield from _one_verdict(test, verdict)
    if len(test.dev) < FEW_DEV_ROWS and test.programs.best.shipped != test.programs.baseline.shipped:
        yield (
            f"The best prompt was chosen on only {len(test.dev)} dev rows, so a better one may have been "
            "missed. A larger budget or more rows would help."
        )


def scores_by_label(test: TestPass, program: Program) -> dict[str, LabelScore]:
    cells = zip(test.test, test.cells(program), strict=True)
    return scores_of([(row, cell.prediction.answer, cell.score) for row, cell in cells], program.decoding)


def _collapse(test: TestPass, program: Program, name: str) -> Iterator[str]:
    canonical, rows = test.evaluator.metric.canonical, len(test.test)
    answers = Counter(normalize(canonical(cell.prediction.answer or "")) for cell in test.cells(program))
    [(answer, count)] = answers.most_common(1)
    [(_, due)] = Counter(normalize(canonical(row.answer)) or row for row in test.test).most_common(1)
    if answer and (count == rows > due or count >= max(COLLAPSED * rows, due + EXCESS * rows)):
        quoted = answer if len(answer) <= QUOTED else f"{answer[:QUOTED]}…"
        yield f"The {name} gave the same answer on {count:,} of {rows:,} {test.rows_name}: {quoted!r}."


def _labels_never_given(test: TestPass, program: Program, name: str) -> Iterator[str]:
    scores = scores_by_label(test, program)
    if missing := [label for label in scores if not scores[label].given]:
        named = ", ".join(map(repr, missing[:NAMED])) + (" and more" if len(missing) > NAMED else "")
        rows = sum(scores[label].rows for label in missing)
        share = f"{len(missing):,} of the {len(scores):,} labels"
        yield f"The {name} never gave {share}, which {rows:,} of the {test.rows_name} have: {named}."


def _uneven_failures(test: TestPass) -> Iterator[str]:
    counts = {role: test.evaluator.failures(getattr(test.programs, role), test.test) for role in NAMES}
    for status, failed in FAILURES.items():
        rates = {NAMES[role]: counts[role][status] / len(test.test) for role in counts}
        most, least = max(rates, key=rates.__getitem__), min(rates, key=rates.__getitem__)
        if rates[most] - rates[least] >= SHARP:
            yield (
                f"{rates[most]:.0%} of the {test.rows_name} were {failed} with the {most}, and "
                f"{rates[least]:.0%} with the {least}. Those rows score 0, "
                "so the scores differ partly for that reason."
            )


def _one_verdict(test: TestPass, verdict: Verdict) -> Iterator[str]:
    cells = (cell for program in test.programs for cell in test.cells(program) if cell.status == "ok")
    scores = {cell.score for cell in cells}
    if scores == {1}:  # Every prompt may be good, but the constant answer can't be.
        scores.update(verdict.constant[:, 0] if test.commonest else ())
    if test.evaluator.metric.uses_judge and len(scores) == 1:
        yield (
            f"The judge {'passed' if scores.pop() else 'failed'} every reply, so the scores say nothing. "
            "Make the rubric more specific, or use a larger model as the judge."
        )
