"""What is being optimized: labelled rows in three splits, a metric and a starting prompt."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple, Self

from see_local.core.messages import Message
from see_local.core.settings import MetricOptions, StepSettings

SPLITS = ("train", "dev", "test")

Rows = Iterable[Mapping[str, Any]]
Source = str | PathLike[str] | Rows | Mapping[str, Rows]
"""Where a task comes from: a name or a path; or rows, which may be split already."""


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
        def as_text(key: str) -> str:
            return json.dumps(stored[key], ensure_ascii=False) if key in stored else ""

        history = stored.get("history")
        return cls(
            tuple(stored["input"].items()),
            tuple(stored["answers"]),
            **{
                key: stored[key]
                for key in ("source", "group", "worked", "is_call", "id", "is_model_labelled")
                if key in stored
            },
            history=history
            and History(history["column"], tuple(Message(**each) for each in history["turns"])),
            tools=as_text("tools"),
            cells=as_text("columns"),
        )


def first_with_each_answer(rows: Iterable[Row]) -> dict[str, Row]:
    first: dict[str, Row] = {}
    for row in rows:
        for answer in row.answers:
            first.setdefault(answer, row)
    return first


@dataclass(frozen=True)
class Task:
    """Train rows feed operators and examples, dev rows select, and test rows give the verdict."""

    name: str
    train: tuple[Row, ...]
    dev: tuple[Row, ...]
    test: tuple[Row, ...]
    metric: str = "exact"
    instruction: str = ""  # As the user wrote it, with its markup.
    options: MetricOptions = field(default_factory=MetricOptions)
    steps: tuple[StepSettings, ...] = ()  # If it is a pipeline.
    must_pass: tuple[Row, ...] = ()
    unlabelled: tuple[Row, ...] = ()  # For a proposer to label.

    @property
    def rows(self) -> tuple[Row, ...]:
        return self.train + self.dev + self.test

    @property
    def is_cross_validated(self) -> bool:
        """A task with too few rows has no test split."""
        return not self.test

    @property
    def tested(self) -> tuple[Row, ...]:
        """The rows that the test pass scores."""
        return self.test or self.rows

    @property
    def has_answers(self) -> bool:
        """A judge or the user's function can score rows that have none."""
        return any(row.answers for row in self.train or self.test)

    @property
    def has_own_tools(self) -> bool:
        """Whether the rows differ in their tools."""
        return any(row.tools for row in self.train + self.dev or self.test)

    def offers_tools(self, shared: str) -> bool:
        """`shared` has the tools for the rows that have none of their own."""
        return bool(shared) or self.has_own_tools

    @property
    def splits(self) -> dict[str, tuple[Row, ...]]:
        return {"train": self.train, "dev": self.dev, "test": self.test}

    @property
    def sizes(self) -> dict[str, int]:
        return {split: len(rows) for split, rows in self.splits.items()}

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(column for column, _ in self.rows[0].inputs)
