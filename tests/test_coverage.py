"""Runs part of benchmarks/coverage.py with one seed, and so with wider tolerances."""

import runpy

import pytest
from support import PROJECT_ROOT


@pytest.fixture
def measure_claim(monkeypatch):
    monkeypatch.syspath_prepend(PROJECT_ROOT / "benchmarks")
    return runpy.run_path(str(PROJECT_ROOT / "benchmarks/coverage.py"))["measure_claim"]


@pytest.mark.parametrize("scenario", ["entities", "panel", "related"])
def test_confidence_interval_contains_test_f1(measure_claim, scenario):
    metrics = measure_claim(scenario, "estimate", seed=0)
    assert metrics["interval_holds"]
    assert metrics["optimism"] < 0.08


@pytest.mark.parametrize("scenario", ["tied", "drift"])
def test_flag_rate_meets_max_flagged_and_matches_summary(measure_claim, scenario):
    metrics = measure_claim(scenario, "cap", seed=0)
    assert metrics["cap_holds"]
    assert metrics["flag_rate_error"] < 0.012


@pytest.mark.parametrize("claim", ["precision", "recall"])
def test_metric_constraint_is_met_with_tied_scores(measure_claim, claim):
    assert measure_claim("tied", claim, seed=0)[f"{claim}_holds"]


def test_total_and_prediction_interval_are_calibrated_after_level_shift(measure_claim):
    metrics = measure_claim("level_shift", "regression", seed=0)
    assert metrics["total_error"] < 0.12
    assert metrics["range_coverage"] > 0.85
