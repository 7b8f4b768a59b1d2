"""Inputs that are more than text: chats, earlier turns, and lists of passages."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from see_local.core.events import Emit, Note
from see_local.data.conventions.cautions import OPTION_NAMES
from see_local.program import Columns, InputError, Record
from see_local.program.prompts.markup import plain
from see_local.program.rows import chats
from see_local.program.rows.chats import Transcript, is_conversation
from see_local.program.rows.records import Parts, cell_text

SHORTEST_PASSAGE = 40  # Characters. Shorter items are more likely options or tokens.
PASSAGE_NAMES = {"context", "contexts", "passages", "documents", "docs", "chunks", "retrieval_context"}


def with_turns_as_columns(
    parts: Parts, inputs: Sequence[str], earlier: Columns | None, answer: str | None, emit: Emit
) -> tuple[Parts, str]:
    """Also returns the system turn that all the rows share. `earlier` has a stored run's columns."""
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
        name for name in inputs or (earlier.inputs if earlier else ()) if plain(name).split(".")[0] == "input"
    ]
    shown = chats.parts_named(inputs) if inputs else varying
    if unseen := chats.unseen_parts(varying, shown):
        names = " and ".join(f"input.{part}" for part in varying)
        emit(Note(unseen if earlier else f"{unseen} To show them, name the inputs {names}.", warning=True))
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


def with_structures(
    columns: Columns, records: Sequence[Record], earlier: Columns | None, has_frame: bool
) -> Columns:
    """A frame places the history itself. A run that read a column as text goes on doing so."""
    known = plain(earlier.history or "") if earlier else ""

    def is_history(name: str) -> bool:
        cells = (record.cell(name) for record in records)
        return plain(name) == known or any(isinstance(c, Transcript) or is_conversation(c) for c in cells)

    def are_passages(name: str) -> bool:
        if earlier and (not earlier.passages or name in earlier.inputs):
            return name in earlier.passages
        return _are_passages(name, [record.cell(name) for record in records])

    reads_turns = bool(known) if earlier else not has_frame
    history = next(filter(is_history, columns.inputs), None) if reads_turns else None
    return replace(columns, history=history, passages=tuple(filter(are_passages, columns.inputs)))


def _are_passages(name: str, cells: Sequence[Any]) -> bool:
    items = [item for cell in cells if isinstance(cell, list) for item in cell]
    if not items or any(map(is_conversation, cells)) or any(isinstance(item, list) for item in items):
        return False
    texts = (item.values() if isinstance(item, dict) else [item] for item in items)
    lengths = [max(map(len, map(cell_text, each)), default=0) for each in texts]
    leaf = plain(name).rpartition(".")[2]
    return leaf in PASSAGE_NAMES or (leaf not in OPTION_NAMES and median(lengths) >= SHORTEST_PASSAGE)
