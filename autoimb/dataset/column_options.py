"""Resolves and validates the options that name columns."""

from dataclasses import replace
from typing import Any

from autoimb.diagnostics import Parameter, format_names
from autoimb.errors import InputError
from autoimb.inference.columns.types import resolve_type
from autoimb.io.table import Table, resolve_column
from autoimb.options import Options
from autoimb.runtime.parsing.names import find_columns
from autoimb.temporal.column_roles import AUTO_ENTITY


def resolve_column_options(options: Options, table: Table, target: str) -> Options:
    """Replaces each column name by the table's own, and types monotone columns as numbers."""
    features = list(table.frame.columns)

    def resolve_name(name: str, option: str) -> str:
        if option == "entity" and name.lower() == AUTO_ENTITY and name not in features:
            return AUTO_ENTITY
        allows_target = option in ("keep", "types") and target not in features
        return resolve_column(name, features + [target] * allows_target, Parameter(option))

    def resolve_names(name: str, option: str) -> list[str]:
        """An object that the reader flattened, such as `user`, stands for all its keys."""
        if option == "entity" or name == target or find_columns([name], features):
            return [resolve_name(name, option)]
        keys = [feature for feature in features if feature.startswith(f"{name}.")]
        if keys or (options.allows_absent_columns and option in ("drop", "keep")):
            return keys
        return [resolve_name(name, option)]

    typed = (
        find_columns(options.types, [*features, target])
        if options.allows_absent_columns
        else options.types
    )
    names: dict[str, Any] = {"types": {resolve_name(k, "types"): options.types[k] for k in typed}}
    for option in "drop", "keep", "entity", "increasing", "decreasing":
        names[option] = tuple(
            k for name in getattr(options, option) for k in resolve_names(name, option)
        )
    names["entity"] = tuple(dict.fromkeys(names["entity"]))
    for option in "weight", "group", "time":
        names[option] = (name := getattr(options, option)) and resolve_name(name, option)
    for first, second in ("increasing", "decreasing"), ("drop", "keep"):
        if both := set(names[first]) & set(names[second]):
            message = t"{Parameter(first)} and {Parameter(second)} both name {format_names(both)}."
            raise InputError("conflicting_options", message)
    if target not in features and names["types"].get(target) not in (None, "number", "category"):
        message = t"The target {target!r} can only be a number or a category."
        raise InputError("invalid_target_type", message, column=target)
    options = replace(options, **names)
    # A numeric code or an id has no order, so a constrained column must stay a plain number.
    for name in options.monotone:
        column_type = "entity" if name in options.entity else resolve_type(table, name, options)
        if column_type != "number":
            message = (
                t"{Parameter('increasing')} and {Parameter('decreasing')} need a column of "
                t"numbers, and {name!r} has the type {column_type}."
            )
            raise InputError("non_numeric_monotone", message, column=name)
    return replace(options, types={**options.types, **dict.fromkeys(options.monotone, "number")})
