"""The verdict's tests and intervals."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from see_local.scoring.metrics import metric_for
from see_local.scoring.stats import mcnemar, paired_gain


@pytest.mark.parametrize(
    ("fixed", "broken", "p_value", "verdict"),
    [
        (0, 0, 1, "no_proven_gain"),
        (5, 0, 2 / 32, "no_proven_gain"),
        (6, 0, 2 / 64, "improved"),
        (1, 9, 22 / 1024, "worse"),
        (100, 0, 0, "improved"),
    ],
)
def test_mcnemar_is_exact(fixed, broken, p_value, verdict):
    gain = mcnemar(fixed, broken, 100)
    assert (gain.p_value, gain.verdict) == (pytest.approx(p_value), verdict)


@settings(max_examples=60)
@given(st.integers(0, 40), st.integers(0, 40), st.integers(1, 100))
def test_the_interval_holds_the_gain_and_agrees_with_the_test(fixed, broken, unchanged):
    gain = mcnemar(fixed, broken, fixed + broken + unchanged)
    assert -1 <= gain.low <= gain.mean <= gain.high <= 1
    assert (gain.verdict != "no_proven_gain") == (gain.p_value < 0.05)


def test_the_interval_covers_the_true_gain():
    draws = np.random.default_rng(0).multinomial(80, [0.2, 0.1, 0.7], size=60)
    gains = [mcnemar(int(fixed), int(broken), 80) for fixed, broken, _ in draws]
    assert sum(gain.low <= 0.1 <= gain.high for gain in gains) >= 57


@pytest.mark.parametrize("shift", [-0.1, 0, 0.1])
def test_graded_scores_get_a_permutation_test_that_agrees_with_scipy(shift):
    rng = np.random.default_rng(1)
    before = rng.uniform(0.3, 0.7, (40, 1))
    after = before + rng.normal(shift, 0.1, (40, 1))
    gain, change = paired_gain(before, after, metric_for("f1")), (after - before)[:, 0]
    flipped = stats.permutation_test((change,), np.mean, permutation_type="samples", random_state=rng)
    assert (gain.test, gain.p_value) == ("permutation", pytest.approx(flipped.pvalue, abs=0.03))
    assert (gain.low, gain.high) == pytest.approx(
        stats.ttest_1samp(change, 0).confidence_interval(), abs=0.003
    )


def test_equal_graded_scores_are_no_proven_gain():
    scores = np.full((20, 1), 0.5)
    gain = paired_gain(scores, scores, metric_for("f1"))
    assert (gain.mean, gain.p_value, gain.verdict) == (0, 1, "no_proven_gain")
