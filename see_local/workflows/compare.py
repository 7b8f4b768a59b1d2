"""Scores two runs, exports or prompt files on the same rows, none of which either was searched on."""

from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from see_local.core.errors import InputError
from see_local.core.events import Activity, Emit, Event, Note
from see_local.core.settings import DataSettings, ModelSettings
from see_local.core.task import Row, Source
from see_local.data.new_rows import renamed
from see_local.scoring.stats import paired_gain
from see_local.workflows.entrants import Entrant
from see_local.workflows.launching import launch_for, started
from see_local.workflows.scoring import Scored, row_record


class Side(NamedTuple):
    path: Path
    which: str
    model: ModelSettings


def compare(
    sides: tuple[Side, Side], source: Source | None, data: DataSettings, limit: int | None, emit: Emit
) -> dict[str, Any]:
    a, b = (
        Entrant.of_run(path, source, data, model, which, _naming(letter, emit), f"--prompt-{letter.lower()}")
        for letter, (path, which, model) in zip("AB", sides, strict=True)
    )
    a, b = _on_one_footing(a, b, emit)
    pairs = _paired_rows(a, b, source is not None)
    unseen = [(one, other) for one, other in pairs if not (a.is_seen(one) or b.is_seen(other))]
    if not unseen:
        raise InputError(
            f"All {len(pairs):,} rows were searched on by one of the two. Name a TASK with new rows."
        )
    if left_out := len(pairs) - len(unseen):
        emit(Note(f"{left_out:,} of the {len(pairs):,} rows are left out, since a search has seen them."))
    before, after = _scored([a.on([row for row, _ in unseen]), b.on([row for _, row in unseen])], limit, emit)
    gain = paired_gain(before.statistics, after.statistics, after.evaluator.metric)

    def changed(sign: int) -> list[dict[str, Any]]:
        cells = ((other, before.cell(one), after.cell(other)) for one, other in unseen)
        return [
            row_record(row) | {"a": old.prediction.answer, "b": new.prediction.answer}
            for row, old, new in cells
            if sign * (new.score - old.score) > 0
        ]

    return {
        "a": {"name": str(a.folder and a.folder.path), "seconds": before.seconds, **before.record()},
        "b": {"name": str(b.folder and b.folder.path), "seconds": after.seconds, **after.record()},
        "gain": asdict(gain),
        "verdict": gain.verdict,
        "rows": len(unseen),
        "left_out": left_out,
        "fixed": changed(1),
        "broken": changed(-1),
    }


def _naming(letter: str, emit: Emit) -> Emit:
    """Says which of the two a note or an activity is about."""

    def named(event: Event) -> None:
        if isinstance(event, Note):
            event = replace(event, text=f"{letter}: {event.text}")
        if isinstance(event, Activity) and event.label:
            event = replace(event, label=f"{letter}: {event.label}")
        emit(event)

    return named


def _on_one_footing(a: Entrant, b: Entrant, emit: Emit) -> tuple[Entrant, Entrant]:
    """Both get the metric of B, or of A if only that is a run. A prompt file gets the other's model."""

    def is_run(entrant: Entrant) -> bool:
        return bool(entrant.task.dev)

    leader = a if is_run(a) and not is_run(b) else b
    metric, own = leader.task.metric, leader.task.options
    if len({a.task.metric, b.task.metric} - {""}) > 1:
        emit(
            Note(f"The two have different metrics, so both are scored with {metric}. --metric picks another.")
        )

    def aligned(entrant: Entrant, other: Entrant) -> Entrant:
        names = ("rubric", "judge", "function", "function_file")
        options = entrant.task.options.edit(**{name: getattr(own, name) for name in names})
        task = replace(entrant.task, metric=metric, options=options)
        if not (task.train or (entrant.folder and entrant.folder.manifest().grading)):
            task = replace(task, train=other.task.train + other.task.dev)  # They show a prompt file's labels.
        has_model = entrant.model.model or entrant.model.is_served
        return replace(entrant, task=task, model=entrant.model if has_model else other.model)

    return aligned(a, b), aligned(b, a)


def _paired_rows(a: Entrant, b: Entrant, is_named: bool) -> list[tuple[Row, Row]]:
    """Each row as A reads it and as B does. With no task named, they are the runs' own test rows."""
    if is_named:
        others = {row.source: row for row in b.task.test}
        return [(row, others[row.source]) for row in a.task.test if row.source in others]
    if not (rows := {row.input_key: row for row in a.task.test + b.task.test}.values()):
        raise InputError("Neither has test rows of its own. Name a TASK with labelled rows.")
    columns = a.columns.inputs or b.columns.inputs, b.columns.inputs or a.columns.inputs
    return [(renamed(row, columns[0]), renamed(row, columns[1])) for row in rows]


def _scored(entrants: list[Entrant], limit: int | None, emit: Emit) -> list[Scored]:
    """A model that both use is loaded once. A repeated prompt is then cached whole, so it is timed once."""
    scored, loaded = list[Scored](), None
    with ExitStack() as stack:
        for letter, entrant in zip("AB", entrants, strict=True):
            task, launch = launch_for(entrant.task, entrant.model, emit)
            if not (is_loaded := launch.settings == loaded):
                stack.close()
                engine, loaded = stack.enter_context(started(launch, emit)), launch.settings
            own = Scored(replace(entrant, task=task), launch.settings, engine, limit, _naming(letter, emit))
            if is_loaded and own.program == scored[0].program:
                emit(Note("A and B are the same prompt on the same model.", warning=True))
                own.seconds = scored[0].seconds
            scored.append(own)
    return scored
