"""Finishes a run that was stopped, by replaying its journal."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from see_local.core.events import Emit, Note
from see_local.core.settings import OWN_METRIC, DataSettings, ModelSettings
from see_local.data.families import outside
from see_local.engines import Diverged, Journal
from see_local.job.job import Run
from see_local.job.searching import run_search, with_models
from see_local.program import InputError
from see_local.runs.folder import RESULT, VERDICT, RunFolder, resolved
from see_local.runs.manifest import row_pins
from see_local.scoring import with_function


def resume(run_dir: Path, changes: ModelSettings, data: DataSettings, emit: Emit) -> dict[str, Any]:
    """`changes` has settings that don't alter replies, and `data` names the user's code."""
    folder = RunFolder.existing(resolved(run_dir, is_finished=False))
    if folder.has(RESULT):
        return folder.result()
    with folder.locked():
        manifest, job = folder.manifest(), Run(folder.path, changes, emit)
        manifest.check_unchanged(row_pins(task := job.task), folder.path)
        if data.metric:
            if not (OWN_METRIC.fullmatch(task.metric) and OWN_METRIC.fullmatch(data.metric)):
                raise InputError(f"The run's metric, {task.metric}, can't be changed. Leave out --metric.")
            job.task = replace(task, metric=data.metric, options=task.options.edit(function=data.function))
        leaked = len(task.test) - len(outside(task.train + task.dev, task.test))
        if leaked and leaked == len(task.test):
            raise InputError("Every test row is a near copy of a searched one. Run `optimize` on one file.")
        if leaked:
            finding = f"{leaked:,} test rows are left out, as near copies of rows that are searched on."
            manifest = manifest.edit(findings=(*manifest.findings, finding))
        job.load_code(data)
        job.task = with_function(job.task, data.metric)
        job.model, job.folder = manifest.model.under(changes), folder
        manifest.check_unchanged(job.prepare_models(manifest.search.auxiliaries).pins, folder.path)
        folder.write_manifest(with_models(manifest, job))
        with suppress(Diverged):
            return run_search(job, folder)
        emit(Note("The search has changed, so it starts again from the run's best prompts and its replies."))
        manifest, leaders = folder.manifest(), job.leaders()
        starts = [{name: prompt.to_json() for name, prompt in each.prompts.items()} for each in leaders]
        tries = manifest.tries + folder.has(VERDICT)  # The test rows have judged its earlier winner.
        folder.write_manifest(manifest.edit(earlier_prompts=starts + manifest.earlier_prompts, tries=tries))
        (folder.path / VERDICT).unlink(missing_ok=True)
        with Journal.opened(folder.journal) as journal:
            journal.forget("batches")
        return run_search(job, folder)
