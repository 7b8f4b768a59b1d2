"""Draws train rows, as examples for a program or as pairs for a proposer."""

import itertools
from collections.abc import Sequence
from random import Random

from see_local.data.splits import by_answer
from see_local.program import Program, Row
from see_local.search.budget.lengths import Sizer
from see_local.search.budget.pricing import Budget
from see_local.search.filters import FIRST_RUNG, SMALL_SET

FEWEST_PAIRS, MOST_PAIRS = 5, 12
LONGEST_TRIAL = 0.12  # The share of the budget that one program may take to reach a race's first rung.
AMPLE_SETS = 2  # Beyond this many small sets, more examples add little, and that share is halved.


class Sampler:
    def __init__(
        self, train: Sequence[Row], labels: Sequence[str], rng: Random, sizer: Sizer, budget: Budget
    ) -> None:
        self._train, self._rng, self._sizer, self._budget = train, rng, sizer, budget
        self._labels = len(labels) or 1
        # The fewest examples, from eight up, that show each label equally often and at least twice.
        self.small_set = self._labels * max(2, -(-SMALL_SET // self._labels))

    def covering_order(self, rows: Sequence[Row] | None = None) -> list[Row]:
        """The rows, or else the train rows, in a random order that shows every answer before any twice."""
        layers = itertools.zip_longest(*by_answer(self._train if rows is None else rows, self._rng))
        return [row for layer in layers for row in self._rng.sample(layer, len(layer)) if row]

    def pairs(self) -> list[Row]:
        """A few train rows, or one for each label if there are more labels than that."""
        return self.covering_order()[: min(MOST_PAIRS, max(FEWEST_PAIRS, self._labels))]

    def grown(
        self, program: Program, name: str, most: int | None, rows: Sequence[Row] | None = None
    ) -> Program:
        """The program with as many examples added to one prompt as the limits and the budget allow."""
        own = program.prompts[name].examples
        examples = self._sizer.fitting(
            program, name, list(dict.fromkeys([*own, *self.covering_order(rows)])), most
        )
        while len(examples) > max(2, len(own)):
            grown = program.edited(name, examples=examples)
            trial = self._budget.prefix(grown, [program]) + self._budget.rows(grown, FIRST_RUNG)
            if trial <= LONGEST_TRIAL / (2 if len(examples) > AMPLE_SETS * self.small_set else 1):
                break
            examples = examples[: len(examples) * 7 // 8]
        return program.edited(name, examples=examples)
