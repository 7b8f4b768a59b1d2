"""The pool of the best candidates, each scored on all the dev rows in use, and the filters that guard it.

Filters drop weak candidates after a few rows, so that the budget buys more candidates.
Every program gets the rows in the same order, so programs are only compared on the same rows.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from see_local.program import Program, Row
from see_local.scoring import Evaluator, Scores, Statistics
from see_local.search.ledger import Candidate, Ledger

FINALISTS = 2
STAGES = (1 / 8, 1 / 4, 1 / 2)  # The share of the rows that is scored by the end of each.
FIRST_RUNG = 8  # Rows.
SMALL_SET = 8  # Examples.
UCB_ROUNDS, UCB_SHARE, UCB_EXPLORATION = 20, 0.3, 1.0


def standard_error(rows: int) -> float:
    """Roughly that of the difference between two programs on the same rows."""
    return 0.45 / math.sqrt(rows)


class Pool:
    def __init__(self, evaluator: Evaluator, scores: Scores, must_pass: Sequence[Row] = ()) -> None:
        self._evaluator, self.must_pass = evaluator, must_pass
        self.scores = scores  # What members are ranked by.
        self.rows: Sequence[Row] = ()  # The dev rows in use.
        self.size = 5
        self.passes = 1  # How many times a round asks each move for its drafts.
        self.members: list[Candidate] = []  # Best first.

    @property
    def best(self) -> Candidate:
        return self.members[0]

    def score(self, candidate: Candidate) -> float:
        return self.scores.score(candidate.program, self.rows)

    def misses(self, candidate: Candidate) -> list[Row]:
        """Of the must-pass rows."""
        return self._evaluator.misses(candidate.program, self.must_pass) if self.must_pass else []

    def admit(self, children: Sequence[Candidate]) -> None:
        self.members = self._ranked([*self.members, *children], self.rows)[: self.size]

    def widen(self, rows: Sequence[Row]) -> None:
        self.members = self._ranked(self.members, rows)
        self.rows = rows

    def distance(self, one: Candidate, other: Candidate) -> float:
        """Hamming distance (L1 for graded scores) for each dev row that both have been scored on."""
        rows = self._evaluator.scored(one.program, self._evaluator.scored(other.program, self.rows))
        return float(abs(self.gains(one.program, other.program, rows)).mean()) if rows else 0.0

    def gains(self, new: Program, old: Program, rows: Sequence[Row]) -> Statistics:
        return self._evaluator.vector(new, rows) - self._evaluator.vector(old, rows)

    def rivals(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Those that beat the best on some row and were scored on half of the rows, strongest first."""

        def wins_a_row(candidate: Candidate) -> bool:
            rows = self._evaluator.scored(candidate.program, self.rows)
            is_known = bool(rows) and 2 * len(rows) >= len(self.rows)
            return is_known and any(self.gains(candidate.program, self.best.program, rows) > 0)

        return sorted(filter(wins_a_row, candidates), key=self.margin, reverse=True)

    def margin(self, candidate: Candidate) -> float:
        """How a candidate compares with the best, on whichever dev rows it has been scored on."""
        rows, score = self._evaluator.scored(candidate.program, self.rows), self._evaluator.score
        return score(candidate.program, rows) - score(self.best.program, rows) if rows else -1.0

    def promote_unfinished(self, ledger: Ledger, dev: Sequence[Row]) -> None:
        """After a limit cut a round off, put its best challenger first if that clearly leads on its rows."""
        if self.must_pass and self.members:  # A challenger has not been tried on those rows.
            return
        dev = self.rows or dev
        scored = {each: rows for each in ledger.waiting if (rows := self.scores.scored(each.program, dev))}

        def lead(candidate: Candidate) -> float:
            """Over the leader, less two standard errors times the share of the dev rows not yet scored."""
            rows, score = scored[candidate], self.scores.score
            margin = 2 * standard_error(len(rows)) * (1 - len(rows) / len(dev))
            # A challenger may have survived only because the leader is weak on these rows.
            bar = max(score(self.best.program, rows), self.score(self.best)) if self.members else 0
            return score(candidate.program, rows) - margin - bar

        winner = max(scored, key=lambda each: (lead(each), -each.tokens), default=None)
        if winner and winner not in self.members and (not self.members or lead(winner) > 0):
            self.members.insert(0, winner)
            self.rows = scored[winner]
            ledger.survived[winner.move] += 1
            ledger.record_leader(winner, self.score(winner), len(self.rows), improved=True)

    def _ranked(self, candidates: Iterable[Candidate], rows: Sequence[Row]) -> list[Candidate]:
        """Score them on the same rows, and put the best first. Ties go to the shorter prompt.

        Any that passes all the must-pass rows comes before any that doesn't.
        """
        unique, scores = list(dict.fromkeys(candidates)), self.scores
        scores.run([candidate.program for candidate in unique], [*rows, *self.must_pass])
        ranks = {c: (bool(self.misses(c)), -scores.score(c.program, rows), c.tokens, c.id) for c in unique}
        return sorted(unique, key=ranks.__getitem__)


class Filter:
    def for_pool(self, pool: Pool) -> "Filter":
        return self

    def run(self, scores: Scores, programs: list[Program], rows: Sequence[Row]) -> list[Program]:
        """The programs that deserve to be scored on all the rows."""
        return programs

    def expected_rows(self, programs: int, rows: int) -> Sequence[float]:
        """How many rows to budget for each program, from the longest to the shortest."""
        return [rows] * programs


NO_FILTER = Filter()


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
