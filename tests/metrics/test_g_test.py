import numpy as np
import pytest
from scipy.stats import chi2_contingency

from autoimb.metrics.g_test import compute_g_test_p_values


def test_p_values_match_scipy_and_ignore_empty_bins():
    first, second = np.random.default_rng(0).integers(1, 30, (2, 5, 4))
    first[0, 0] = 0
    tables = zip(first, second, strict=True)
    expected = [chi2_contingency(table, lambda_="log-likelihood").pvalue for table in tables]
    padded = [np.pad(counts, [(0, 0), (0, 2)]) for counts in (first, second)]
    assert compute_g_test_p_values(*padded) == pytest.approx(expected)
    assert compute_g_test_p_values(first[1], second[1]) == pytest.approx(expected[1])
