"""What is being optimized: labelled rows in three splits, a metric and a starting prompt."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any, Self

from see_local.core.settings import MetricOptions

SPLITS = ("train", "dev", "test")

Rows = Iterable[Mapping[str, Any]]
Source = str | PathLike[str] | Rows | Mapping[str, Rows]
"""Where a task comes from: a name or a path; or rows, which may be split already."""


@dataclass(frozen=True)
class Row:
    """Named input fields and the answers that count as right. Rows are equal when their content is."""

    inputs: tuple[tuple[str, str], ...]
    answers: tuple[str, ...]
    source: str = field(default="", compare=False)
    group: str = field(default="", compare=False)  # Rows of one group stay in one split.
    worked: str = field(default="", compare=False)  # In a worked example: a reply that reasons to the answer.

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
        """The answer that is shown when the row serves as an example."""
        return self.answers[0].strip()

    @cached_property
    def input_key(self) -> tuple[str, ...]:
        """Equal for rows whose inputs differ only in case or spacing."""
        return tuple(" ".join(text.casefold().split()) for _, text in self.inputs)

    @property
    def size(self) -> int:
        """In bytes. No tokenizer gives more tokens than that."""
        return len(self.text.encode())

    @property
    def has_input(self) -> bool:
        return any(text.strip() for _, text in self.inputs)

    def to_json(self) -> dict[str, Any]:
        worked = {"worked": self.worked} if self.worked else {}
        return {"input": dict(self.inputs), "answers": list(self.answers), **worked}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        inputs, answers = tuple(stored["input"].items()), tuple(stored["answers"])
        return cls(
            inputs, answers, stored.get("source", ""), stored.get("group", ""), stored.get("worked", "")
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

    @property
    def rows(self) -> tuple[Row, ...]:
        return self.train + self.dev + self.test

    @property
    def splits(self) -> dict[str, tuple[Row, ...]]:
        return {"train": self.train, "dev": self.dev, "test": self.test}

    @property
    def sizes(self) -> dict[str, int]:
        return {split: len(rows) for split, rows in self.splits.items()}

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(column for column, _ in self.test[0].inputs)
