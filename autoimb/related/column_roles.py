"""Decides how each column of a related table is used."""

from dataclasses import replace

from autoimb.inference import name_hints
from autoimb.inference.columns import types
from autoimb.related.sources import Source
from autoimb.related.time_detection import has_dates
from autoimb.runtime.related.joins import Join


def assign_roles(
    source: Source, join: Join, joins: list[Join], time_columns: list[str]
) -> dict[str, str]:
    """By column: key, time, unused or one of `COLUMN_TYPES`."""
    foreign_keys = [
        key for other in joins if other.parent == join.name for key in other.parent_keys
    ]

    def assign_role(name: str) -> str:
        if name in (*join.keys, join.time):
            return "key" if name in join.keys else "time"
        if name in source.types or name in foreign_keys:
            role = source.types.get(name, "id")
            return "id" if role == "number" and name in foreign_keys else role
        values, decimal = source.sample[name], source.table.decimal
        if name in time_columns or has_dates(values):
            return "date"
        role = types.infer_type(values, decimal)[0]
        is_code = name_hints.is_code_name(name) or name_hints.is_id_name(name)
        if role == "number" and is_code and not name_hints.has_token(name, {"index", "number"}):
            return "id"
        return "id" if types.find_id_reason(values, role, decimal) else role

    return {name: assign_role(name) for name in source.frame}


def add_value_columns(join: Join, source: Source, roles: dict[str, str]) -> Join:
    numbers = [
        types.fit_numeric_column(source.sample[name], source.table.decimal)
        for name, role in roles.items()
        if role == "number"
    ]
    others = [name for name, role in roles.items() if role not in ("number", "key", "time")]
    return replace(join, numbers=numbers, unparsed_columns=others)
