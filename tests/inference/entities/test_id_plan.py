import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold
from support import (
    make_dataset,
    make_loans,
    make_tickets,
    read_summary,
    run_cli,
    run_fit_cli,
    run_predict_cli,
)

from autoimb import AutoImbClassifier, AutoImbRegressor
from autoimb.validation.folds import make_folds

ROWS = np.arange(800)
TABLE = make_loans(800).assign(order_id=ROWS // 2, CUSTOMERID=ROWS // 8)


def test_coarsest_entity_is_scored_as_known_and_as_new():
    data = make_dataset(TABLE)
    assert (data.entity.name, data.entity.primary_scope) == ("CUSTOMERID", "new")
    assert data.id_columns == ["order_id", "CUSTOMERID"]
    assert not data.dropped_columns
    folds, codes = make_folds(data, 5, 0), data.entity.codes
    assert folds.is_new_entity.mean() == pytest.approx(0.5, abs=0.05)
    for split in folds.splits:
        is_seen = np.isin(codes[split.valid], codes[split.train])
        np.testing.assert_array_equal(folds.is_new_entity[split.valid], ~is_seen)


def test_entity_is_detected_in_a_long_sorted_table():
    table = make_loans(40_000).assign(machine_id=np.arange(40_000) // 2000)
    assert make_dataset(table).entity.name == "machine_id"


@pytest.mark.parametrize(
    ("options", "primary_scope"),
    [
        ({"keep": ("CUSTOMERID", "order_id")}, "known"),
        ({"time": "late"}, "all"),
        ({"folds": KFold(3)}, "all"),
    ],
)
def test_keep_time_and_splitter_change_the_primary_scope(options, primary_scope):
    data = make_dataset(TABLE, **options)
    assert data.entity.primary_scope == primary_scope
    assert "entity_feature" not in [diagnostic.code for diagnostic in data.diagnostics]


def test_nested_id_with_constant_target_groups_the_folds():
    data = make_dataset(TABLE.assign(y=TABLE.y.to_numpy()[ROWS // 2]))
    assert (data.entity.name, data.group_column) == ("CUSTOMERID", "order_id")
    assert list(data.dropped_columns) == ["order_id"]
    for split in make_folds(data, 5, 0).splits:
        assert not set(split.train // 2) & set(split.valid // 2)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (TABLE.assign(y=TABLE.y.to_numpy()[ROWS // 8]), {}),
        (TABLE[:240], {}),
        (TABLE, {"group": "CUSTOMERID"}),
        (TABLE, {"types": {"CUSTOMERID": "id"}}),
    ],
    ids=["one target each", "few rare rows", "--group", "--type"],
)
def test_untestable_or_excluded_id_only_groups_the_folds(table, options):
    data = make_dataset(table, **options)
    assert (data.group_column, data.entity) == ("CUSTOMERID", None)
    assert set(data.dropped_columns) == {"order_id", "CUSTOMERID"}


def test_repeated_phrases_with_constant_target_remain_text():
    table = make_tickets(300)[["product", "y"]].drop_duplicates("product")
    data = make_dataset(pd.concat([table] * 4).assign(x=np.arange(4 * len(table)) % 7 / 3))
    assert (data.group_column, data.decisions["product"].type) == ("product", "text")


def test_known_and_new_entity_scores_are_accurate_and_calibrated(tickets_run):
    summary, known = read_summary(tickets_run), make_tickets(6000, seed=1)
    entities = summary["entities"]
    assert summary["estimate"] == entities["new"]
    assert entities["known"]["value"] > entities["new"]["value"]
    for name, rows in {"known": known, "new": known.assign(employee_id="E9999")}.items():
        scored, bad = run_predict_cli(tickets_run, rows), rows.y == "bad"
        flagged = scored.prediction == "bad"
        f1 = 2 * (flagged & bad).sum() / (flagged.sum() + bad.sum())
        assert entities[name]["low"] - 0.02 < f1 < entities[name]["high"] + 0.02
        assert scored.proba_bad.mean() == pytest.approx(bad.mean(), abs=0.03)


def test_threshold_command_keeps_both_entity_scores(tickets_run):
    output = run_cli("threshold", tickets_run, "--min-recall", 0.8, "--out", "adjusted").stdout
    assert "with a new 'employee_id'" in output
    assert "With a known 'employee_id'" in output
    oof = pd.read_csv("adjusted/oof.csv").query("truth == 'bad'")
    assert (oof.prediction == "bad").groupby(oof.new_entity).mean().min() >= 0.8


def test_new_entities_are_flagged_when_the_id_effect_dominates():
    def make_faults(seed, first_id):
        rng = np.random.default_rng(seed)
        machine, x = first_id + rng.integers(300, size=6000), rng.normal(size=6000)
        risk = x + np.random.default_rng(9).normal(-6, 5, 600)[machine]
        return pd.DataFrame({"machine_id": machine, "x": x}), rng.logistic(size=6000) < risk

    model = AutoImbClassifier(trials=4).fit(*make_faults(0, 0))
    (known, y_known), (new, y_new) = make_faults(1, 0), make_faults(2, 300)
    assert f1_score(y_known, model.predict(known)) > 0.7
    assert f1_score(y_new, model.predict(new)) > 0.95 * f1_score(y_new, np.ones_like(y_new))
    for name, X in {"known": known, "new": new}.items():
        threshold = model.summary_["entities"]["thresholds"][name]
        np.testing.assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] >= threshold)


def test_id_is_a_feature_in_time_ordered_validation():
    table = make_tickets(3000)[["employee_id", "amount", "y"]].assign(day=np.arange(3000))
    summary = run_fit_cli(table, "--time", "day", "--trials", 3, "--no-tracking")
    assert summary["estimate"]["value"] > 0.35


def test_prediction_interval_is_wider_for_new_entities():
    def make_sales(seed, first_id):
        rng = np.random.default_rng(seed)
        customer, x = first_id + rng.integers(300, size=4000), rng.normal(size=4000)
        y = x + np.random.default_rng(9).normal(0, 2, 600)[customer] + rng.normal(0, 0.5, 4000)
        return pd.DataFrame({"customer_id": customer, "x": x}), y

    model, widths = AutoImbRegressor(trials=4).fit(*make_sales(0, 0)), []
    for X, y in (make_sales(1, 0), make_sales(2, 300)):
        table = model.predict_table(X)
        assert np.mean((table.low <= y) & (y <= table.high)) == pytest.approx(0.9, abs=0.06)
        widths.append((table.high - table.low).mean())
    assert widths[1] > 2 * widths[0]


def test_prediction_interval_covers_frequent_and_singleton_entities():
    rng = np.random.default_rng(1)
    effects = rng.normal(0, 2, 900)

    def make_sales(customers):
        x = rng.normal(size=len(customers))
        y = x + effects[customers] + rng.normal(0, 0.5, len(customers))
        return pd.DataFrame({"customer_id": customers, "x": x}), y

    training_customers = np.r_[np.repeat(np.arange(100), 20), np.arange(100, 900)]
    model = AutoImbRegressor(trials=2).fit(*make_sales(training_customers))
    for first, last in (0, 100), (100, 900):
        X, y = make_sales(rng.integers(first, last, 4000))
        table = model.predict_table(X)
        assert np.mean((table.low <= y) & (y <= table.high)) > 0.83
