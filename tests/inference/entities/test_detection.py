import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import make_dataset

LEVEL_COUNT, ROWS_PER_LEVEL = 60, 40
CODES = np.repeat(np.arange(LEVEL_COUNT), ROWS_PER_LEVEL)
WORDS = [
    first + second for first in ("al", "be", "co", "du", "el", "fo") for second in "bcdfgklmnp"
]


def make_table(name, value_format, effect=2.0, shuffle=False):
    rng = np.random.default_rng(0)
    x = rng.normal(size=len(CODES))
    log_odds = -2.5 + x + effect * rng.normal(size=LEVEL_COUNT)[CODES]
    values = list(map(value_format, CODES.tolist()))
    table = pd.DataFrame({name: values, "x": x, "y": rng.random(len(x)) < expit(log_odds)})
    return table.sample(frac=1, random_state=0) if shuffle else table


@pytest.mark.parametrize(
    ("name", "value_format", "options"),
    [
        ("source", WORDS.__getitem__, {}),
        ("source", int, {}),
        ("source", "SN-{:04}".format, {"shuffle": True}),
        ("engine_id", int, {"shuffle": True, "effect": 0}),
        ("patient", "P{}".format, {"shuffle": True, "effect": 0}),
        ("source", "u{}@example.org".format, {"shuffle": True, "effect": 0}),
        ("source", "+1 415 555 {:04}".format, {"shuffle": True, "effect": 0}),
        ("source", lambda code: 4155550001 + 37 * code, {"shuffle": True, "effect": 0}),
    ],
)
def test_entity_is_detected(name, value_format, options):
    assert make_dataset(make_table(name, value_format, **options)).entity.name == name


@pytest.mark.parametrize(
    ("name", "value_format", "options"),
    [
        ("source", WORDS.__getitem__, {"shuffle": True}),
        ("source", WORDS.__getitem__, {"effect": 0}),
        ("shop", "s{}".format, {"shuffle": True}),
        ("balance", lambda code: 3_000_001 - 1_000_003 * code, {"shuffle": True}),
        ("revenue", lambda code: f"{code + 1} {code + 101} 203", {"shuffle": True}),
        ("source", lambda code: f"{10000 + 500 * code}-{10499 + 500 * code}", {"shuffle": True}),
        ("occupation", WORDS.__getitem__, {}),
        ("year", lambda code: 1960 + code, {}),
        ("signed_up", lambda code: 1_700_000_001 + 86_399 * code, {"shuffle": True}),
    ],
)
def test_category_or_quantity_is_not_an_entity(name, value_format, options):
    assert make_dataset(make_table(name, value_format, **options)).id_columns == []


def test_sort_key_quantity_is_not_an_entity():
    is_positive = np.random.default_rng(0).random(len(CODES)) < expit(CODES / 10 - 6)
    assert make_dataset(make_table("age", int).assign(y=is_positive)).id_columns == []


def test_autocorrelated_target_identifies_an_entity():
    table = make_table("source", int).assign(y=np.arange(len(CODES)) % ROWS_PER_LEVEL >= 35)
    assert make_dataset(table).entity.name == "source"


def test_unique_phone_numbers_are_an_id():
    table = make_table("source", int).assign(phone=4155550001 + 3701 * np.arange(len(CODES)))
    assert "phone" in make_dataset(table).dropped_columns


def test_shuffled_entity_is_detected_by_its_attribute():
    table = make_table("source", WORDS.__getitem__, shuffle=True)
    data = make_dataset(table.assign(height=pd.factorize(table.source)[0] * 0.37))
    assert data.entity.name == "source"


def test_dropped_id_still_groups_the_folds():
    table = make_table("patient", "P{}".format)
    assert make_dataset(table, drop=("patient",)).group_column == "patient"
    declared = make_dataset(table, drop=("patient",), types={"patient": "category"})
    assert declared.group_column is None
