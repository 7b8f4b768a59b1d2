"""Inputs that are more than text: earlier turns, and lists of passages."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from see_local.data.conventions.cautions import OPTION_NAMES
from see_local.program import Columns, Record
from see_local.program.prompts.markup import plain
from see_local.program.rows.chats import Transcript, is_conversation
from see_local.program.rows.records import cell_text

SHORTEST_PASSAGE = 40  # Characters. Shorter items are more likely options or tokens.
PASSAGE_NAMES = {"context", "contexts", "passages", "documents", "docs", "chunks", "retrieval_context"}


def with_structures(
    columns: Columns, records: Sequence[Record], usual: Columns | None, has_frame: bool
) -> Columns:
    """A frame places the history itself. A run that read a column as text goes on doing so."""
    known = plain(usual.history or "") if usual else ""

    def is_history(name: str) -> bool:
        cells = (record.cell(name) for record in records)
        return plain(name) == known or any(isinstance(c, Transcript) or is_conversation(c) for c in cells)

    def are_passages(name: str) -> bool:
        if usual and (not usual.passages or name in usual.inputs):
            return name in usual.passages
        return _are_passages(name, [record.cell(name) for record in records])

    reads_turns = bool(known) if usual else not has_frame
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
