import math

import pandas as pd
import pytest
from pandas._libs.parsers import STR_NA_VALUES

from autoimb.inference.columns import types
from autoimb.runtime.parsing import cells


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        (" 12.5 ", ".", 12.5),
        ("$1,234.50", ".", 1234.5),
        ("1.234,50 €", ".", 1234.5),
        ("1,5", ".", 1.5),
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1.234", ",", 1234),
        ("0.123", ",", 0.123),
        ("1\u00a0234,5", ",", 1234.5),
        ("1'234.5", ".", 1234.5),
        ("12,34,567", ".", 1234567),
        ("(200)", ".", -200),
        ("-$5", ".", -5),
        ("\u22125", ".", -5),
        ("5-", ".", -5),
        ("12%", ".", 0.12),
        ("1,5E+03", ",", 1500),
        ("TRUE", ".", 1),
        ("2:30 PM", ".", 14.5),
        ("14:30:36", ".", 14.51),
        ("<10", ".", 9.5),
        ("> 0,5", ",", 0.55),
        ("<1e-10", ".", 5e-11),
        ("≥150", ".", 150),
        ("2 days 01:30:00", ".", 49.5),
        ("100:15:00", ".", 100.25),
        ("-Inf", ".", -math.inf),
    ],
)
def test_formatted_numbers_are_parsed(text, decimal, value):
    assert cells.parse_number(text, decimal) == pytest.approx(value)


@pytest.mark.parametrize("text", ["abc", "1-2", "3+", "1_000", "1,2,3", "2024-01-05", "1.2.3"])
def test_non_numeric_text_gives_none(text):
    assert cells.parse_number(text, ".") is None


@pytest.mark.parametrize("text", [*sorted(STR_NA_VALUES), " ", "?", "#DIV/0!"])
def test_all_missing_tokens_share_one_level(text):
    assert math.isnan(cells.parse_number(text, "."))
    assert cells.make_level_key(text) == ""


@pytest.mark.parametrize(
    "variants", [("01", 1, "1.0", 1.0), (" Café ", "CAFE\u0301"), ("TRUE", True)]
)
def test_level_key_does_not_depend_on_inferred_dtype(variants):
    assert len({cells.make_level_key(value) for value in variants}) == 1


@pytest.mark.parametrize(
    "make_column", [list, pd.Series, lambda values: pd.Series(values, dtype=object)]
)
def test_float_cell_ignores_unit_and_decimal_mark(make_column):
    assert cells.parse_numbers(make_column([72.125]), ",", "kg")[0].tolist() == [72.125]


def test_missing_value_codes_are_missing_numbers_and_distinct_levels():
    codes = [*(f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyZ_"), "*", "..", "#SPILL!"]
    numbers = pd.Series([*codes, "#NULL!", "1", "2", "3"] * 2, name="score")
    assert types.infer_type(numbers, ".")[0] == "number"
    fitted = types.fit_column(numbers, "number", ".")
    assert pd.notna(fitted.features).sum() == 6 and not fitted.diagnostics
    for labels in pd.Series([*codes, "yes", "no"] * 2), pd.Series([".c", ".h"] * 2):
        assert types.infer_type(labels, ".")[0] == "category"
        fitted = types.fit_column(labels, "category", ".")
        assert len(set(fitted.features[:, 0])) == labels.nunique()
