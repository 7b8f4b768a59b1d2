import math

import numpy as np
import pytest

from see_local.fitting.confidence import Evidence, Scale, bound


@pytest.mark.parametrize("overconfidence", [1, 3])
def test_the_error_rate_is_exceeded_in_at_most_one_draw_in_twenty(overconfidence):
    rng = np.random.default_rng(0)
    doubts = rng.beta(0.3, 4, 100_000)
    stated, true = 1 - doubts, np.minimum(1, overconfidence * doubts)
    draws = (rng.integers(len(doubts), size=300) for _ in range(200))
    found = [bound(stated[draw], rng.random(300) >= true[draw], 0.05) for draw in draws]
    errors = [true[stated >= each.threshold].mean() for each in found if each.share]
    assert sum(error > 0.05 for error in errors) <= 10
    assert overconfidence > 1 or np.mean([each.share for each in found]) > 0.6


def test_59_right_answers_prove_five_per_cent_and_58_do_not():
    assert bound([0.99] * 59, [True] * 59, 0.05) == (0.99, 1, None)
    assert bound([0.99] * 58, [True] * 58, 0.05).threshold == math.inf


@pytest.mark.parametrize("max_error", [0.05, 0.001])
def test_the_rows_that_are_asked_for_are_enough(max_error):
    rows = 30 + bound([0.999] * 30, [True] * 30, max_error).missing_rows
    assert bound([0.999] * rows, [True] * rows, max_error).share == 1
    assert rows < 6 / max_error


def test_no_rows_are_asked_for_when_none_would_do():
    assert bound(np.linspace(0.6, 0.9, 200), [True, False] * 100, 0.05) == (math.inf, 0, None)


def test_an_answer_that_is_likelier_wrong_than_right_is_never_given():
    assert bound([0.99] * 500 + [0.2], [True] * 501, 0.05).threshold == 0.99


def test_scaling_brings_overconfidence_down_to_the_share_that_is_right():
    evidence = [Evidence(8, 1)] * 200
    assert Scale.fitted(evidence, [True] * 140 + [False] * 60).confidence(evidence[0]) == pytest.approx(
        0.7, abs=0.02
    )
