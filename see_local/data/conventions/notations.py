"""Notations that wrap an answer, such as SQuAD's objects and GSM8K's worked solutions."""

import ast
import json
import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from see_local.program import InputError
from see_local.program.prompts.markup import plain
from see_local.program.reading.tags import NONE
from see_local.program.reading.text import json_object
from see_local.program.rows.records import cell_text

Kind = Literal["tags", "alternatives", "final numbers", "phrases", "calls"]

FINAL_LINE = re.compile(r"(?:\A|\s)#### *(-?\d[\d,]*(?:\.\d+)?)\s*\Z")
QUOTED = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\"""")
ITEM = rf"(?:{QUOTED.pattern}|-?\d+)"
LIST = re.compile(rf"\[\s*(?:{ITEM}(?:(?:\s*,\s*|\s+){ITEM})*\s*)?\]")  # NumPy leaves out the commas.
ASSERTION = re.compile(
    r"(?:not-)?(equals|i?contains(?:-[a-z]+)?|starts-with|regex|is-[a-z]+|fn|eval|javascript|python|file|grade"
    r"|llm-rubric|factuality|similar|levenshtein|model-graded-[a-z]+|rouge-n|bleu)(?:\([\d.]+\))?(?::\s*|\Z)"
)


class Reading(NamedTuple):
    cells: list[Any]
    kind: Kind | None = None  # What the notation shows the answers to be.
    note: str = ""


def label_studio_choices(cells: list[Any], column: str) -> Reading | None:
    """One choice is written as it is, and several as {"choices": [...]}."""

    def choices(cell: Any) -> Any:
        value = json_object(cell) if isinstance(cell, str) and cell.startswith('{"choices"') else cell
        if isinstance(value, dict) and len(value) == 1 and isinstance(value.get("choices"), list):
            return value["choices"]
        return cell

    if (read := list(map(choices, cells))) == cells:
        return None
    return Reading(read, "tags" if any(isinstance(cell, list) and len(cell) != 1 for cell in read) else None)


def squad_spans(cells: list[Any], column: str) -> Reading | None:
    """{"text": [...], "answer_start": [...]}, or a list of such objects with one span each."""
    read = []
    for cell in cells:
        value = json_object(cell) if isinstance(cell, str) else cell
        spans: list[Any] = value if isinstance(value, list) else [value]
        if not all(isinstance(span, dict) and span.keys() == {"text", "answer_start"} for span in spans):
            return None
        texts = (text for span in spans for text in items_of(span["text"], None))
        read.append(list(dict.fromkeys(texts)))
    if not any(read):
        return None
    unanswered = f" A row with no text has the answer {NONE!r}." if not all(read) else ""
    note = f"{column!r} holds SQuAD answers, so each 'text' in it is an accepted answer.{unanswered}"
    return Reading([texts or [NONE] for texts in read], "alternatives", note)


def worked_solutions(cells: list[Any], column: str) -> Reading | None:
    read = []
    for cell in cells:
        if not (found := isinstance(cell, str) and FINAL_LINE.search(cell)):
            return None
        read.append(found[1].replace(",", ""))
    note = f"Each {column!r} ends with #### and a number, which is taken as the answer."
    return Reading(read, "final numbers", f"{note} To score the whole text, pass --metric f1.")


def promptfoo_assertions(cells: list[Any], column: str) -> Reading | None:
    """In `__expected`, a prefix such as `contains:` says how the reply is checked."""
    if not plain(column).startswith("__expected"):
        return None
    found = [ASSERTION.match(cell_text(cell)) for cell in cells]
    kinds = {each[0].strip(": ").replace("icontains", "contains") if each else "equals" for each in found}
    if kinds not in ({"equals"}, {"contains"}):
        raise InputError(
            f"{column!r} holds promptfoo assertions of these kinds: {', '.join(sorted(kinds))}. "
            "A task has one metric, so keep only the 'equals' rows or only the 'contains' rows. "
            "Or add a column of right answers, and name it with --answer-column."
        )
    read = [each.string[each.end() :] if each else cell for each, cell in zip(found, cells, strict=True)]
    return Reading(read, "phrases" if kinds == {"contains"} else None)


def lists_in_text(cells: Sequence[Any]) -> list[Any] | None:
    """The cells as lists, if each is empty or is a list that JSON, Python or NumPy wrote as text."""
    if not all(isinstance(cell, str) and (not cell or LIST.fullmatch(cell.strip())) for cell in cells):
        return None
    try:
        read = [cell and list(map(_unquoted, re.findall(ITEM, cell))) for cell in cells]
    except (ValueError, SyntaxError):
        return None
    return read if any(read) else None


def _unquoted(item: str) -> str:
    if item[0] not in "'\"":
        return item
    text = str(json.loads(item) if item[0] == '"' else ast.literal_eval(item))
    text.encode()  # Fails on a lone surrogate.
    return text


def items_of(cell: Any, separator: str | None) -> tuple[str, ...]:
    """A list's items, or else the cell itself, split at the separator and without any that is blank."""
    items = list(map(cell_text, cell if isinstance(cell, list) else [cell]))
    if separator:
        items = [piece.strip() for item in items for piece in item.split(separator)]
    return tuple(filter(str.strip, items))
