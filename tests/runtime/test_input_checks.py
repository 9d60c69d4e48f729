import pandas as pd

from autoimb.runtime.decision.costs import ErrorCost
from autoimb.runtime.input_checks import describe_unparsed
from autoimb.runtime.parsing.columns import NumericColumn

CELLS = pd.Series(["lots", "few"], index=[18, 40])


def test_unparsed_warning_quotes_the_first_cell_unless_redacted():
    warning = describe_unparsed("debt", 2, CELLS)
    assert (warning.code, warning.column) == ("unparsed_cells", "debt")
    assert "row 18 ('lots')" in warning.message
    assert "lots" not in str(describe_unparsed("debt", 2, CELLS, redact=True))


def test_only_a_cost_column_reports_the_imputed_median():
    costs = ErrorCost(NumericColumn("amount"), 12.5), ErrorCost(None, 1)
    assert "median cost of 12.5" in describe_unparsed("amount", 2, CELLS, costs).message
    assert "median" not in describe_unparsed("debt", 2, CELLS, costs).message
