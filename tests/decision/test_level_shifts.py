import numpy as np
import pytest

from autoimb.decision.level_shifts import estimate_latest_bias, find_representative_periods

TIMES, WEIGHTS = np.arange(3200), np.ones(3200)
NOISE = np.random.default_rng(0).normal(size=3200)


@pytest.mark.parametrize(("start", "expected"), [(3200, 0), (1000, 2), (2800, 2)])
def test_bias_is_estimated_since_the_latest_level_shift(start, expected):
    errors = NOISE + 2 * (start <= TIMES)
    assert estimate_latest_bias(errors, WEIGHTS, TIMES) == pytest.approx(expected, abs=0.15)


@pytest.mark.parametrize(
    ("biases", "expected"),
    [([1, 1, 1, 1], [0, 1, 2, 3]), ([3, 0, 0, 0], [1, 2, 3]), ([0, 0, 0, 3], [0, 1, 2])],
)
def test_representative_periods_include_a_persistent_bias_but_not_a_shift(biases, expected):
    periods = TIMES // 800
    errors = np.tile(NOISE[:800], 4) + np.array(biases)[periods]
    assert find_representative_periods(errors, WEIGHTS, periods).tolist() == expected
