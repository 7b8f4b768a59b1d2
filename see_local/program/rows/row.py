"""A row: the fields that a program reads, and the answers that count as right."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

from ..prompts.messages import Message


class History(NamedTuple):
    """A conversation's earlier turns."""

    column: str  # The input that has them as text.
    turns: tuple[Message, ...]


@dataclass(frozen=True)
class Row:
    """Named input fields and the answers that count as right. Rows are equal when their content is."""

    inputs: tuple[tuple[str, str], ...]
    answers: tuple[str, ...]
    source: str = field(default="", compare=False)
    group: str = field(default="", compare=False)  # Rows of one group stay in one split.
    worked: str = field(default="", compare=False)  # In a worked example: a reply that reasons to the answer.
    history: History | None = None
    tools: str = ""  # Its own, where rows differ in them.
    is_call: bool = False  # Whether the answer is a list of tool calls.
    cells: str = ""  # All its columns as JSON, for the user's metric.
    id: str = field(default="", compare=False)  # From the file's own id column.
    is_model_labelled: bool = field(default=False, compare=False)
    family: int = field(default=0, compare=False)  # Shared by the rows of a data set that count as one.

    def __hash__(self) -> int:
        return hash(self.inputs)

    @property
    def text(self) -> str:
        """The inputs as the model reads them."""
        if len(self.inputs) == 1:
            return self.inputs[0][1]
        return "\n".join(f"{column}: {value}" for column, value in self.inputs)

    @property
    def answer(self) -> str:
        """The answer that is shown when the row serves as an example. It is empty if there is none."""
        return self.answers[0].strip() if self.answers else ""

    @cached_property
    def input_key(self) -> tuple[str, ...]:
        """Equal for rows whose inputs differ only in case or spacing."""
        texts = [*(text for _, text in self.inputs), *filter(None, [self.tools])]
        return tuple(" ".join(text.casefold().split()) for text in texts)

    @property
    def size(self) -> int:
        """In bytes. No tokenizer gives more tokens than that."""
        return len((self.text + self.tools).encode())

    @property
    def has_input(self) -> bool:
        return any(text.strip() for _, text in self.inputs)

    def to_json(self) -> dict[str, Any]:
        history = self.history
        others = {
            "worked": self.worked,
            "history": history and {"column": history.column, "turns": [t._asdict() for t in history.turns]},
            "tools": self.tools and json.loads(self.tools),
            "is_call": self.is_call,
            "is_model_labelled": self.is_model_labelled,
            "columns": self.cells and json.loads(self.cells),
        }
        given = {key: value for key, value in others.items() if value}
        return {"input": dict(self.inputs), "answers": list(self.answers), **given}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        as_stored = ("source", "group", "worked", "is_call", "id", "is_model_labelled", "family")
        parts = {key: stored[key] for key in as_stored if key in stored}
        for part, key in {"tools": "tools", "cells": "columns"}.items():
            parts[part] = json.dumps(stored[key], ensure_ascii=False) if key in stored else ""
        if history := stored.get("history"):
            parts["history"] = History(history["column"], tuple(Message(**each) for each in history["turns"]))
        return cls(tuple(stored["input"].items()), tuple(stored["answers"]), **parts)
