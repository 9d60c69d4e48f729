import json
import pickle
import subprocess
import sys
from contextlib import chdir

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from support import (
    call_cli,
    get_cli_error,
    make_churn_rows,
    make_shop,
    read_summary,
    run_cli,
    run_fit_cli,
    run_predict_cli,
    save_csv,
)

from autoimb import AutoImbClassifier, AutoImbRegressor

TABLES = make_shop()
ROWS = make_churn_rows(TABLES["orders"])
TRAIN, TEST = ROWS[ROWS.cutoff < "2025-10-01"], ROWS[ROWS.cutoff > "2025-10-01"]
TIMED = {"time": "cutoff", "label_delay": "30d"}


def save_tables(**changes):
    tables = (TABLES | changes).items()
    return [word for name, t in tables for word in ("--related", save_csv(t, f"{name}.csv"))]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with chdir(directory := tmp_path_factory.mktemp("related")):
        flags = "--time", "cutoff", "--label-delay", "30d", "--test", save_csv(TEST, "test.csv")
        run_fit_cli(TRAIN, *flags, *save_tables(), "--trials", 5, "--register", "churn")
    return directory / "run"


@pytest.fixture(scope="module")
def model(run):
    return pickle.loads((run / "model.pkl").read_bytes())


def test_estimate_holds_and_the_command_agrees_with_the_pickle(run, model):
    proba, summary = model.predict_proba(TEST, related=TABLES)[:, 1], read_summary(run)
    assert roc_auc_score(TEST.y, proba) > 0.88
    assert summary["metrics"]["roc_auc"]["value"] == pytest.approx(
        roc_auc_score(TEST.y, proba), abs=0.04
    )
    assert summary["test"]["rows"] == len(TEST)
    np.testing.assert_allclose(run_predict_cli(run, TEST, *save_tables()).proba_1, proba, atol=1e-6)


def test_the_pickle_stands_alone_and_stores_no_related_row(run, model):
    save_tables(rows=TEST)
    script = f"""
import pickle, sys, pandas
sys.modules["autoimb"] = None
tables = {{name: pandas.read_csv(name + ".csv") for name in {[*TABLES, "rows"]}}}
print(pickle.load(open(sys.argv[1], "rb")).predict(tables.pop("rows"), related=tables).sum())
"""
    output = subprocess.check_output([sys.executable, "-c", script, run / "model.pkl"])
    assert int(output) == model.predict(TEST, TABLES).sum()
    assert b"C00012" not in (run / "model.pkl").read_bytes()
    assert (
        len(model.schema.related.features)
        < read_summary(run)["related"]["tickets"]["features"] + 150
    )


def test_one_record_needs_only_its_own_rows_also_through_mlflow(run, model):
    records = TEST[-3:].astype({"cutoff": str}).drop(columns="y").to_dict("records")
    for record in records:
        for name, table in TABLES.items():
            own = table[table.customer_id == record["customer_id"]]
            record[name] = json.loads(own.to_json(orient="records", date_format="iso"))
    records[0]["tickets"] = []
    tickets = TABLES["tickets"].query("customer_id != @records[0]['customer_id']")
    expected = model.predict_proba(TEST, TABLES | {"tickets": tickets})[-3:, 1]
    mlflow.set_tracking_uri(read_summary(run)["mlflow"]["tracking_uri"])
    try:
        served = mlflow.pyfunc.load_model("models:/churn/1").predict(pd.DataFrame(records))
    finally:
        mlflow.set_tracking_uri(None)
    np.testing.assert_allclose(served.proba_1, expected, atol=1e-6)


def test_refit_keeps_the_joins(run):
    arguments = "refit", run, save_csv(ROWS[ROWS.cutoff < "2025-11-01"]), "--no-tracking"
    assert "--related" in get_cli_error(*arguments)
    orders = TABLES["orders"].assign(refund=np.arange(len(TABLES["orders"])) % 97 / 7)
    run_cli(*arguments, *save_tables(orders=orders), "--out", "next")
    joins = [
        (join["key"], join["time"])
        for r in (run, "next")
        for join in read_summary(r)["related"].values()
    ]
    assert joins[: len(TABLES)] == joins[len(TABLES) :]
    later = ROWS[ROWS.cutoff > "2025-11-01"]
    assert roc_auc_score(later.y, run_predict_cli("next", later, *save_tables()).proba_1) > 0.7


