"""Scores an entry on labelled rows, outside a run."""

import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from see_local.core.events import Activity
from see_local.core.settings import DataSettings, MetricOptions
from see_local.core.task import Source
from see_local.data.families import family_numbers
from see_local.data.new_rows import rows_to_score
from see_local.engines.middleware import WithFunctions
from see_local.engines.middleware.journal import Journal, JournaledEngine
from see_local.engines.protocol import Engine
from see_local.job.entries import Entry
from see_local.job.tasks import dataset_of
from see_local.program import InputError, Row
from see_local.scoring.checks import refuse_unscorable
from see_local.scoring.evaluator import Cell, Evaluator, Refusals
from see_local.scoring.grading import infer_metric, with_answers
from see_local.scoring.labels import scores_of
from see_local.scoring.metrics import metric_for
from see_local.scoring.metrics.own_function import with_function
from see_local.scoring.stats import interval

FOR_ANY_ROWS = {"metric", "functions", "must_pass", *MetricOptions.model_fields}  # Flags that need no TASK.


def give_rows(entry: Entry, source: Source | None, data: DataSettings) -> None:
    """The source's rows and the flags' metric replace the entry's own.

    A task file can't replace a judge or the user's own metric.
    """
    job, task = entry.job, entry.job.task
    metric = data.metric or task.metric
    if source is not None:
        usual = job.columns if job.columns.inputs else None
        own = {"metric": metric} if metric and not metric_for(metric).needs_answers else {}
        dataset = dataset_of(source, data.edit(instruction="", steps=(), **own), job.emit, usual, task.metric)
        job.columns, data = usual or dataset.columns, dataset.settings
        rows = rows_to_score(dataset, job.columns.inputs)
        metric = data.metric or task.metric or infer_metric(rows, dataset.kind)[0]
        train = task.train if entry.has_decoding else tuple(dataset.rows)  # Their answers show what suits it.
        task = replace(task, name=dataset.name, train=train, test=rows)
    elif data.model_fields_set - FOR_ANY_ROWS:
        raise InputError("Columns, encoding and sheet describe a data file. Name a TASK to use them with.")
    # Another model's replies go to the run's own judge.
    judge = (task.options.judge or entry.own_model) if metric and metric_for(metric).uses_judge else None
    job.task = replace(task, metric=metric, options=task.options.edit(judge=judge).under(data))
    job.load_functions(data.functions if task.steps else {})  # `compare` gives both the same flags.


def make_ready(entry: Entry, rows: Sequence[Row], flags: DataSettings) -> None:
    """To be scored on these rows, with any embedder and any metric that the flags name loaded."""
    job = entry.job
    refuse_unscorable(task := with_answers(replace(job.task, test=tuple(rows))))
    job.task = with_function(task, flags.metric)
    if entry.program.lookup:
        job.load_embedder()


class Scored:
    """An entry's outcome on its test rows. `limit` is on a reply's tokens."""

    def __init__(self, entry: Entry, engine: Engine, limit: int | None) -> None:
        metric, task, emit = entry.fit_to(engine, limit), entry.job.task, entry.job.emit
        self.program, self.task, self._model = entry.program, task, entry.job.model
        journaled = JournaledEngine(WithFunctions(engine, task.steps), Journal(":memory:"), emit)
        self.evaluator = Evaluator(journaled, metric, Refusals(emit))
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
        low, high = interval(self.statistics, evaluator.metric, family_numbers(rows))
        score, misses = evaluator.score(program, rows), evaluator.misses(program, must_pass)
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
