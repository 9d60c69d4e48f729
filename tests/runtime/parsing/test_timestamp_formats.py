import numpy as np
import pandas as pd
import pytest

from autoimb.inference.columns.types import find_id_reason, fit_column, infer_type
from autoimb.runtime.parsing import dates
from autoimb.runtime.parsing.columns import DateColumn

INSTANTS = pd.date_range("2024-01-01", periods=250, freq="2077min", tz="UTC")
INSTANT_DAYS = (INSTANTS - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)


def format_instants(zone, date_format="%Y-%m-%d %H:%M:%S %Z"):
    return pd.Series(INSTANTS.tz_convert(zone).strftime(date_format), name="created")


@pytest.mark.parametrize(
    ("cell", "offset_hours"),
    [
        ("2024-06-21 13:07:58 EDT", -4),
        ("2024-06-21 13:07:58 CEST", 2),
        ("21/06/2024 1:07:58 PM BST", 1),
        ("Fri, 21 Jun 2024 13:07:58 PDT", -7),
        ("Fri Jun 21 13:07:58 EDT 2024", -4),
        ("Fri 21 Jun 13:07:58 UTC 2024", 0),
        ("Fri Jun 21 13:07:58 +0530 2024", 5.5),
        ("Fri Jun 21 01:07:58 PM 2024", np.nan),
        ("Fri Jun 21 2024 13:07:58 GMT-0400 (Eastern Daylight Time)", -4),
        ("2024-06-21 13:07:58 +0800 CST", 8),
        ("2024-06-21 13:07:58 UTC+2", 2),
        ("2024-06-21 13:07:58,000", np.nan),
        ("2024-06-21 13:07:58 America/New_York", -4),
        ("2024-06-21T13:07:58[Europe/Paris]", 2),
        ("2024-06-21T13:07:58+02:00[Europe/Paris]", 2),
        ("2024-06-21T13:07:58Z[UTC]", 0),
        ("20240621130758", np.nan),
        (20240621130758, np.nan),
        (20240621130758.0, np.nan),
        (20240621130758000, np.nan),
        ("20240621_130758", np.nan),
        ("20240621T130758Z", 0),
        ("20240621130758.000-0400", -4),
    ],
)
def test_timestamp_is_parsed_with_its_offset(cell, offset_hours):
    for cells in [cell], pd.Series([cell] * 250):
        parsed = dates.parse_dates(cells, "when", None, 2028)
        clock_time = pd.to_datetime(parsed.clock_times[-1], unit="D").round("s")
        assert str(clock_time) == "2024-06-21 13:07:58"
        np.testing.assert_equal(parsed.offsets[-1], 3600 * offset_hours)


@pytest.mark.parametrize("cell", ["2024-06-21 13:07:58 XYZ", "2024-06-21 13:07 Mars/Olympus"])
def test_an_unknown_zone_is_unparsable(cell):
    assert dates.parse_dates(pd.Series([cell] * 250), "when", None, 2028).unparsed.all()


@pytest.mark.parametrize(
    "zone", ["America/New_York", "America/Chicago", "Europe/Dublin", "Asia/Kolkata"]
)
def test_abbreviations_give_the_instants_and_the_zone(zone):
    fitted = fit_column(format_instants(zone), "date", ".")
    np.testing.assert_allclose(fitted.features[:, 0], INSTANT_DAYS, rtol=1e-12)
    in_utc = fitted.column.parse_cells(format_instants("UTC"), ".")[0]
    np.testing.assert_array_equal(in_utc, fitted.features)


def test_an_abbreviation_that_stays_ambiguous_is_read_as_written():
    column = fit_column(format_instants("America/Chicago")[:30], "date", ".").column
    assert column.zone is None
    features = column.parse_cells(["2024-02-01 13:00 CST", "2024-06-21 13:00 CDT"], ".")[0]
    assert features[:, 4].tolist() == [13, 13]


def test_a_column_of_an_earlier_format_rejects_zone_names_and_compact_timestamps():
    column = DateColumn("created", None, 2028)
    assert column.parse_cells(format_instants("Europe/Paris"), ".")[1].all()
    assert column.parse_cells([20240621130758], ".")[1].all()


@pytest.mark.parametrize("date_format", ["%Y%m%d%H%M%S", "%Y%m%d%H%M"])
@pytest.mark.parametrize("dtype", ["str", "int64", "float64"])
def test_compact_timestamps_are_dates(date_format, dtype):
    values = format_instants("UTC", date_format).astype(dtype)
    assert infer_type(values, ".")[0] == "date"
    features = fit_column(values, "date", ".").features
    np.testing.assert_allclose(features[:, 0], INSTANT_DAYS, rtol=1e-12)


@pytest.mark.parametrize("step", [1, 37])
def test_a_date_followed_by_a_serial_number_is_not_a_timestamp(step):
    ids = [f"202406{1 + index // 50:02}{index % 50 * step:06}" for index in range(250)]
    assert infer_type(pd.Series(ids, name="ticket").astype(int), ".")[0] == "number"
    assert find_id_reason(pd.Series(ids, name="ticket_id"), "number", ".")
