"""Exports of labelling tools: where their answer is, and which rows they mark as having none."""

import re
from collections import Counter
from collections.abc import Callable

from see_local.core.events import Emit, Note
from see_local.data.table import VERDICTS, Table
from see_local.program import InputError, Record
from see_local.program.prompts.markup import plain
from see_local.program.rows.records import Parts, cell_text

NO_CLASS = "-1"  # In Hugging Face data sets.


def _is_prodigy(table: Table) -> bool:
    """Its `answer` is the annotator's verdict on the row, and `accept` has the options that they chose."""
    return (
        "answer" in table.names
        and not {"accept", "label", "spans", "_task_hash"}.isdisjoint(table.names)
        and table.values("answer") <= VERDICTS
    )


def answer_in_export(table: Table) -> str | None:
    """The answer column, if the tool decides it. An export whose answers are nested too deep is refused."""
    first = table.records[0]
    if isinstance(first.cells.get("data"), dict) and isinstance(first.cells.get("annotations"), list):
        raise InputError(
            f"{table.file} is Label Studio's full JSON export. Export the project as JSON-MIN or CSV, "
            "or pass a path such as --answer-column annotations.0.result.0.value.choices."
        )
    if isinstance(first.cells.get("vars"), dict) and isinstance(first.cells.get("assert"), list):
        raise InputError(
            f"{table.file} holds promptfoo tests, whose assertions are not run. If each row's first "
            "assertion holds its right answer, pass --answer-column assert.0.value, "
            "and choose a --metric to match."
        )
    if not _is_prodigy(table):
        return None
    if "spans" in table.names and "accept" not in table.names:
        raise InputError(
            f"{table.file} holds Prodigy spans, which are positions in the text. "
            "Add a column that lists the text of each span, and name it with --answer-column."
        )
    return "accept" if "accept" in table.names else None


def without_unlabelled(parts: Parts, table: Table, answer: str, emit: Emit) -> Parts:
    """`table` is the first part. A split that is left with no rows is dropped."""
    if _is_prodigy(table):
        usable = {"accept", "reject"} if plain(answer) == "answer" else {"accept"}
        why = f"whose Prodigy 'answer' is not {' or '.join(sorted(usable))}"
        return _without(parts, lambda record: cell_text(record.cell("answer")) not in usable, why, emit)
    column = table.numbered_twin(answer) or answer
    counts = Counter(cell_text(record.cell(column)) for records in parts.values() for record in records)
    if not counts.pop(NO_CLASS, 0) or not counts:
        return parts

    def is_marked(record: Record) -> bool:
        return cell_text(record.cell(column)) == NO_CLASS

    are_names = len(counts) <= counts.total() / 3 and not any(re.match(r"[-+]?\d", label) for label in counts)
    if column != answer or are_names or any(all(map(is_marked, records)) for records in parts.values()):
        return _without(parts, is_marked, f"whose {column!r} is -1, the mark of an unlabelled row,", emit)
    if 2 < len(counts) <= counts.total() / 3 and counts.keys() == set(map(str, range(len(counts)))):
        text = f"In {column!r}, -1 is read as a class. If it marks unlabelled rows, delete them."
        emit(Note(text, warning=True))
    return parts


def _without(parts: Parts, is_unlabelled: Callable[[Record], bool], why: str, emit: Emit) -> Parts:
    dropped = [record.source for records in parts.values() for record in records if is_unlabelled(record)]
    if not dropped:
        return parts
    message = f"Rows {why} are left out: {len(dropped):,} in all, the first at {dropped[0]}."
    kept = {part: [record for record in parts[part] if not is_unlabelled(record)] for part in parts}
    if not next(iter(kept.values())):
        raise InputError(f"{message} That leaves none to learn from. Give rows that have labels.")
    emit(Note(message, warning=True))
    return {part: records for part, records in kept.items() if records}
