import numpy as np
import pandas as pd
import pytest

from autoimb.runtime.parsing import dates


def parse_timestamps(*texts, day_first=None):
    days = dates.parse_dates(pd.Series(texts), "when", day_first, latest_year=2028).clock_times
    return [str(timestamp) for timestamp in pd.to_datetime(days, unit="D").round("s")]


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-16",
        "16/03/2024",
        "3/16/24",
        "16.3.2024",
        "16-Mar-24",
        "March 16, 2024",
        "2024/3/16",
    ],
)
def test_common_date_formats_are_parsed(text):
    assert parse_timestamps(text) == ["2024-03-16 00:00:00"]


@pytest.mark.parametrize(
    "text", ["2024-03-05T14:30:00Z", "5 Mar 2024 2:30 PM", "Tue, 05 Mar 2024 14:30"]
)
def test_time_of_day_is_parsed(text):
    assert parse_timestamps(text, day_first=True) == ["2024-03-05 14:30:00"]


def test_two_digit_year_is_at_most_latest_year():
    assert parse_timestamps("16-Mar-39") == ["1939-03-16 00:00:00"]


def test_day_first_resolves_an_ambiguous_date():
    assert parse_timestamps("01/02/2024", day_first=True) == ["2024-02-01 00:00:00"]
    assert parse_timestamps("01/02/2024", day_first=False) == ["2024-01-02 00:00:00"]


@pytest.mark.parametrize(
    ("texts", "day_first", "message"),
    [
        (["01/02/2024"], None, "whether the day or the month"),
        (["13/02/2024", "02/13/2024"], None, "mixes"),
        (["02/13/2024"], True, "had the day first"),
    ],
)
def test_ambiguous_or_conflicting_date_order_raises(texts, day_first, message):
    with pytest.raises(ValueError, match=message):
        parse_timestamps(*texts, day_first=day_first)


def test_vectorized_parser_matches_per_cell_parser():
    texts = ["2024-03-05 14:30", "2024-03-05T14:30:07.25Z", "1999-12-31T23:59:59-05:00"]
    texts += ["2024-02-30 10:00", "5 Mar 2024", "soon", None]
    vectorized = dates.parse_dates(pd.Series(texts * 50), "when", None, 2028)
    per_cell = dates.parse_dates(pd.Series(texts), "when", None, 2028)
    np.testing.assert_allclose(np.array(vectorized[:3])[:, :7], np.array(per_cell[:3]), rtol=1e-14)
    np.testing.assert_array_equal(per_cell.offsets[:3], [np.nan, 0, -5 * 3600])
    assert per_cell.unparsed.tolist() == [False, False, False, True, False, True, False]
