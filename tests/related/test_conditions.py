import numpy as np
import pandas as pd
import pytest

from autoimb.errors import InputError
from autoimb.io.table import Table
from autoimb.related.conditions import evaluate_condition

TABLE = Table(
    pd.DataFrame(
        {
            "amount": ["$5", "$1,200.50", "", "$100"],
            "event type": ["Refund", "sale", "it's late", None],
            "at": ["2026-01-05", "2026-02-05", "2026-03-05", "2026-04-05"],
        }
    )
)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("amount > 100", [1]),
        ("amount>=100", [1, 3]),
        ("not amount > 100", [0, 3]),
        ("amount is null or `event type` IS NULL", [2, 3]),
        ("event_type = refund", [0]),
        ("\"event type\" != 'refund'", [1, 2]),
        ("event_type in ('sale', 'it''s late')", [1, 2]),
        ("event_type not in [sale, refund]", [2]),
        ("at < 2026-03-01 and (amount == 5 or amount = 100)", [0]),
        ("amount = 5 or amount = 100 and at > '2026-03-01'", [0, 3]),
    ],
)
def test_condition_selects_rows(text, rows):
    assert np.flatnonzero(evaluate_condition(text, TABLE)).tolist() == rows


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("__import__('os').system('touch x')", "not a column"),
        ("amount > ", "a value at its end"),
        ("amount > 5 amount", "'and' or 'or'"),
        ("amount > much", "not a number"),
        ("at > 01/02/2026", "YYYY-MM-DD"),
        ("event_type in (sale, refnud)", "never 'refnud'"),
        ("event_type > 5", "has text"),
        ("event_type = refnud", "never 'refnud'"),
        ("event_type = 'sale", "a value"),
        ("(" * 5000, "over"),
        ("(" * 400, "over"),
    ],
)
def test_invalid_condition_is_an_error(text, expected):
    with pytest.raises(InputError, match=expected):
        evaluate_condition(text, TABLE)
