"""Ranks a task's labels by how likely they are to be wrong. It changes nothing."""

import re
from dataclasses import replace
from typing import Any

from see_local.core.errors import InputError
from see_local.core.events import Emit
from see_local.core.settings import DataSettings, ModelSettings
from see_local.core.task import Row, Source
from see_local.scoring.grading import labels_of, tags_of
from see_local.scoring.suspects import Suspect, mixed_pairs, suspects
from see_local.workflows import banks
from see_local.workflows.scoring import row_record
from see_local.workflows.tasks import dataset_of, task_of


def audit(source: Source | None, data: DataSettings, model: ModelSettings, emit: Emit) -> dict[str, Any]:
    dataset = dataset_of(source, data, emit)
    task = replace(task_of(dataset, emit), train=tuple(dataset.rows), dev=(), test=())
    if len(labels_of(task) or tags_of(task)) < 2:
        raise InputError(
            "`audit` is for labels or tags that recur, and these answers are neither. If they are labels, "
            "pass --constraint labels. Otherwise `eval --output FILE` shows where a model disagrees."
        )
    facts = banks.plan_index([row.text for row in task.train], True, model, emit)
    bank, _ = banks.new_bank(task, True, banks.load_embedder(facts, model, emit), emit)
    return {
        "task": task.name,
        "rows": len(task.train),
        "embedder": facts.embedder,
        "suspects": list(map(_suspect_record, suspects(bank))),
        "mixed_pairs": [pair._asdict() | {"labels": list(pair.labels)} for pair in mixed_pairs(bank)],
    }


def _suspect_record(suspect: Suspect) -> dict[str, Any]:
    own = {"suggestion": suspect.suggestion, "doubt": suspect.doubt, "is_strong": suspect.is_strong}
    return row_record(suspect.row) | _place(suspect.row) | own


def _place(row: Row) -> dict[str, Any]:
    """The number is of a line, a row or an item, as the row's source says."""
    found = re.fullmatch(r"(.*?),? (?:line|row|item) (\d+)", row.source)
    return {"file": found[1], "place": int(found[2])} if found else {"file": row.source, "place": None}
