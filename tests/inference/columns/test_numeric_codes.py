import numpy as np
import pandas as pd
import pytest
from support import make_dataset

rng = np.random.default_rng(0)
A, B = rng.integers(60, size=(2, 8000))
UNIFORM_NOISE = rng.random(8000)


def find_code_columns(risk, **options):
    table = pd.DataFrame(
        {"a": A * 17, "b": B * 13, "x": UNIFORM_NOISE[::-1], "y": risk > UNIFORM_NOISE}
    )
    return tuple(make_dataset(table, **options).code_columns)


@pytest.mark.parametrize(
    ("risk", "expected"),
    [
        (0.1 + 0.2 * (rng.random(60) < 0.3)[A], ("a",)),
        (0.05 + 0.5 * ((A * 7 + B * 11) % 6 == 0), ("a", "b")),
        (0.05 + A / 200 + 0.2 * np.sin(B / 10) ** 2, ()),
        (0.1, ()),
    ],
    ids=["alone", "as a pair", "smooth", "noise"],
)
def test_integers_are_codes_if_their_effect_is_not_smooth(risk, expected):
    assert find_code_columns(risk) == expected


def test_declared_number_and_time_column_are_not_codes():
    risk = 0.1 + 0.3 * (A % 3 == 0)
    assert find_code_columns(risk, types={"a": "number"}) == find_code_columns(risk, time="a") == ()
