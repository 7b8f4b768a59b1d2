"""Labelled chats: which turns become inputs, and which rows have an answer that can be used."""

from collections.abc import Sequence

from see_local.core.events import Emit, Note
from see_local.program import Columns, InputError
from see_local.program.prompts.markup import plain
from see_local.program.rows import chats
from see_local.program.rows.records import Parts


def with_turns_as_columns(
    parts: Parts, inputs: Sequence[str], usual: Columns | None, answer: str | None, emit: Emit
) -> tuple[Parts, str]:
    """Also returns the system turn that all the rows share. `usual` has an earlier run's columns."""
    read = {
        part: [chats.read_chat(record, key) for record in records]
        for part, records in parts.items()
        if (key := chats.conversation_key(records[0]))
    }
    if not read:
        return parts, ""
    if plain(answer or "output") in {"output", "completion"}:
        read = {part: _answered(each, emit) for part, each in read.items()}
    every = [chat for each in read.values() for chat in each]
    varying = chats.varying_parts(every)
    inputs = [
        name for name in inputs or (usual.inputs if usual else ()) if plain(name).split(".")[0] == "input"
    ]
    shown = chats.parts_named(inputs) if inputs else varying
    if unseen := chats.unseen_parts(varying, shown):
        names = " and ".join(f"input.{part}" for part in varying)
        emit(Note(unseen if usual else f"{unseen} To show them, name the inputs {names}.", warning=True))
    converted = {part: [chat.as_record(shown) for chat in each] for part, each in read.items()}
    return parts | converted, "" if "system" in varying else every[0].inputs["system"]


def _answered(read: list[chats.Chat], emit: Emit) -> list[chats.Chat]:
    unwanted = [chat.record.source for chat in read if chat.reply and chat.reply.is_unwanted]
    if not unwanted:
        return read
    cause = f"{unwanted[0]} ends with a reply of weight 0, which marks it as one not to learn from."
    if len(unwanted) == len(read):
        raise InputError(f"{cause} So does every row. End each chat with a reply that is right.")
    emit(Note(f"{cause} Rows that do so are left out: {len(unwanted):,} in all.", warning=True))
    return [chat for chat in read if not (chat.reply and chat.reply.is_unwanted)]
