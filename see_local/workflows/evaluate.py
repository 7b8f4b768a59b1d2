"""Scores one program on labelled rows."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from see_local.core.errors import InputError
from see_local.core.events import Activity, Emit, Note
from see_local.core.prompt import Prompt, Reasoning
from see_local.core.settings import DataSettings, MetricOptions, ModelSettings
from see_local.core.task import Source, Task
from see_local.data.new_rows import held_out_rows
from see_local.engines.middleware.functions import WithFunctions
from see_local.engines.middleware.journal import Journal, JournaledEngine
from see_local.programs import Adaptive, Decoding, starting_program
from see_local.programs.reasoning import REASONING_TOKENS
from see_local.runs.folder import RunFolder
from see_local.scoring import checks
from see_local.scoring.evaluator import Evaluator
from see_local.scoring.grading import Grading
from see_local.scoring.metrics import metric_for
from see_local.scoring.metrics.own_function import with_function
from see_local.scoring.refusals import Refusals
from see_local.scoring.requirements import refuse_unscorable
from see_local.workflows.launching import launch_for, started
from see_local.workflows.reuse import check_engine, connect_bank, grading_of, model_of, program_of
from see_local.workflows.tasks import dataset_of, task_of, with_steps


def evaluate(
    run: Path | None,
    source: Source | None,
    data: DataSettings,
    model: ModelSettings,
    which: str,
    limit: int | None,
    emit: Emit,
) -> dict[str, Any]:
    """Score a run's program, or else the instruction in `data`. `limit` is on a reply's tokens."""
    if folder := run and RunFolder.existing(run):
        program, task = program_of(folder, which, emit), _retargeted(folder, source, data, emit)
        if isinstance(program, Adaptive):
            connect_bank(folder, model, emit)
        model = model_of(folder.manifest(), model)
    else:
        dataset = dataset_of(source, data, emit)
        task, data = task_of(dataset, emit), dataset.settings
        program = starting_program(task, Prompt.written(task.instruction), Decoding())
    if not (task.test and task.train):
        raise InputError(f"{task.name} has too few rows to split. Add some, or give train and test files.")
    refuse_unscorable(task)
    for finding in checks.unseen_labels(task):
        emit(Note(finding.message, warning=True))
    task, launch = launch_for(with_steps(with_function(task), data.functions), model, emit)
    with started(launch, emit) as engine:
        if folder:
            check_engine(program, folder.manifest(), launch.settings, engine, emit)
            grading = grading_of(folder.manifest(), task, launch.settings, engine, limit)
        else:
            grading = Grading.infer(task, engine, limit)
            if engine.always_thinks and not (task.steps or grading.decoding.reads_calls):
                tokens = limit or min(REASONING_TOKENS["thinking"], engine.context // 2)
                program = program.edit(reasoning=Reasoning("thinking", tokens))
        program = replace(program, decoding=grading.decoding)
        journaled = JournaledEngine(WithFunctions(engine, task.steps), Journal(":memory:"), emit)
        evaluator = Evaluator(journaled, grading.metric, Refusals(emit))
        emit(Activity("Scoring the test rows"))
        evaluator.run([program], task.test)
    return {
        "score": evaluator.score(program, task.test),
        "rows": len(task.test),
        "task": task.name,
        "metric": task.metric,
        "model": launch.settings.model,
        "engine": launch.settings.engine,
        "max_output_tokens": grading.decoding.max_output_tokens,
        "constraint": grading.decoding.constrained_to,
        "failures": evaluator.failures(program, task.test),
        "scores": evaluator.named_scores(program, task.test),
    }


def _retargeted(folder: RunFolder, source: Source | None, data: DataSettings, emit: Emit) -> Task:
    """The run's task, with other test rows or another metric if those are given."""
    manifest, task = folder.manifest(), folder.task()
    if source is not None:
        dataset = dataset_of(source, data.edit(instruction="", steps=()), emit, manifest.columns, task.metric)
        task = replace(task, name=dataset.name, test=held_out_rows(dataset, task, emit))
        data = dataset.settings
    elif data.model_fields_set - {"metric", "functions", *MetricOptions.model_fields}:
        raise InputError("Columns, encoding and sheet describe a data file. Name a TASK to use them with.")
    metric = data.metric or task.metric
    # Another model's replies go to the run's own judge.
    judge = (task.options.judge or manifest.model.model) if metric_for(metric).uses_judge else None
    function_file = None if data.metric else task.options.function_file
    options = task.options.edit(judge=judge, function_file=function_file)
    return replace(task, metric=metric, options=options.under(data))
