"""Turns the cells of the answer column into each row's accepted answers."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from see_local.core.events import Emit, Note
from see_local.data.conventions import notations
from see_local.data.conventions.notations import Kind, Reading, items_of
from see_local.data.conventions.tags import are_tags, tag_separator
from see_local.program import Columns
from see_local.program.reading.tags import NONE

VOTES = re.compile(r"(?i).*\.responses")  # Argilla's column of each annotator's answer.


class Needs(NamedTuple):
    """What a metric takes as an answer. The defaults are for a metric that has yet to be inferred."""

    is_named: bool = False
    joins_lists: bool = False  # A list is the items of one answer.
    is_short: bool = True  # It wants the final answer alone, without any working.
    is_literal: bool = False  # It wants the cell as written, whatever notation that is in.
    reads_calls: bool = False
    needs_answers: bool = True
    reads_columns: bool = False  # It is shown all of a row's columns.


class Answers(NamedTuple):
    by_row: list[tuple[str, ...]]
    kind: Kind | None


def read_answers(cells: list[Any], columns: Columns, needs: Needs, emit: Emit) -> Answers:
    cells, kind, note = Reading(cells) if needs.is_literal else _unwrapped(cells, columns, needs, emit)
    if note:
        emit(Note(note))
    lists = [items_of(cell, columns.separator) for cell in cells]
    if not needs.is_named and kind in {None, "tags"}:
        kind = _kind_of_lists(cells, lists, kind, columns, emit)
    joins = needs.joins_lists if needs.is_named else kind == "tags"
    if (joins or not needs.is_named) and not kind and all(len(items) < 2 for items in lists):
        _warn_of_separator([items[0] for items in lists if items], columns.answer, joins, emit)
    if joins:
        return Answers([(answer,) for answer in _joined(cells, lists, columns.answer, emit)], kind)
    return Answers([items or ("",) for items in lists], kind)


def _unwrapped(cells: list[Any], columns: Columns, needs: Needs, emit: Emit) -> Reading:
    readers = [notations.squad_spans, notations.label_studio_choices]
    if needs.is_short:
        readers += [notations.worked_solutions, notations.promptfoo_assertions]
    if reading := next(filter(None, (read(cells, columns.answer) for read in readers)), None):
        return reading
    if not (read := notations.lists_in_text(cells)):
        return Reading(cells)
    lists = [cell for cell in read if cell != ""]
    if needs.joins_lists or (not needs.is_named and are_tags(lists)):
        return Reading(read)
    if not needs.is_named:
        _warn(
            f"{columns.answer!r} holds lists written as text, and a reply must match that text, "
            "brackets included. To ask for the items in any order, pass --metric set. "
            "To accept any one of them, write them as a|b and pass --answer-separator '|'.",
            emit,
        )
    return Reading(cells)


def _kind_of_lists(
    cells: Sequence[Any], lists: list[tuple[str, ...]], known: Kind | None, columns: Columns, emit: Emit
) -> Kind | None:
    """Says which reading was taken, and how to get the other."""
    column = repr(columns.answer)
    items = [item for cell in cells if isinstance(cell, list) for item in cell]
    if any(isinstance(item, dict | list) for item in items):
        _warn(
            f"{column} holds lists of objects or of lists, and any one item of a row's list counts as right. "
            'To ask for all of them, put each list in an object, as in {"items": [...]}.',
            emit,
        )
    elif known or (not columns.separator and not VOTES.fullmatch(columns.answer) and are_tags(lists)):
        emit(
            Note(
                f"The lists in {column} are read as tags: a reply must give all of a row's tags, "
                "and no others. To accept any one item of a list, pass --metric exact."
            )
        )
        return "tags"
    elif any(len(each) > 1 for each in lists) or [] in cells:
        text = (
            f"A list in {column} is read as several accepted answers, of which any one is right. "
            f"If a reply must give all its items, or {NONE!r} for an empty list, pass --metric set."
        )
        emit(Note(text, warning=not columns.separator or are_tags(lists)))
    return None


def _warn_of_separator(answers: list[str], column: str, joins: bool, emit: Emit) -> None:
    separator = tag_separator(answers)
    if separator and not (joins and separator in ",;"):  # A metric for lists splits at those two itself.
        _warn(
            f"{column!r} seems to hold tags with {separator!r} between them, but each cell is read as "
            f"one answer. To read them as tags, pass --metric set --answer-separator '{separator}'.",
            emit,
        )


def _joined(cells: Sequence[Any], lists: list[tuple[str, ...]], column: str, emit: Emit) -> list[str]:
    """An empty list means no items. So does a blank cell, unless the file has another way to say that."""
    holds_separator = any("," in item or " and " in item for items in lists for item in items)
    separator = "; " if holds_separator else ", "
    answers = [
        separator.join(items) or (NONE if cell == [] else "")
        for cell, items in zip(cells, lists, strict=True)
    ]
    if NONE in map(str.lower, answers) or None in cells or not any(answers):
        return answers
    if blanks := answers.count(""):
        _warn(
            f"An empty {column!r} is read as no items, with the answer {NONE!r}: {blanks:,} in all. "
            "If such rows were never labelled, delete them.",
            emit,
        )
    return [answer or NONE for answer in answers]


def _warn(text: str, emit: Emit) -> None:
    emit(Note(text, warning=True))
