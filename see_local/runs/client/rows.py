"""Reads a row's fields, as the search read them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from see_local.core.layout import Filling
from see_local.core.messages import Message, read_turns, transcript
from see_local.core.passages import as_passages
from see_local.core.tools import tools_of
from see_local.runs.client.server import ProgramError


class Row(NamedTuple):
    fields: dict[str, str]
    answer: str = ""
    history: tuple[str, Sequence[Message]] | None = None  # The field that has earlier turns, and those turns.
    is_call: bool = False
    tools: str = ""
    group: str = ""

    @property
    def text(self) -> str:
        lines = [f"{name}: {value}" for name, value in self.fields.items()]
        return "\n".join(lines if len(lines) > 1 else self.fields.values())

    @property
    def filling(self) -> Filling:
        column, turns = self.history or ("", ())
        values = [*(text for name, text in self.fields.items() if name != column), self.answer]
        return Filling(values, [Message(*turn) for turn in turns], self.is_call)


def read_row(given: Any, settings: Mapping[str, Any]) -> Row:
    """A row of a run on chats may be a chat itself, under `messages`."""
    try:
        if isinstance(given, Mapping) and isinstance(given.get("messages"), list):
            given = {"input": _chat_input(given["messages"], len(settings["columns"]))} | dict(given)
        fields, history = {}, None
        for column in settings["columns"]:
            value = _cell(given, column)
            if column == settings["history"]:
                history = column, read_turns(value or "")
                value = transcript(history[1])
            elif column in settings["passages"] and isinstance(value, list):
                value = as_passages(value)
            fields[column] = value if isinstance(value, str) else _as_json(value)
        tools = tools_of(given.get(settings["tools_column"])) if settings["tools_column"] else ""
    except (ValueError, AttributeError) as error:
        raise ProgramError(f"Can't read the row's turns or tools: {error}.") from None
    return Row(fields, history=history, tools=tools)


def _chat_input(messages: list[Any], columns: int) -> Any:
    turns = list(messages)
    system = turns.pop(0)["content"] if turns and turns[0].get("role") in {"system", "developer"} else ""
    turns = turns[:-1] if turns and turns[-1].get("role") == "assistant" else turns
    user = read_turns([turns.pop()])[0].content if turns and turns[-1].get("role") == "user" else ""
    return {"system": system, "history": turns, "user": user} if columns > 1 else user


def _as_json(value: Any) -> str:
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def _cell(fields: Any, column: str) -> Any:
    """A column matches in any letter case, and may be a dotted path."""
    for name, value in fields.items() if isinstance(fields, Mapping) else ():
        name = str(name).strip().lower()
        if name == column.lower():
            return value
        if column.lower().startswith(f"{name}."):
            return _cell(value, column[len(name) + 1 :])
    raise ProgramError(f'The row has no "{column}". Write it like {json.dumps({column: "its text"})}.')
