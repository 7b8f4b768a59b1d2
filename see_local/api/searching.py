"""Starts a search, plans one, or finishes one that was stopped."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from see_local.api.launching import launch_for, updated
from see_local.data.dataset import Dataset, read_dataset
from see_local.data.loading import task_of, too_few
from see_local.engines.launch import Launch
from see_local.engines.loading import survey
from see_local.engines.registry import lasting_name
from see_local.errors import InputError, ServerError
from see_local.events import Emit, Note, RunOpened, ignore
from see_local.prompt import Prompt
from see_local.runs.execution import execute
from see_local.runs.folder import RESULT, RunFolder
from see_local.runs.manifest import Manifest, hash_files, search_pins
from see_local.runs.records import plan_record
from see_local.scoring import checks
from see_local.scoring.metrics.own_function import with_function
from see_local.scoring.requirements import refuse_unscorable
from see_local.search.forecast import Forecast
from see_local.search.state import Cast
from see_local.search.templates import check_proposers
from see_local.settings import OWN_METRIC, DataSettings, ModelSettings, SearchSettings
from see_local.task import Source, Task

FEWEST_SECONDS, FEWEST_TOKENS = 5, 1000


def optimize(
    source: Source | None,
    data: DataSettings,
    model: ModelSettings,
    search: SearchSettings,
    *,
    run_dir: Path | None = None,
    from_run: Path | None = None,
    launch: Launch | None = None,
    emit: Emit = ignore,
) -> dict[str, Any]:
    """Search for a better prompt, test it, and return `result.json`. A `launch` stands in for `model`."""
    _check_budget(search)
    dataset = read_dataset(source, data, emit)
    task, findings = _checked(dataset, emit)
    task = with_function(task)
    earlier = _earlier_prompts(RunFolder.existing(from_run), task) if from_run else []
    folder = RunFolder.for_new_run(run_dir, task.name)
    folder.check_free()
    search = _with_lasting_names(search)
    manifest = Manifest(
        version=version("see-local"),
        task=task.name,
        metric=task.metric,
        options=task.options,
        instruction=task.instruction,
        columns=dataset.columns,
        earlier_prompts=[prompt.to_json() for prompt in earlier],
        model=model,
        search=search,
        data_files=hash_files(dataset.files),
        pins=search_pins(task),
        findings=findings,
    )
    try:
        if launch is None:
            task, launch = launch_for(task, model, emit, search.writers)
    except ServerError:
        with _begun(folder, manifest, task):  # So that it can be resumed once the server answers.
            emit(RunOpened(folder.path))
        raise
    with _begun(folder, _launched(manifest, task, launch), task):
        try:
            return _run(folder, task, launch, emit)
        except InputError:
            if not folder.journal.exists():
                folder.abandon()
            raise


def dry_run(
    source: str | None,
    data: DataSettings,
    model: ModelSettings,
    search: SearchSettings,
    *,
    emit: Emit = ignore,
) -> dict[str, Any]:
    """The plan that `optimize` would follow, and the calls and tokens to expect."""
    _check_budget(search)
    task, _ = _checked(read_dataset(source, data, emit), emit)
    model, ruler = survey(model, emit, search.writers)
    return plan_record(task, model, search, Forecast(task, search, ruler))


def resume(
    run_dir: Path,
    changes: ModelSettings | None = None,
    data: DataSettings | None = None,
    *,
    emit: Emit = ignore,
) -> dict[str, Any]:
    """Finish a run by replaying its journal.

    `changes` may hold settings that don't alter replies, and `data` may say where the user's metric is now.
    """
    folder = RunFolder.existing(run_dir)
    manifest = folder.manifest()
    if folder.has(RESULT):
        return folder.result()
    with folder.locked():
        task = folder.task()
        manifest.check_unchanged(search_pins(task), run_dir)
        if data and data.metric:
            if not (OWN_METRIC.fullmatch(task.metric) and OWN_METRIC.fullmatch(data.metric)):
                raise InputError(
                    f"The run's metric is {task.metric}, and can't be changed. Leave out --metric."
                )
            options = task.options.model_copy(update={"function": data.function, "function_file": None})
            task = replace(task, metric=data.metric, options=options)
        model = updated(manifest.model, changes)
        task, launch = launch_for(with_function(task), model, emit, manifest.search.writers)
        manifest.check_unchanged(launch.pins, run_dir)
        folder.write_manifest(_launched(manifest, task, launch))
        return _run(folder, task, launch, emit)


def _checked(dataset: Dataset, emit: Emit) -> tuple[Task, tuple[str, ...]]:
    task = task_of(dataset, emit)
    if obstacle := too_few(task):
        raise InputError(obstacle)
    refuse_unscorable(task)
    findings = tuple(finding.message for finding in checks.findings(task))
    for message in findings:
        emit(Note(message, warning=True))
    emit(Note(checks.power(task)))
    return task, findings


def _launched(manifest: Manifest, task: Task, launch: Launch) -> Manifest:
    check_proposers(manifest.search, *Cast.of(manifest.search, launch.proposers, context=0))
    options = manifest.options.model_copy(update={"judge": task.options.judge})
    return manifest.model_copy(
        update={"model": launch.settings, "pins": manifest.pins | launch.pins, "options": options}
    )


@contextmanager
def _begun(folder: RunFolder, manifest: Manifest, task: Task) -> Iterator[None]:
    with folder.locked():
        folder.check_free()  # Another run may have come and gone during a download.
        folder.begin(manifest, task)
        yield


def _run(folder: RunFolder, task: Task, launch: Launch, emit: Emit) -> dict[str, Any]:
    emit(RunOpened(folder.path))
    with launch.start(folder.log, emit) as engine:
        return execute(
            folder, task, engine, launch.proposers, emit, lambda: time.monotonic() - engine.idle_seconds
        )


def _check_budget(search: SearchSettings) -> None:
    if (search.max_time or FEWEST_SECONDS) < FEWEST_SECONDS or (
        search.max_tokens or FEWEST_TOKENS
    ) < FEWEST_TOKENS:
        raise InputError(
            f"That budget can't compare any prompts. The least is --max-time {FEWEST_SECONDS}s or "
            f"--max-tokens {FEWEST_TOKENS}, and a useful search needs far more: try --max-time 2m."
        )


def _with_lasting_names(search: SearchSettings) -> SearchSettings:
    resampler = search.ape.resampler and lasting_name(search.ape.resampler)
    ape = search.ape.model_copy(update={"resampler": resampler})
    return search.model_copy(update={"proposers": tuple(map(lasting_name, search.proposers)), "ape": ape})


def _earlier_prompts(folder: RunFolder, task: Task) -> list[Prompt]:
    """An earlier run's leaders, less any example that is no longer a train row: it may now be a test row."""
    train, start = set(task.train), Prompt.written(task.instruction)

    def adapted(prompt: Prompt) -> Prompt:
        instruction = (prompt if prompt.kept == start.kept else start.reworded(prompt.wording)).instruction
        examples = tuple(example for example in prompt.examples if example in train)
        return replace(prompt, instruction=instruction, examples=examples, frame=start.frame, kept=start.kept)

    return list(map(adapted, folder.leaders() or [folder.prompt()]))
