"""Scores a run, an export or an instruction, and says whether it passes the user's gate."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from see_local.core.errors import InputError
from see_local.core.events import Emit, Note
from see_local.core.files import write_whole
from see_local.core.settings import DataSettings, EvalSettings, ModelSettings
from see_local.core.task import Row, Source
from see_local.data.new_rows import held_out
from see_local.data.records import Number, Record
from see_local.data.writers import Labelled, Writer
from see_local.runs.outputs import ELSEWHERE, check_output
from see_local.scoring import checks
from see_local.workflows.entrants import Entrant
from see_local.workflows.launching import launch_for, started
from see_local.workflows.scoring import Scored
from see_local.workflows.tasks import must_pass_rows


def evaluate(
    run: Path | None,
    source: Source | None,
    data: DataSettings,
    model: ModelSettings,
    which: str,
    settings: EvalSettings,
    emit: Emit,
) -> dict[str, Any]:
    """Score a run's program, or else the instruction in `data`."""
    if output := settings.output:
        check_output(output)
        if output.exists():
            raise InputError(f"{output} exists. {ELSEWHERE}")
    entrant = (
        Entrant.of_run(run, source, data, model, which, emit)
        if run
        else Entrant.of_instruction(source, data, model, emit)
    )
    rows = list(entrant.task.test)
    if not rows:
        raise InputError(f"{run} has no test rows of its own. Name a TASK with labelled rows to score.")
    entrant = entrant.on(rows if source is None else held_out(rows, entrant.is_seen, entrant.is_split, emit))
    must_pass = must_pass_rows(data, entrant.columns, entrant.task.metric)
    for finding in checks.unseen_labels(entrant.task) if entrant.task.train else ():
        emit(Note(finding.message, warning=True))
    task, launch = launch_for(entrant.task, entrant.model, emit)
    with started(launch, emit) as engine:
        scored = Scored(
            replace(entrant, task=task), launch.settings, engine, settings.max_output_tokens, emit
        )
        record = scored.record(must_pass, settings.fail_under)
        if output:
            _write_rows(scored, list(dict.fromkeys(task.test + must_pass)), output)
    return record


def _write_rows(scored: Scored, rows: list[Row], path: Path) -> None:
    def labelled(row: Row) -> Labelled:
        cell = scored.cell(row)
        own = {"answer": row.answer, "score": Number(f"{cell.score:g}"), "feedback": cell.grade.feedback}
        own |= {"source": row.source} | ({"id": row.id} if any(each.id for each in rows[:1]) else {})
        inputs = {f"input.{name}" if name in own else name: text for name, text in row.inputs}
        return Labelled(Record(row.source, inputs | own), cell.prediction.answer, cell.status)

    scored.evaluator.explain(scored.program, rows)
    batch = list(map(labelled, rows))
    writer = Writer(path.suffix.lower(), list(batch[0].record.cells))
    write_whole(path, writer.text(batch, is_first=True)[0] + writer.ending)
