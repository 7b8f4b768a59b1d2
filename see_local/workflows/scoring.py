"""Scores one program on labelled rows, outside a run."""

import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from see_local.core.events import Activity, Emit
from see_local.core.prompt import Reasoning
from see_local.core.settings import ModelSettings
from see_local.core.task import Row
from see_local.engines.middleware.functions import WithFunctions
from see_local.engines.middleware.journal import Journal, JournaledEngine
from see_local.engines.protocol import Engine
from see_local.programs.reasoning import REASONING_TOKENS
from see_local.scoring.evaluator import Cell, Evaluator
from see_local.scoring.grading import Grading
from see_local.scoring.labels import scores_of
from see_local.scoring.refusals import Refusals
from see_local.scoring.stats import interval
from see_local.workflows.entrants import Entrant
from see_local.workflows.reuse import check_engine, grading_of


class Scored:
    """An entrant's outcome on its test rows. `limit` is on a reply's tokens."""

    def __init__(
        self, entrant: Entrant, model: ModelSettings, engine: Engine, limit: int | None, emit: Emit
    ) -> None:
        program, task = entrant.program, entrant.task
        if folder := entrant.folder:
            check_engine(program, folder.manifest(), model, engine, emit)
            grading = grading_of(folder.manifest(), task, model, engine, limit)
        else:
            grading = Grading.infer(task, engine, limit)
            if engine.always_thinks and not (task.steps or grading.decoding.reads_calls):
                tokens = limit or min(REASONING_TOKENS["thinking"], engine.context // 2)
                program = program.edit(reasoning=Reasoning("thinking", tokens))
        self.program, self.task, self._model = replace(program, decoding=grading.decoding), task, model
        journaled = JournaledEngine(WithFunctions(engine, task.steps), Journal(":memory:"), emit)
        self.evaluator = Evaluator(journaled, grading.metric, Refusals(emit))
        emit(Activity("Scoring the test rows"))
        began = time.monotonic()
        self.evaluator.run([self.program], task.test)
        self.seconds = (time.monotonic() - began) / len(task.test)  # For a row.
        self.statistics = self.evaluator.statistics(self.program, task.test)

    def cell(self, row: Row) -> Cell:
        return self.evaluator.cells[self.program][row]

    def record(self, must_pass: Sequence[Row] = (), least: float | None = None) -> dict[str, Any]:
        """It has `passed` if it scores at least `least`, and misses no must-pass row."""
        evaluator, program, rows = self.evaluator, self.program, self.task.test
        score, (low, high) = evaluator.score(program, rows), interval(self.statistics, evaluator.metric)
        misses = evaluator.misses(program, must_pass)
        graded = [(row, self.cell(row).prediction.answer, self.cell(row).score) for row in rows]
        missed = [row_record(row) | {"prediction": self.cell(row).prediction.answer} for row in misses]
        return {
            "score": score,
            "interval": {"low": low, "high": high},
            "rows": len(rows),
            "task": self.task.name,
            "metric": self.task.metric,
            "model": self._model.model,
            "engine": self._model.engine,
            "max_output_tokens": program.decoding.max_output_tokens,
            "constraint": program.decoding.constrained_to,
            "failures": evaluator.failures(program, rows),
            "scores": evaluator.named_scores(program, rows),
            "labels": {label: each._asdict() for label, each in scores_of(graded, program.decoding).items()},
            "cost": {
                "prompt_tokens": fmean(self.cell(row).prediction.reply.usage.prompt_tokens for row in rows),
                "output_tokens": evaluator.output_tokens(program, rows),
            },
            "must_pass": {"rows": len(must_pass), "misses": missed} if must_pass else None,
            "passed": not misses and score >= (least or 0) - 1e-9,
        }


def row_record(row: Row) -> dict[str, Any]:
    return {"source": row.source, "id": row.id or None, "input": dict(row.inputs), "answer": row.answer}
