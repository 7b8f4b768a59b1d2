"""Rows that offer tools, and answers that call them."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from see_local.data.table import Table
from see_local.program import InputError, Record, Row
from see_local.program.prompts.calls import call_of, spelled
from see_local.program.prompts.markup import plain
from see_local.program.prompts.tools import NO_CALL, functions_in, tools_of
from see_local.program.rows.chats import conversation_key
from see_local.program.rows.records import as_json, cell_text

TOOL_COLUMNS = ("tools", "functions")
CALL_KEYS = {"function", "arguments", "parameters", "args"}


def tools_column(table: Table, taken: Sequence[str]) -> str | None:
    """A column of that name which holds anything else, such as names alone, is an ordinary column."""

    def has_schemas(cell: Any) -> bool:
        with suppress(ValueError, RecursionError):
            return bool(tools_of(as_json(cell))) and any(
                f'"{key}"' in cell_text(cell) for key in ("function", "parameters", "input_schema")
            )
        return False

    names = (name for name in TOOL_COLUMNS if name in table.names and name not in map(plain, taken))
    return next((name for name in names if any(map(has_schemas, table.values(name)))), None)


def are_calls(cells: Sequence[Any], has_tools: bool) -> bool:
    """With no tools in sight, a lone object with a name and arguments may be any JSON answer."""

    def is_call(cell: Any) -> bool:
        items = _items(cell) if has_tools or isinstance(cell, list) else []
        return any(isinstance(item, dict) and item.keys() & {"arguments", "function"} for item in items)

    return any(map(is_call, cells))


def with_calls(row: Row, cell: Any, record: Record) -> Row:
    """A call may list each argument's `accepted` values. It is then a second answer, which is never shown."""
    if not (items := _items(cell)) or _is_text_reply(cell, items, record):
        text = cell_text(cell).strip()
        return replace(row, answers=(NO_CALL if text == "[]" else text,))
    try:
        calls = list(map(call_of, items))
    except ValueError as error:
        raise InputError(f"{record.source}: {error}. Correct it, or delete the row.") from error
    lenient = [call | _accepted(item, record) for call, item in zip(calls, items, strict=True)]
    return replace(row, answers=tuple(dict.fromkeys([spelled(calls), spelled(lenient)])), is_call=True)


def with_shared_tools(rows: list[Row], shared: str) -> tuple[list[Row], str]:
    """The tools that every row is offered, if there are any. Only a row with others keeps its own."""
    offered = {row.tools or shared for row in rows}
    shared = offered.pop() if len(offered) == 1 else shared
    return [replace(row, tools="") if shared and row.tools == shared else row for row in rows], shared


def refuse_unknown_tools(rows: Sequence[Row], shared: str) -> None:
    for row in rows:
        if row.is_call and (offered := functions_in(row.tools or shared)):
            for name in {call["name"] for call in json.loads(row.answer)} - offered.keys():
                raise InputError(
                    f"{row.source}: the answer calls {name}, which is not among the tools "
                    f"({', '.join(offered)}). Add that tool, or correct the row."
                )


def _is_text_reply(cell: Any, items: list[Any], record: Record) -> bool:
    """A chat's reply may be JSON of any kind. Some logs write their calls there, so those still count."""
    keys = (item.keys() for item in items if isinstance(item, dict))
    has_calls = any(own & CALL_KEYS or own == {"name"} for own in keys)
    return isinstance(cell, str) and bool(conversation_key(record)) and not has_calls


def _items(cell: Any) -> list[Any]:
    value = as_json(cell)
    with suppress(ValueError, RecursionError):
        value = json.loads(value) if isinstance(value, str) else value
    return [value] if isinstance(value, dict) else value if isinstance(value, list) else []


def _accepted(item: dict[str, Any], record: Record) -> dict[str, Any]:
    accepted = item.get("accepted", {})
    if not (isinstance(accepted, dict) and all(isinstance(each, list) for each in accepted.values())):
        raise InputError(f'{record.source}: write a call\'s accepted values like {{"unit": ["km", null]}}.')
    return {"accepted": accepted} if accepted else {}
