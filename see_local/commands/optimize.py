"""Starts a search in a new run folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from see_local.core.events import Emit, RunOpened
from see_local.core.files import write_whole
from see_local.core.settings import DataSettings, ModelSettings, SearchSettings
from see_local.core.task import Source, Task
from see_local.engines.launch.base import Launch
from see_local.job.indexing import Indexer
from see_local.job.inputs import read_inputs
from see_local.job.searching import run_search, with_models
from see_local.job.unlabelled import ranked_for_labelling, read_unlabelled, rows_for_a_model
from see_local.models.resolving import stored_name
from see_local.program import InputError, ServerError
from see_local.runs.folder import TO_LABEL, RunFolder
from see_local.runs.manifest import Manifest, hash_files, search_pins
from see_local.scoring.metrics.own_function import with_function


def optimize(
    source: Source | None,
    data: DataSettings,
    model: ModelSettings,
    search: SearchSettings,
    run_dir: Path | None,
    from_run: Path | None,
    emit: Emit,
    launch: Launch | None = None,
) -> dict[str, Any]:
    """Search for a better prompt, test it, and return `result.json`. A `launch` overrides `model`."""
    job, dataset, findings, search, earlier = read_inputs(source, data, model, search, from_run, emit)
    job.model = job.model.edit(embedder=stored_name(job.model.embedder)) if job.model.embedder else job.model
    job.task = task = with_function(job.task)
    job.launch, unlabelled = launch, read_unlabelled(dataset, task, emit)
    job.folder = folder = RunFolder.for_new_run(run_dir, task.name)
    folder.check_free()
    job.indexer = (
        None if task.is_cross_validated else Indexer.for_task(task, search.adaptive, job.model, emit)
    )
    manifest = Manifest(
        version=version("see-local"),
        task=task.name,
        metric=task.metric,
        options=task.options,
        instruction=task.instruction,
        columns=dataset.columns,
        steps=task.steps,
        earlier_prompts=earlier.prompts(task) if earlier else [],
        baseline=earlier.baseline(task, search.adaptive, emit) if earlier else None,
        created=datetime.now().astimezone(),
        encoding=dataset.settings.encoding,
        sheet=dataset.settings.sheet,
        unlabelled_rows=len(unlabelled),
        model=job.model,
        search=_with_stored_names(search),
        data_files=hash_files(dataset.files),
        pins=search_pins(task),
        findings=findings,
        bank=job.indexer.facts if job.indexer else None,
    )
    to_label = ranked_for_labelling(unlabelled, job)
    if search.proposers and not task.steps:
        job.task = replace(task, unlabelled=rows_for_a_model(unlabelled, search.seed))
    try:
        job.prepare_models(manifest.search.auxiliaries)
    except ServerError:
        with _begun(
            folder, manifest, job.task, to_label
        ):  # So that it can be resumed once the server answers.
            emit(RunOpened(folder.path))
        raise
    with _begun(folder, with_models(manifest, job), job.task, to_label):
        try:
            return run_search(job, folder)
        except InputError:
            if not folder.journal.exists():
                folder.abandon()
            raise


@contextmanager
def _begun(folder: RunFolder, manifest: Manifest, task: Task, to_label: str) -> Iterator[None]:
    with folder.locked():
        folder.check_free()  # Another run may have used the folder during a download.
        folder.begin(manifest, task)
        if to_label:
            write_whole(folder.path / TO_LABEL, to_label)
        yield


def _with_stored_names(search: SearchSettings) -> SearchSettings:
    ape = search.ape.edit(resampler=search.ape.resampler and stored_name(search.ape.resampler))
    return search.edit(proposers=tuple(map(stored_name, search.proposers)), ape=ape)
