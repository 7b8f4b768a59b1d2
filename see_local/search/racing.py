"""Successive halving: most challengers are dropped after a few rows, and the saving buys more of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from see_local.scoring.evaluator import Scores
from see_local.search.candidates import Candidate
from see_local.task import Row

FIRST_RUNG = 8
GROWTH = 2
SMALL_SET = 8  # Examples.


def standard_error(rows: int) -> float:
    """About that of a difference between two prompts on the same rows."""
    return 0.45 / math.sqrt(rows)


@dataclass(frozen=True)
class Race:
    """Its rungs are growing prefixes of the rows, so only identical rows are ever compared."""

    rows: Sequence[Row]
    finalists: int

    @property
    def rungs(self) -> list[int]:
        """The row counts after which the field is halved."""
        rungs, size = [], min(FIRST_RUNG, max(4, len(self.rows) // 3))
        while size < 0.7 * len(self.rows):
            rungs.append(size)
            size *= GROWTH
        return rungs

    def rows_by_place(self, challengers: int) -> list[int]:
        """The most rows that each challenger is scored on, from the winner down."""
        rows = [len(self.rows)] * challengers
        field = challengers
        for rung in self.rungs:
            left = self._survivors(field, rung)
            rows[left:field], field = [rung] * (field - left), left
        return rows

    def run(self, scores: Scores, challengers: list[Candidate], bar: Candidate | None) -> list[Candidate]:
        """The challengers that deserve all the rows. Those that clearly trail `bar` are dropped early."""
        for rung in self.rungs:
            rows = self.rows[:rung]
            scores.run([challenger.prompt for challenger in challengers], rows)
            challengers = sorted(challengers, key=lambda c: -_prospect(scores, c, rows))
            challengers = challengers[: self._survivors(len(challengers), rung)]
            if bar:
                least = _prospect(scores, bar, rows) - standard_error(rung)
                challengers = [c for c in challengers if _prospect(scores, c, rows) >= least]
        return challengers

    def _survivors(self, field: int, rung: int) -> int:
        return min(
            field, self.finalists if rung == self.rungs[-1] else max(self.finalists, math.ceil(field / 2))
        )


def _prospect(scores: Scores, candidate: Candidate, rows: Sequence[Row]) -> float:
    """More examples usually help, and a few rows can't show it. So each doubling counts as one right row."""
    doublings = math.log2(max(1, len(candidate.prompt.examples) / SMALL_SET))
    return scores.score(candidate.prompt, rows) + doublings / len(rows)
