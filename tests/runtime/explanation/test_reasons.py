import pickle
from itertools import product
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import (
    FAST_FIT_FLAGS,
    make_dataset,
    make_grades,
    make_loans,
    make_losses,
    make_payments,
    make_tickets,
    run_cli,
    run_fit_cli,
    run_predict_cli,
    select_days,
)

from autoimb.io import delimited
from autoimb.persistence.model_file import load_model

TRAINING, NEW = make_loans().drop(columns="y"), make_loans(300, seed=1).drop(columns="y")


def compute_exact_shapley(predict, rows, background):
    """Enumerates every coalition of columns, with the `background` rows as the reference."""
    names, values = list(rows), np.zeros(rows.shape)
    explained = rows.merge(background[[]], how="cross")
    reference = rows[[]].merge(background, how="cross")
    for mask in product([0, 1], repeat=len(names)):
        coalition = pd.DataFrame(
            {
                name: (explained if k else reference)[name]
                for name, k in zip(names, mask, strict=True)
            }
        )
        payoff, size = predict(coalition).reshape(len(rows), -1).mean(axis=1), sum(mask)
        for index, k in enumerate(mask):
            values[:, index] += (2 * k - 1) * payoff / (len(names) * comb(len(names) - 1, size - k))
    return values


def test_contributions_sum_to_the_score_and_approximate_exact_shapley_values(binary_run):
    model = pickle.loads((binary_run / "model.pkl").read_bytes())
    contributions = model.explain(NEW[:40])
    assert list(contributions) == [*NEW, "base"]
    assert contributions.base.iloc[0] == pytest.approx(0.12, abs=0.02)
    np.testing.assert_allclose(
        contributions.sum(axis=1), model.predict_proba(NEW[:40])[:, 0], atol=1e-9
    )
    exact = compute_exact_shapley(lambda rows: model.predict_proba(rows)[:, 0], NEW[:40], TRAINING)
    assert np.corrcoef(exact.ravel(), contributions[list(NEW)].to_numpy().ravel())[0, 1] > 0.98
    pd.testing.assert_frame_equal(model.explain(NEW[7:8]), contributions[7:8], atol=1e-5)
    assert model.explain(NEW[:0]).shape == (0, 5)


def test_regression_and_multiclass_contributions_sum_to_the_output(regression_run, tmp_path):
    model = load_model(regression_run)
    np.testing.assert_allclose(model.explain(NEW).sum(axis=1), model.predict_table(NEW).expected)
    run_fit_cli(make_grades(), *FAST_FIT_FLAGS)
    model = load_model(tmp_path / "run")
    table, contributions = model.predict_table(NEW), model.explain(NEW)
    predicted = [row[f"proba_{row['prediction']}"] for row in table.to_dict("records")]
    np.testing.assert_allclose(contributions.sum(axis=1), predicted)
    reasons = model.reasons(NEW[table.prediction == "late"], 1)
    assert reasons.reason_1.str.startswith("late = ").mean() > 0.9


def test_background_contains_no_training_row(regression_run):
    background = load_model(regression_run).background.matrix
    training = make_dataset(make_losses(1200)).matrix
    assert (background[:, None, :2] == training[:, :2]).all(axis=2).any(axis=1).mean() < 0.05
    assert not (background[:, None] == training).all(axis=2).any()


def test_reasons_quote_raw_cells_and_do_not_depend_on_top(binary_run, monkeypatch):
    formatted = NEW.assign(income=NEW.income.map("${:,.2f}".format))
    all_rows = run_predict_cli(binary_run, formatted, "--reasons", 5)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 100)
    top = run_predict_cli(binary_run, formatted, "--reasons", 5, "--top", 8)
    assert list(top.reason_1) == list(all_rows.reason_1[top.row - 1])
    for row in top.to_dict("records"):
        assert any(
            row[f"reason_{k}"].startswith(f"income = {formatted.income[row['row'] - 1]} (")
            for k in range(1, 5)
        )
        assert "(+0." in row["reason_1"]
        assert row["reason_5"] == ""


def test_text_reason_quotes_the_predictive_token(tickets_run):
    table = make_tickets(300, seed=1)
    table = table[table.note.str.contains("lawyer")]
    reasons = run_predict_cli(tickets_run, table, "--reasons", 2)
    assert (reasons.reason_1 + reasons.reason_2).str.contains('note says "lawyer"').mean() > 0.8


def test_text_without_a_keyword_rarely_has_a_token_quoted(tickets_run):
    model, table = load_model(tickets_run), make_tickets(200, seed=1)
    has_keyword = table.note.str.contains("lawyer|ombudsman")
    assert model.reasons(table[~has_keyword], 1).reason_1.str.contains("note says").mean() < 0.1
    contributions = model.explain(table).note
    assert abs(contributions.mean()) < 0.1 * contributions[has_keyword].mean()


def test_flagged_row_below_the_base_value_gets_positive_reasons(binary_run):
    run_cli("threshold", binary_run, "--cost-fn", 200, "--cost-fp", 1, "--out", "moved")
    model, table = load_model(Path("moved")), make_loans(200, seed=1)
    contributions = model.explain(table).drop(columns="base")
    rows = table[
        (model.predict(table) == "bad")
        & (contributions.sum(axis=1) < 0)
        & (contributions.max(axis=1) > 0.01)
    ]
    assert len(rows)
    assert model.reasons(rows, 1).reason_1.str.contains("(+", regex=False).all()


def test_history_is_explained_in_the_users_units(payments_run):
    week = select_days(make_payments(), 40, 44)
    top = run_predict_cli(payments_run, week, "--reasons", 3, "--top", 30)
    reasons = pd.concat([top.reason_1, top.reason_2, top.reason_3])
    assert reasons.str.match("at|card|shop_id|amount").all()
    amounts = (
        top.reason_1.str.extract(r"^amount against .* mean = ([\d.]+) against ([\d.]+)")
        .dropna()
        .astype(float)
    )
    assert len(amounts)
    assert 3 < (amounts[0] / amounts[1]).median() < 7
    assert reasons.str.contains(r"rate of y = bad = \d+%").any()


def test_wide_table_groups_minor_columns_and_renames_a_base_column(tmp_path):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 150))).add_prefix("x")
    table = make_loans().rename(columns={"debt": "base"}).join(noise)
    run_fit_cli(table, *FAST_FIT_FLAGS)
    contributions = load_model(tmp_path / "run").explain(table[:20])
    assert list(contributions)[-2:] == ["other columns", "base"]
    assert contributions.base.nunique() == 1
    assert (
        contributions["base.1"].abs().mean()
        > 3 * contributions.filter(like="x").abs().mean().median()
    )
