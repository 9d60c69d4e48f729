import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import precision_score, recall_score
from support import (
    FAST_FIT_FLAGS,
    call_cli,
    get_cli_error,
    make_loans,
    make_losses,
    make_payments,
    make_tickets,
    open_browser_page,
    run_cli,
    run_fit_cli,
    run_predict_cli,
    save_csv,
    select_days,
)

from autoimb.io import delimited
from autoimb.monitoring.column_drift import DriftMonitor
from autoimb.persistence.model_file import load_model

NEW_ROWS = make_loans(4000, seed=1)


def run_monitor(run, table, exit_code):
    result = call_cli("monitor", run, save_csv(table.drop(columns="y")), "--json")
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout)


def test_expected_metrics_match_labels_without_drift(binary_run):
    result = run_monitor(binary_run, NEW_ROWS, 0)
    y_pred = run_predict_cli(binary_run, NEW_ROWS).prediction
    assert not result["drifted"]
    assert list(result["columns"])[2:] == ["home", "late"]
    assert result["flag_rate"]["value"] == (y_pred == "bad").mean()
    for name, score in {"precision": precision_score, "recall": recall_score}.items():
        assert result["expected"][name] == pytest.approx(
            score(NEW_ROWS.y, y_pred, pos_label="bad"), abs=0.07
        )


@pytest.mark.parametrize(
    ("column", "values", "change"),
    [
        ("home", "rent", "100% of its cells are 'rent'"),
        ("home", NEW_ROWS.home.replace("own", "boat"), "levels that the model does not know"),
        ("income", NEW_ROWS.income * 0.85, "are at most"),
        ("income", NEW_ROWS.income * 100, "check the units"),
        ("debt", NEW_ROWS.debt.mask(NEW_ROWS.index % 4 == 0), "25% of its cells are empty"),
    ],
)
def test_drifted_column_is_reported(binary_run, column, values, change):
    drifted = run_monitor(binary_run, NEW_ROWS.assign(**{column: values}), 3)["drifted"]
    assert list(drifted) == [column]
    assert change in drifted[column]["change"]


def test_joint_drift_is_detected_by_flag_rate(binary_run):
    table = NEW_ROWS.assign(income=np.sort(NEW_ROWS.income), debt=np.sort(NEW_ROWS.debt))
    result = run_monitor(binary_run, table, 3)
    assert not result["drifted"]
    assert result["flag_rate"]["drifted"]
    assert "The model flags" in run_cli("predict", binary_run, save_csv(table)).stderr


def test_small_batches_have_low_false_alarm_rate(binary_run):
    model, alarms = load_model(binary_run), 0
    rows = model.schema.transform_table(make_loans(40_000, seed=2)).rows
    for batch in np.split(np.arange(len(rows)), 200):
        monitor = DriftMonitor(model.schema, model.card["profiles"])
        monitor.add_batch(rows[batch], {})
        alarms += any(column.has_drifted for column in monitor.compute_drift().values())
    assert alarms <= 6


def test_batched_drift_matches_single_batch(binary_run, monkeypatch):
    expected = run_monitor(binary_run, NEW_ROWS, 0)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 8 * 500)
    assert run_monitor(binary_run, NEW_ROWS, 0)["columns"] == expected["columns"]


def test_regression_text_and_new_ids_raise_no_alarm(regression_run, tickets_run):
    assert 0 < run_monitor(regression_run, make_losses(3000, seed=1), 0)["expected"]["recall"] < 1
    table = make_tickets(2000, seed=1)
    run_monitor(tickets_run, table, 0)
    run_monitor(tickets_run, table.assign(employee_id=table.employee_id + "9"), 0)


def test_new_vocabulary_and_a_new_id_format_are_drift(tickets_run):
    table = make_tickets(2000, seed=1)
    changed = table.assign(
        note=table.note.str.replace("a", "z").str[::-1], employee_id="N-" + table.employee_id
    )
    drifted = run_monitor(tickets_run, changed, 3)["drifted"]
    assert "few words that the model knows" in drifted["note"]["change"]
    assert "new format" in drifted["employee_id"]["change"]


def test_ids_absent_from_history_are_drift(payments_run):
    week = select_days(make_payments(), 40, 44)
    drifted = run_monitor(payments_run, week.assign(card=week.card + "1"), 3)["drifted"]
    assert "not in the history" in drifted["card"]["change"]
    with pytest.warns(UserWarning, match="'card': 100% of its ids are missing"):
        load_model(payments_run).predict(week.assign(card="").iloc[0].to_dict())


def test_training_file_has_no_drift():
    towns = np.random.default_rng(0).zipf(1.2, 1500).astype(str)
    table = make_loans(1500).assign(town=np.char.add("town ", towns))
    run_fit_cli(table, "--models", "extra_trees", "--trials", 1, "--no-tracking")
    assert "trained on" in run_monitor("run", table, 0)["warnings"][0]


def test_unused_and_time_dependent_columns_are_exempt():
    days = np.arange(4000) // 10
    table = NEW_ROWS.assign(
        day=days, month=days // 30, noise=np.random.default_rng(0).normal(size=4000)
    )
    run_fit_cli(table[:3000], "--time", "day", *FAST_FIT_FLAGS)
    columns = run_monitor("run", table[3000:].assign(noise=table.noise + 1), 0)["columns"]
    assert columns["month"]["exemption"] == "it follows from the time"
    assert columns["noise"]["exemption"] == "the model hardly uses it"


def test_report_fits_one_page_and_overwrites_nothing(binary_run):
    data = save_csv(NEW_ROWS.assign(home="<b>boat</b>"))
    assert call_cli("monitor", binary_run, data, "--out", "drift.html").exit_code == 3
    with open_browser_page() as page:
        page.goto(Path("drift.html").resolve().as_uri())
        assert "'home'" in page.inner_text(".lead")
        assert page.inner_text(".worse") == "drifted"
        assert page.evaluate("document.documentElement.scrollHeight") <= 900
    assert "already exists" in get_cli_error("monitor", binary_run, data, "--out", "drift.html")
    assert "at least 20" in get_cli_error("monitor", binary_run, save_csv(NEW_ROWS[:5]))


def test_pickle_warns_if_most_levels_are_unknown(binary_run):
    model = pickle.loads((binary_run / "model.pkl").read_bytes())
    with pytest.warns(UserWarning, match="'home': 100% of its cells hold levels"):
        model.predict(NEW_ROWS[:30].assign(home="boat"))


def test_thresholds_and_ignored_columns_decide_the_alarm(binary_run):
    def get_exit_code(*flags):
        return call_cli("monitor", binary_run, path, *flags).exit_code

    path = save_csv(NEW_ROWS.assign(income=NEW_ROWS.income * 0.75))
    lenient = "--max-score-psi", 9, "--max-flag-ratio", 9
    assert get_exit_code(*lenient) == get_exit_code("--ignore", "income") == 3
    assert get_exit_code(*lenient, "--ignore", "Income") == 0
    assert get_exit_code(*lenient, "--max-psi", 9) == 0
    assert "'income'" in get_cli_error("monitor", binary_run, path, "--ignore", "incom")
