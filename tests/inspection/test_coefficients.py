"""A model's coefficients and shapes, against the process that made its data."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import read_summary

from autoimb import AutoImbClassifier, AutoImbRegressor

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "income": RNG.normal(50_000, 10_000, 8000).round(),
        "home": RNG.choice(["own", "rent"], 8000, p=[0.7, 0.3]),
    }
)
SIGNAL = -1e-4 * (X.income - 50_000) + 0.8 * (X.home == "rent")
LINEAR = {"models": "linear", "trials": 2, "n_jobs": 1}


def test_coefficients_are_log_odds_in_the_users_units(tmp_path):
    y = RNG.random(len(X)) < expit(SIGNAL - 3)
    table = AutoImbClassifier(**LINEAR, out=tmp_path / "run").fit(X, y).coefficients_
    assert table.query("column == 'income'").coefficient.mean() == pytest.approx(-1e-4, rel=0.2)
    levels = table.set_index("level")
    assert levels.odds_ratio["own"] == 1
    assert levels.odds_ratio["rent"] == pytest.approx(np.exp(0.8), rel=0.2)
    assert "odds ratio" in (tmp_path / "run/report.html").read_text(encoding="utf-8").lower()


def test_coefficients_of_a_regression_are_in_the_targets_units():
    y = 100 + 10 * SIGNAL + RNG.standard_t(4, len(X))
    table = AutoImbRegressor(**LINEAR).fit(X, y).coefficients_
    assert table.set_index("level").coefficient["rent"] == pytest.approx(8, rel=0.15)
    assert "odds_ratio" not in table


def test_shapes_follow_each_columns_effect(binary_run):
    shapes = read_summary(binary_run)["shapes"]
    assert np.corrcoef(shapes["income"]["values"], shapes["income"]["predictions"])[0, 1] < -0.8
    assert sum(shapes["income"]["shares"]) == pytest.approx(0.98, abs=0.01)
    assert shapes["home"]["values"][np.argmax(shapes["home"]["predictions"])] == "rent"
