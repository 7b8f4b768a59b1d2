"""Puts an exported prompt together from its parts."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from see_local.core.messages import Message, conversation

Part = Sequence[tuple[str, Sequence[str | int]]]
"""Turns, each with its role and its pieces. A piece is text, or the place of a value."""


class Filling(NamedTuple):
    values: Sequence[str]  # A row's fields, and then its answer.
    history: Sequence[Message] = ()
    is_call: bool = False


def laid_out(
    opening: Part, example: Part, question: Part, examples: Iterable[Filling], row: Filling
) -> list[Message]:
    """Where one part ends and the next starts with the same role, they make one message."""
    turns = _filled(opening, row._replace(history=()))
    for part, filling in [*((example, each) for each in examples), (question, row)]:
        own = _filled(part, filling)
        if turns and own and turns[-1].role == own[0].role:
            own[0] = Message(own[0].role, turns.pop().content + own[0].content)
        turns += own
    return turns


def _filled(part: Part, filling: Filling) -> list[Message]:
    turns: list[Message] = []
    for role, pieces in part:
        text = "".join(filling.values[each] if isinstance(each, int) else each for each in pieces)
        if role == "user":
            turns += conversation(filling.history, text)
        else:
            turns.append(Message("calls" if role == "assistant" and filling.is_call else role, text))
    return turns
