"""A prompt as structured data, and its one rendering to chat messages."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache, partial
from typing import Any, Literal, NamedTuple, Self

from see_local.core import markup
from see_local.core.task import Row

Layout = Literal["turns", "message"]


class Message(NamedTuple):
    role: str
    content: str


@dataclass(frozen=True)
class Prompt:
    """An instruction, examples, the words that open the answer, and how they are laid out.

    `turns` puts the instruction in a system turn and each example in a user and an assistant turn.
    `message` puts everything in one user turn. In both the row comes last, so that the rest is cached.
    """

    instruction: str = ""
    examples: tuple[Row, ...] = ()
    prefill: str = ""
    layout: Layout = "turns"
    frame: str = ""  # The user's own text around each row's fields. It is never searched.
    kept: tuple[str, ...] = ()  # Passages of the instruction that every rewording carries over.

    def __hash__(self) -> int:
        """Only the last examples are hashed. Hashing them all would take half of a search's own time."""
        return hash((self.instruction, self.prefill, len(self.examples), self.examples[-2:]))

    @classmethod
    def written(cls, text: str) -> Self:
        """From a prompt as a user writes it."""
        return cls(**markup.take_apart(text)._asdict())

    @property
    def wording(self) -> str:
        """The part of the instruction that a search may change, which is all that its operators see."""
        return self._without_kept(self.instruction)

    @property
    def outline(self) -> str:
        """The instruction and the frame, for a person to read."""
        return self._headed(self.frame.lstrip()).rstrip()

    def reworded(self, wording: str) -> Self:
        """Kept passages that open the instruction stay in front, and the others follow the new wording."""
        rest, opening = self.instruction, 0
        while opening < len(self.kept) and rest.startswith(self.kept[opening]):
            rest, opening = rest.removeprefix(self.kept[opening]).lstrip(), opening + 1
        parts = [*self.kept[:opening], self._without_kept(wording), *self.kept[opening:]]
        return replace(self, instruction="\n\n".join(filter(None, parts)))

    def shown(self, row: Row) -> str:
        pieces = _row_pieces(self.frame, self.layout, tuple(column for column, _ in row.inputs))
        return "".join(piece if isinstance(piece, str) else row.inputs[piece][1] for piece in pieces)

    def messages(self, row: Row) -> tuple[Message, ...]:
        return (*self._shared[:-1], Message("user", self._shared[-1].content + self.shown(row)))

    def template(self, columns: Sequence[str]) -> tuple[Message, ...]:
        """The messages with `{{column}}` for each field. The same text elsewhere gets a backslash."""
        placeholders = ["{{" + column + "}}" for column in columns]
        escape = partial(re.compile(f"(?={'|'.join(map(re.escape, placeholders))})").sub, r"\\")
        *earlier, (_, opening) = self._shared
        runs = itertools.groupby([opening, *_row_pieces(self.frame, self.layout, tuple(columns))], type)
        content = "".join(
            escape("".join(map(str, run))) if kind is str else "".join(placeholders[int(p)] for p in run)
            for kind, run in runs
        )
        return (*(Message(role, escape(text)) for role, text in earlier), Message("user", content))

    @cached_property
    def lead(self) -> int:
        """How many characters of the last message are the same for every row."""
        return len(self._shared[-1].content + ("" if self.frame else self.shown(Row((), ()))))

    @cached_property
    def _shared(self) -> tuple[Message, ...]:
        """All that comes before a row, which goes at the end of the last message."""
        if self.layout == "message":
            pairs = (f"{self.shown(example)}\nOutput: {example.answer}\n\n" for example in self.examples)
            return (Message("user", self._headed("".join(pairs))),)
        turns = []
        for example in self.examples:
            reply = f"{self.prefill} {example.answer}" if self.prefill else example.answer
            turns += [Message("user", self.shown(example)), Message("assistant", reply)]
        first, *rest = (*turns, Message("user", ""))
        if self.frame or not self.instruction:  # A prompt with fields was written as one message.
            return (Message("user", self._headed(first.content)), *rest)
        return (Message("system", self.instruction), first, *rest)

    @property
    def stop(self) -> tuple[str, ...]:
        """Text that ends a reply: in one message, a model may go on to invent the next example."""
        return ("\nInput:",) if self.layout == "message" and not self.frame else ()

    def to_json(self) -> dict[str, Any]:
        parts = {part.name: getattr(self, part.name) for part in fields(self)}
        return parts | {"examples": [row.to_json() for row in self.examples], "kept": list(self.kept)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        examples, kept = tuple(map(Row.from_json, stored["examples"])), tuple(stored["kept"])
        prefill, layout, frame = stored["prefill"], stored["layout"], stored["frame"]
        return cls(stored["instruction"], examples, prefill, layout, frame, kept)

    def _headed(self, text: str) -> str:
        gap = self.frame.removesuffix(self.frame.lstrip()) or "\n\n"
        return self.instruction + gap + text if self.instruction else text

    def _without_kept(self, text: str) -> str:
        for passage in self.kept:
            text = re.sub(rf"{re.escape(passage)}\s*", "", text, count=1)
        return text.strip()


@lru_cache
def _row_pieces(frame: str, layout: Layout, columns: tuple[str, ...]) -> tuple[str | int, ...]:
    """How a row is shown: text, with a column's position wherever its value goes."""
    if frame:
        return tuple(markup.split(frame.lstrip(), columns))
    pieces: list[str | int] = ["Input: " if layout == "message" else ""]
    for position, column in enumerate(columns):
        pieces += ["\n" if position else "", f"{column}: " if len(columns) > 1 else "", position]
    return tuple(pieces)


def fold_system_turn(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """Move a system turn to the head of the first user turn, for models that have no place for it."""
    if messages[0].role != "system":
        return messages
    system, user, *rest = messages
    return (Message("user", f"{system.content}\n\n{user.content}"), *rest)
