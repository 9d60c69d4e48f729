import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, f1_score
from support import (
    call_cli,
    get_cli_error,
    make_churn_rows,
    make_shop,
    read_summary,
    run_cli,
    run_predict_cli,
)

from autoimb import limits
from autoimb.commands.shared.loading import complete_history, load_training_data
from autoimb.io import raw
from autoimb.io.source import DataSource, Inputs
from autoimb.options import Options

FIT_FLAGS = ["--target", "y", "--models", "linear", "--trials", 1, "--no-tracking", "--out", "run"]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(raw, "_BATCH_CELLS", 30_000)


def make_rows(row_count, seed=0, intercept=-7):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=["a", "b", "c"])
    return table.assign(y=(rng.random(row_count) < expit(intercept + 2.5 * table.a + table.b)) * 1)


def make_events(entity_count=6000, events_per_entity=10):
    """A few cards have most of the rare rows, and also larger amounts."""
    rng, row_count = np.random.default_rng(0), entity_count * events_per_entity
    cards, risks = rng.integers(entity_count, size=row_count), rng.normal(size=entity_count)
    return pd.DataFrame(
        {
            "at": pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(row_count), "min"),
            "card": [f"K{100_000 + card}" for card in cards],
            "amount": risks[cards] + rng.normal(size=row_count),
            "y": (rng.random(row_count) < expit(-8.5 + 2.5 * risks[cards])) * 1,
        }
    )


def save_parquet(table, name="data.parquet"):
    table.to_parquet(name)
    return name


def load_sample(table, max_rows, related=None, **options):
    sources = {n: DataSource(save_parquet(t, f"{n}.parquet")) for n, t in (related or {}).items()}
    inputs = Inputs(DataSource(save_parquet(table)), sources, max_rows=max_rows)
    return complete_history(load_training_data(inputs, "y", Options(**options)), inputs, print)


@pytest.mark.parametrize("intercept", [-7, -4], ids=["all rare rows fit", "some rare rows fit"])
def test_sampled_fit_refers_to_the_full_table(intercept):
    table, new = make_rows(150_000, 0, intercept).sort_values("y"), make_rows(60_000, 1, intercept)
    output = run_cli("fit", save_parquet(table), *FIT_FLAGS, "--max-rows", 8000).output
    summary, rare_count = read_summary("run"), table.y.sum()
    sample = {"rows": 8000, "rare": min(rare_count, 4000), "entity": None}
    assert summary["rows"] == {
        "read": 150_000,
        "used": 150_000,
        "rare": rare_count,
        "sample": sample,
    }
    assert summary["classes"] == {"0": 150_000 - rare_count, "1": rare_count}
    np.testing.assert_allclose(np.sum(summary["confusion"], 1), list(summary["classes"].values()))
    assert "a sample of 8,000" in output
    predictions = run_predict_cli("run", save_parquet(new, "new.parquet"))
    assert predictions.proba_1.mean() == pytest.approx(table.y.mean(), rel=0.1)
    estimate = summary["estimate"]
    assert estimate["low"] < f1_score(new.y, predictions.prediction) < estimate["high"]
    assert call_cli("monitor", "run", "new.parquet").exit_code == 0
    assert "training score" in run_cli("evaluate", "run", "data.parquet").stderr

    evaluation = run_cli(
        "evaluate", "run", "new.parquet", "--json", "--by", "c", "--max-rows", 9000
    )
    metrics = json.loads(evaluation.stdout)
    assert metrics["f1"]["value"] == pytest.approx(f1_score(new.y, predictions.prediction))
    expected = average_precision_score(new.y, predictions.proba_1)
    assert metrics["average_precision"]["value"] == pytest.approx(expected, abs=0.005)
    row_counts = [segment["rows"]["value"] for segment in metrics["segments"]["c"].values()]
    assert sum(row_counts) == pytest.approx(60_000, abs=5)
    assert "All 60,000 rows were scored" in evaluation.stderr


def test_sampled_regression_keeps_the_extremes_and_the_mean():
    table = make_rows(100_000)
    table["y"] = (100 + 10 * table.a + 5 * table.b + 200 * table.y).round(2)
    table = table.sort_values("y", ignore_index=True)
    whole, sample = (load_sample(table, n) for n in (None, 25_000))
    (expected,), (actual,) = (d.target.relevance.find_rare_ranges()[-1:] for d in (whole, sample))
    assert actual[0] == pytest.approx(expected[0], rel=0.01)
    assert np.sum(sample.target.y > actual[0]) == np.sum(table.y > actual[0])
    run_cli("fit", "data.parquet", *FIT_FLAGS, "--max-rows", 10_000)
    predictions = run_predict_cli("run", "data.parquet")
    assert predictions.expected.mean() == pytest.approx(table.y.mean(), rel=0.01)
    assert 0.88 < table.y.between(predictions.low, predictions.high).mean() < 0.95


@pytest.mark.parametrize("options", [{}, {"group": "card"}, {"time": "at"}])
def test_entities_are_sampled_whole_with_every_rare_row(options):
    table = make_events(12_000, 5)
    data = load_sample(table, 6000, **options)
    sampled = table.iloc[data.row_numbers - 1]
    assert table.card.isin(sampled.card).sum() == len(sampled) <= 6000
    assert sampled.y.sum() == table.y.sum()
    assert list(data.target.count_strata()) == list(np.bincount(table.y))
    mean = np.average(sampled.amount, weights=data.target.sampling_weights)
    assert mean == pytest.approx(table.amount.mean(), abs=0.12)
    assert not data.decisions["card"].is_used
    assert data.group_column == (None if "time" in options else "card")


