"""Starts a search in a new run folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from see_local.core.errors import InputError, ServerError
from see_local.core.events import Emit, Note, RunOpened
from see_local.core.settings import DataSettings, ModelSettings, SearchSettings
from see_local.core.task import Source, Task
from see_local.data.dataset import Dataset
from see_local.engines.launch.base import Launch
from see_local.models.resolving import stored_name
from see_local.runs.folder import RunFolder
from see_local.runs.manifest import Manifest, hash_files, search_pins
from see_local.scoring import checks
from see_local.scoring.metrics.own_function import with_function
from see_local.scoring.requirements import refuse_unscorable
from see_local.search.methods import method_for, method_for_task
from see_local.search.recipe import Method
from see_local.workflows.banks import plan_bank
from see_local.workflows.execution import execute, with_launch
from see_local.workflows.inheriting import earlier_prompts
from see_local.workflows.launching import launch_for
from see_local.workflows.tasks import dataset_of, task_of, too_few, with_steps

FEWEST_SECONDS, FEWEST_TOKENS = 5, 1000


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
    checked_method(search)
    model = model.edit(embedder=stored_name(model.embedder)) if model.embedder else model
    dataset = dataset_of(source, data, emit)
    task, findings = checked_task(dataset, emit)
    method_for_task(search, task)
    task = with_function(task)
    earlier = earlier_prompts(RunFolder.existing(from_run), task) if from_run else []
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
        earlier_prompts=earlier,
        model=model,
        search=_with_stored_names(search),
        data_files=hash_files(dataset.files),
        pins=search_pins(task),
        findings=findings,
        bank=plan_bank(task, search.adaptive, model, emit),
    )
    try:
        if launch is None:
            task, launch = launch_for(task, model, emit, manifest.search.auxiliaries)
    except ServerError:
        with _begun(folder, manifest, task):  # So that it can be resumed once the server answers.
            emit(RunOpened(folder.path))
        raise
    with _begun(folder, manifest := with_launch(manifest, task, launch), task):
        try:
            return execute(folder, manifest, task, launch, emit)
        except InputError:
            if not folder.journal.exists():
                folder.abandon()
            raise


def checked_method(search: SearchSettings) -> Method:
    if (search.max_time or FEWEST_SECONDS) < FEWEST_SECONDS or 0 < (search.max_tokens or 0) < FEWEST_TOKENS:
        raise InputError(
            f"That budget can't compare any prompts. The least is --max-time {FEWEST_SECONDS}s or "
            f"--max-tokens {FEWEST_TOKENS}, and a useful search needs far more: try --max-time 2m."
        )
    return method_for(search)


def checked_task(dataset: Dataset, emit: Emit) -> tuple[Task, tuple[str, ...]]:
    task = task_of(dataset, emit)
    if obstacle := too_few(task):
        raise InputError(obstacle)
    refuse_unscorable(task := with_steps(task, dataset.settings.functions))
    findings = tuple(finding.message for finding in checks.findings(task))
    for message in findings:
        emit(Note(message, warning=True))
    emit(Note(checks.power(task)))
    return task, findings


@contextmanager
def _begun(folder: RunFolder, manifest: Manifest, task: Task) -> Iterator[None]:
    with folder.locked():
        folder.check_free()  # Another run may have used the folder during a download.
        folder.begin(manifest, task)
        yield


def _with_stored_names(search: SearchSettings) -> SearchSettings:
    ape = search.ape.edit(resampler=search.ape.resampler and stored_name(search.ape.resampler))
    return search.edit(proposers=tuple(map(stored_name, search.proposers)), ape=ape)
