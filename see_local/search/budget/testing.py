"""Prices the test pass in seconds, and finds how many test rows fit in a time limit."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import replace
from random import Random

from see_local.fitting.calibration import model_share
from see_local.program import Program, Row
from see_local.scoring.verdict import TestPass
from see_local.search.state import Search

FEWEST_TEST_ROWS = 20
MARGIN = 0.9  # Of a limit, since the price is an estimate.


def first_estimate(search: Search, rows: int, embedding: float) -> float:
    """Before a winner is known. The best prompt is taken to have half of the reference's examples.

    `embedding` is the seconds that it takes to embed a row.
    """
    search.budget.calibrate()
    reference = search.setup.reference()
    half = reference.edit(examples=reference.prompt.examples[: len(reference.prompt.examples) // 2])
    programs = dict.fromkeys([search.setup.baseline, half, reference])
    return rows * embedding + sum(search.budget.seconds(program, rows) for program in programs)


class TestPrice:
    def __init__(self, search: Search, test: TestPass, embedding: float) -> None:
        search.budget.calibrate()
        self._search, self._test, self._embedding = search, test, embedding
        self._shares = {program: model_share(program) for program in test.programs}

    def seconds(self, rows: int | None = None) -> float:
        """For that many test rows and at most as many dev rows, or else for all."""
        test, dev = self._test.test[:rows], self._test.dev[:rows]

        def price(program: Program, dev: Iterable[Row]) -> float:
            count = len(test) + len(self._search.evaluator.unscored(program, dev))
            return self._search.budget.seconds(program, self._shares[program] * count)

        selected = set(self._test.programs[:3])
        return len(test) * self._embedding + sum(
            price(each, dev if each in selected else ()) for each in self._shares
        )

    def rows_within(self, limit: float) -> int:
        total = len(self._test.test)
        affordable = bisect_right(range(1, total + 1), MARGIN * limit, key=self.seconds)
        return min(total, max(FEWEST_TEST_ROWS, affordable))


def sampled(test: TestPass, rows: int, seed: int) -> TestPass:
    """The seed alone fixes the order in which rows are taken, so no reply can affect which are tested."""
    order = Random(f"test sample {seed}").sample(range(len(test.test)), len(test.test))
    return replace(test, test=[test.test[place] for place in sorted(order[:rows])], dev=test.dev[:rows])
