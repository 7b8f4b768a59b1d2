"""Fits a program's confidence, and its threshold for an error rate, on rows that the program doesn't show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from see_local.core.events import Activity, Emit, Note
from see_local.core.task import Task
from see_local.fitting.confidence import Evidence, Scale, can_rate, evidence_for
from see_local.fitting.error_bound import Bound, bound
from see_local.program import InputError, Prediction, Program, Row
from see_local.program.retrieval.bank import Bank
from see_local.scoring.evaluator import Evaluator

MOST_ROWS = 300  # For confidence alone.
ALLOWED_ERRORS = 50  # A bound uses up to as many rows as would have this many errors at its rate.


Outcome = tuple[Evidence, bool]  # A held-out row's, and whether its answer was right.


@dataclass(frozen=True)
class Rater:
    bank: Bank | None
    scale: Scale
    threshold: float

    def rate(self, rows: Sequence[Row], predictions: Sequence[Prediction]) -> list[tuple[Prediction, float]]:
        """Each prediction with its confidence. An answer below the threshold is kept, and marked unsure."""
        confidences = map(self.scale.confidence, evidence_for(rows, predictions, self.bank))
        return [
            (each._replace(status="unsure") if each.status == "ok" and rate < self.threshold else each, rate)
            for each, rate in zip(predictions, confidences, strict=True)
        ]


def held_out(task: Task, program: Program, max_error: float | None) -> list[Row]:
    """Train and dev rows, one for each input, that share no input or group with the prompt's own examples."""
    shown = {row.input_key for row in program.examples}
    rows = task.train + task.dev
    groups = {row.group for row in rows if row.group and row.input_key in shown}
    unseen = {row.input_key: row for row in rows if row.input_key not in shown and row.group not in groups}
    most = max(MOST_ROWS, round(ALLOWED_ERRORS / max_error) if max_error else 0)
    return Random(0).sample(list(unseen.values()), len(unseen))[:most]


def outcomes_of(
    program: Program, rows: Sequence[Row], bank: Bank | None, evaluator: Evaluator, emit: Emit
) -> list[Outcome]:
    emit(Activity(f"Fitting the confidence on {len(rows):,} labelled rows"))
    evaluator.run([program], rows)
    cells = [evaluator.cells[program][row] for row in rows]
    if not can_rate(predictions := [cell.prediction for cell in cells], bank):
        raise InputError(
            "The server gives no log-probabilities, which confidence needs for this task. Use vLLM."
        )
    return list(zip(evidence_for(rows, predictions, bank), (cell.score == 1 for cell in cells), strict=True))


def fit_rater(outcomes: Sequence[Outcome], bank: Bank | None, max_error: float | None, emit: Emit) -> Rater:
    evidence, right = [each for each, _ in outcomes], [is_right for _, is_right in outcomes]
    scale = Scale.fitted(evidence, right)
    if max_error is None:
        return Rater(bank, scale, 0)
    found = bound(list(map(scale.confidence, evidence)), right, max_error)
    emit(_note(found, len(outcomes), max_error))
    return Rater(bank, scale, found.threshold)


def _note(found: Bound, rows: int, max_error: float) -> Note:
    rate = f"{100 * max_error:g}%"
    if found.threshold < math.inf:
        return Note(
            f"With 95% confidence, at most {rate} of the answers rated {found.threshold:.3f} or more are "
            f"wrong. That is {found.share:.0%} of {rows:,} labelled rows. The rest are unsure."
        )
    remedy = "Even the surest answers are often wrong, so more rows won't help. Try another model"
    if found.missing_rows:
        remedy = f"That needs about {found.missing_rows:,} more labelled rows. Add them and optimize again"
    return Note(
        f"{rows:,} labelled rows can't prove an error of at most {rate}, so every row is unsure. "
        f"{remedy}, or raise --max-error.",
        warning=True,
    )
