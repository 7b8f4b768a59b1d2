"""Exports whose answer is not where their column names suggest."""

from see_local.data.sheet import VERDICTS, Sheet
from see_local.program import InputError


def is_prodigy(sheet: Sheet) -> bool:
    """Its `answer` is the annotator's verdict on the row, and `accept` has the options that they chose."""
    return (
        "answer" in sheet.names
        and not {"accept", "label", "spans", "_task_hash"}.isdisjoint(sheet.names)
        and sheet.values("answer") <= VERDICTS
    )


def answer_in_export(sheet: Sheet) -> str | None:
    """The answer column, if the tool decides it. An export whose answers are nested too deep is refused."""
    first = sheet.records[0]
    if isinstance(first.cells.get("data"), dict) and isinstance(first.cells.get("annotations"), list):
        raise InputError(
            f"{sheet.file} is Label Studio's full JSON export. Export the project as JSON-MIN or CSV, "
            "or pass a path such as --answer-column annotations.0.result.0.value.choices."
        )
    if isinstance(first.cells.get("vars"), dict) and isinstance(first.cells.get("assert"), list):
        raise InputError(
            f"{sheet.file} holds promptfoo tests, whose assertions are not run. If each row's first "
            "assertion holds its right answer, pass --answer-column assert.0.value, "
            "and choose a --metric to match."
        )
    if not is_prodigy(sheet):
        return None
    if "spans" in sheet.names and "accept" not in sheet.names:
        raise InputError(
            f"{sheet.file} holds Prodigy spans, which are positions in the text. "
            "Add a column that lists the text of each span, and name it with --answer-column."
        )
    return "accept" if "accept" in sheet.names else None
