"""Rows in chat format: a conversation under `messages`, whose last assistant turn is the answer."""

from typing import Any

from see_local.core.errors import InputError
from see_local.data.records import Record, cell_text


def with_turns_as_columns(records: list[Record]) -> list[Record]:
    """Adds `input` and `output`. If more than the last user turn varies, `input` has several fields."""
    if not records or not _is_conversation(records[0].cells.get("messages")):
        return records
    chats = list(map(_parts, records))
    same_system = len({chat["system"] for chat in chats}) == 1
    varying = {"system": not same_system, "history": any(chat["history"] for chat in chats), "user": True}
    converted = []
    for record, chat in zip(records, chats, strict=True):
        inputs = {part: chat[part] for part, varies in varying.items() if varies}
        cells = {"input": inputs if len(inputs) > 1 else chat["user"]}
        if "assistant" in chat:
            cells["output"] = chat["assistant"]
        converted.append(Record(record.source, cells | record.cells, chat["system"] if same_system else ""))
    return converted


def _is_conversation(cell: Any) -> bool:
    return isinstance(cell, list) and bool(cell) and all(isinstance(t, dict) and "role" in t for t in cell)


def _parts(record: Record) -> dict[str, str]:
    messages = record.cells.get("messages")
    turns = [
        (cell_text(turn["role"]).lower(), _content(turn.get("content"), record.source))
        for turn in (messages if messages and _is_conversation(messages) else [])
    ]
    parts = {"system": turns.pop(0)[1] if turns and turns[0][0] in {"system", "developer"} else ""}
    if turns and turns[-1][0] == "assistant":
        parts["assistant"] = turns.pop()[1]
    if not turns or turns[-1][0] != "user":
        raise InputError(
            f"{record.source}: 'messages' must end with a user turn and its answer, "
            'each like {"role": "user", "content": "…"}. Correct it, or delete the row.'
        )
    parts["user"] = turns.pop()[1]
    return parts | {"history": "\n".join(f"{role}: {content}" for role, content in turns)}


def _content(content: Any, source: str) -> str:
    if not isinstance(content, list):
        return cell_text(content)
    if not all(isinstance(part, dict) and "text" in part for part in content):
        raise InputError(f"{source}: 'messages' holds something other than text. Delete that, or the row.")
    return "\n".join(cell_text(part["text"]) for part in content)
