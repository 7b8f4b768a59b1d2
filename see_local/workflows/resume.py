"""Finishes a run that was stopped, by replaying its journal."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from see_local.core.errors import InputError
from see_local.core.events import Emit
from see_local.core.settings import OWN_METRIC, DataSettings, ModelSettings
from see_local.runs.folder import RESULT, RunFolder
from see_local.runs.manifest import search_pins
from see_local.scoring.metrics.own_function import with_function
from see_local.workflows.execution import execute, with_launch
from see_local.workflows.launching import launch_for
from see_local.workflows.tasks import with_steps


def resume(run_dir: Path, changes: ModelSettings, data: DataSettings, emit: Emit) -> dict[str, Any]:
    """`changes` has settings that don't alter replies, and `data` may say where the user's code is now."""
    folder = RunFolder.existing(run_dir)
    if folder.has(RESULT):
        return folder.result()
    with folder.locked():
        manifest, task = folder.manifest(), folder.task()
        manifest.check_unchanged(search_pins(task), folder.path)
        if data.metric:
            if not (OWN_METRIC.fullmatch(task.metric) and OWN_METRIC.fullmatch(data.metric)):
                raise InputError(f"The run's metric, {task.metric}, can't be changed. Leave out --metric.")
            options = task.options.edit(function=data.function, function_file=None)
            task = replace(task, metric=data.metric, options=options)
        model, task = manifest.model.under(changes), with_steps(task, data.functions)
        task, launch = launch_for(with_function(task), model, emit, manifest.search.auxiliaries)
        manifest.check_unchanged(launch.pins, folder.path)
        folder.write_manifest(manifest := with_launch(manifest, task, launch))
        return execute(folder, manifest, task, launch, emit)
