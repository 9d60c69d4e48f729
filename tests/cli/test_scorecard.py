from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from support import (
    get_cli_error,
    make_grades,
    make_loans,
    make_tickets,
    predict_without_autoimb,
    read_summary,
    run_cli,
    run_fit_cli,
    run_predict_cli,
    save_csv,
)

from autoimb import AutoImbClassifier
from autoimb.persistence.model_file import load_model

FLAGS = "--models", "scorecard", "--no-tracking"


def make_rows(row_count, seed):
    table = make_loans(row_count, seed=seed)
    return table.assign(debt=table.debt.mask(table.index % 9 == 0))


NEW_ROWS = make_rows(400, 1)
NEW_ROWS.loc[::7, "home"] = "boat"
NEW_ROWS.loc[::11, "home"] = None
NEW_ROWS.loc[::13, "income"] = None


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with chdir(directory := tmp_path_factory.mktemp("scorecard")):
        constraints = "--decreasing", "income", "--increasing", "late"
        run_fit_cli(make_rows(2000, 0), *FLAGS, *constraints, "--trials", 6)
    return directory / "run"


def find_points(lines, value):
    levels = dict(zip(lines.level, lines.points, strict=True))
    if pd.isna(value):
        return levels["(missing)"]
    if isinstance(value, str):
        return levels.get(value, levels["(other)"])
    return lines.points[(lines.low <= value) & (value < lines.high)].item()


def compute_by_hand(run, rows):
    """Follows the manual's instructions."""
    table = pd.read_csv(Path(run, "scorecard.csv"))
    scores = table.points[table.level == "(base points)"].item()
    for column, lines in table.groupby("column"):
        scores += np.array([find_points(lines, value) for value in rows[column]])
    return 1 / (1 + 50 * 2 ** ((scores - 600) / 20))


def test_points_give_the_probability_also_on_the_bin_edges(run):
    edges = pd.read_csv(run / "scorecard.csv").query("column == 'debt' and low > 0").low.to_numpy()
    rows = pd.concat([NEW_ROWS, NEW_ROWS[: len(edges)].assign(debt=edges)])
    assert len(edges) > 2
    proba = run_predict_cli(run, rows).proba_bad
    np.testing.assert_allclose(proba, compute_by_hand(run, rows), atol=1e-5)
    assert roc_auc_score(rows.y == "bad", proba) > 0.88
    predictions = predict_without_autoimb(run / "model.pkl", "rows.csv")
    assert predictions == list(run_predict_cli(run, rows).prediction)


def test_points_follow_the_monotone_constraints(run):
    points = pd.read_csv(run / "scorecard.csv").dropna(subset="low").groupby("column").points
    assert points.get_group("income").is_monotonic_increasing
    assert points.apply(lambda values: values.is_monotonic_decreasing).get("late", True)


def test_reasons_are_the_points(run):
    model, table = load_model(run), pd.read_csv(run / "scorecard.csv")
    rows = make_loans(5, seed=2).assign(income=1500.0, debt=4.0)
    points = find_points(table[table.column == "income"], 1500.0)
    assert set(model.reasons(rows, 1).reason_1) == {f"income = 1500 ({points:+} points)"}
    np.testing.assert_allclose(
        model.explain(rows).sum(axis=1), model.predict_proba(rows)[:, 0], 1e-5
    )


def test_points_stay_exact_under_another_prevalence_and_after_a_refit(run):
    run_cli("threshold", run, "--prevalence", 0.02, "--out", "moved")
    run_cli("refit", "moved", save_csv(make_rows(1500, 3)), "--out", "next", "--no-tracking")
    for copy in "moved", "next":
        proba = run_predict_cli(copy, NEW_ROWS).proba_bad
        np.testing.assert_allclose(proba, compute_by_hand(copy, NEW_ROWS), atol=1e-5)
        assert proba.mean() < 0.7 * run_predict_cli(run, NEW_ROWS).proba_bad.mean()


def test_the_report_has_the_points(run):
    report = (run / "report.html").read_text(encoding="utf-8")
    assert "(base points)" in report
    assert "café" in report
    assert [member["model"] for member in read_summary(run)["members"]] == ["scorecard"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_text_and_ids_are_left_out_since_a_person_cannot_look_them_up():
    X = make_tickets()
    X["contact"] = np.where((X.y == "bad") & (X.index % 2 == 0), "phone", "letter")
    X.loc[::9, "contact"] = "phone"
    model = AutoImbClassifier(models="scorecard", trials=2, n_jobs=1).fit(X, X.pop("y"))
    assert {"area", "contact"} <= set(model.scorecard_.column)
    assert {"note", "employee_id"} <= set(model.summary_["dropped"])
    assert not hasattr(model, "coefficients_")


def test_levels_that_occur_once_score_as_other_also_when_oversampled():
    table = make_loans(1000, rare_share=0.04)
    towns = np.where(table.index % 5, table.index % 40, table.index + 100)
    table["town"] = [f"town {chr(97 + k % 26)}{k}" for k in towns]
    run_fit_cli(table, *FLAGS, "--type", "town=category", "--resamplers", "over", "--trials", 2)
    proba = run_predict_cli("run", table).proba_bad
    np.testing.assert_allclose(proba, compute_by_hand("run", table), atol=1e-5)


def test_more_than_two_classes_are_refused():
    assert "scorecard" in get_cli_error("fit", save_csv(make_grades()), "--target", "y", *FLAGS)
