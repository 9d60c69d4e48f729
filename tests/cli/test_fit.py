import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score, precision_score, recall_score
from support import (
    FAST_FIT_FLAGS,
    call_cli,
    get_cli_error,
    make_grades,
    make_loans,
    make_losses,
    read_summary,
    run_cli,
    run_fit_cli,
    run_predict_cli,
    save_csv,
)

NEW_ROWS = make_loans(6000, seed=1)


def test_estimate_interval_covers_test_score(binary_run):
    estimate = read_summary(binary_run)["estimate"]
    f1 = f1_score(NEW_ROWS.y, run_predict_cli(binary_run, NEW_ROWS).prediction, pos_label="bad")
    assert 0.7 < estimate["low"] < f1 < estimate["high"]


def test_redirected_output_is_complete_and_plain():
    result = run_cli(
        "fit",
        save_csv(make_loans().rename(columns={"debt": "[red]"})),
        "--target",
        "Y",
        "--out",
        "my run",
        *FAST_FIT_FLAGS,
    )
    assert "The positive class is 'bad' (72 rows, 12.0%)" in result.stderr
    for part in (
        "Best trials",
        "linear model",
        "Expected F1",
        "A baseline model",
        "Of 1,000 rows in validation",
        "Flagging every row scores 0.214.",
    ):
        assert part in result.stdout
    assert "autoimb predict 'my run/model.pkl'" in result.stdout
    assert "\x1b" not in result.output


def test_json_flag_prints_only_summary_to_stdout():
    output = run_cli(
        "fit", save_csv(make_grades()), "--target", "y", "--out", "run", "--json", *FAST_FIT_FLAGS
    ).stdout
    assert json.loads(output) == read_summary("run")
    assert list(run_predict_cli("run", NEW_ROWS)) == [
        "prediction",
        "proba_bad",
        "proba_good",
        "proba_late",
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--models xgbost", "Did you mean 'xgboost'"),
        ("--models mars", "no model 'mars' for a binary"),
        ("--resamplers smogn", "no resampler 'smogn'"),
        ("--metric rmse", "no metric 'rmse'"),
        ("--positive yes", "no class of 'y'"),
        ("--class-weight bad=x", "expected a list"),
        ("--class-weight yes=3", "no class of 'y'"),
        ("--rare high", "for a regression target"),
        ("--min-recall 90", "between 0 and 1"),
        ("--min-recall 0.9 --min-precision 0.9", "not both"),
        ("--cost-fn 5", "--cost-fp must be set together with --cost-fn"),
        ("--folds 90", "Use --folds 72"),
        ("--type home", "--type postcode=category"),
        ("--type y=date", "only be a number or a category"),
        ("--time home", "dates or numbers"),
        ("--task regression", "should hold numbers"),
        ("--resume", "--out"),
        ("--time-budget 0", "--time-budget must be above 0"),
        ("--jobs 0", "--jobs must be at least 1"),
        ("--seed -1", "--seed must be an integer"),
        ("--entity home", "--time must be set to the time column to use --entity"),
        ("--register name --no-tracking", "--register cannot be used with --no-tracking"),
        ("--tracking-uri ./mlruns", "plain path"),
        ("--out data.csv", "already exists"),
        ("--out data.csv/run", "Cannot write"),
    ],
)
def test_invalid_options_are_rejected_before_any_write(flags, message):
    assert message in get_cli_error("fit", save_csv(make_loans()), "--target", "y", *flags.split())
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


def test_no_ensemble_exports_best_trial():
    summary = run_fit_cli(make_loans(), "--no-ensemble", "--trials", 5, "--no-tracking")
    assert [member["trial"] for member in summary["members"]] == [summary["best"]["trial"]]
    assert summary["best"]["trial"] == pd.read_csv("run/leaderboard.csv").trial[0]


@pytest.mark.parametrize(
    "flags", ["--models tree", "--models forest", "--models xgboost --no-ensemble"]
)
@pytest.mark.parametrize(
    ("constraint", "score", "level"),
    [
        ("precision", precision_score, 0.8),
        ("recall", recall_score, 0.4),
        ("recall", recall_score, 0.9),
    ],
)
def test_exported_model_meets_constraint(flags, constraint, score, level):
    summary = run_fit_cli(
        make_loans(3000),
        f"--min-{constraint}",
        level,
        "--trials",
        2,
        "--no-tracking",
        *flags.split(),
    )
    assert summary["floor"]["met"]
    assert (
        score(NEW_ROWS.y, run_predict_cli("run", NEW_ROWS).prediction, pos_label="bad")
        >= level - 0.01
    )


def test_infeasible_constraint_reports_attainable_value():
    result = run_cli(
        "fit", save_csv(make_loans(300)), "--target", "y", "--min-precision", 0.99, *FAST_FIT_FLAGS
    )
    assert "cannot be assured" in result.stdout
    assert "The highest assured value is 0." in result.stdout


