"""Finishes a run that was stopped, by replaying its journal."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from see_local.core.events import Emit
from see_local.core.settings import OWN_METRIC, DataSettings, ModelSettings
from see_local.job.job import Job
from see_local.job.searching import run_search, with_models
from see_local.program import InputError
from see_local.runs.folder import RESULT, RunFolder
from see_local.runs.manifest import search_pins
from see_local.scoring.metrics.own_function import with_function


def resume(run_dir: Path, changes: ModelSettings, data: DataSettings, emit: Emit) -> dict[str, Any]:
    """`changes` has settings that don't alter replies, and `data` may say where the user's code is now."""
    folder = RunFolder.existing(run_dir)
    if folder.has(RESULT):
        return folder.result()
    with folder.locked():
        manifest, job = folder.manifest(), Job.of_run(folder.path, changes, emit)
        manifest.check_unchanged(search_pins(task := job.task), folder.path)
        if data.metric:
            if not (OWN_METRIC.fullmatch(task.metric) and OWN_METRIC.fullmatch(data.metric)):
                raise InputError(f"The run's metric, {task.metric}, can't be changed. Leave out --metric.")
            options = task.options.edit(function=data.function, function_file=None)
            job.task = replace(task, metric=data.metric, options=options)
        job.load_functions(data.functions)
        job.task, job.model, job.folder = with_function(job.task), manifest.model.under(changes), folder
        manifest.check_unchanged(job.prepare_models(manifest.search.auxiliaries).pins, folder.path)
        folder.write_manifest(with_models(manifest, job))
        return run_search(job, folder)
