"""The trial of reasoning. It costs many tokens a row, so it needs more evidence than any other change."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from see_local.program import Program, ReasoningMode, Row
from see_local.scoring import Evaluator, Statistics
from see_local.scoring.stats import paired_gain
from see_local.search.budget.pricing import WRITTEN_SHARE
from see_local.search.filters import FEW_ROWS
from see_local.search.ledger import ReasoningTrial
from see_local.search.state import Search

LEAST_GAIN = 0.05  # Less is not worth a reply that is many times as long.
ALPHA = 0.2  # So reasoning that doesn't help passes at most one trial in ten.
MOVES = {"steps": "reason", "thinking": "think"}


@dataclass(frozen=True)
class TryReasoning:
    """Runs the best prompt with reasoning: on a few wrong and right rows, and then on all if that looks good.

    If reasoning is chosen, the search goes on from it alone, with as many dev rows as the trial could afford.
    """

    mode: ReasoningMode
    share: float  # Of the budget that is left, at most.

    def __call__(self, search: Search) -> None:
        pool, ledger, budget, best = search.pool, search.ledger, search.budget, search.best
        prompt, reasoning = best.prompts[search.last], search.reasoning.get(self.mode)
        draft = best.with_prompt(search.last, prompt := prompt.with_reasoning(reasoning))
        if search.flaw(draft.program):  # Without its examples, it may need the list of labels back.
            draft = best.with_prompt(search.last, prompt.reworded(search.start.prompts[search.last].wording))
        if not reasoning or (program := draft.program) in ledger.candidates:
            return
        if not _pays(search.evaluator.vector(best.program, pool.rows), np.ones(len(pool.rows))):
            ledger.trials.append(ReasoningTrial(self.mode, "no_room_to_gain"))
            return
        fixed_cost, until = budget.decoding_steps(WRITTEN_SHARE * reasoning.tokens), budget.after(self.share)
        count = budget.most(len(pool.rows), lambda count: fixed_cost + budget.rows(program, count), until)
        if count < min(FEW_ROWS, len(pool.rows)) or search.flaw(program):
            ledger.trials.append(ReasoningTrial(self.mode, "too_expensive"))
            return
        ledger.proposed[MOVES[self.mode]] += 1
        ledger.trials.append(trial := self._trial(search.evaluator, best.program, program, pool.rows[:count]))
        # It enters the ledger only now, because its first rows were chosen to favour it.
        candidate = ledger.add(replace(draft, move=MOVES[self.mode]))
        if trial.outcome == "chosen":
            pool.members, pool.rows, pool.incumbent = [], pool.rows[:count], candidate
        search.end_round([candidate] if trial.outcome == "chosen" else [])

    def _trial(self, evaluator: Evaluator, old: Program, new: Program, rows: Sequence[Row]) -> ReasoningTrial:
        """The gain is first estimated from a sample of the weaker rows and one of the stronger."""

        def gains(rows: Sequence[Row]) -> Statistics:
            evaluator.run([new], rows)
            return evaluator.vector(new, rows) - evaluator.vector(old, rows)

        scores = dict(zip(rows, evaluator.vector(old, rows), strict=True))
        middle, size = fmean(scores.values()), max(FEW_ROWS // 2, len(rows) // 8)
        weak, strong = ([row for row in rows if (scores[row] > middle) == side] for side in (False, True))
        evaluator.run([new], weak[:size] + strong[:size])
        estimate = sum(gains(own[:size]).mean() * len(own) for own in (weak, strong) if own) / len(rows)
        before = evaluator.vector(old, rows)
        is_chosen = estimate >= LEAST_GAIN and _pays(before, before + gains(rows))
        seen = gains(rows := evaluator.scored(new, rows))
        counts = len(rows), int((seen > 0).sum()), int((seen < 0).sum())
        tokens = evaluator.output_tokens(new, rows), evaluator.output_tokens(old, rows)
        return ReasoningTrial(self.mode, "chosen" if is_chosen else "no_gain", *counts, *tokens)


def _pays(before: Statistics, after: Statistics) -> bool:
    gain = paired_gain(before[:, None], after[:, None], alpha=ALPHA)
    return gain.mean >= LEAST_GAIN and gain.verdict == "improved"
