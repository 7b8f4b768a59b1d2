"""Steps that weigh a program's cost against its score. Every request pays for each token.

Reasoning costs many tokens a row, so it must win beyond noise. A shorter prompt need only be within noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from see_local.program import Program, ReasoningMode, Row
from see_local.scoring import Evaluator, Statistics
from see_local.search.budget.pricing import REASONED_SHARE
from see_local.search.ledger import Candidate, Draft, ReasoningTrial
from see_local.search.state import Search
from see_local.search.steps.rounds import FEWEST_DEV_ROWS

LEAST_GAIN = 0.05
STANDARD_ERRORS = 1.645  # One-sided, at 95%.
SMALLEST_SAMPLE = 4  # Rows.
MOVES = {"steps": "reason", "thinking": "think"}
MOST_FOR_A_CUT = 0.04  # Of the budget.


@dataclass(frozen=True)
class TryReasoning:
    """Runs the best prompt with reasoning: on a few wrong and right rows, and then on all if that looks good.

    If reasoning is chosen, the search goes on with as many dev rows as the trial could afford.
    """

    mode: ReasoningMode
    share: float  # Of the budget that is left, at most.

    def __call__(self, search: Search) -> None:
        pool, ledger, budget, best = search.pool, search.ledger, search.budget, search.best
        prompt, reasoning = best.prompts[search.last], search.reasoning.get(self.mode)
        draft = best.with_prompt(search.last, prompt.with_reasoning(reasoning))
        if not reasoning or (program := draft.program) in ledger.candidates:
            return
        if not _pays(1 - search.evaluator.vector(best.program, pool.rows)):
            ledger.trials.append(ReasoningTrial(self.mode, "no_room_to_gain"))
            return
        fixed_cost, until = budget.decoding_steps(REASONED_SHARE * reasoning.tokens), budget.after(self.share)
        count = budget.most(len(pool.rows), lambda count: fixed_cost + budget.rows(program, count), until)
        if count < min(FEWEST_DEV_ROWS, len(pool.rows)) or search.flaw(program):
            ledger.trials.append(ReasoningTrial(self.mode, "too_expensive"))
            return
        ledger.proposed[MOVES[self.mode]] += 1
        ledger.trials.append(trial := self._trial(search.evaluator, best.program, program, pool.rows[:count]))
        # It enters the ledger only now, because its first rows were chosen to favour it.
        candidate = ledger.add(replace(draft, move=MOVES[self.mode]))
        if trial.outcome == "chosen":
            pool.widen(pool.rows[:count])
        search.end_round([candidate] if trial.outcome == "chosen" else [])

    def _trial(self, evaluator: Evaluator, old: Program, new: Program, rows: Sequence[Row]) -> ReasoningTrial:
        """The gain is first estimated from a sample of the weaker rows and one of the stronger."""

        def gains(rows: Sequence[Row]) -> Statistics:
            evaluator.run([new], rows)
            return evaluator.vector(new, rows) - evaluator.vector(old, rows)

        scores = dict(zip(rows, evaluator.vector(old, rows), strict=True))
        middle, size = fmean(scores.values()), max(SMALLEST_SAMPLE, len(rows) // 8)
        weak, strong = ([row for row in rows if (scores[row] > middle) == side] for side in (False, True))
        evaluator.run([new], weak[:size] + strong[:size])
        estimate = sum(gains(own[:size]).mean() * len(own) for own in (weak, strong) if own) / len(rows)
        is_chosen = estimate >= LEAST_GAIN and _pays(gains(rows))
        seen = gains(rows := evaluator.scored(new, rows))
        counts = len(rows), int((seen > 0).sum()), int((seen < 0).sum())
        tokens = evaluator.output_tokens(new, rows), evaluator.output_tokens(old, rows)
        return ReasoningTrial(self.mode, "chosen" if is_chosen else "no_gain", *counts, *tokens)


def _pays(gains: Statistics) -> bool:
    noise = gains.std() / np.sqrt(max(1, len(gains) - 1))
    return bool(gains.mean() >= max(LEAST_GAIN, STANDARD_ERRORS * noise))


def shortest(search: Search) -> Candidate:
    """Of the candidates that were scored on every dev row in use, the shortest within noise of the best."""
    ways, known = {None, search.best.prompts[search.last].reasoning}, search.ledger.candidates.values()
    cheaper = (each for each in known if each.prompts[search.last].reasoning in ways)
    near = (each for each in cheaper if search.pool.members and _is_within_noise(search, each))
    return min([search.best, *near], key=lambda each: each.tokens)


def shorten(search: Search) -> None:
    """Halve the best program's examples while its score stays within noise. The first half is cached."""
    cut, pool, ledger = search.best, search.pool, search.ledger
    while _is_within_noise(search, cut):
        half = cut.program
        for name in half.free:
            examples = half.prompts[name].examples
            half = half.edited(name, examples=examples[: len(examples) // 2])
        price = search.budget.rows(half, len(search.evaluator.unscored(half, pool.rows)))
        if half == cut.program or price > MOST_FOR_A_CUT or search.flaw(half):
            break
        if half not in ledger.candidates:
            search.propose([Draft(half, (cut,), move="shorten")])
        search.evaluator.run([half], [*pool.rows, *pool.must_pass])
        cut = ledger.candidates[half]
    if ledger.waiting:
        pool.size = len(pool.members)
        search.end_round(ledger.waiting)


def _is_within_noise(search: Search, candidate: Candidate) -> bool:
    """Whether it trails the best by no more than one standard error of their difference."""
    pool, evaluator, rows = search.pool, search.evaluator, search.pool.rows
    best, own = pool.best.program, candidate.program
    if any(evaluator.unscored(program, [*rows, *pool.must_pass]) for program in (best, own)):
        return False
    if len(pool.misses(candidate)) > len(pool.misses(pool.best)):
        return False
    noise = float(pool.gains(best, own, rows).std() / len(rows) ** 0.5)
    return evaluator.score(best, rows) - evaluator.score(own, rows) <= noise
