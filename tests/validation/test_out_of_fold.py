import numpy as np
import pytest
from scipy.special import expit

from autoimb.metrics.registry import METRICS
from autoimb.options import DecisionConstraints
from autoimb.validation.evaluators import ClassificationEvaluator
from autoimb.validation.out_of_fold import OutOfFoldValidation, find_first_recent_period

PERIODS, CLUSTERS = np.repeat(np.arange(5), 1200), np.repeat(np.arange(30), 200)


def sample_evaluator(proba, seed=0):
    y = (np.random.default_rng(seed).random(6000) < proba).astype(int)
    return ClassificationEvaluator(
        y, np.ones(6000), np.ones(6000), METRICS["f1"], 2, DecisionConstraints()
    )


@pytest.mark.parametrize(
    ("priors", "expected"),
    [([0.1] * 5, 0), ([0.05] * 4 + [0.15], 4), ([0.2, 0.2, 0.05, 0.05, 0.05], 2)],
)
def test_recent_periods_share_the_last_periods_class_prior(priors, expected):
    evaluator = sample_evaluator(np.array(priors)[PERIODS])
    assert find_first_recent_period(evaluator, CLUSTERS, PERIODS) == expected


def test_bursts_are_not_detected_as_drift():
    first_periods = [
        find_first_recent_period(
            sample_evaluator(np.random.default_rng(seed).choice([0.02, 0.3], 30)[CLUSTERS], seed),
            CLUSTERS,
            PERIODS,
        )
        for seed in range(20)
    ]
    assert np.count_nonzero(first_periods) <= 2


def test_between_period_variance_widens_the_interval():
    proba = expit(np.random.default_rng(1).normal(-2, np.array([1, 5, 1, 5, 3])[PERIODS]))
    evaluator, outputs = sample_evaluator(proba), (proba[:, None], (proba > 0.4) * 1)
    pooled, by_period = (
        OutOfFoldValidation(evaluator, CLUSTERS, periods).estimate_metrics(
            lambda _: outputs, outputs, 50, 0
        )["roc_auc"]
        for periods in (None, PERIODS)
    )
    assert by_period["value"] == pooled["value"]
    assert by_period["low"] < min(0.8, pooled["low"] - 0.05)
