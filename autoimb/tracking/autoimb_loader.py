"""The pyfunc loader module, stored with a logged model so that MLflow serves it without autoimb."""

import pickle
from pathlib import Path
from typing import Any

import pandas as pd


class PyfuncModel:
    def __init__(self, model: Any) -> None:
        self.model = model

    def predict(self, model_input: Any, params: Any = None) -> Any:
        schema = self.model.schema
        options = {"reasons": (params or {}).get("reasons", 0), "with_warnings": True}
        if not (related := schema.related):
            list_columns = {expansion.source for expansion in schema.expansions}
            return self.model.predict_table(
                _expand_list_cells(model_input, list_columns), **options
            )
        # Each row holds its own related rows as lists of records, in a column for each table.
        outputs, table = [], pd.DataFrame(model_input)
        for row in table.to_dict("records"):
            lists = {join.name: row.pop(join.name) for join in related.joins if join.name in row}
            tables = {
                name: list(v) if pd.api.types.is_list_like(v) else [] for name, v in lists.items()
            }
            outputs.append(self.model.predict_table(row, related=tables, **options))
        return pd.concat(outputs).set_axis(table.index)

    def get_raw_model(self) -> Any:
        return self.model


def _expand_list_cells(table: Any, list_columns: set[str]) -> Any:
    """MLflow converts `{column: [strings]}` to a single row with a list in each cell."""
    if not isinstance(table, pd.DataFrame) or len(table) != 1:
        return table
    cells = table.iloc[0].to_dict()
    others = [cell for name, cell in cells.items() if name not in list_columns] or [None]
    lengths = {len(cell) if pd.api.types.is_list_like(cell) else None for cell in others}
    if len(lengths) > 1:
        raise ValueError("All columns must have the same number of values.")
    return table if lengths == {None} else pd.DataFrame(cells)


def _load_pyfunc(path: str) -> PyfuncModel:
    return PyfuncModel(pickle.loads(Path(path).read_bytes()))
