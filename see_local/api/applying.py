"""Uses one prompt: scores it on labelled rows, or has it label new ones."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from see_local.api.launching import launch_for, updated
from see_local.data.dataset import read_dataset
from see_local.data.loading import task_of
from see_local.data.new_rows import held_out_rows, unlabelled_rows
from see_local.data.writers import Prediction
from see_local.engines import loading
from see_local.engines.journal import Journal, JournaledEngine
from see_local.engines.launch import Launch
from see_local.engines.protocol import Engine, Reply
from see_local.errors import InputError
from see_local.events import Activity, Emit, Note, Progress, ignore
from see_local.prompt import Prompt
from see_local.runs.folder import RESULT, RunFolder
from see_local.scoring import checks
from see_local.scoring.evaluator import Evaluator
from see_local.scoring.grading import Grading
from see_local.scoring.metrics.own_function import with_function
from see_local.scoring.requirements import refuse_unscorable
from see_local.settings import DataSettings, MetricOptions, ModelSettings
from see_local.task import Source, Task

BATCH = 256  # Rows.


def evaluate(
    run: Path | None,
    source: Source | None,
    data: DataSettings,
    model: ModelSettings,
    *,
    which: str = "recommended",
    max_output_tokens: int | None = None,
    emit: Emit = ignore,
) -> dict[str, Any]:
    """Score a run's prompt, or with no run the instruction in `data`, on a task's test rows."""
    if folder := run and RunFolder.existing(run):
        prompt, task = _prompt(folder, which, emit), _retargeted(folder, source, data, emit)
        model = _model(folder, model)
    else:
        task = task_of(read_dataset(source, data, emit), emit)
        prompt = Prompt.written(task.instruction)
    if not (task.test and task.train):
        raise InputError(f"{task.name} has too few rows to split. Add some, or give train and test files.")
    refuse_unscorable(task)
    for finding in checks.unseen_labels(task):
        emit(Note(finding.message, warning=True))
    task, launch = launch_for(with_function(task), model, emit)
    with _started(launch, emit) as engine:
        if folder:
            grading = _grading(folder, task, launch.settings, engine, max_output_tokens)
        else:
            grading = Grading.of(task, engine, max_output_tokens)
        evaluator = Evaluator(JournaledEngine(engine, Journal(":memory:"), emit), grading)
        emit(Activity("Scoring the test rows"))
        evaluator.run([prompt], task.test)
    return {
        "score": evaluator.score(prompt, task.test),
        "rows": len(task.test),
        "task": task.name,
        "metric": task.metric,
        "model": launch.settings.model,
        "engine": launch.settings.engine,
        "max_output_tokens": grading.max_output_tokens,
        "constraint": grading.held_to,
        "failures": evaluator.failures(prompt, task.test),
    }


def predict(
    run: Path,
    file: Path,
    data: DataSettings,
    model: ModelSettings,
    *,
    which: str = "recommended",
    max_output_tokens: int | None = None,
    emit: Emit = ignore,
) -> Iterator[Prediction]:
    """A prediction for each of the file's rows, in order, a batch at a time."""
    folder = RunFolder.existing(run)
    prompt, task = _prompt(folder, which, emit), folder.task()
    rows = unlabelled_rows(file, data, task.columns, emit)
    launch = loading.prepare(_model(folder, model), emit)
    done = 0

    def watch(finished: Mapping[int, Reply]) -> None:
        nonlocal done
        done += len(finished)
        emit(Progress(done, len(rows)))

    with _started(launch, emit) as engine:
        grading = _grading(folder, task, launch.settings, engine, max_output_tokens)
        emit(Activity(f"Labelling {file}"))
        for start in range(0, len(rows), BATCH):
            batch, done = rows[start : start + BATCH], start
            requests = [grading.request(prompt, row) for _, row in batch if row.has_input]
            replies = iter(engine.generate(requests, watch))
            for record, row in batch:
                answer, status = grading.read(next(replies)) if row.has_input else (None, "no_input")
                yield Prediction(record, answer, "invalid" if answer and grading.is_stray(answer) else status)


def _prompt(folder: RunFolder, which: str, emit: Emit) -> Prompt:
    if caveat := folder.caveat(which):
        emit(Note(caveat, warning=not folder.has(RESULT)))
    return folder.prompt(which)


def _model(folder: RunFolder, changes: ModelSettings) -> ModelSettings:
    """How the run's model was loaded is no guide for another model, or for another engine."""
    own = folder.manifest().model
    if changes.is_served and not own.is_served:
        return changes  # A server has its own names for models.
    same = (own.is_served or not changes.model) and changes.engine in {"auto", own.engine}
    return updated(own if same else ModelSettings(model=own.model), changes)


def _retargeted(folder: RunFolder, source: Source | None, data: DataSettings, emit: Emit) -> Task:
    """The run's task, with other test rows or another metric if those are given."""
    manifest, task = folder.manifest(), folder.task()
    if source is not None:
        unprompted = data.model_copy(update={"instruction": ""})
        dataset = read_dataset(source, unprompted, emit, manifest.columns, task.metric)
        task, data = (
            replace(task, name=dataset.name, test=held_out_rows(dataset, task, emit)),
            dataset.settings,
        )
    elif data.model_fields_set - {"metric", *MetricOptions.model_fields}:
        raise InputError("Columns, encoding and sheet describe a data file. Name a TASK to use them with.")
    # Another model is marked by the judge that marked the run.
    judge = (task.options.judge or manifest.model.model) if (data.metric or task.metric) == "judge" else None
    options = task.options.model_copy(
        update={"judge": judge} | ({"function_file": None} if data.metric else {})
    )
    return replace(task, metric=data.metric or task.metric, options=options.under(data))


def _grading(
    folder: RunFolder, task: Task, model: ModelSettings, engine: Engine, limit: int | None
) -> Grading:
    """What the run scored and exports. For another model or metric, it is read off the run's rows anew."""
    run = folder.manifest()
    asked = (model.model, task.metric, task.options.constraint, task.options.json_schema)
    if (
        run.grading
        and not limit
        and asked == (run.model.model, run.metric, run.options.constraint, run.options.json_schema)
    ):
        return run.grading.model_copy(update={"options": task.options})
    return Grading.of(task, engine, limit or run.search.max_output_tokens, run.search.ape.chain_of_thought)


@contextmanager
def _started(launch: Launch, emit: Emit) -> Iterator[Engine]:
    with tempfile.NamedTemporaryFile(prefix="see-local-", suffix=".log", delete=False) as file:
        log = Path(file.name)
    with launch.start(log, emit) as engine:
        yield engine
    log.unlink()  # It is kept only for a failure.
