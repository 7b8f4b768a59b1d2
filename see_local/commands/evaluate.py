"""Scores a run, an export or an instruction, and says whether it passes the user's gate."""

from pathlib import Path
from typing import Any

from see_local.apps.running import with_code
from see_local.core.events import Emit, Note
from see_local.core.files import write_whole
from see_local.core.settings import DataSettings, EvalSettings, ModelSettings
from see_local.core.task import Source, starting_program
from see_local.data.writers import Labelled, Writer
from see_local.job.entries import Entry, Scored, open_entry
from see_local.job.job import Job, started
from see_local.job.tasks import dataset_of, must_pass_rows, task_of
from see_local.program import UNSPLIT, Decoding, InputError, Prompt, Record, Row
from see_local.program.rows.records import Number
from see_local.runs.outputs import ELSEWHERE, check_output
from see_local.scoring import checks

SEEN = "are in the run's train or dev rows, or are the same as such a row"


def evaluate(
    run: Path | None,
    source: Source | None,
    flags: DataSettings,
    model: ModelSettings,
    which: str,
    settings: EvalSettings,
    emit: Emit,
) -> dict[str, Any]:
    """Score a run's program, or else the instruction in `flags`."""
    if output := settings.output:
        check_output(output)
        if output.exists():
            raise InputError(f"{output} exists. {ELSEWHERE}")
    if run:
        (entry := open_entry(run, which, model, emit)).give_rows(source, flags)
    else:
        entry = _of_instruction(source, flags, model, emit)
    job = entry.job
    if not (total := len(job.task.test)):
        raise InputError(f"{run} has no test rows of its own. Name a TASK with labelled rows to score.")
    if not (rows := entry.unseen(job.task.test)):
        raise InputError(f"All {total:,} rows {SEEN}. Give rows that the search has not seen.")
    if len(rows) < total:
        emit(Note(f"{total - len(rows):,} of these {total:,} rows {SEEN}, and are left out."))
    entry.make_ready(rows, flags)
    must_pass = must_pass_rows(flags, job.columns, job.task.metric)
    for finding in checks.unseen_labels(job.task) if job.task.train else ():
        emit(Note(finding.message, warning=True))
    with started(job.prepare_models(), emit) as model_alone, with_code(model_alone, job.task) as engine:
        scored = Scored(entry, engine, settings.max_output_tokens)
        record = scored.record(must_pass, settings.fail_under)
        if output:
            _write_rows(scored, list(dict.fromkeys(job.task.test + must_pass)), output)
    return record


def _of_instruction(source: Source | None, data: DataSettings, model: ModelSettings, emit: Emit) -> Entry:
    dataset = dataset_of(source, data, emit)
    task = task_of(dataset, emit)
    if not (task.test and task.train):
        raise InputError(f"{task.name} has too few rows to split. Add some, or give train and test files.")
    if UNSPLIT in dataset.parts:
        scored = f"Only the {len(task.test):,} test rows of the {len(task.rows):,} are scored"
        emit(Note(f"{scored}, as `optimize` would score them. An export is scored on every row."))
    program = starting_program(task, Prompt.written(task.instruction), Decoding())
    for finding in checks.leaks(task):
        emit(Note(finding.message, warning=True))
    (job := Job(task, dataset.columns, model, emit)).load_code(dataset.settings)
    return Entry(Path(), job, program, has_decoding=False)


def _write_rows(scored: Scored, rows: list[Row], path: Path) -> None:
    scored.evaluator.explain(scored.program, rows)
    batch = []
    for row in rows:
        cell = scored.cells[row]
        own = {"answer": row.answer, "score": Number(f"{cell.score:g}"), "feedback": cell.grade.feedback}
        own |= {"source": row.source} | ({"id": row.id} if rows[0].id else {})
        inputs = {f"input.{name}" if name in own else name: text for name, text in row.inputs}
        batch.append(Labelled(Record(row.source, inputs | own), cell.prediction.answer, cell.status))
    writer = Writer(path.suffix.lower(), list(batch[0].record.cells))
    write_whole(path, writer.text(batch, is_first=True)[0] + writer.ending)
