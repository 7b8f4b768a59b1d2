"""Starts a search in a new run folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from see_local.core.errors import InputError, ServerError
from see_local.core.events import Emit, RunOpened
from see_local.core.files import write_whole
from see_local.core.settings import DataSettings, ModelSettings, SearchSettings
from see_local.core.task import Source, Task
from see_local.engines.launch.base import Launch
from see_local.models.resolving import stored_name
from see_local.runs.folder import TO_LABEL, RunFolder
from see_local.runs.manifest import Manifest, hash_files, search_pins
from see_local.scoring.metrics.own_function import with_function
from see_local.workflows.banks import plan_bank
from see_local.workflows.execution import execute, with_launch
from see_local.workflows.inputs import read_inputs
from see_local.workflows.launching import launch_for
from see_local.workflows.unlabelled import ranked_for_labelling, read_unlabelled, rows_for_a_model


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
    dataset, task, findings, model, search, earlier = read_inputs(source, data, model, search, from_run, emit)
    model = model.edit(embedder=stored_name(model.embedder)) if model.embedder else model
    task, unlabelled = with_function(task), read_unlabelled(dataset, task, emit)
    folder = RunFolder.for_new_run(run_dir, task.name)
    folder.check_free()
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
        model=model,
        search=_with_stored_names(search),
        data_files=hash_files(dataset.files),
        pins=search_pins(task),
        findings=findings,
        bank=None if task.is_cross_validated else plan_bank(task, search.adaptive, model, emit),
    )
    to_label = ranked_for_labelling(unlabelled, task, dataset.columns, model, emit)
    if search.proposers and not task.steps:
        task = replace(task, unlabelled=rows_for_a_model(unlabelled, search.seed))
    try:
        if launch is None:
            task, launch = launch_for(task, model, emit, manifest.search.auxiliaries)
    except ServerError:
        with _begun(folder, manifest, task, to_label):  # So that it can be resumed once the server answers.
            emit(RunOpened(folder.path))
        raise
    with _begun(folder, manifest := with_launch(manifest, task, launch), task, to_label):
        try:
            return execute(folder, manifest, task, launch, emit)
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
