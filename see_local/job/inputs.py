"""Reads and checks all that a search starts from. A run and its dry run share this."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from see_local.core.events import Emit, Note
from see_local.core.settings import DataSettings, ModelSettings, SearchSettings
from see_local.core.task import Source, Task
from see_local.data.dataset import Dataset
from see_local.job.inheriting import Inheritance
from see_local.job.job import Job
from see_local.job.tasks import dataset_of, must_pass_rows, task_of, too_few
from see_local.program import InputError
from see_local.program.rows.records import UNSPLIT
from see_local.scoring import checks
from see_local.scoring.checks import refuse_unscorable
from see_local.search.methods import method_for, method_for_task

FEWEST_SECONDS, FEWEST_TOKENS = 5, 1000
FEW_TEST_ROWS = 20


class Inputs(NamedTuple):
    job: Job
    dataset: Dataset
    findings: tuple[str, ...]
    search: SearchSettings
    earlier: Inheritance | None


def read_inputs(
    source: Source | None,
    data: DataSettings,
    model: ModelSettings,
    search: SearchSettings,
    from_run: Path | None,
    emit: Emit,
) -> Inputs:
    earlier = Inheritance(Job.of_run(from_run, model, emit), data) if from_run else None
    if earlier:
        model, search = earlier.model(model), earlier.search(search)
    _check_search(search)
    dataset = earlier.dataset(source, emit) if earlier else dataset_of(source, data, emit)
    task = task_of(dataset, emit, earlier.task if earlier else None, to_search=True)
    if obstacle := too_few(task):
        raise InputError(obstacle)
    job = Job(_with_must_pass(task, dataset, earlier, emit), dataset.columns, model, emit)
    job.load_functions(dataset.settings.functions)
    refuse_unscorable(task := job.task)
    method_for_task(search, task)
    findings = (
        *(each.message for each in checks.findings(task)),
        *(earlier.findings(task) if earlier else ()),
    )
    for message in findings:
        emit(Note(message, warning=True))
    emit(Note(checks.power(task)))
    if 0 < len(task.test) < FEW_TEST_ROWS and UNSPLIT in dataset.parts and not search.adaptive:
        emit(Note(f"--cross-validate would search on all {len(task.rows)} rows, and score them all."))
    return Inputs(job, dataset, findings, search, earlier)


def _check_search(search: SearchSettings) -> None:
    if (search.max_time or FEWEST_SECONDS) < FEWEST_SECONDS or 0 < (search.max_tokens or 0) < FEWEST_TOKENS:
        raise InputError(
            f"That budget can't compare any prompts. The least is --max-time {FEWEST_SECONDS}s or "
            f"--max-tokens {FEWEST_TOKENS}, and a useful search needs far more: try --max-time 2m."
        )
    method_for(search)


def _with_must_pass(task: Task, dataset: Dataset, earlier: Inheritance | None, emit: Emit) -> Task:
    """They steer the search, so none of them can be a test row."""
    rows = must_pass_rows(dataset.settings, dataset.columns, task.metric)
    if not rows and earlier and earlier.is_same_task(task):
        rows = earlier.task.must_pass
    keys = {row.input_key for row in rows}
    test = tuple(row for row in task.test if row.input_key not in keys)
    if task.test and not test:
        raise InputError(
            "Every test row is a must-pass row too. Give --must-pass only the few that matter most."
        )
    if len(test) < len(task.test):
        emit(Note(f"Must-pass rows are left out of the test rows: {len(task.test) - len(test):,} in all."))
    return replace(task, must_pass=rows, test=test)
