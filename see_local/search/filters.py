"""Filters drop weak candidates after a few rows, so that the budget buys more candidates.

Every program gets the rows in the same order, so programs are only compared on the same rows.
"""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from see_local.program import Program, Row
from see_local.scoring.evaluator import Scores
from see_local.search.pool import Pool, standard_error

FINALISTS = 2
STAGES = (1 / 8, 1 / 4, 1 / 2)  # The share of the rows that is scored by the end of each.
FIRST_RUNG = 8  # Rows.
SMALL_SET = 8  # Examples.
UCB_ROUNDS, UCB_SHARE, UCB_EXPLORATION = 20, 0.3, 1.0


class Filter(ABC):
    def for_pool(self, pool: Pool) -> "Filter":
        """The filter for this pool's next round."""
        return self

    @abstractmethod
    def run(self, scores: Scores, programs: list[Program], rows: Sequence[Row]) -> list[Program]:
        """The programs that deserve to be scored on all the rows."""

    @abstractmethod
    def expected_rows(self, programs: int, rows: int) -> Sequence[float]:
        """How many rows to budget for each program, from the longest to the shortest."""


@dataclass(frozen=True)
class Halving(Filter):
    """Successive halving. At each rung, the top `keep` per cent by running score go on to more rows."""

    keep: float = 50
    finalists: int = FINALISTS
    threshold: float | None = None  # Those below it are dropped too, unless that leaves none.

    def run(self, scores: Scores, programs: list[Program], rows: Sequence[Row]) -> list[Program]:
        rungs = self._rungs(len(programs), len(rows))
        for rung in rungs:
            scores.run(programs, seen := rows[:rung])
            merits = {program: self._merit(scores, program, seen) for program in programs}
            ranking = sorted(programs, key=lambda program: -merits[program])
            bar = self._bar(scores, seen)
            kept = ranking[: self._kept(len(ranking), rung == rungs[-1])]
            programs = [each for each in kept if merits[each] >= bar]
            if self.threshold is not None:
                programs = programs or ranking[:1]
        return programs

    def expected_rows(self, programs: int, rows: int) -> Sequence[float]:
        return [fmean(self._rows_by_place(programs, rows))] * programs if programs else []

    def _rows_by_place(self, programs: int, rows: int) -> list[int]:
        """The most rows that each program is scored on, from the winner down."""
        each, rungs = [rows] * programs, self._rungs(programs, rows)
        for rung in rungs:
            kept = self._kept(programs, rung == rungs[-1])
            each[kept:programs], programs = [rung] * (programs - kept), kept
        return each

    def _rungs(self, programs: int, rows: int) -> list[int]:
        ends = {max(2, round(share * rows)) for share in STAGES} if programs > self.finalists else set()
        return sorted(end for end in ends if end < rows)

    def _kept(self, programs: int, is_last_rung: bool) -> int:
        return min(programs, max(self.finalists, math.ceil(programs * self.keep / 100)))

    def _merit(self, scores: Scores, program: Program, rows: Sequence[Row]) -> float:
        return scores.score(program, rows)

    def _bar(self, scores: Scores, rows: Sequence[Row]) -> float:
        return -math.inf if self.threshold is None else self.threshold


NO_FILTER = Halving(finalists=sys.maxsize)


@dataclass(frozen=True)
class Race(Halving):
    """Halving that also drops any program that trails the pool's leader by more than a standard error."""

    leader: Program | None = None
    bonus: float = 1  # More examples usually help, but a few rows can't show it. This is for each doubling.

    def for_pool(self, pool: Pool) -> Filter:
        leader = pool.best.program if pool.members else None
        return replace(self, finalists=max(1, pool.size // 2), leader=leader)

    def expected_rows(self, programs: int, rows: int) -> Sequence[float]:
        return self._rows_by_place(programs, rows)  # `_merit` favours the longest programs.

    def _rungs(self, programs: int, rows: int) -> list[int]:
        first = min(FIRST_RUNG, max(4, rows // 3))
        return [first << power for power in range(rows.bit_length()) if first << power < 0.7 * rows]

    def _kept(self, programs: int, is_last_rung: bool) -> int:
        return min(programs, self.finalists) if is_last_rung else super()._kept(programs, is_last_rung)

    def _merit(self, scores: Scores, program: Program, rows: Sequence[Row]) -> float:
        """The bonus is in right rows."""
        doublings = math.log2(max(1, len(program.examples) / SMALL_SET))
        return scores.score(program, rows) + self.bonus * doublings / len(rows)

    def _bar(self, scores: Scores, rows: Sequence[Row]) -> float:
        noise = standard_error(len(rows))
        return self._merit(scores, self.leader, rows) - noise if self.leader else -math.inf


class Ucb(Filter):
    """Each round gives more rows to the third of the programs with the highest upper confidence bound."""

    def run(self, scores: Scores, programs: list[Program], rows: Sequence[Row]) -> list[Program]:
        if len(programs) <= FINALISTS:
            return programs
        allowance, width = UCB_SHARE * len(programs) * len(rows), math.ceil(len(programs) / 3)
        more = max(1, int(allowance / (UCB_ROUNDS * width)))
        seen = dict.fromkeys(programs, 0)

        def mean(program: Program) -> float:
            return scores.score(program, rows[: seen[program]])

        def bound(program: Program) -> float:
            if not seen[program]:
                return math.inf
            return mean(program) + UCB_EXPLORATION * math.sqrt(math.log(sum(seen.values())) / seen[program])

        while sum(seen.values()) + width * more <= allowance or not all(seen.values()):
            unfinished = (each for each in programs if seen[each] < len(rows))
            chosen = sorted(unfinished, key=bound, reverse=True)[:width]
            scores.run_each({program: rows[seen[program] :][:more] for program in chosen})
            seen |= {program: min(len(rows), seen[program] + more) for program in chosen}
        return sorted(programs, key=lambda each: (mean(each), seen[each]), reverse=True)[:FINALISTS]

    def expected_rows(self, programs: int, rows: int) -> Sequence[float]:
        return [min(rows, max(1, UCB_SHARE * rows) + FINALISTS * rows / max(1, programs))] * programs