def test_reasons_and_the_report_name_features(run):
    output = run_predict_cli(run, TEST, *save_tables(), "--top", 10, "--reasons", 1)
    assert output.reason_1.str.match(r"(orders|tickets): .* = .* \(\+").all()
    run_cli("report", run, *save_tables())
    assert "tickets: " in (run / "report.html").read_text()


def test_evaluate_counts_by_entity_and_excludes_training_rows(run, model):
    arguments = "evaluate", run, save_csv(ROWS), *save_tables(), "--by", "customers.plan"
    output = json.loads(run_cli(*arguments, "--json").stdout)
    is_caught = (model.predict(TEST, TABLES) == 1) & (TEST.y == 1)
    assert output["by_entity"]["caught"] == TEST.customer_id[is_caught].nunique()
    assert set(output["segments"]["customers.plan"]) == {"basic", "plus"}
    assert "were caught" in run_cli(*arguments).stdout


def test_monitor_finds_a_stale_table_and_passes_a_current_one(run):
    run_cli("monitor", run, save_csv(TEST), *save_tables())
    orders = TABLES["orders"].query("ordered_at < '2025-10-01'")
    result = call_cli("monitor", run, "data.csv", *save_tables(orders=orders))
    assert result.exit_code == 3
    assert "'orders' ends on 2025-09-30" in result.stderr


def test_tables_that_do_not_fit_the_model_are_reported(run, model):
    predict, customers = ("predict", run, save_csv(TEST)), TABLES["customers"]
    assert "'customers', 'tickets'" in get_cli_error(*predict, *save_tables()[:2])
    assert "'ordered_at'" in get_cli_error(*predict, *save_tables(orders=TABLES["tickets"]))
    conflicts = pd.concat([customers, customers[:1].assign(plan="gold")])
    assert "one row for each" in get_cli_error(*predict, *save_tables(customers=conflicts))
    assert len(run_predict_cli(run, TEST, *save_tables(tickets=TABLES["tickets"][:0]))) == len(TEST)
    with pytest.raises(ValueError, match="missing: 'orders'"):
        model.predict(TEST)
    with pytest.warns(UserWarning, match="'customers' matches 0%"):
        model.predict(
            TEST, TABLES | {"customers": customers.assign(customer_id=range(len(customers)))}
        )
    with pytest.warns(UserWarning, match="'orders' starts on"):
        model.predict(
            TEST, TABLES | {"orders": TABLES["orders"].query("ordered_at > '2025-11-01'")}
        )


@pytest.mark.filterwarnings("ignore:.*leak")
def test_regression_with_a_resampler_and_no_column_of_its_own():
    rng = np.random.default_rng(0)
    items = pd.DataFrame(
        {"order_id": rng.integers(900, size=4000), "price": rng.lognormal(2, 1, 4000)}
    )
    totals = items.groupby("order_id", as_index=False).price.sum()
    X = totals[["order_id"]]
    y = totals.price * rng.normal(1, 0.05, len(totals))
    related = {"items": items}
    estimator = AutoImbRegressor(trials=3, resamplers="smogn").fit(
        X[:600], y[:600], related=related
    )
    assert np.corrcoef(estimator.predict(X[600:], related=related), y[600:])[0, 1] > 0.9
    assert estimator.score(X[600:], y[600:], related=related) > 0.6


def test_multiclass_with_a_history_can_be_updated():
    y = ROWS.y.where(ROWS.customer_id < "C00450", 2 * ROWS.y)
    X, is_train = ROWS.drop(columns="y"), ROWS.cutoff < "2025-10-01"
    estimator = AutoImbClassifier(trials=2, entity="customer_id", **TIMED)
    estimator.fit(X[is_train], y[is_train], related=TABLES).update(
        X[~is_train][:50], related=TABLES
    )
    proba = estimator.predict_proba(X[~is_train], related=TABLES)
    assert roc_auc_score(y[~is_train] == 0, proba[:, 0]) > 0.85
