"""Scoring and updating a model that has an event history."""

import json
import pickle
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score
from support import (
    get_cli_error,
    make_payments,
    open_browser_page,
    read_summary,
    run_cli,
    run_fit_cli,
    run_predict_cli,
    save_csv,
    select_days,
)

from autoimb import AutoImbRegressor
from autoimb.io import delimited

EVENTS = make_payments()
NEXT_EVENTS = select_days(EVENTS, 40, 44)
UPDATE_EVENTS = select_days(EVENTS, 40, 56)
LAST_EVENTS = select_days(EVENTS, 56, 60)


def load_pickle(run):
    return pickle.loads((run / "model.pkl").read_bytes())


def test_history_features_outperform_baseline(payments_run):
    summary = read_summary(payments_run)
    score = average_precision_score(
        NEXT_EVENTS.y == "bad", run_predict_cli(payments_run, NEXT_EVENTS).proba_bad
    )
    assert score > 0.6 > 2 * summary["baseline"]["metrics"]["average_precision"]
    assert score == pytest.approx(summary["metrics"]["average_precision"]["value"], abs=0.15)


def test_predictions_are_invariant_to_row_order_and_batch_size(payments_run, monkeypatch):
    expected = run_predict_cli(payments_run, NEXT_EVENTS.drop(columns="y")).proba_bad.to_numpy()
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 8 * 500)
    np.testing.assert_allclose(
        run_predict_cli(payments_run, NEXT_EVENTS[::-1]).proba_bad[::-1], expected, atol=1e-6
    )


def test_predict_is_stateless_and_streaming_matches_batch(payments_run):
    model, rows = load_pickle(payments_run), NEXT_EVENTS.drop(columns="y")[:60]
    batch = model.predict_proba(rows)
    assert len(model.schema.history.log) == read_summary(payments_run)["history"]["events"]
    for row, expected in zip(rows.to_dict("records"), batch, strict=True):
        np.testing.assert_allclose(model.predict_proba(row)[0], expected, atol=1e-5)
        model.update(row)
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(model)).predict_proba(rows), batch, atol=1e-5
    )


def test_concurrent_updates_lose_no_events(payments_run):
    model = load_pickle(payments_run)
    before = len(model.schema.history.log)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.update, NEXT_EVENTS[:100].to_dict("records")))
    assert len(model.schema.history.log) == before + 100


def test_stale_history_is_reported_until_updated(payments_run):
    stale = run_cli("evaluate", payments_run, save_csv(LAST_EVENTS), "--json")
    assert "The history is stale" in stale.stderr
    assert (run_predict_cli(payments_run, LAST_EVENTS).prediction == "bad").mean() < 2 * (
        LAST_EVENTS.y == "bad"
    ).mean()
    output = run_cli("update", payments_run, save_csv(UPDATE_EVENTS), "--out", "fresh").stdout
    assert f"Added {len(UPDATE_EVENTS):,} events" in output
    fresh = run_cli("evaluate", "fresh", save_csv(LAST_EVENTS), "--json")
    assert "stale" not in fresh.stderr
    before, after = (json.loads(r.stdout)["average_precision"]["value"] for r in (stale, fresh))
    assert after > max(before, 0.6)


def test_late_labels_and_repeated_files_give_the_same_model(payments_run):
    run_cli("update", payments_run, save_csv(UPDATE_EVENTS), "--out", "once")
    run_cli(
        "update", payments_run, save_csv(UPDATE_EVENTS.drop(columns="y")[::-1]), "--out", "events"
    )
    assert (
        "Added 0 events"
        in run_cli("update", "events", save_csv(UPDATE_EVENTS), "--out", "labels").stdout
    )
    once = run_predict_cli("once", LAST_EVENTS)
    pd.testing.assert_frame_equal(run_predict_cli("labels", LAST_EVENTS), once)
    model = (
        load_pickle(payments_run)
        .update(UPDATE_EVENTS)
        .update(UPDATE_EVENTS, UPDATE_EVENTS.y.str.upper())
    )
    np.testing.assert_allclose(model.predict_proba(LAST_EVENTS)[:, 0], once.proba_bad, atol=1e-6)


def test_events_are_deduplicated_by_id():
    log = EVENTS.assign(payment=[f"p-{k}" for k in EVENTS.index])
    flags = ["--time", "at", "--entity", "card", "--models", "linear", "--trials", 1]
    run_fit_cli(select_days(log, 0, 20), *flags, "--no-tracking")
    with open("run/model.pkl", "rb") as file:
        model = pickle.load(file)
    event, before = select_days(log, 20, 21)[:1], len(model.schema.history.log)
    model.update(event).update(event.assign(amount=1.0)).update(event.drop(columns="payment"))
    assert len(model.schema.history.log) == before + 1
    assert len(model.update(event.assign(payment="other")).schema.history.log) == before + 2


