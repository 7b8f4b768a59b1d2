"""The filters, and the log-probability score."""

import random
from collections import defaultdict
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import ScriptedEngine, luck

from see_local.program import Decoding, Prompt, Row, Static
from see_local.scoring.evaluator import Likelihood, Scores
from see_local.search.filters import Halving, Race, Ucb

ROWS = range(100)


def skilled(*chances):
    """Programs, each with its chance of getting a row right as its instruction."""
    return [Static.of(Prompt(str(chance)), Decoding()) for chance in chances]


class Skills(Scores):
    """`shift` moves every score."""

    def __init__(self, shift=0):
        self.cells, self.shift = defaultdict(dict), shift

    def _compute(self, jobs):
        for program, row in jobs:
            chance = float(program.prompts[program.last].instruction)
            self.cells[program][row] = (luck(chance, row) < chance) + self.shift

    def score(self, program, rows):
        return fmean(self.cells[program][row] for row in rows)

    def vector(self, program, rows):
        return np.array([self.cells[program][row] for row in rows], float)

    @property
    def cost(self):
        return sum(map(len, self.cells.values()))


def field(seed, size=40, best=0.9):
    rng = random.Random(seed)
    return rng.sample(skilled(best, *(rng.uniform(0, 0.6) for _ in range(size - 1))), size)


@pytest.mark.parametrize("shift", [0, -5])
@pytest.mark.parametrize("filter", [Halving(), Ucb(), Race()], ids=["halving", "ucb", "race"])
@pytest.mark.parametrize("seed", range(5))
def test_a_filter_keeps_a_clear_winner_for_the_price_it_quotes(filter, shift, seed):
    scores = Skills(shift)
    scores.run(passed := filter.run(scores, field(seed), ROWS), ROWS)
    assert skilled(0.9)[0] in passed
    assert scores.cells.keys() == set(field(seed))
    assert scores.cost <= 40 * filter.expected_rows(40, 100) + 1e-6 <= 0.4 * 40 * 100


@settings(max_examples=60)
@given(st.integers(0, 15), st.integers(1, 120), st.integers(0, 99))
def test_a_race_keeps_a_program_that_is_never_beaten_and_costs_no_more_than_it_quotes(others, rows, seed):
    scores, race, rng = Skills(), Race(), random.Random(seed)
    programs = skilled(1, *(rng.random() for _ in range(others)))
    scores.run(passed := race.run(scores, programs, range(rows)), range(rows))
    assert programs[0] in passed
    assert scores.cost <= len(programs) * race.expected_rows(len(programs), rows) + 1e-6


def test_a_race_drops_all_that_trail_the_leader():
    scores, [leader, *weak] = Skills(), skilled(1, 0.1, 0.2)
    scores.run([leader], ROWS)
    assert Race(leader=leader).run(scores, weak, ROWS) == []


def test_keep_sets_how_many_pass_each_stage():
    assert [len(Halving(keep).run(Skills(), field(0), ROWS)) for keep in (100, 50, 10)] == [40, 5, 2]


def test_a_threshold_passes_those_above_it_or_else_the_best():
    assert Halving(100, threshold=0.6).run(Skills(), skilled(0, 1, 0.1, 0.95), ROWS) == skilled(1, 0.95)
    assert Halving(100, threshold=0.99).run(Skills(), skilled(0, 0.5, 0.01), ROWS) == skilled(0.5)


def test_log_probability_is_a_mean_over_tokens_and_then_over_rows_that_have_one():
    texts = [("a", "one two three"), ("b", "no"), ("long " * 99, "no")]
    right, wrong, long = (Row((("input", text),), (answer,)) for text, answer in texts)
    program = Static.of(Prompt(), Decoding())
    scores = Likelihood(ScriptedEngine(lambda request: "one two three", context=50))
    scores.run([program], [right, long])
    assert scores.score(program, [right, long]) == pytest.approx(-0.2)
    assert scores.score(program, [long]) == float("-inf")
    with pytest.raises(KeyError):
        scores.score(program, [wrong])
    scores.run([program], [wrong])
    assert scores.score(program, [right, wrong]) == pytest.approx((-0.2 - 3) / 2)
