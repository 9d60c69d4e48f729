import io
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FAST_FIT_FLAGS, make_loans, run_fit_cli, run_predict_cli, save_csv

from autoimb import AutoImbClassifier, AutoImbRegressor
from autoimb.persistence.model_file import load_model


def make_text_table(seed):
    """Loans with formatted numbers, codes, dates and free text, all as strings."""
    table, rng = make_loans(300, seed=seed), np.random.default_rng(seed)
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 900, 300), unit="D")
    tokens = np.array(["late", "again", "paid", "called", "angry", "moved", "fine", "asked"])
    return table.assign(
        income=table.income.map("${:,.2f}".format).mask(rng.random(300) < 0.1, "?"),
        branch=rng.choice(["01", "02", "None", "NA", "x7"], 300),
        opened=days.strftime("%d/%m/%Y"),
        seen=(days + pd.to_timedelta(table.late * 9, unit="D").to_numpy()).strftime("%Y-%m-%d"),
        note=[" ".join(rng.choice(tokens, 6)) for _ in range(300)],
    )


def test_predictions_match_across_cli_batch_and_single_rows(tmp_path):
    summary = run_fit_cli(make_text_table(0), "--trials", 5, "--no-tracking")
    assert {summary["columns"][name] for name in ("opened", "seen")} == {"date"}
    assert summary["columns"]["note"] == "text"
    model, new = load_model(tmp_path / "run"), make_text_table(1).head(25)
    expected = pytest.approx(run_predict_cli("run", new).proba_bad, abs=1e-5)
    assert model.predict_table(pd.read_csv(save_csv(new))).proba_bad.tolist() == expected
    rows = (pd.read_csv(io.StringIO(new[i : i + 1].to_csv(index=False))) for i in range(25))
    assert [model.predict_table(row).proba_bad[0] for row in rows] == expected


def test_future_timestamps_are_clipped_to_the_training_range(tmp_path):
    run_fit_cli(make_text_table(0).drop(columns="seen"), *FAST_FIT_FLAGS)
    model = load_model(tmp_path / "run")
    # Both dates are Monday, January 1, so only their timestamps differ.
    soon, later = (
        model.predict_proba(make_text_table(1).assign(opened=day))
        for day in ("2024-01-01", "2029-01-01")
    )
    np.testing.assert_array_equal(soon, later)


def test_records_and_empty_tables_are_accepted(binary_run):
    model, new = load_model(binary_run), make_loans(3, seed=1)
    assert list(model.predict(new.to_dict("records"))) == list(model.predict(new))
    assert model.predict(new.to_dict("records")[0]).shape == (1,)
    assert model.predict_proba(new.head(0)).shape == (0, 2)


def test_unparsable_cell_raises_a_warning(binary_run):
    with pytest.warns(UserWarning, match="'debt'.*'lots'"):
        load_model(binary_run).predict(make_loans(3).assign(debt="lots"))


def make_typed_table(seed):
    """Adds date, timedelta and nullable dtypes, and cells whose parsing is ambiguous."""
    table, rng = make_text_table(seed), np.random.default_rng(seed)
    return table.assign(
        pay=[f"{amount:,}" for amount in rng.integers(1000, 90_000, 300)],
        grade=np.where(
            table.y == "bad", rng.choice(["a", "b"], 300), rng.choice(["A", "a", "b"], 300)
        ),
        opened=pd.to_datetime(table.opened, dayfirst=True).dt.date,
        seen=pd.to_datetime(table.seen).dt.tz_localize("Asia/Tokyo"),
        waited=pd.to_timedelta(rng.integers(10**6, size=300), "s"),
        late=table.late.astype("Int64").mask(table.late > 4),
    )


CONVERTERS = {
    "pandas": lambda table: table,
    "pandas on Arrow": lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda table: table.astype(object),
    "strings": lambda table: pd.read_csv(io.StringIO(table.to_csv()), dtype=str),
    "Arrow": pa.table,
    "Polars": pl.from_pandas,
    "records": lambda table: table.to_dict("records"),
}


@pytest.fixture(scope="module", params=[AutoImbClassifier, AutoImbRegressor])
def scored_rows(request):
    table, new = make_typed_table(0), make_typed_table(1).drop(columns="y")
    labels = table.pop("y")
    y = labels if request.param is AutoImbClassifier else np.exp(table.debt / 3 + (labels == "bad"))
    with pytest.warns(UserWarning):
        model = request.param(trials=3, models=["linear"]).fit(table, y).model_
    assert len(model.schema.columns) == table.shape[1]
    new.loc[::40, "pay"] = "45,00"
    return model, new, model.predict_table(new)


