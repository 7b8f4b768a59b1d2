"""A prompt whose turns are given as they are sent, as in an export that its user has edited."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from ..rows.row import Row
from .messages import Message, conversation

Part = Sequence[tuple[str, Sequence[str | int]]]
"""Turns, each with its role and its pieces. A piece is text, or the place of a row's field or its answer."""


class Turns(NamedTuple):
    opening: Part
    example: Part
    question: Part
    stop: tuple[str, ...]

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        parts = (tuple((role, tuple(pieces)) for role, pieces in stored[name]) for name in cls._fields[:3])
        return cls._make([*parts, tuple(stored["stop"])])

    @property
    def lead(self) -> int:
        first = "" if self.question else next(iter(self.opening[-1][1]), "")
        return len(first) if isinstance(first, str) else 0

    def messages(self, examples: Iterable[Row], row: Row) -> tuple[Message, ...]:
        """Where one part ends and the next starts with the same role, they make one message."""
        turns = _filled(self.opening, row, with_history=False)
        for own in [*(_filled(self.example, each) for each in examples), _filled(self.question, row)]:
            if turns and own and turns[-1].role == own[0].role:
                own[0] = Message(own[0].role, turns.pop().content + own[0].content)
            turns += own
        return tuple(turns)


def _filled(part: Part, row: Row, with_history: bool = True) -> list[Message]:
    column, history = row.history or ("", ())
    values, turns = [*(text for name, text in row.inputs if name != column), row.answer], list[Message]()
    for role, pieces in part:
        text = "".join(values[each] if isinstance(each, int) else each for each in pieces)
        if role == "user":
            turns += conversation(history if with_history else (), text)
        else:
            turns.append(Message("calls" if role == "assistant" and row.is_call else role, text))
    return turns
