"""Labels new rows with a run's program."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from see_local.core.events import Activity, Emit, Progress
from see_local.core.settings import DataSettings, ModelSettings
from see_local.data.new_rows import unlabelled_rows
from see_local.data.writers import Labelled
from see_local.engines.launch import prepare
from see_local.engines.protocol import Reply
from see_local.programs import Prediction
from see_local.runs.folder import RunFolder
from see_local.workflows.launching import started
from see_local.workflows.reuse import grading_of, model_of, program_of

BATCH = 256  # Rows.
NO_INPUT = Prediction(None, "no_input", Reply())


def predict(
    run: Path, file: Path, data: DataSettings, model: ModelSettings, which: str, limit: int | None, emit: Emit
) -> Iterator[Labelled]:
    """Each of the file's rows in order, a batch at a time. `limit` is on a reply's tokens."""
    folder = RunFolder.existing(run)
    program, manifest, task = program_of(folder, which, emit), folder.manifest(), folder.task()
    rows = unlabelled_rows(file, data, task.columns, emit)
    launch = prepare.prepare(model_of(manifest, model), emit)
    done = 0

    def watch(finished: Mapping[int, Reply]) -> None:
        nonlocal done
        done += len(finished)
        emit(Progress(done, len(rows)))

    with started(launch, emit) as engine:
        _, decoding = grading_of(manifest, task, launch.settings, engine, limit)
        program = replace(program, decoding=decoding)
        emit(Activity(f"Labelling {file}"))
        for start in range(0, len(rows), BATCH):
            batch, done = rows[start : start + BATCH], start
            predictions = iter(program.run([row for _, row in batch if row.has_input], engine, watch))
            for record, row in batch:
                prediction = next(predictions) if row.has_input else NO_INPUT
                yield Labelled(record, prediction.answer, prediction.status)
