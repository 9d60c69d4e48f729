from dataclasses import replace

import numpy as np
import pandas as pd
from support import make_dataset

from autoimb.runtime.parsing.escapes import unescape_frame


def test_only_spreadsheet_escapes_are_removed():
    escaped = {'="007"': "007", '="a ""b"""': 'a "b"', '=""': "", "'-1.5": "-1.5", "=12": "12"}
    cells = escaped | {cell: cell for cell in ["'tis", "'12'", "=A1+1", '="a"&"b"', ""]}
    for dtype in "str", object, "category":
        frame = pd.DataFrame({"cell": list(cells)}, dtype=dtype)
        assert unescape_frame(frame).cell.tolist() == list(cells.values())
        assert frame.cell.tolist() == list(cells)


def test_escaped_cells_give_the_features_of_plain_ones():
    rng = np.random.default_rng(0)
    amounts, grades = rng.normal(size=200).round(2), rng.choice(["007", "A1", "12"], 200)
    plain = pd.DataFrame({"amount": amounts, "grade": grades, "y": rng.integers(2, size=200)})
    escaped = plain.assign(amount="'" + plain.amount.astype(str), grade='="' + plain.grade + '"')
    data = make_dataset(plain)
    np.testing.assert_array_equal(make_dataset(escaped).matrix, data.matrix)
    np.testing.assert_array_equal(data.schema.parse_table(escaped).rows.matrix, data.matrix)
    record = escaped.to_dict("records")[0]
    np.testing.assert_array_equal(data.schema.parse_table(record).rows.matrix, data.matrix[:1])
    assert "amount" in replace(data.schema, unescapes_cells=False).parse_table(record).unparsed
