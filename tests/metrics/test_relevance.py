import numpy as np
import pandas as pd
import pytest

from autoimb.errors import InputError
from autoimb.metrics.relevance import RELEVANCE_THRESHOLD, fit_relevance

rng = np.random.default_rng(0)
# The smogn package's hinges differ from Tukey's when the size is 2 more than a multiple of 4.
TARGETS = {
    "high": rng.lognormal(size=401),
    "low": -rng.lognormal(size=400),
    "both": rng.standard_t(3, size=403),
}


@pytest.mark.parametrize("rare_side", TARGETS)
def test_relevance_matches_the_smogn_package(rare_side, monkeypatch):
    from smogn.phi import phi
    from smogn.phi_ctrl_pts import phi_ctrl_pts

    # The package passes an argument that NumPy has since renamed.
    quantile = np.quantile
    monkeypatch.setattr(
        np, "quantile", lambda a, q, interpolation: quantile(a, q, method=interpolation)
    )
    y = pd.Series(np.sort(TARGETS[rare_side]))
    assert fit_relevance(y.to_numpy())(y.to_numpy()) == pytest.approx(
        phi(y, phi_ctrl_pts(y)), abs=1e-9
    )


def test_rare_ranges_end_at_the_relevance_threshold():
    relevance = fit_relevance(TARGETS["both"])
    (lowest, low), (high, highest) = relevance.find_rare_ranges()
    assert (lowest, highest) == (-np.inf, np.inf)
    assert relevance(np.array([low, high])) == pytest.approx(RELEVANCE_THRESHOLD)


def test_rare_parameter_selects_one_side():
    ranges = fit_relevance(TARGETS["both"], rare="low").find_rare_ranges()
    assert [low for low, _ in ranges] == [-np.inf]


def test_without_outliers_nothing_is_rare_unless_a_side_is_named():
    y = np.linspace(0, 1, 200)
    assert fit_relevance(y).find_rare_ranges() == []
    assert 0.05 < np.mean(fit_relevance(y, rare="high")(y) > RELEVANCE_THRESHOLD) < 0.25


def test_nonzero_values_of_a_zero_inflated_target_are_rare():
    y = np.append(np.zeros(180), np.linspace(10, 900, 20))
    assert list(fit_relevance(y)(y) > RELEVANCE_THRESHOLD) == list(y > 0)


def test_control_point_above_one_is_rejected():
    with pytest.raises(InputError, match="from 0 to 1") as raised:
        fit_relevance(TARGETS["high"], points={1: 0, 2: 5})
    assert raised.value.diagnostic.parameter == "relevance"
