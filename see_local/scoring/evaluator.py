"""Scores prompts on rows: one batch for all that is asked, and no cell twice."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from see_local.engines.meter import LimitReached
from see_local.engines.protocol import Engine, Reply
from see_local.prompt import Prompt
from see_local.scoring.grading import Grading
from see_local.scoring.metrics import metric_for
from see_local.scoring.metrics.base import Case, Mark, Statistics, Status
from see_local.task import Row


@dataclass(frozen=True)
class Cell:
    """One prompt's outcome on one row."""

    reply: Reply
    answer: str | None
    status: Status
    mark: Mark

    @property
    def score(self) -> float:
        return float(self.mark.score)


class Scores(ABC):
    """A way to score prompts on rows. Higher is better."""

    cells: Mapping[Prompt, Container[Row]]

    def scored(self, prompt: Prompt, rows: Iterable[Row]) -> list[Row]:
        return [row for row in rows if row in self.cells.get(prompt, ())]

    def run(self, prompts: Iterable[Prompt], rows: Sequence[Row]) -> None:
        self.run_cells((prompt, row) for prompt in prompts for row in rows)

    @abstractmethod
    def run_cells(self, cells: Iterable[tuple[Prompt, Row]]) -> None:
        """Compute, in one batch, those that are new."""

    @abstractmethod
    def score(self, prompt: Prompt, rows: Iterable[Row]) -> float:
        """The prompt's score on rows that it has been run on."""


class Evaluator(Scores):
    """A cell that was never scored is absent, and never 0: to ask for it is an error."""

    def __init__(self, engine: Engine, grading: Grading) -> None:
        self.engine = engine
        self.grading = grading
        self.metric = metric_for(grading.metric, grading.options, grading.labels)
        self.cells: dict[Prompt, dict[Row, Cell]] = defaultdict(dict)

    def run_cells(self, cells: Iterable[tuple[Prompt, Row]]) -> None:
        pairs = [(prompt, row) for prompt, row in dict.fromkeys(cells) if row not in self.cells[prompt]]
        if not pairs:
            return
        try:
            replies = self.engine.generate([self.grading.request(prompt, row) for prompt, row in pairs])
        except LimitReached as limit:
            if self.metric.calls == 1:  # A judge would have to be paid too.
                self._mark([pairs[place] for place in limit.replies], list(limit.replies.values()))
            raise
        self._mark(pairs, replies)

    def _mark(self, pairs: list[tuple[Prompt, Row]], replies: list[Reply]) -> None:
        readings = [self.grading.read(reply) for reply in replies]
        cases = [Case(row, answer) for (_, row), (answer, _) in zip(pairs, readings, strict=True)]
        marks = self.metric.measure(cases, self.engine)
        for (prompt, row), reply, (answer, status), mark in zip(pairs, replies, readings, marks, strict=True):
            if answer:
                status = "invalid" if not mark.score and self.grading.is_stray(answer) else mark.status
            self.cells[prompt][row] = Cell(reply, answer, status, mark)

    def unscored(self, prompt: Prompt, rows: Iterable[Row]) -> list[Row]:
        cells = self.cells[prompt]
        return [row for row in dict.fromkeys(rows) if row not in cells]

    def statistics(self, prompt: Prompt, rows: Iterable[Row]) -> Statistics:
        cells = self.cells[prompt]
        marks = (cells[row].mark for row in rows)
        return np.array([(mark.score, *mark.tallies) for mark in marks], dtype=np.float64)

    def score(self, prompt: Prompt, rows: Iterable[Row]) -> float:
        return self.metric.aggregate(self.statistics(prompt, rows))

    def vector(self, prompt: Prompt, rows: Iterable[Row]) -> Statistics:
        """SEE's performance vector."""
        return self.statistics(prompt, rows)[:, 0]

    def failures(self, prompt: Prompt, rows: Iterable[Row]) -> dict[str, int]:
        cells = self.cells[prompt]
        counts = Counter(cells[row].status for row in rows)
        return {
            "truncated": counts["truncated"],
            "invalid": counts["invalid"],
            "too_long": counts["too_long"],
        }
