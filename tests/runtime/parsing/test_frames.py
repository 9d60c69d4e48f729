import polars as pl
import pytest

from autoimb.runtime.parsing.frames import to_frame

IDS = [123456789012345678, 123456789012345679, None]
TABLE = pl.DataFrame({"id": IDS, "x": [0.5, 1.5, 2.5]})


@pytest.mark.parametrize(
    "table",
    [TABLE, TABLE.to_arrow(), TABLE.to_dicts(), TABLE.to_dict(as_series=False)],
    ids=["Polars", "Arrow", "records", "lists"],
)
def test_long_ids_with_a_null_are_not_rounded(table):
    frame = to_frame(table)
    assert frame["id"].tolist() == IDS
    assert frame["x"].dtype == float
