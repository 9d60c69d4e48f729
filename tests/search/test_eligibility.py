import numpy as np
import pytest
from support import make_payments, run_fit_cli


@pytest.mark.parametrize("has_drift", [False, True])
def test_drift_features_are_exported_only_if_they_significantly_help(has_drift):
    """With `has_drift`, each plant's risk is a slow sine wave with its own phase."""
    log, rng = make_payments()[["at"]], np.random.default_rng(1)
    plants, days = rng.integers(18, size=len(log)), (log["at"] - log["at"].min()).dt.days
    log = log.assign(plant=[f"p{k}" for k in plants], load=rng.normal(size=len(log)).round(2))
    phases = rng.uniform(0, 2 * np.pi, 18)[plants]
    signal = np.sin(phases + 2 * np.pi * days / 80) if has_drift else log.load
    log["y"] = rng.logistic(size=len(log)) < 3 * signal - 3
    flags = ["--time", "at", "--entity", "plant", "--models", "xgboost", "--resamplers", "none"]
    members = run_fit_cli(log, *flags, "--trials", 6, "--no-tracking")["members"]
    assert any(member["drift"] for member in members) == has_drift