def test_sample_weights_apply_to_training_and_scoring():
    table = make_loans(1000)
    noisy = table.assign(
        y=np.where(table.index % 2, table.y, table.y.sample(frac=1, random_state=0))
    )
    summary = run_fit_cli(
        noisy.assign(w=np.where(table.index % 2, 1, 0.001)), "--weight", "w", *FAST_FIT_FLAGS
    )
    assert summary["estimate"]["value"] > 0.7
    assert sum(summary["confusion"][1]) == (noisy.y == "bad").sum()


def test_temporal_refit_includes_newest_rows():
    table = make_loans(1200).assign(day=pd.date_range("2020-01-01", periods=1200))
    table.loc[table.index[-100::2], ["home", "y"]] = ["boat", "bad"]
    run_fit_cli(table, "--time", "day", "--models", "xgboost", "--trials", 1, "--no-tracking")
    assert (
        run_predict_cli(
            "run", NEW_ROWS.head(200).assign(home="boat", day="2024-01-01")
        ).proba_bad.mean()
        > 0.4
    )


def test_possible_leak_is_reported_before_and_after_search():
    table = make_loans().assign(seized=lambda t: ((t.y == "bad") & (t.late > 1)).astype(int))
    result = run_cli("fit", save_csv(table), "--target", "y", *FAST_FIT_FLAGS)
    assert "--drop 'seized'" in result.stderr
    assert "--drop 'seized'" in result.stdout


def test_summary_has_score_without_suspected_leak():
    table = make_loans(1000)
    sensor = (table.y == "bad") + np.random.default_rng(0).normal(0, 0.1, 1000)
    kept = run_fit_cli(table.assign(sensor=sensor), *FAST_FIT_FLAGS)
    without = run_fit_cli(table, *FAST_FIT_FLAGS, out="other")
    assert kept["estimate"]["value"] > 0.98
    assert kept["without_suspects"]["value"] == pytest.approx(
        without["estimate"]["value"], abs=0.04
    )


def test_baseline_ignores_class_weights_and_uses_all_columns():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(500, 320)).round(2)).add_prefix("x")
    table["y"] = (table.x310.abs() + rng.normal(0, 0.2, 500) > 1.6).astype(int)
    baseline = run_fit_cli(table, *FAST_FIT_FLAGS, "--folds", 2)["baseline"]
    assert baseline["value"] > 0.6
    assert (
        run_fit_cli(table, *FAST_FIT_FLAGS, "--folds", 2, "--class-weight", "1=9", out="w")[
            "baseline"
        ]
        == baseline
    )


@pytest.mark.parametrize("as_date", [True, False])
def test_temporal_model_extrapolates_trend_within_estimate(as_date):
    def make_sales(days):
        rng, table = np.random.default_rng(days[0]), make_loans(len(days), seed=days[0])
        y = 0.1 * days + 3 * table.debt + rng.normal(0, 3, len(days))
        return table.assign(day=pd.to_datetime(days, unit="D") if as_date else days, y=y)

    summary = run_fit_cli(
        make_sales(np.arange(1500)), "--time", "day", "--trials", 4, "--no-tracking"
    )
    new = make_sales(np.arange(1500, 1680))
    rmse = np.sqrt(np.mean((run_predict_cli("run", new).prediction - new.y) ** 2))
    assert rmse < min(5, 1.3 * summary["metrics"]["rmse"]["value"])


@pytest.mark.parametrize("model", ["linear", "xgboost"])
@pytest.mark.parametrize(("before", "after"), [(0.05, 0.2), (0.2, 0.06)])
def test_probabilities_and_constraints_follow_recent_prevalence(model, before, after):
    def make_period(rows, share, first):
        rng = np.random.default_rng(first)
        y = rng.random(rows) < share
        return pd.DataFrame({"day": first + np.arange(rows), "x": rng.normal(1.5 * y), "y": y * 1})

    flags = [
        "--time",
        "day",
        "--models",
        model,
        "--min-recall",
        0.7,
        "--trials",
        2,
        "--no-tracking",
    ]
    summary = run_fit_cli(
        pd.concat([make_period(17_600, before, 0), make_period(2400, after, 17_600)]), *flags
    )
    new = make_period(8000, after, 20_000).assign(day=20_000)
    predictions = run_predict_cli("run", new)
    assert summary["folds"]["first_recent"] == 4
    assert predictions.proba_1.mean() == pytest.approx(after, rel=0.25)
    assert recall_score(new.y, predictions.prediction) >= 0.68


def test_inspect_shows_decisions_and_writes_nothing():
    path = save_csv(make_loans().assign(ref=range(600), zip=["01", "1", "02"] * 200))
    output = run_cli("inspect", path, "--target", "y").stdout
    assert "an id" in output
    assert "3 levels" in output
    assert "positive class is 'bad'" in output
    decisions = json.loads(
        run_cli("inspect", path, "--target", "y", "--type", "zip=category", "--json").stdout
    )
    assert (decisions["rows"], decisions["task"]) == (600, "binary")
    assert decisions["columns"]["zip"] == {
        "type": "category",
        "why": "declared by the user",
        "used": True,
        "levels": 3,
    }
    assert decisions["columns"]["ref"]["type"] == "id"
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