def test_an_oversized_entity_does_not_displace_the_others():
    table = make_events()
    table["card"] = table.card.mask(table.index % 10 == 0, "0")
    data = load_sample(table, 8000, group="card")
    assert (data.sampled_entity, data.target.y.sum()) == ("card", table.y.sum())


def test_entities_of_a_numeric_target_keep_every_rare_row():
    table = make_events(12_000, 5)
    table["y"] = table.amount + 1000 * table.y
    data = load_sample(table, 6000, group="card", relevance={100: 0, 500: 1})
    assert np.sum(data.target.y > 500) == np.sum(table.y > 500)


def test_heavy_rows_are_kept_and_unlabeled_rows_take_little_capacity():
    table = make_rows(50_000).assign(w=np.where(np.arange(50_000) % 1000, 1, 5000))
    table["y"] = table.y.where(table.index < 20_000)
    data = load_sample(table, 5000, weight="w")
    assert np.sum(data.weights > data.weights.min()) == 20
    assert len(data.weights) > 4900
    assert "30,000" in str(data.diagnostics[0])


def test_compare_samples_uniformly():
    flags = (
        "--models",
        "linear",
        "--resamplers",
        "none",
        "--folds",
        2,
        "--no-tracking",
        "--out",
        "c",
    )
    result = run_cli(
        "compare",
        save_parquet(make_rows(30_000, 0, -9.5)),
        "--target",
        "y",
        *flags,
        "--max-rows",
        9000,
    )
    assert "on a random 9,000 of its 30,000 rows" in result.stderr


def test_large_entities_are_sampled_by_row_and_still_group_the_folds():
    data = load_sample(make_events(300, 200), 4000)
    assert data.sampled_entity is None
    assert data.decisions["card"].is_used
    assert data.clusters.max() + 1 == 300


def test_sampled_history_has_exact_features_and_every_recent_event():
    table, options = make_events(), {"time": "at", "entity": ("card",), "label_delay": "1d"}
    data = load_sample(table, 6000, **options)
    history, sampled = data.schema.history, table.iloc[data.row_numbers - 1]
    gaps = table.groupby("card")["at"].diff().dt.total_seconds()[sampled.index] / 86_400
    actual = data.get_values("card's time since its last event")
    np.testing.assert_allclose(actual[gaps < 1], gaps[gaps < 1], rtol=1e-4)
    recent = table[
        table["at"].astype("datetime64[ms]").astype(int) >= history.log.events.times.min()
    ]
    assert (len(history.log), history.log.events.labels.sum()) == (len(recent), recent.y.sum())
    assert not [name for name in history.feature_names if "whole log" in name]
    flags = "--time", "at", "--entity", "card", "--max-rows", 100
    assert "too many rows for a history" in get_cli_error("fit", "data.parquet", *FIT_FLAGS, *flags)


def test_only_needed_related_rows_are_held(monkeypatch):
    tables = make_shop(3000)
    rows, orders = make_churn_rows(tables["orders"]), tables["orders"]
    options = {"time": "cutoff", "label_delay": "30d"}
    data = load_sample(
        rows[rows.customer_id.isin(rows.customer_id[:1500])], 3000, {"orders": orders}, **options
    )
    ids = pd.read_parquet("data.parquet").customer_id.iloc[data.row_numbers - 1]
    assert data.related_tables["orders"]["rows"] == orders.customer_id.isin(ids).sum() < len(orders)

    related = "--related", "orders.parquet"
    run_cli("fit", "data.parquet", *FIT_FLAGS, *related, "--time", "cutoff", "--max-rows", 3000)
    expected = run_predict_cli("run", rows[-60:], *related)
    monkeypatch.setattr(limits, "get_available_memory", lambda: 50 * len(orders))
    assert run_predict_cli("run", rows[-60:], *related).equals(expected)


def test_sample_shrinks_to_the_available_memory(monkeypatch):
    table = make_rows(60_000).assign(**{f"day{k}": pd.Timestamp("2020-01-01") for k in range(4)})
    for index in range(4):  # A date has five features, for which the first sample has no room.
        table[f"day{index}"] += pd.to_timedelta(
            np.random.default_rng(index).integers(900, size=60_000), "D"
        )
    monkeypatch.setattr(limits, "get_available_memory", lambda: 25_000_000)
    data = load_sample(table, None)
    assert len(data.matrix) < 60_000
    assert data.target.y.sum() == table.y.sum()


def test_standard_input_is_read_and_parquet_written(binary_run):
    content = Path(binary_run.parent, "data.csv").read_bytes()
    expected = run_predict_cli(
        binary_run, binary_run.parent / "data.csv", "--reasons", 1, "--top", 9
    )
    arguments = "predict", binary_run, "-", "--out", "out.parquet", "--reasons", 1, "--top", 9
    assert call_cli(*arguments, input=content).exit_code == 0
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected, check_dtype=False)
