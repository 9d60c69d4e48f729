"""What `evaluate` gives a reviewer: error rates, the report and the gate."""

import hashlib
import json
from pathlib import Path

import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score
from support import (
    FAST_FIT_FLAGS,
    call_cli,
    get_cli_error,
    make_loans,
    make_losses,
    open_browser_page,
    run_cli,
    run_fit_cli,
    run_predict_cli,
    save_csv,
)

ROWS = make_loans(3000, seed=1)


def test_audit_metrics_match_their_definitions(binary_run):
    outputs = run_predict_cli(binary_run, ROWS)
    is_bad = ROWS.y == "bad"
    is_renter = ROWS.home == "rent"
    result = json.loads(
        run_cli("evaluate", binary_run, "rows.csv", "--by", "home", "--json").stdout
    )
    proba, is_flagged = outputs.proba_bad, outputs.prediction == "bad"
    assert result["gini"]["value"] == pytest.approx(2 * roc_auc_score(is_bad, proba) - 1, abs=1e-4)
    assert result["ks"]["value"] == pytest.approx(
        ks_2samp(proba[is_bad], proba[~is_bad])[0], abs=1e-4
    )
    expected = {
        "false_positive_rate": is_flagged[is_renter & ~is_bad].mean(),
        "false_negative_rate": 1 - is_flagged[is_renter & is_bad].mean(),
        "flag_rate_ratio": is_flagged[is_renter].mean() / is_flagged[~is_renter].mean(),
    }
    for name, value in expected.items():
        estimate = result["segments"]["home"]["rent"][name]
        assert estimate["low"] < estimate["value"] == pytest.approx(value)
        assert estimate["high"] > value


def test_the_report_is_self_contained_and_keeps_text_as_text(binary_run):
    hostile = "<img src=x onerror=alert(1)>"
    path = save_csv(ROWS.assign(branch=[hostile, "b"] * 1500))
    flags = "--by", "branch", "--against", binary_run, "--gate", "--out", "report.html"
    run_cli("evaluate", binary_run, path, *flags)
    assert "--force" in get_cli_error("evaluate", binary_run, path, *flags)
    with open_browser_page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path("report.html").absolute().as_uri())
        text = page.inner_text("body")
    assert len([url for url in requests if not url.startswith("data:")]) == 1
    digests = [
        hashlib.sha256(Path(p).read_bytes()).hexdigest() for p in (path, binary_run / "model.pkl")
    ]
    for expected in hostile, "Gini", "Calibration", "Stability", "The gate passes", *digests:
        assert expected in text


def test_a_regression_has_a_report(regression_run):
    run_cli(
        "evaluate", regression_run, save_csv(make_losses(seed=1)), "--by", "home", "--out", "r.html"
    )
    assert "RMSE" in Path("r.html").read_text(encoding="utf-8")


def run_gate(model, other):
    result = call_cli(
        "evaluate", model, save_csv(ROWS, "rows.csv"), "--against", other, "--gate", "--json"
    )
    scores = json.loads(result.stdout)
    assert result.exit_code == (0 if scores["gate"]["passed"] else 3)
    f1 = scores["f1"]
    assert f1["value"] - f1["other"]["value"] == pytest.approx(f1["difference"]["value"])
    return scores["gate"]


def test_the_gate_fails_only_the_worse_model(binary_run):
    run_fit_cli(make_loans(), *FAST_FIT_FLAGS, "--drop", "income")
    assert not run_gate("run", binary_run)["passed"]
    assert run_gate(binary_run, "run")["passed"]


def test_a_missed_floor_is_no_advantage_at_the_gate():
    """`stale` sees incomes on another scale, so it flags less: higher precision, lower recall."""
    table, flags = make_loans(1500), [*FAST_FIT_FLAGS, "--min-recall", 0.8]
    run_fit_cli(table, *flags, out="fresh")
    run_fit_cli(table.assign(income=table.income - 700), *flags, out="stale")
    assert "misses the recall floor" in run_gate("stale", "fresh")["reason"]
    assert not run_gate("stale", "fresh")["passed"]
    assert run_gate("fresh", "stale")["passed"]


def test_the_gate_needs_another_model_and_new_rows(binary_run):
    path = binary_run.parent / "data.csv"
    assert "--against" in get_cli_error("evaluate", binary_run, path, "--gate")
    error = get_cli_error("evaluate", binary_run, path, "--gate", "--against", binary_run)
    assert "neither model was trained on" in error