@settings(max_examples=60)
@given(
    rows=st.lists(st.sampled_from(range(0, 300, 4)), min_size=1, max_size=12),
    order=st.permutations(list(make_typed_table(0).drop(columns="y"))),
    frame=st.sampled_from(list(CONVERTERS)),
)
def test_predictions_match_across_batches_and_input_types(scored_rows, rows, order, frame):
    model, new, expected = scored_rows
    actual = model.predict_table(CONVERTERS[frame](new.loc[rows, order].reset_index(drop=True)))
    pd.testing.assert_frame_equal(
        actual, expected.loc[rows].reset_index(drop=True), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("levels", [["NA", "", "ZA"], ["01", "1", "2"]])
def test_levels_merged_by_read_csv_raise_a_warning(levels):
    table, rng = make_loans(), np.random.default_rng(0)
    is_risky = rng.random(600) < np.where(table.y == "bad", 0.6, 0.1)
    run_fit_cli(
        table.assign(code=np.where(is_risky, levels[0], rng.choice(levels[1:], 600))),
        *FAST_FIT_FLAGS,
    )
    model = load_model(Path("run"))
    with warnings.catch_warnings(action="error"):
        model.predict(pd.read_csv("data.csv", dtype=str, keep_default_na=False))
    with pytest.warns(UserWarning, match="'code'.*keep_default_na"):
        model.predict(pd.read_csv("data.csv"))


@pytest.mark.filterwarnings("ignore:Column 'pay'")
def test_dict_input_matches_table_input_without_building_a_frame(scored_rows, monkeypatch):
    model, new, _ = scored_rows
    table = pd.read_csv(io.StringIO(new[:45].to_csv(index=False)))
    records, transform = table.to_dict("records"), model.schema.transform_table
    expected = model.compute_outputs(transform(table).rows)[0]
    monkeypatch.setattr(pd.DataFrame, "__init__", None)
    actual = [model.compute_outputs(transform(record).rows)[0][0] for record in records]
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6)
    assert model.predict(records[0]).shape == (1,)


def test_single_row_with_a_float_column_does_not_round_long_ids():
    codes = 2**60 + np.arange(600) % 2
    table = pd.DataFrame({"code": codes, "x": np.random.default_rng(0).random(600)})
    y = (codes % 2 + table.x > 1.3).astype(int)
    classifier = AutoImbClassifier(trials=1, models=["linear"], types={"code": "category"})
    model = classifier.fit(table, y).model_
    by_row = [model.predict_proba(table[row : row + 1])[0] for row in range(4)]
    np.testing.assert_allclose(by_row, model.predict_proba(table[:4]), atol=1e-6)


def test_unparsable_number_in_a_dict_warns_and_is_treated_as_missing(binary_run):
    row = make_loans().to_dict("records")[0]
    with pytest.warns(UserWarning, match="'debt'.*'lots'"):
        actual = load_model(binary_run).predict_proba(row | {"debt": "lots"})
    np.testing.assert_array_equal(
        actual, load_model(binary_run).predict_proba(row | {"debt": None})
    )


def test_dict_with_integer_keys_is_matched_by_position(binary_run):
    model, row = load_model(binary_run), make_loans(1, seed=1).drop(columns="y").assign(account="a")
    numbered = dict(enumerate(row.iloc[0].tolist()))
    np.testing.assert_array_equal(model.predict_proba(numbered), model.predict_proba(row))


def test_score_accepts_labels_as_numbers_or_strings():
    table = make_loans(400)
    X, y = table.drop(columns="y"), (table.y == "bad").astype(int)
    model = AutoImbClassifier(trials=1, models="linear").fit(X, y).model_
    assert model.score(X, y.astype(str)) == model.score(X, y) > -0.1
    with pytest.raises(ValueError, match="which is not one of"):
        model.score(X, table.y)


@pytest.mark.parametrize("sentinel", ["9999-12-31 23:59:59.997", "0001-01-01T00:00:00+02:00"])
def test_model_with_a_sentinel_date_is_exported(sentinel):
    table = make_loans(300).assign(valid_to=np.resize(["2024-03-01", "2024-05-02", sentinel], 300))
    run_fit_cli(table, *FAST_FIT_FLAGS)
    assert run_predict_cli("run", table).proba_bad.between(0, 1).all()
