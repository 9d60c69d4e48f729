import numpy as np
import pandas as pd
import pytest
from support import make_churn_rows, make_related_dataset, make_shop

from autoimb.related import feature_builder

TABLES = make_shop(300)
ROWS = make_churn_rows(TABLES["orders"])
TIMED = {"time": "cutoff", "label_delay": "30d"}


def test_a_large_table_keeps_the_candidates_that_its_first_period_favors(monkeypatch):
    monkeypatch.setattr(feature_builder, "_MIN_FEATURES", 40)
    monkeypatch.setattr(feature_builder, "_MAX_CELLS", 0)
    names = make_related_dataset(ROWS, TABLES, **TIMED).schema.related.feature_names
    assert len(names) <= 40
    assert any("refund" in name for name in names)
    is_late = ROWS.cutoff > ROWS.cutoff.quantile(0.4)
    flipped = ROWS.assign(y=ROWS.y.mask(is_late, np.roll(ROWS.y, 1)))
    assert make_related_dataset(flipped, TABLES, **TIMED).schema.related.feature_names == names


@pytest.mark.parametrize("column", ["test", "sensor_id", "itemid"])
def test_each_test_of_a_long_table_gets_its_own_features(column):
    rng, orders = np.random.default_rng(0), TABLES["orders"]
    tests = rng.integers(8, size=len(orders))
    labs = orders[["customer_id", "ordered_at"]].assign(**{column: 50_800 + tests})
    labs = labs.assign(test="t" + labs.test.astype(str)) if column == "test" else labs
    labs["value"] = rng.normal(10.0**tests, 1)
    names = make_related_dataset(ROWS, {"labs": labs}, **TIMED).schema.blocks
    assert all(f"labs: last value with {column} = {test}" in names for test in set(labs[column]))


def test_a_total_that_grows_with_the_table_counts_as_drift():
    days = pd.date_range("2025-01-01", "2026-02-01")
    visits = pd.MultiIndex.from_product(
        [ROWS.customer_id.unique(), days], names=["customer_id", "at"]
    )
    data = make_related_dataset(
        ROWS, {"visits": visits.to_frame(index=False).sample(frac=0.3, random_state=0)}, **TIMED
    )
    assert "visits: count, all time" in data.drift_features
    assert "visits: count, last 30 days" not in data.drift_features
