from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pytest

from autoimb.runtime.parsing.containers import parse_container


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (repr({"a": 'it\'s "x"\n', "b": {"c": None, "d": 1}}), {"a": 'it\'s "x"\n', "b.d": 1}),
        (repr({"price": Decimal("1.5"), "gone": np.nan}), {"price": 1.5}),
        (repr({"at": datetime(2024, 1, 2, 3, 4, tzinfo=UTC)}), {"at": "2024-01-02T03:04:00Z"}),
        (repr({"v": np.array([1, 2], np.float32)}), {"v": [1.0, 2.0]}),
        (repr([("a", 1.5), ("b", True)]), {"a": "1.5", "b": True}),
        (str(np.eye(2)), [[1.0, 0.0], [0.0, 1.0]]),
        ('{"New York",10:30,250.10,NULL}', ["New York", "10:30", "250.10", None]),
        ("33.9° S, 151.2° E", ["-33.9", "151.2"]),
        ("N/A", None),
    ],
)
def test_text_is_parsed_as_its_container(text, expected):
    assert parse_container(text) == expected


@pytest.mark.parametrize("text", ["[1, 2", "[1, 2)", "[1] [2]", "{'a': }", "[1]]", "word"])
def test_malformed_text_raises(text):
    with pytest.raises(ValueError, match=r"brackets|no value"):
        parse_container(text)
