"""Calibration, decision rules and estimates, on simulated data."""

import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from support import make_class_evaluator, sample_binary_problem

from autoimb.decision.calibration import calibrate_classes
from autoimb.inference.target.parsing import Target
from autoimb.metrics.registry import METRICS
from autoimb.metrics.relevance import fit_relevance
from autoimb.options import DecisionConstraints
from autoimb.runtime.decision.regression import to_point_predictions
from autoimb.runtime.parsing.labels import ClassLabels
from autoimb.validation.bootstrap import (
    bootstrap_intervals,
    estimate_paired_differences,
)
from autoimb.validation.evaluators import make_evaluator


def test_calibration_recovers_distorted_probabilities():
    evaluator, proba = sample_binary_problem(20_000, 0)
    distorted = expit(0.5 * logit(proba) + 2)
    assert np.abs(evaluator.fit_calibration(distorted)(distorted) - proba).max() < 0.03


def test_multiclass_calibration_recovers_distorted_probabilities():
    rng = np.random.default_rng(0)
    logits = rng.normal([2, 0, -2], 1.5, (20_000, 3))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    distorted = softmax(2 * logits + [0, 2, 4], axis=1)
    calibrated = calibrate_classes(distorted, y, np.ones(len(y)))(distorted)
    assert np.abs(calibrated - softmax(logits, axis=1)).mean() < 0.01


@pytest.mark.parametrize("metric", ["f1", "f2", "mcc", "balanced_accuracy", "gmean"])
def test_tuned_threshold_is_near_optimal_on_test_rows(metric):
    train, train_proba = sample_binary_problem(2000, 0, metric)
    test, proba = sample_binary_problem(20_000, 1, metric)
    grid = np.linspace(0.04, 0.6, 15)
    best = max(test.compute_metrics(proba, (proba[:, 0] > t) * 1)[metric] for t in grid)
    assert test.compute_metrics(proba, train.fit_rule(train_proba)(proba))[metric] > best - 0.01


@pytest.mark.parametrize("metric", ["precision", "recall"])
def test_constraint_holds_on_test_rows_in_90_percent_of_samples(metric):
    test, proba = sample_binary_problem(20_000, 999)
    is_met = []
    for seed in range(60):
        train, train_proba = sample_binary_problem(3000, seed, **{f"min_{metric}": 0.8})
        y_pred = train.fit_rule(train_proba)(proba)
        is_met.append(test.compute_metrics(proba, y_pred)[metric] >= 0.8)
    assert np.mean(is_met) >= 0.9


@pytest.mark.parametrize("tails", ["high", "low", "both"])
def test_tail_adjustment_improves_rare_metrics_within_rmse_tolerance(tails):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=24_000)
    if tails == "both":
        expected, y = signal, signal + rng.standard_t(5, len(signal))
    else:
        sign = 1 if tails == "high" else -1
        expected = sign * np.exp(0.5 * signal + 0.125)
        y = sign * np.exp(0.5 * signal + rng.normal(0, 0.5, len(signal)))
    target = Target("y", y, relevance=fit_relevance(y))
    evaluator = make_evaluator(target, np.ones(len(y)), METRICS["f1"], DecisionConstraints())
    rule = evaluator.select_rows(np.arange(4000)).fit_rule(expected[:4000, None])
    test, scores = evaluator.select_rows(np.arange(4000, len(y))), expected[4000:, None]
    unadjusted = test.compute_metrics(scores, to_point_predictions(scores[:, 0]))
    adjusted = test.compute_metrics(scores, to_point_predictions(rule(scores)["prediction"]))
    assert adjusted["rare_f1"] > unadjusted["rare_f1"] + 0.02
    assert adjusted["sera"] < 0.93 * unadjusted["sera"]
    assert adjusted["rmse"] <= 1.05 * unadjusted["rmse"]
    assert (np.diff(rule(np.sort(scores, axis=0))["prediction"]) >= -1e-9).all()


def test_four_positives_give_a_wide_interval_even_with_perfect_predictions():
    y = np.repeat([0, 1], [200, 4])
    metrics = bootstrap_intervals(
        make_class_evaluator(y), (y[:, None] * 1.0, y), np.arange(204), 50
    )
    assert metrics["f1"]["low"] < 0.7


def test_clusters_widen_the_interval():
    evaluator, proba = sample_binary_problem(600, 0)
    rows = np.repeat(np.arange(600), 9)
    outputs = proba[rows], (proba[rows, 0] > 0.4) * 1
    by_row, by_cluster = (
        bootstrap_intervals(evaluator.select_rows(rows), outputs, clusters, 60)["f1"]
        for clusters in (np.arange(5400), rows)
    )
    assert by_cluster["high"] - by_cluster["low"] > 2 * (by_row["high"] - by_row["low"])


def test_paired_difference_of_identical_outputs_is_zero():
    evaluator, proba = sample_binary_problem(600, 0)
    outputs = proba, (proba[:, 0] > 0.4) * 1
    differences = estimate_paired_differences(evaluator, outputs, outputs, np.arange(600), 20)
    assert differences["f1"] == {"value": 0, "low": 0, "high": 0}


def test_weighted_argmax_is_near_optimal_for_macro_f1():
    rng = np.random.default_rng(0)
    logits = rng.normal([3, 2, 0, -2], 1, (30_000, 4))
    evaluator = make_class_evaluator((logits + rng.gumbel(size=logits.shape)).argmax(axis=1))
    proba = softmax(logits, axis=1)
    grid = [(proba / proba.mean(axis=0) ** power).argmax(axis=1) for power in np.linspace(0, 1, 11)]
    best = max(evaluator.compute_metrics(proba, y_pred)["f1"] for y_pred in grid)
    assert evaluator.compute_metrics(proba, evaluator.predict_tuned(proba))["f1"] > best - 0.002


def test_grouped_rows_fail_a_constraint_that_independent_rows_meet():
    y = np.repeat([1, 0], 500)
    target = Target("y", y, ClassLabels(np.arange(2), ["0", "1"], np.arange(2)))
    constraints = DecisionConstraints(min_recall=0.9)
    scores = (y + np.linspace(0, 0.1, 1000))[:, None] / 1.2
    independent, grouped = (
        make_evaluator(target, np.ones(1000), METRICS["f1"], constraints, groups)
        for groups in (None, np.arange(1000) // 50)
    )
    assert independent.check_constraint(scores)["met"]
    assert not grouped.check_constraint(scores)["met"]


def test_perfect_recall_on_ten_positives_has_the_wilson_lower_bound():
    y = np.repeat([0, 1], [200, 10])
    metrics = bootstrap_intervals(
        make_class_evaluator(y), (y[:, None] * 1.0, y), np.arange(210), 20
    )
    assert metrics["recall"]["low"] == pytest.approx(0.722, abs=1e-3)


def test_one_positive_gives_no_significant_paired_difference():
    y = np.repeat([0, 1], [200, 1])
    evaluator = make_class_evaluator(y)
    perfect, inverted = (y[:, None] * 1.0, y), (1.0 - y[:, None], 1 - y)
    differences = estimate_paired_differences(evaluator, perfect, inverted, np.arange(201), 50)
    for name, difference in differences.items():
        assert difference["low"] < 0 < difference["high"], name
        if name not in ("brier", "log_loss", "mcc"):
            assert -1 <= difference["low"] < difference["high"] <= 1, name
