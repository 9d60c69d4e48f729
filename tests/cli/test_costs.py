import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from support import (
    FAST_FIT_FLAGS,
    get_cli_error,
    make_loans,
    read_summary,
    run_cli,
    run_fit_cli,
    run_predict_cli,
    save_csv,
)


def make_claims(rows, seed=0):
    return make_loans(rows, seed=seed).assign(
        amount=np.random.default_rng(seed + 50).lognormal(4, 1.5, rows).round(2)
    )


NEW_ROWS = make_claims(5000, seed=1)
COST_FLAGS = ["--cost-fn", "amount", "--cost-fp", 20]


def compute_saving(flagged):
    is_bad = NEW_ROWS.y == "bad"
    cost = (NEW_ROWS.amount * (is_bad & ~flagged) + 20 * (~is_bad & flagged)).mean()
    return min((NEW_ROWS.amount * is_bad).mean(), 20 * (~is_bad).mean()) - cost


@pytest.mark.parametrize("flags", [[], ["--drop", "amount"]])
def test_cost_column_sets_per_row_thresholds(flags):
    summary = run_fit_cli(make_claims(2000), *COST_FLAGS, *FAST_FIT_FLAGS, *flags)
    predictions = run_predict_cli("run", NEW_ROWS)
    expected = predictions.proba_bad * NEW_ROWS.amount - predictions.proba_good * 20
    np.testing.assert_allclose(predictions.expected_saving, expected, atol=1e-3)
    assert list(predictions.prediction == "bad") == list(predictions.expected_saving > 0)
    evaluated = json.loads(run_cli("evaluate", "run", save_csv(NEW_ROWS), "--json").stdout)
    assert evaluated["saving"]["value"] == pytest.approx(
        compute_saving(predictions.prediction == "bad")
    )
    assert summary["metric"] == "saving"
    assert summary["estimate"]["low"] > 0
    assert list(run_predict_cli("run", NEW_ROWS, "--top", 5).row - 1) == list(
        expected.nlargest(5).index
    )
    model = pickle.loads(Path("run/model.pkl").read_bytes())
    assert list(model.predict(NEW_ROWS)) == list(predictions.prediction)
    refund, unknown = model.predict_table(
        NEW_ROWS[:2].assign(amount=[-5, None], debt=20)
    ).expected_saving
    assert refund <= 0 < unknown


def test_threshold_accepts_cost_column_and_max_flagged():
    run_fit_cli(make_claims(2000), *FAST_FIT_FLAGS)
    run_cli("threshold", "run", *COST_FLAGS, "--out", "money")
    run_cli("threshold", "money", "--max-flagged", 0.03, "--out", "few")
    run_cli("threshold", "few", "--metric", "f1", "--out", "back")
    original, by_cost, capped, restored = (
        run_predict_cli(run, NEW_ROWS) for run in ("run", "money", "few", "back")
    )
    assert compute_saving(by_cost.prediction == "bad") > compute_saving(
        original.prediction == "bad"
    )
    is_flagged = capped.prediction == "bad"
    assert 0.02 < is_flagged.mean() < 0.04
    assert capped.expected_saving[is_flagged].min() > capped.expected_saving[~is_flagged].max()
    assert restored.equals(original)
    save_csv(NEW_ROWS)
    assert "not this run's training file" in get_cli_error(
        "threshold", "run", *COST_FLAGS, "--out", "x"
    )


def test_max_flagged_is_unweighted_and_only_bounds_an_explicit_metric():
    table = make_claims(2000)
    run_fit_cli(
        table.assign(w=np.where(table.y == "bad", 9, 1)),
        "--max-flagged",
        0.3,
        "--weight",
        "w",
        *FAST_FIT_FLAGS,
    )
    assert (run_predict_cli("run", NEW_ROWS).prediction == "bad").mean() == pytest.approx(
        0.3, abs=0.03
    )
    capped = run_fit_cli(table, "--max-flagged", 0.3, "--metric", "f1", *FAST_FIT_FLAGS, out="f1")
    assert capped["metrics"]["flag_rate"]["value"] < 0.2


def test_lift_table_has_intervals(binary_run):
    for row in read_summary(binary_run)["top"]:
        for name in ("precision", "recall"):
            assert row[f"{name}_low"] < row[name] <= row[f"{name}_high"] + 1e-9


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--cost-fn", "amuont", "--cost-fp", 1], "Did you mean 'amount'"),
        (["--cost-fn", "home", "--cost-fp", 1], "column of numbers"),
        (["--cost-fn", "loss", "--cost-fp", 1], "recorded after the outcome"),
        (["--max-flagged", 3], "fraction between 0 and 1"),
        (["--max-flagged", 0.1, "--min-recall", 0.9], "not both"),
    ],
)
def test_invalid_cost_options_are_rejected(flags, message):
    table = NEW_ROWS.assign(loss=NEW_ROWS.amount * (NEW_ROWS.y == "bad"))
    assert message in get_cli_error("fit", save_csv(table), "--target", "y", *flags)


def test_unparsable_cost_is_reported_by_fit_predict_and_pickle():
    table = make_claims(1000)
    table["amount"] = table.amount.astype(object).mask(table.index == 3, "see invoice")
    summary = run_fit_cli(table, *COST_FLAGS, "--drop", "amount", *FAST_FIT_FLAGS)
    assert "median cost" in " ".join(summary["warnings"])
    assert "'see invoice'" in run_cli("predict", "run", save_csv(table)).stderr
    with pytest.warns(UserWarning, match="'amount' has unparsable cells: 1,.*median cost"):
        pickle.loads(Path("run/model.pkl").read_bytes()).predict(table)
