"""A run's program, loaded to label new rows. `predict` and `see_local.load` both use it."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from see_local.core.errors import InputError
from see_local.core.events import Emit
from see_local.core.settings import MetricOptions, ModelSettings, PredictSettings
from see_local.core.task import Row, Task
from see_local.data.records import Record
from see_local.data.writers import Labelled
from see_local.engines.launch import prepare
from see_local.engines.launch.base import Launch
from see_local.engines.middleware.functions import WithFunctions
from see_local.engines.middleware.journal import Journal, JournaledEngine
from see_local.engines.middleware.logprobs import WithLogprobs
from see_local.engines.protocol import Engine, NoModel, Reply, Watch, unwatched
from see_local.programs import Adaptive, Prediction
from see_local.retrieval.bank import Bank
from see_local.runs.exported import open_run
from see_local.scoring.evaluator import Evaluator
from see_local.scoring.grading import Grading
from see_local.scoring.metrics.own_function import with_function
from see_local.workflows import banks, rating
from see_local.workflows.launching import launch_for, started
from see_local.workflows.reuse import check_engine, connect_bank, grading_of, model_of, program_of
from see_local.workflows.tasks import with_steps

NO_INPUT = Prediction(None, "no_input", Reply())


class Labeller:
    def __init__(
        self, run: Path, which: str, changes: ModelSettings, settings: PredictSettings, emit: Emit
    ) -> None:
        """Reads the run, and loads no model yet."""
        self._folder = open_run(run)
        self.program = program_of(self._folder, which, emit)
        self.manifest, self.task = (
            self._folder.manifest(),
            with_steps(self._folder.task(), settings.functions),
        )
        if settings.rates and not self.task.train:
            raise InputError(
                f"Confidence is fitted on labelled rows, and {run} has none. Name its run instead."
            )
        if not (columns := self.manifest.columns).inputs:  # A prompt file with no placeholders.
            self.manifest = self.manifest.edit(columns=columns.edit(inputs=("input",)))
        self._changes, self._model = changes, model_of(self.manifest, changes)
        self._settings, self._emit = settings, emit
        self._rater: rating.Rater | None = None

    def digest(self, *others: object) -> str:
        """A hash of what decides its answers."""
        identity = [self.program.to_json(), self._model.model, self._settings.max_output_tokens, *others]
        return hashlib.sha256(json.dumps(identity).encode()).hexdigest()

    @contextmanager
    def started(self, in_service: bool = False) -> Iterator[Engine]:
        """A program whose classifier answers every row loads no language model."""
        bank, settings, emit = self._bank(), self._settings, self._emit
        task = self._graded_task()
        if not self.program.needs_model:
            self._fit(task, bank, NoModel(), None)
            yield NoModel()
            return
        if settings.rates:
            task, launch = launch_for(task, self._model, emit)
        else:
            launch = prepare.prepare(self._model, emit)
        with started(launch, emit, in_service) as loaded:
            check_engine(self.program, self.manifest, launch.settings, loaded, emit)
            limit = settings.max_output_tokens
            _, decoding = grading_of(self.manifest, self.task, launch.settings, loaded, limit)
            self.program = replace(self.program, decoding=decoding)
            engine: Engine = WithFunctions(loaded, self.task.steps)
            engine = WithLogprobs(engine) if settings.rates else engine
            self._fit(task, bank, engine, launch)
            yield engine

    def label(
        self, batch: Sequence[tuple[Record, Row]], engine: Engine, watch: Watch = unwatched
    ) -> list[Labelled]:
        rows = [row for _, row in batch if row.has_input]
        predictions = self.program.run(rows, engine, watch)
        unrated = ((each, 0.0) for each in predictions)
        rated = iter(self._rater.rate(rows, predictions) if self._rater else unrated)
        labelled = []
        for record, row in batch:
            prediction, confidence = next(rated) if row.has_input else (NO_INPUT, 0.0)
            labelled.append(Labelled(record, prediction.answer, prediction.status, confidence))
        return labelled

    def _graded_task(self) -> Task:
        """Only confidence needs a metric. A label is right if it matches, so that takes no code or judge."""
        if not self._settings.rates:
            return self.task
        if self.program.decoding.choices:
            return replace(self.task, metric="exact", options=MetricOptions(tools=self.task.options.tools))
        if self.task.metric.startswith("function:"):
            raise InputError(
                "Confidence needs the run's metric, and a run can't store a function. "
                "Optimize again with the metric in a file, named as file.py:name."
            )
        return with_function(self.task)

    def _bank(self) -> Bank[Row] | None:
        """A static program needs one only for its confidence. If its run has none, one is built."""
        if not (self.task.train and (isinstance(self.program, Adaptive) or self._settings.rates)):
            return None
        if self.manifest.bank:
            connect_bank(self._folder, self._changes, self._emit)
            return self._folder.bank
        if not (facts := banks.plan_bank(self.task, False, self._changes, self._emit)):
            return None
        self.manifest = self.manifest.edit(bank=facts)
        embedder = banks.load_embedder(facts, self._changes, self._emit)
        return banks.new_bank(self.task, False, embedder, self._emit)[0]

    def _fit(self, task: Task, bank: Bank[Row] | None, engine: Engine, launch: Launch | None) -> None:
        if not self._settings.rates:
            return
        max_error, facts, emit = self._settings.max_error, self.manifest.bank, self._emit
        rows = rating.held_out(self.task, self.program, max_error)
        key = self.digest(
            len(rows), facts and facts.weights, launch and [launch.pins, launch.settings.engine]
        )
        metric = Grading.restore(task, self.program.decoding).metric
        evaluator = Evaluator(JournaledEngine(engine, Journal(":memory:"), emit), metric)
        outcomes = rating.remembered(
            self._folder, key, lambda: rating.outcomes_of(self.program, rows, bank, evaluator, emit)
        )
        self._rater = rating.fit_rater(outcomes, bank, max_error, emit)
