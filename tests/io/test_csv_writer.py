import csv
import io

from autoimb.io.csv_writer import to_csv_bytes


def test_only_formulas_are_escaped():
    formulas = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", " =1", "\t=1", "=\n1"]
    safe = ["-1", "+3.5", "007", "-", "a,b", 'say "hi"', "a;=1"]
    rows = list(
        csv.reader(io.StringIO(to_csv_bytes({"=name": formulas + safe}).decode(), newline=""))
    )
    assert [cell for (cell,) in rows] == ["'=name", *(f"'{cell}" for cell in formulas), *safe]
