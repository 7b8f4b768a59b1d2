"""The pool: the best candidates so far, each scored on all the dev rows in use."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from see_local.program import Row
from see_local.scoring.evaluator import Evaluator, Scores
from see_local.search.ledger import Candidate, Ledger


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
        """Parents and children are pooled, and the best survive."""
        self.members = self._ranked([*self.members, *children], self.rows)[: self.size]

    def widen(self, rows: Sequence[Row]) -> None:
        self.members = self._ranked(self.members, rows)
        self.rows = rows

    def distance(self, one: Candidate, other: Candidate) -> float:
        """Hamming distance (L1 for graded scores) for each dev row that both have been scored on."""
        rows = self._evaluator.scored(one.program, self._evaluator.scored(other.program, self.rows))
        if not rows:
            return 0.0
        vectors = [self._evaluator.vector(candidate.program, rows) for candidate in (one, other)]
        return float(np.abs(vectors[0] - vectors[1]).mean())

    def rivals(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Those that beat the best on some row and were scored on half of the rows, strongest first."""

        def wins_a_row(candidate: Candidate) -> bool:
            rows = self._evaluator.scored(candidate.program, self.rows)
            if not rows or 2 * len(rows) < len(self.rows):
                return False
            own, best = (self._evaluator.vector(each.program, rows) for each in (candidate, self.best))
            return bool((own > best).any())

        return sorted(filter(wins_a_row, candidates), key=self.margin, reverse=True)

    def margin(self, candidate: Candidate) -> float:
        """How a candidate compares with the best, on whichever dev rows it has been scored on."""
        rows = self._evaluator.scored(candidate.program, self.rows)
        if not rows:
            return -1.0
        return self._evaluator.score(candidate.program, rows) - self._evaluator.score(self.best.program, rows)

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
        candidates, scores = list(dict.fromkeys(candidates)), self.scores
        scores.run([candidate.program for candidate in candidates], [*rows, *self.must_pass])
        return sorted(
            candidates, key=lambda c: (bool(self.misses(c)), -scores.score(c.program, rows), c.tokens, c.id)
        )
