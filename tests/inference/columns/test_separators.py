import numpy as np
import pandas as pd
import pytest

from autoimb.inference.columns.expansion import fit_expansion

FIRST_NAMES = ["Ann", "Bob", "Dina", "James", "Lee", "Scott", "Thomas"]
SURNAMES = ["Smith", "Jones", "Ward", "James", "Lee", "Scott", "Thomas"]
WORDS = ["parcel", "late", "broken", "please", "help", "refund", "thanks", "slow", "again"]


def draw_clause(rng):
    return " ".join(rng.choice(WORDS, rng.integers(1, 7)))


def draw_items(rng, items, separator, low=1):
    return separator.join(map(str, sorted(rng.choice(items, rng.integers(low, 5), False))))


SCALARS = {
    "decimal_comma": lambda rng: f"{rng.integers(9)},{rng.integers(9)}",
    "three_decimals": lambda rng: f"{rng.integers(100, 999)},{rng.integers(1000):03}",
    "thousands": lambda rng: f"{rng.integers(10**9):,}",
    "accounting": lambda rng: f"({rng.integers(10**7):,})",
    "name": lambda rng: f"{rng.choice(SURNAMES)}, {rng.choice(FIRST_NAMES)}",
    "address": lambda rng: f"{rng.integers(99)} High St, {rng.choice(SURNAMES)}ton, UK",
    "prose": lambda rng: ", ".join(draw_clause(rng) for _ in range(rng.integers(1, 4))),
    "date": lambda rng: f"March {rng.integers(1, 28)}, {rng.integers(1990, 2020)}",
    "few_labels": lambda rng: rng.choice(["red, dry", "dry, red", "white"]),
    "bracketed_label": lambda rng: rng.choice(["[deleted]", "(not set)", "[10-20)"]),
    "composite_id": lambda rng: f"{rng.integers(50)}|{rng.integers(9999)}",
}
LISTS = {
    "phrases": (lambda rng: draw_items(rng, [f"very {word}" for word in WORDS], ", "), "codes"),
    "answers": (lambda rng: draw_items(rng, range(1, 8), ","), "codes"),
    "three_digits": (lambda rng: draw_items(rng, range(100, 380, 7), ",", 2), "codes"),
    "amounts": (lambda rng: draw_items(rng, rng.exponential(9, 5).round(2), ";"), "list"),
    "decimal_commas": (lambda rng: f"40,{rng.integers(999)};-74,{rng.integers(999)}", "list"),
    "compass": (lambda rng: f"{rng.uniform(0, 80):.2f}° N, {rng.uniform(0, 80):.2f}° W", "list"),
}


def fit_drawn_column(name, draw_cell):
    rng = np.random.default_rng(0)
    return fit_expansion(pd.Series([draw_cell(rng) for _ in range(400)], name=name), ".", None)


@pytest.mark.parametrize("name", SCALARS)
def test_a_scalar_with_punctuation_is_not_expanded(name):
    assert fit_drawn_column(name, SCALARS[name]) is None


@pytest.mark.parametrize("name", LISTS)
def test_a_delimited_list_is_expanded(name):
    draw_cell, expected_type = LISTS[name]
    assert fit_drawn_column(name, draw_cell).type_name == expected_type
