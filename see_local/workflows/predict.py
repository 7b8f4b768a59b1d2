"""Labels new rows with a run's program, a batch at a time."""

import hashlib
import itertools
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from see_local.core.checksums import sha256
from see_local.core.events import Activity, Emit, Note, Progress, ignore
from see_local.core.settings import DataSettings, ModelSettings
from see_local.data.new_rows import NewRows
from see_local.data.writers import Labelled
from see_local.engines.launch import prepare
from see_local.engines.middleware.journal import JournaledEngine
from see_local.engines.protocol import Reply
from see_local.programs import Prediction
from see_local.runs.folder import RunFolder
from see_local.runs.outputs import Output
from see_local.workflows.launching import started
from see_local.workflows.reuse import grading_of, model_of, program_of

BATCH = 256  # Rows.
NO_INPUT = Prediction(None, "no_input", Reply())


class Job:
    def __init__(
        self,
        run: Path,
        file: Path,
        data: DataSettings,
        model: ModelSettings,
        which: str,
        limit: int | None,
        emit: Emit,
    ) -> None:
        """Reads the run and checks the file. `limit` is on a reply's tokens."""
        folder = RunFolder.existing(run)
        self._program = program_of(folder, which, emit)
        self._manifest = folder.manifest()
        self._task = folder.task()
        self._file, self._model, self._limit, self._emit = file, model_of(self._manifest, model), limit, emit
        self.rows = NewRows(file, data, self._task.columns, emit, self._manifest.columns.class_names)
        identity = [sha256(file), data.model_dump(), self._program.to_json(), self._model.model, limit]
        self.digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()

    def run(self, output: Output) -> None:
        emit, total, done = self._emit, self.rows.count, output.tally.rows
        if done:
            emit(Note(f"Going on after the {done:,} rows that are already labelled."))
        launch, rows = prepare.prepare(self._model, emit), itertools.islice(self.rows, done, None)

        def watch(finished: Mapping[int, Reply]) -> None:
            nonlocal done
            emit(Progress(done := done + len(finished), total, "rows"))

        with started(launch, emit) as loaded:
            _, decoding = grading_of(self._manifest, self._task, launch.settings, loaded, self._limit)
            program = replace(self._program, decoding=decoding)
            engine = JournaledEngine(loaded, output.journal, ignore)
            emit(Activity(f"Labelling {self._file}"))
            watch({})
            while batch := list(itertools.islice(rows, BATCH)):
                answered = iter(program.run([row for _, row in batch if row.has_input], engine, watch))
                predictions = (
                    (record, next(answered) if row.has_input else NO_INPUT) for record, row in batch
                )
                output.write([Labelled(record, each.answer, each.status) for record, each in predictions])
                output.journal.forget_replies()
                done = output.tally.rows
                watch({})
