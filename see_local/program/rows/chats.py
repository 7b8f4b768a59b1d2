"""Rows in chat format: a conversation whose last user turn is the input, and the reply to it the answer."""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from ..errors import InputError
from ..prompts.markup import plain
from ..prompts.messages import ROLES, Message, read_turns
from .records import Record, as_json, cell_text, spell

KEYS = ("messages", "conversations", "conversation", "input", "prompt")  # Where a conversation is looked for.
PARTS = ("system", "history", "user")


class Turn(NamedTuple):
    role: str
    text: str
    calls: str  # Tool calls, as the log has them.
    messages: tuple[Message, ...]
    is_unwanted: bool  # Its `weight` is 0, which tells a fine-tuning tool not to learn from it.

    @property
    def answer(self) -> Any:
        """Its calls if it makes any, and otherwise its text."""
        role, content = self.messages[-1]
        return json.loads(content) if role == "calls" else self.text


class Transcript(str):
    """Earlier turns as text, with the turns themselves."""

    turns: tuple[Message, ...]


class Chat(NamedTuple):
    record: Record
    key: str
    inputs: dict[str, str]  # By part.
    reply: Turn | None

    def as_record(self, parts: Sequence[str]) -> Record:
        """With `input` and `output` added. `input` has a field for each part, if there are several."""
        shown = {part: self.inputs[part] for part in parts} if len(parts) > 1 else self.inputs["user"]
        cells = {"input": shown} | self.record.cells
        if self.key == "input":
            cells["input"] = shown
        if self.reply and is_conversation(cells.get("completion")):
            cells["completion"] = self.reply.answer
        elif self.reply:
            cells = {"input": shown, "output": self.reply.answer} | cells
        return self.record._replace(cells=cells)


def is_conversation(cell: Any) -> bool:
    if not (isinstance(cell, list) and cell):
        return False
    return all(isinstance(turn, dict) and ("role" in turn or {"from", "value"} <= set(turn)) for turn in cell)


def conversation_key(record: Record) -> str | None:
    return next((key for key in KEYS if is_conversation(record.cells.get(key))), None)


def parts_named(columns: Iterable[str]) -> tuple[str, ...]:
    """The parts that these columns read. `input` alone is the last user turn."""
    names = set(map(plain, columns))
    named = {part for part in PARTS if f"input.{part}" in names}
    # A field of `input` exists only beside another.
    return PARTS if named == {"user"} else tuple(part for part in PARTS if part in named | {"user"})


def varying_parts(chats: Collection[Chat]) -> tuple[str, ...]:
    systems = {chat.inputs["system"] for chat in chats}
    varies = {"system": len(systems) > 1, "history": any(chat.inputs["history"] for chat in chats)}
    return (*filter(varies.get, PARTS), "user")


def unseen_parts(varying: Collection[str], shown: Collection[str]) -> str:
    """A warning, if chats have turns for which the prompt has no place."""
    names = {"system": "system turns that differ", "history": "earlier turns"}
    unseen = " and ".join(name for part, name in names.items() if part in varying and part not in shown)
    result = "The prompt has no input for those, so the model won't see them."
    return unseen and f"These chats have {unseen}. {result}"


def read_chat(record: Record, key: str) -> Chat:
    cell = record.cells.get(key)
    if key in {"input", "prompt"} and isinstance(cell, str):
        cell = [{"role": "user", "content": cell}]
    lists = filter(is_conversation, [cell, record.cells.get("completion")])
    turns = [_turn(turn, key, record.source) for messages in lists for turn in messages or ()]
    system = turns.pop(0).text if turns and turns[0].role == "system" else ""
    reply = turns.pop() if turns and turns[-1].role in {"assistant", "function_call"} else None
    if not turns or ROLES.get(turns[-1].role) not in {"user", "tool"}:
        raise InputError(
            f"{record.source}: {key!r} must end with a user turn or a tool's result, and then the answer, "
            'each like {"role": "user", "content": "…"}. Correct it, or delete the row.'
        )
    user = turns.pop().text if turns[-1].role == "user" else ""
    lines = (f"{turn.role}: {' '.join(filter(None, [turn.text, turn.calls]))}" for turn in turns)
    history = Transcript("\n".join(lines))
    history.turns = tuple(message for turn in turns for message in turn.messages)
    return Chat(record, key, {"system": system, "history": history, "user": user}, reply)


def _turn(turn: dict[str, Any], key: str, source: str) -> Turn:
    role = cell_text(turn.get("role", turn.get("from"))).lower()
    content = turn.get("content", turn.get("value"))
    calls = turn.get("tool_calls") or turn.get("function_call")
    is_result = ROLES.get(role) == "tool"  # It keeps the name that the log gives it.
    if isinstance(content, list) and not is_result:
        if not all(isinstance(part, dict) and "text" in part for part in content):
            raise InputError(f"{source}: {key!r} holds something other than text. Delete that, or the row.")
        content = "\n".join(cell_text(part["text"]) for part in content)
    logged, messages = spell(calls) if calls else "", turns_of([turn], key, source)
    name = role if is_result else ROLES.get(role, role)
    return Turn(name, cell_text(content), logged, messages, is_unwanted=turn.get("weight") in ("0", "0.0"))


def turns_of(cell: Any, column: str, source: str) -> tuple[Message, ...]:
    if isinstance(cell, Transcript):
        return cell.turns
    try:
        return read_turns(as_json(cell) if is_conversation(cell) else "" if cell == [] else cell_text(cell))
    except ValueError as error:
        raise InputError(f"{source}: in {column!r}, {error}. Correct it, or delete the row.") from error
