"""Scores a program by the log-probability that the model then gives to the right answer."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from statistics import fmean

from see_local.engines.protocol import Engine
from see_local.program import Program, Request, Row
from see_local.scoring.evaluator import Job, Scores


class Likelihood(Scores):
    """The mean over the answer's tokens, and then over rows. `target` may give other text than the answer.

    Every real value is below 0, so a row that was too long is left out of the mean and not counted as 0.
    """

    def __init__(self, engine: Engine, target: Callable[[Row], str] = lambda row: row.answer) -> None:
        self._engine = engine
        self._target = target
        self.cells: dict[Program, dict[Row, float | None]] = defaultdict(dict)

    def _compute(self, jobs: list[Job]) -> None:
        requests = [self._request(program, row) for program, row in jobs]
        for (program, row), request, reply in zip(jobs, requests, self._engine.score(requests), strict=True):
            tokens = self._engine.count(request) - self._engine.count(replace(request, continuation=""))
            self.cells[program][row] = None if reply.logprob is None else reply.logprob / tokens

    def score(self, program: Program, rows: Iterable[Row]) -> float:
        values = [value for row in rows if (value := self.cells[program][row]) is not None]
        return fmean(values) if values else float("-inf")

    def _request(self, program: Program, row: Row) -> Request:
        asked = program.requests(row)[0]
        space = " " if asked.prefill else self._engine.reply_lead
        return Request(asked.messages, asked.prefill, continuation=space + self._target(row))
