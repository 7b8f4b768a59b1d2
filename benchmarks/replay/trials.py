"""One simulated search on a recording. It pays for each result that it reads, as a real one would."""

from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.replay.recordings import Recording
from see_local.program.retrieval.bank import Floats, Integers, log_softmax

REFERENCE = 0
SEARCHED_SHARE = 0.6  # Of the rows. The others give the winner's score.


class OutOfBudget(Exception):
    pass


class Trial:
    """The seed orders the candidates and the rows. Every candidate meets the rows in the same order."""

    def __init__(self, recording: Recording, seed: int, budget: float, fits_bias: bool) -> None:
        rng, (candidates, rows) = np.random.default_rng(seed), recording.scores.shape
        self.recording, self.left = recording, budget
        self.fits_bias = fits_bias and recording.logprobs.size > 0
        self.challengers: list[int] = (1 + rng.permutation(candidates - 1)).tolist()
        self._rows, self._held_out = np.split(rng.permutation(rows), [round(SEARCHED_SHARE * rows)])
        self.rows, self.seen = len(self._rows), np.zeros(candidates, int)
        # A search knows how common each label is from its train rows.
        self._prior = np.log(np.bincount(recording.answers) / rows)

    def price(self, candidate: int, rows: int) -> float:
        seen, recording = self.seen[candidate], self.recording
        prompt = 0 if seen else recording.prompt_tokens[candidate]
        return float(prompt + max(0, rows - seen) * recording.row_tokens[candidate])

    def run(self, candidates: Sequence[int], rows: int) -> None:
        if (price := sum(self.price(each, rows) for each in candidates)) > self.left:
            raise OutOfBudget
        self.left -= price
        self.seen[list(candidates)] = np.maximum(self.seen[list(candidates)], rows)

    def scores(self, candidate: int, rows: int) -> Floats:
        """By the task's metric, on the first rows."""
        assert rows <= self.seen[candidate]
        return self._scores(candidate, self._rows[:rows])

    def probabilities(self, candidate: int, rows: int) -> Floats:
        """Of the right label. A task without labels has only its scores."""
        if not self.recording.logprobs.size:
            return self.scores(candidate, rows)
        assert rows <= self.seen[candidate]
        own = self._rows[:rows]
        return np.exp(self._logprobs(candidate, own)[np.arange(rows), self.recording.answers[own]])

    def held_out_score(self, candidate: int) -> float:
        return float(self._scores(candidate, self._held_out).mean())

    def _scores(self, candidate: int, rows: Integers) -> Floats:
        if not self.fits_bias:
            return np.asarray(self.recording.scores[candidate, rows])
        return np.asarray(self._logprobs(candidate, rows).argmax(1) == self.recording.answers[rows], float)

    def _logprobs(self, candidate: int, rows: Integers) -> Floats:
        logprobs, seen = self.recording.logprobs[candidate], self._rows[: self.seen[candidate]]
        bias = label_bias(logprobs[seen], self._prior) if self.fits_bias and len(seen) else 0
        return log_softmax(logprobs[rows] + bias)


def label_bias(logprobs: Floats, prior: Floats) -> Floats:
    """Divides each label's probability by its mean. That needs no answers, so it can't overfit them."""
    return np.asarray(prior - np.log(np.exp(logprobs).mean(0)))


Signal = Callable[[Trial, int, int], Floats]
Rule = Callable[[Trial], int]  # Gives the winner.
