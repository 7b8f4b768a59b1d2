"""One simulated search on a recording. It pays for each result that it reads, as a real one would."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from benchmarks.replay.recordings import Recording
from see_local.fitting.bias import fit_bias, is_biased
from see_local.program import LimitReached
from see_local.program.retrieval.bank import Floats, log_softmax
from see_local.scoring import Scores, Statistics

REFERENCE: Any = 0
SEARCHED_SHARE = 0.7  # Of the rows. The others give the winner's score.


class Recorded(int):
    """A program's number, with the examples that the pool counts to break a tie."""

    examples: list[int]

    def __new__(cls, number: int, trial: "Trial") -> "Recorded":
        program = super().__new__(cls, number)
        program.examples = np.flatnonzero(trial.recording.shown[number]).tolist()
        return program


class Trial(Scores):
    """Its programs and rows are their numbers in the recording. The seed orders both."""

    def __init__(
        self, recording: Recording, seed: int, budget: float, fits_bias: bool, by_probability: bool = True
    ) -> None:
        self.rng, (candidates, rows) = np.random.default_rng(seed), recording.scores.shape
        self.recording, self.left = recording, budget
        self._fits_bias, self._by_probability = fits_bias and recording.logprobs.size > 0, by_probability
        self.challengers: list[Any] = (1 + self.rng.permutation(candidates - 1)).tolist()
        self.rows: list[Any] = self.stratified(range(rows))
        self.rows, self.held_out = self.rows[: (end := round(SEARCHED_SHARE * rows))], self.rows[end:]
        self.cells: dict[Any, set[Any]] = defaultdict(set)
        self._scores, self._chances = recording.scores.copy(), recording.scores.copy()

    def stratified(self, rows: Iterable[int]) -> list[Any]:
        """In a random order whose every prefix has the same mix of answers."""
        order = self.rng.permutation(list(rows))
        alike = self.recording.answers[order] == self.recording.answers[order, None]
        places = (np.tril(alike, -1).sum(1) + self.rng.random(len(order))) / alike.sum(1)
        return list(order[np.argsort(places)].tolist())

    def price(self, program: int, rows: float) -> float:
        prompt = 0 if self.cells[program] else self.recording.prompt_tokens[program]
        return float(prompt + rows * self.recording.row_tokens[program])

    def run_each(self, rows: Any) -> None:
        new = {program: self.unscored(program, own) for program, own in rows.items()}
        if (price := sum(self.price(program, len(own)) for program, own in new.items() if own)) > self.left:
            raise LimitReached("max_computed_tokens")
        self.left -= price
        self._compute([(program, row) for program, own in new.items() for row in own])

    def _compute(self, jobs: list[Any]) -> None:
        for program, row in jobs:
            self.cells[program].add(row)
        for program in {program for program, _ in jobs} if self._fits_bias else ():
            logprobs, answers = self.recording.logprobs[program], self.recording.answers
            seen, right = list(self.cells[program]), np.eye(logprobs.shape[1], dtype=bool)[answers]
            corrected = log_softmax(logprobs + fit_bias(logprobs[seen], right[seen]))
            plain, biased = self.recording.scores[program], corrected.argmax(1) == answers
            pays = is_biased(logprobs[seen], right[seen]) and biased[seen].sum() > plain[seen].sum()
            self._scores[program] = biased if pays else plain
            self._chances[program] = np.exp(corrected[right])

    def vector(self, program: Any, rows: Iterable[Any]) -> Statistics:
        rows = list(rows)
        assert self.cells[program].issuperset(rows)
        return np.asarray(self._scores[program, rows], float)

    def score(self, program: Any, rows: Iterable[Any]) -> float:
        return float(self.vector(program, rows).mean())

    def values(self, program: Any, rows: Sequence[Any]) -> Statistics:
        return self.vector(program, rows)

    def signal(self, program: Any, rows: Sequence[Any]) -> Statistics:
        values = self.vector(program, rows)
        return (values + self._chances[program, rows]) / 2 if self._by_probability else values

    def held_out_score(self, program: int) -> float:
        scores: Floats = self._scores[program, self.held_out]
        return float(scores.mean())
