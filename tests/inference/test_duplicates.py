import numpy as np
import pandas as pd
import pytest
from support import make_dataset, make_loans

from autoimb.utils import hashing
from autoimb.validation.folds import make_folds

TABLE = make_loans(800)
BAD = TABLE[TABLE.y == "bad"]


def make_customers(row_count, seed=0, idle_risk=0.25):
    """A fifth of the customers are idle, so their rows repeat naturally."""
    rng = np.random.default_rng(seed)
    is_active = rng.random(row_count) > 0.2
    return pd.DataFrame(
        {
            "plan": rng.choice(list("ABCD"), row_count),
            "months": rng.integers(1, 7, row_count),
            "minutes": is_active * rng.exponential(300, row_count).round(1),
            "spend": is_active * rng.exponential(40, row_count).round(2),
            "y": rng.random(row_count) < np.where(is_active, 0.1, idle_risk),
        }
    )


@pytest.mark.parametrize(
    ("parts", "oversampled"),
    [
        ([BAD] * 6, True),
        ([BAD[:15]] * 10, True),
        ([TABLE], False),
        ([TABLE] * 9, False),
        ([TABLE[250:550]], False),
    ],
    ids=["rare rows", "a few rare rows", "twice", "ten times", "overlapping exports"],
)
def test_duplicates_are_kept_and_share_a_fold(parts, oversampled):
    table = pd.concat([TABLE, *parts])
    data = make_dataset(table.assign(n=range(len(table))))
    assert len(data.matrix) == len(table)
    assert data.target.class_names[1] == "bad"
    assert (
        any("--prevalence 0.12" in str(diagnostic) for diagnostic in data.diagnostics)
        == oversampled
    )
    for split in make_folds(data, None, 0).splits:
        assert not np.isin(table.index[split.valid], table.index[split.train]).any()


def test_duplicated_id_is_still_an_id():
    table = TABLE.sort_values("y").assign(n=range(800))
    assert make_dataset(pd.concat([table, *[table[:40]] * 5])).id_columns == ["n"]


ORDERS = TABLE.head(150).sample(5000, replace=True, random_state=0)


@pytest.mark.parametrize(
    "table",
    [
        TABLE[["late", "home", "y"]],
        make_customers(5000),
        make_customers(5000, idle_risk=0),
        make_customers(5000, idle_risk=1),
        ORDERS.assign(order=[f"A{number}" for number in range(5000)]),
        ORDERS.assign(y=np.arange(5000) % 20 == 0),
    ],
    ids=["few values", "idle", "idle negatives", "idle positives", "products", "noisy products"],
)
def test_natural_repeats_are_not_duplicates(table):
    keep = tuple(table.columns[:2].drop("y", errors="ignore"))
    duplicates = make_dataset(table, keep=keep).duplicates
    assert duplicates is None or duplicates.is_duplicate.mean() < 0.002


def test_close_timestamps_have_distinct_hashes():
    timestamps = 1_700_000_000_000 + np.arange(1000.0)[:, None]
    for values in (timestamps, timestamps / 86_400_000):
        assert len(np.unique(hashing.hash_rows(values))) == 1000


def test_training_rows_are_detected_but_natural_repeats_are_not():
    old, new = make_customers(4000), make_customers(3000, seed=1)
    schema = make_dataset(old).schema

    def hash_table(table):
        return hashing.hash_rows_uint32(schema.transform_table(table)[0].matrix)

    assert not hashing.detect_training_rows(hash_table(old), hash_table(new)).any()
    assert hashing.detect_training_rows(hash_table(old), hash_table(old)).all()
    assert hashing.detect_training_rows(
        hash_table(old), hash_table(old.astype({"spend": "float32"}))
    ).all()
    mixed = pd.concat([old[:2000], new])
    kept = mixed[~hashing.detect_training_rows(hash_table(old), hash_table(mixed))]
    assert len(kept) == pytest.approx(3000, rel=0.02)
    assert (kept.minutes == 0).mean() == pytest.approx(0.2, abs=0.02)


def test_templated_texts_are_not_duplicates():
    rng = np.random.default_rng(0)
    notes = [" ".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(800)]
    spam = [f"win a prize, ref {number}" for number in range(100)]
    assert not make_dataset(
        pd.DataFrame({"note": notes + spam, "y": np.arange(900) >= 780})
    ).duplicates


@pytest.mark.parametrize(
    "table",
    [
        TABLE[:60].sample(600, replace=True, random_state=0),
        pd.concat([TABLE, TABLE.assign(y=TABLE.y.mask(TABLE.index < 30, "bad"))]),
        pd.concat([TABLE.assign(exported=f"2024-0{month}-01") for month in (1, 2, 3)]),
    ],
    ids=["uneven numbers", "some labels corrected", "a date for each export"],
)
def test_irregular_duplicates_are_detected(table):
    assert make_dataset(table, keep=("income", "debt")).duplicates.is_duplicate.mean() > 0.45
