import numpy as np
import pandas as pd
import pytest
from support import make_dataset, make_loans

from autoimb.runtime.input_checks import check_offsets

INSTANTS = pd.Series(pd.date_range("2025-01-01", periods=600, freq="13h", tz="UTC"))
TABLE = make_loans(600)[["debt", "y"]]


def format_times(zone):
    return INSTANTS.dt.tz_convert(zone).map(pd.Timestamp.isoformat)


def read_features(schema, times):
    return schema.transform_table(TABLE.assign(at=times)).rows.matrix[:, 1:]


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata", "Europe/Paris"])
@pytest.mark.parametrize("as_text", [False, True])
def test_equal_instants_get_the_features_of_the_training_zone(zone, as_text):
    local = INSTANTS.dt.tz_convert(zone)
    data = make_dataset(TABLE.assign(at=format_times(zone) if as_text else local))
    np.testing.assert_array_equal(data.matrix[:, -1], local.dt.hour + local.dt.minute / 60)
    for other in (INSTANTS.dt.tz_convert("America/New_York"), format_times("Asia/Tokyo")):
        np.testing.assert_array_equal(read_features(data.schema, other), data.matrix[:, 1:])
    row = {"debt": 1.0, "at": format_times("America/Lima")[400]}
    np.testing.assert_array_equal(
        data.schema.transform_table(row).rows.matrix[0, 1:], data.matrix[400, 1:]
    )


def test_naive_time_is_in_the_training_zone():
    local = INSTANTS.dt.tz_convert("Europe/Paris")
    data = make_dataset(TABLE.assign(at=local))
    actual = read_features(data.schema, local.dt.tz_localize(None))
    np.testing.assert_allclose(actual[:400], data.matrix[:400, 1:], rtol=1e-14)


def test_first_daylight_saving_transition_keeps_the_local_hour():
    times = format_times("America/New_York")
    schema = make_dataset(TABLE.assign(at=times)[:100]).schema
    np.testing.assert_array_equal(read_features(schema, times)[:, -1], times.str[11:13].astype(int))


def test_mixed_zones_are_ordered_in_utc_and_keep_the_local_hour():
    times = format_times("Asia/Tokyo").where(INSTANTS.index % 2 == 0, format_times("America/Lima"))
    data = make_dataset(TABLE.assign(at=times), time="at")
    np.testing.assert_allclose(np.diff(data.times), 13 / 24)
    np.testing.assert_array_equal(data.matrix[:, -1], times.str[11:13].astype(int))


def test_offsets_after_naive_training_times_are_converted_and_reported():
    data = make_dataset(TABLE.assign(at=INSTANTS.dt.tz_localize(None)))
    parsed = data.schema.transform_table(TABLE.assign(at=format_times("Asia/Tokyo")))
    np.testing.assert_array_equal(parsed.rows.matrix, data.matrix)
    assert "converted to UTC" in next(check_offsets(data.schema, parsed)).message