def test_unseen_and_missing_entities_and_times_are_scored(payments_run):
    rows = NEXT_EVENTS[:4].astype(object)
    rows.iloc[0, 0], rows.iloc[1, 0], rows.iloc[2, 1], rows.iloc[3, 1] = None, "soon", "new", None
    output = run_cli("predict", payments_run, save_csv(rows), "--out", "out.csv").stderr
    assert "join no history" in " ".join(output.split())
    assert pd.read_csv("out.csv").proba_bad.between(0, 1).all()
    assert "missing: 'card'" in get_cli_error(
        "predict", payments_run, save_csv(NEXT_EVENTS.drop(columns="card"))
    )


def test_invalid_update_is_rejected_and_changes_nothing(payments_run, binary_run):
    assert "without --entity" in get_cli_error(
        "update", binary_run, save_csv(NEXT_EVENTS), "--out", "x"
    )
    assert "not trained on the class" in get_cli_error(
        "update", payments_run, save_csv(NEXT_EVENTS.assign(y="x")), "--out", "x"
    )
    model = load_pickle(payments_run)
    history = model.schema.history
    with pytest.raises(ValueError, match="y holds 1"):
        model.update(NEXT_EVENTS, np.ones(len(NEXT_EVENTS), int))
    with pytest.raises(ValueError, match="y has 1"):
        model.update(NEXT_EVENTS, ["bad"])
    assert model.schema.history is history


def test_pickle_contains_no_raw_ids(payments_run):
    assert b"k4017" not in (payments_run / "model.pkl").read_bytes().lower()


def test_updated_model_is_registered_and_served(payments_run, ready_store):
    run_cli(
        "update", payments_run, save_csv(UPDATE_EVENTS), "--out", "fresh", "--register", "payments"
    )
    logged = read_summary("fresh")["mlflow"]
    mlflow.set_tracking_uri(logged["tracking_uri"])
    try:
        served = mlflow.pyfunc.load_model(logged["registered"]).predict(
            LAST_EVENTS.astype({"at": str})
        )
    finally:
        mlflow.set_tracking_uri(None)
    np.testing.assert_allclose(
        served.proba_bad, run_predict_cli("fresh", LAST_EVENTS).proba_bad, atol=1e-6
    )


def test_other_commands_keep_the_history(payments_run):
    run_cli("threshold", payments_run, "--min-recall", 0.9, "--out", "moved")
    assert list(run_predict_cli("moved", NEXT_EVENTS).proba_bad) == list(
        run_predict_cli(payments_run, NEXT_EVENTS).proba_bad
    )
    periods = read_summary("moved")["over_time"]["periods"]
    assert np.mean([period["metrics"]["recall"] for period in periods]) > 0.85
    shutil.copytree(payments_run, "run")
    run_cli("report", "run")
    flags = ["--target", "y", "--time", "at", "--entity", "auto", "--json"]
    decisions = json.loads(run_cli("inspect", save_csv(EVENTS), *flags).stdout)
    assert set(decisions["history"]["entities"]) == {"card", "shop_id"}


def test_report_shows_periods_ages_and_feature_names(payments_run):
    with open_browser_page() as page:
        page.goto((payments_run / "report.html").as_uri())
        text = page.inner_text("body")
    summary = read_summary(payments_run)
    assert all(start in text for start in summary["time"]["period_starts"])
    assert "The model's age" in text
    assert "amount against this card's" in text
    periods, ages = summary["over_time"].values()
    assert sum(part["rare"] for part in periods) == sum(part["rare"] for part in ages) > 0


def test_regressor_learns_entity_means_and_accepts_updates():
    noise = np.random.default_rng(0).lognormal(0, 0.1, len(EVENTS))
    X = EVENTS[["at", "card"]]
    y = np.exp(pd.factorize(EVENTS.card)[0] % 10 / 4 * (EVENTS.index > 300)) * noise
    model = AutoImbRegressor(time="at", entity="card", label_delay="1d", trials=2, metric="rmse")
    with warnings.catch_warnings(action="ignore"):
        model.fit(X[:5000], y[:5000])
    errors = model.update(X[5000:8500], y[5000:8500]).predict(X[8500:]) - y[8500:]
    assert errors.std() < 0.3 * y.std()
