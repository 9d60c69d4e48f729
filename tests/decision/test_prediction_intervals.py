"""A regression's decision rule, fitted on the true conditional means."""

import numpy as np
import pandas as pd
import pytest

from autoimb import AutoImbRegressor
from autoimb.inference.target.parsing import Target
from autoimb.metrics.registry import METRICS
from autoimb.metrics.regression import compute_rare_side
from autoimb.metrics.relevance import fit_relevance
from autoimb.options import DecisionConstraints
from autoimb.validation.evaluators import make_evaluator


def sample_regression(shape, row_count):
    rng = np.random.default_rng(0)
    signal, noise = rng.normal(size=(2, row_count))
    if shape == "two tails":
        return signal, signal + rng.standard_t(4, row_count) / 2
    if shape == "mostly zero":
        proba = 1 / (1 + np.exp(1.6 - signal))
        return proba * np.exp(0.32), (rng.random(row_count) < proba) * np.exp(0.8 * noise)
    sign = 1 if shape == "high" else -1
    return sign * np.exp(0.6 * signal + 0.08), sign * np.exp(0.6 * signal + 0.4 * noise)


@pytest.fixture(params=["high", "low", "two tails", "mostly zero"])
def predictions(request):
    expected, y = sample_regression(request.param, 50_000)
    relevance = fit_relevance(y)
    evaluator = make_evaluator(
        Target("y", y, relevance=relevance),
        np.ones(len(y)),
        METRICS["rare_f1"],
        DecisionConstraints(),
    )
    rule = evaluator.select_rows(np.arange(10_000)).fit_rule(expected[:10_000, None])
    return pd.DataFrame(rule(expected[10_000:, None])).assign(
        y=y[10_000:], true_side=compute_rare_side(y[10_000:], relevance)
    )


def test_interval_coverage_holds_in_every_decile(predictions):
    is_covered = predictions.y.between(predictions.low, predictions.high)
    assert 0.885 < is_covered.mean() < (0.93 if predictions.y.min() == 0 else 0.915)
    assert is_covered.groupby(pd.qcut(predictions.expected, 10)).mean().min() > 0.84


def test_rare_probability_is_calibrated_and_its_threshold_is_near_optimal(predictions):
    is_rare = predictions.true_side != 0
    bins = pd.qcut(predictions.proba_rare, 8, duplicates="drop")
    assert (predictions.proba_rare - is_rare).groupby(bins).mean().abs().max() < 0.035

    def compute_f1(side):
        return (
            2
            * (is_rare & (side == predictions.true_side)).sum()
            / (is_rare.sum() + abs(side).sum())
        )

    centered = predictions.expected - predictions.y.median()
    cutoffs = centered.abs().quantile(np.linspace(0.5, 0.99, 40))
    assert (
        compute_f1(predictions.side)
        > max(compute_f1(np.sign(centered) * (centered.abs() > c)) for c in cutoffs) - 0.02
    )


def test_default_adjustment_stays_within_its_tolerances(predictions):
    base_rmse, rmse = (
        np.sqrt(np.mean((predictions[c] - predictions.y) ** 2)) for c in ("expected", "prediction")
    )
    assert rmse <= min(1.05 * base_rmse, base_rmse + (predictions.y.std() - base_rmse) / 4)
    assert (
        abs(predictions.prediction.sum() - predictions.expected.sum())
        <= 0.03 * predictions.expected.abs().sum()
    )
    ordered = predictions.sort_values("expected")
    assert (np.diff(ordered.prediction) >= 0.49 * np.diff(ordered.expected) - 1e-12).all()


def test_interval_width_follows_a_heteroscedastic_column():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=8000), "kind": rng.choice(["stable", "noisy"], 8000)})
    y = 100 + 10 * X["size"] + rng.normal(size=8000) * np.where(X.kind == "noisy", 8, 1)
    model = AutoImbRegressor(trials=1, models="linear").fit(X[:2000], y[:2000])
    outputs = model.predict_table(X[2000:])
    coverage = y[2000:].between(outputs.low, outputs.high).groupby(X.kind).mean()
    assert coverage.between(0.85, 0.95).all()
