"""Encoding the target of new rows for a fitted model."""

import numpy as np
import pandas as pd

from autoimb.diagnostics import Diagnostic, Sensitive, format_names
from autoimb.errors import InputError
from autoimb.inference.columns.types import infer_unit
from autoimb.inference.target.parsing import parse_numeric_target
from autoimb.inference.target.task import find_sentinels
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing.labels import ClassLabels, encode_target

_MAX_UNKNOWN_CLASS_SHARE = 0.2  # Up to this share, such rows are excluded. More are an error.


def encode_labels(
    column: pd.Series, labels: ClassLabels | None, sentinels: list[float] | None, decimal: str
) -> Array:
    """For one batch: as `read_labels`, but it checks nothing."""
    if labels:
        return labels.encode_column(column)[0]
    return encode_target(column, (), sentinels, decimal, infer_unit(column, decimal))[0]


def read_labels(
    column: pd.Series,
    labels: ClassLabels | None,
    sentinels: list[float] | None,
    decimal: str,
    counts: Array | None = None,
) -> tuple[Array, list[Diagnostic]]:
    """Each row's class index or number, or NaN if it has no usable target.

    `sentinels` are the training target's codes for missing, such as -999. They and any newly
    detected ones count as missing, unless `sentinels` is None. `counts` weight a sample's rows.
    """
    name = str(column.name)
    if not labels:
        y = parse_numeric_target(column, decimal, [])
        present = np.intersect1d(y, [] if sentinels is None else sentinels + find_sentinels(y))
        messages = (t"The target's {value:.15g} is a placeholder for missing." for value in present)
        diagnostics = [Diagnostic("target_sentinel", message, column=name) for message in messages]
        return np.where(np.isin(y, present), np.nan, y), diagnostics
    y, is_unknown = labels.encode_column(column)
    unknown = format_names(sorted(map(str, column[is_unknown].unique())))
    classes = Sensitive(f"the class {unknown}", "some classes")
    message = t"The model was not trained on {classes}."
    if np.average(is_unknown, weights=counts) > _MAX_UNKNOWN_CLASS_SHARE:
        hint = t"Its classes are {format_names(labels.names)}."
        raise InputError("unknown_classes", message, hint, name)
    return y, [Diagnostic("unknown_classes", message, column=name)] if is_unknown.any() else []
