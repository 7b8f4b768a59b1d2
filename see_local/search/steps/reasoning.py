"""Finds out whether reasoning pays. It costs many tokens a row, so it must win beyond noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from see_local.program import Program, Row
from see_local.program.prompts.prompt import ReasoningMode
from see_local.scoring.evaluator import Evaluator
from see_local.scoring.metrics.base import Statistics
from see_local.search.budget.pricing import REASONED_SHARE, Budget
from see_local.search.ledger import Draft, Ledger, ReasoningTrial
from see_local.search.pool import Pool
from see_local.search.setup import Setup
from see_local.search.state import Search
from see_local.search.steps.sizes import FEWEST_DEV_ROWS

LEAST_GAIN = 0.05
STANDARD_ERRORS = 1.645  # One-sided, at 95%.
SMALLEST_SAMPLE = 4  # Rows.
MOVES = {"steps": "reason", "thinking": "think"}


@dataclass(frozen=True)
class TryReasoning:
    """Runs the best prompt with reasoning: on a few wrong and right rows, and then on all if that looks good.

    If reasoning is chosen, the search goes on with as many dev rows as the trial could afford.
    """

    mode: ReasoningMode
    share: float  # Of the budget that is left, at most.

    def __call__(self, search: Search, setup: Setup, pool: Pool, ledger: Ledger, budget: Budget) -> None:
        best, reasoning = pool.best, setup.reasoning.get(self.mode)
        program = best.program.with_prompt(best.program.last, best.prompt.with_reasoning(reasoning))
        if not reasoning or reasoning == best.prompt.reasoning or program in ledger.candidates:
            return
        if not _pays(1 - search.evaluator.vector(best.program, pool.rows)):
            ledger.trials.append(ReasoningTrial(self.mode, "no_room_to_gain"))
            return
        steps, until = budget.steps(REASONED_SHARE * reasoning.tokens), budget.after(self.share)
        count = budget.most(len(pool.rows), lambda count: steps + budget.rows(program, count), until)
        if count < min(FEWEST_DEV_ROWS, len(pool.rows)) or search.flaw(program):
            ledger.trials.append(ReasoningTrial(self.mode, "too_expensive"))
            return
        comparison = _Comparison(search.evaluator, best.program, program, pool.rows[:count])
        ledger.proposed[MOVES[self.mode]] += 1
        trial = comparison.run(self.mode)
        # It enters the ledger only now, because its first rows were chosen to favour it.
        candidate = ledger.add(Draft(program, (best,), move=MOVES[self.mode]))
        ledger.trials.append(trial)
        if trial.outcome == "chosen":
            pool.widen(comparison.rows)
        search.end_round([candidate] if trial.outcome == "chosen" else [])


@dataclass(frozen=True)
class _Comparison:
    evaluator: Evaluator
    before: Program
    after: Program
    rows: Sequence[Row]

    def run(self, mode: ReasoningMode) -> ReasoningTrial:
        is_chosen = self._is_promising() and _pays(self._gains(self.rows))
        gains = self._gains(rows := self.evaluator.scored(self.after, self.rows))
        after, before = (self.evaluator.output_tokens(program, rows) for program in (self.after, self.before))
        fixed, broken = int((gains > 0).sum()), int((gains < 0).sum())
        return ReasoningTrial(
            mode, "chosen" if is_chosen else "no_gain", len(rows), fixed, broken, after, before
        )

    def _is_promising(self) -> bool:
        """Estimates the gain from a sample of the weaker rows and one of the stronger."""
        scores = dict(zip(self.rows, self.evaluator.vector(self.before, self.rows), strict=True))
        middle, size = fmean(scores.values()), max(SMALLEST_SAMPLE, len(self.rows) // 8)
        weak = [row for row in self.rows if scores[row] <= middle]
        strata = list(filter(None, [weak, [row for row in self.rows if scores[row] > middle]]))
        self.evaluator.run([self.after], [row for rows in strata for row in rows[:size]])
        gain = sum(self._gains(rows[:size]).mean() * len(rows) for rows in strata) / len(self.rows)
        return bool(gain >= LEAST_GAIN)

    def _gains(self, rows: Sequence[Row]) -> Statistics:
        self.evaluator.run([self.after], rows)
        return self.evaluator.vector(self.after, rows) - self.evaluator.vector(self.before, rows)


def _pays(gains: Statistics) -> bool:
    noise = gains.std() / np.sqrt(max(1, len(gains) - 1))
    return bool(gains.mean() >= max(LEAST_GAIN, STANDARD_ERRORS * noise))