def test_test_file_is_validated_before_search_and_scored():
    assert "'debt'" in get_cli_error(
        "fit",
        save_csv(make_loans()),
        "--target",
        "y",
        "--test",
        save_csv(NEW_ROWS.drop(columns="debt"), "t.csv"),
    )
    summary = run_fit_cli(make_loans(), "--test", save_csv(NEW_ROWS, "t.csv"), *FAST_FIT_FLAGS)
    f1 = f1_score(NEW_ROWS.y, run_predict_cli("run", NEW_ROWS).prediction, pos_label="bad")
    assert summary["test"]["metrics"]["f1"]["value"] == pytest.approx(f1)


def test_default_regression_favors_extremes_and_rmse_is_unbiased(regression_run):
    new = make_losses(5000, seed=1)
    rmse_summary = run_fit_cli(
        make_losses(1200), "--metric", "rmse", "--trials", 8, "--no-tracking"
    )
    biased_errors, unbiased_errors = (
        run_predict_cli(run, new).prediction - new.y for run in (regression_run, "run")
    )
    extreme = new.y > new.y.quantile(0.9)
    assert abs(biased_errors[extreme].mean()) < abs(unbiased_errors[extreme].mean())
    assert abs(unbiased_errors.mean()) < 0.03 * new.y.mean()
    assert rmse_summary["rmse_cost"] == 0
    assert np.sqrt(np.mean(biased_errors**2) / np.mean(unbiased_errors**2)) <= 1.05


@pytest.mark.parametrize(
    ("shape", "message"), [("even", "no outliers"), ("mostly zero", "Most of the target is 0")]
)
def test_uniform_or_zero_inflated_target_is_reported(shape, message):
    table = make_losses()
    y = (
        table.y.rank() / 3
        if shape == "even"
        else table.y.where(table.y > table.y.quantile(0.85), 0)
    )
    assert message in run_fit_cli(table.assign(y=y), "--trials", 3, "--no-tracking")["warnings"][0]
    predicted = run_predict_cli("run", table).prediction
    assert np.corrcoef(predicted, y)[0, 1] > 0.8
    assert predicted.min() >= 0


def test_cli_imports_no_heavy_modules():
    check = (
        "import sys, autoimb.cli; print(*{'numpy', 'pandas', 'rich', 'mlflow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == ""


CELLS = st.one_of(
    st.floats(),
    st.integers(-5, 5),
    st.integers(),
    st.text(max_size=6),
    st.dates().map(str),
    st.sampled_from(["", "NA", "1,5", "$3", "=1+1", "13/01/2020", "TRUE", '"', "a b c d e"]),
)


COLUMNS = st.lists(
    st.tuples(st.text(max_size=4), st.lists(CELLS, min_size=1, max_size=6)), max_size=4
)
LABELS = st.one_of(
    st.just([0, 0, 1]),
    st.just([i**3 / 7 for i in range(40)]),
    st.lists(CELLS, min_size=1, max_size=4),
)


def test_arbitrary_tables_are_fitted_or_rejected_without_traceback(tmp_path_factory):
    exit_codes = []

    @settings(max_examples=40)
    @given(
        columns=COLUMNS,
        labels=LABELS,
        row_count=st.sampled_from([60, 25, 11, 2]),
        has_numeric_column=st.sampled_from([True, True, False]),
        delimiter=st.sampled_from(",;\t"),
        model=st.sampled_from(["linear", "tree", "xgboost", "svm"]),
    )
    def check_table(columns, labels, row_count, has_numeric_column, delimiter, model):
        directory, rng = tmp_path_factory.mktemp("fuzz"), np.random.default_rng(row_count)
        if has_numeric_column:
            columns = [*columns, ("amount", [0.5, 1.25, 7.75, 20.5])]
        series = [
            pd.Series(cells, name=name, dtype=object).iloc[rng.integers(len(cells), size=row_count)]
            for name, cells in [*columns, ("y", labels)]
        ]
        table = pd.concat([column.reset_index(drop=True) for column in series], axis=1)
        table.to_csv(path := directory / "table.csv", sep=delimiter, index=False)
        flags = ["--out", directory / "run", "--trials", 1, "--models", model, "--no-tracking"]
        result = call_cli("fit", path, "--target", "y", *flags)
        assert result.exit_code in (0, 2), result.stderr
        exit_codes.append(result.exit_code)
        if result.exit_code == 0:
            run_cli("predict", directory / "run", path)

    check_table()
    assert exit_codes.count(0) >= 10, exit_codes
    assert exit_codes.count(2) >= 3, exit_codes
