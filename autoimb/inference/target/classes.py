"""Encodes a target's classes: which cells are missing, and which are variants of one label."""

import re
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from autoimb.diagnostics import Diagnostic, Parameter
from autoimb.errors import InputError
from autoimb.inference.variants import Covariates, ValueVariants, compare_distributions
from autoimb.limits import MAX_CLASSES
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing import cells
from autoimb.runtime.parsing.labels import is_missing_label


def encode_classes(
    column: pd.Series, covariates: Covariates | None, from_text: bool
) -> tuple[Array, Array, list[str], list[Diagnostic]]:
    """Each row's class index (-1 if missing), the sorted labels, their names, and diagnostics.

    Without `covariates` to test them on, every spelling is a class, including `NA`.
    """
    name, variants = str(column.name), ValueVariants(column)
    texts = list(map(str, variants.values))
    if covariates:
        is_missing = _detect_missing_variants(texts, variants.codes, covariates)
        keys = [
            f"NA {i}" if is_missing[i] else cells.make_canonical_key(t) for i, t in enumerate(texts)
        ]
        _check_class_count(name, len(set(keys)) - is_missing.sum())
        canonical = variants.merge_variants(keys, covariates)
    else:
        is_missing = np.array([not text.strip() for text in texts], bool)
        canonical = np.arange(len(texts))
    classes = np.unique(canonical[~is_missing])
    _check_class_count(name, len(classes))
    names = [texts[index] for index in classes]
    if len(set(names)) < len(names):
        message = t"The target {name!r} holds labels both as numbers and as strings."
        raise InputError("mixed_label_types", message, column=name)
    labels = [variants.values[index] for index in classes]
    values = _parse_labels(names) if from_text else _to_label_array(labels, column.dtype)
    order = np.argsort(values if values.dtype != object else names, kind="stable")
    class_indices = np.full(len(canonical), -1)
    class_indices[classes[order]] = np.arange(len(order))

    diagnostics = variants.describe_merges(canonical, "any other column")
    if token := next(filter(str.isalpha, compress(texts, is_missing)), None):
        message = t"In the target, {token!r} is read as missing."
        hint = t"{Parameter('types', {name: 'category'})} makes it a class."
        diagnostics.append(Diagnostic("missing_label_token", message, hint, name))
    codes = class_indices[canonical][variants.codes]
    return codes, values[order], [names[index] for index in order], diagnostics


def _check_class_count(name: str, count: int) -> None:
    if count > MAX_CLASSES:
        message = t"The target {name!r} has {count:,} classes; the limit is {MAX_CLASSES}."
        hint = t"If it is a measurement, use {Parameter('task', 'regression')}."
        raise InputError("too_many_classes", message, hint, name)


def _detect_missing_variants(texts: list[str], codes: Array, covariates: Covariates) -> Array:
    """Which `texts` mean missing. Among words, `NA` may be a class: North America or Namibia."""
    is_missing = np.array(list(map(is_missing_label, texts)), bool)
    labels = list(compress(texts, ~is_missing))
    if all(cells.parse_number(label, ".") is not None for label in labels):
        return is_missing
    class_count = len(set(map(cells.make_canonical_key, labels)))
    formats = {(len(label), label.isupper()) for label in labels}
    missing_codes = np.where(is_missing[codes], codes, -1)
    for index in [i for i in np.flatnonzero(is_missing) if texts[i].isalpha()]:
        is_upper = texts[index].isupper()
        if class_count == 1 or formats == {(len(texts[index]), is_upper)}:
            is_missing[index] = False
        # If two classes use another letter case, the token more likely marks unlabeled rows.
        elif class_count > 2 or all(size > 1 and upper == is_upper for size, upper in formats):
            differs = compare_distributions(missing_codes, np.r_[index], np.r_[-1], covariates())
            is_missing[index] = not differs[0]
    return is_missing


def _to_label_array(labels: list[Any], dtype: Any) -> Array:
    values = np.array(labels, dtype if isinstance(dtype, np.dtype) and dtype.kind != "O" else None)
    return np.array(labels, object) if values.dtype.kind in "US" else values


def _parse_labels(names: list[str]) -> Array:
    """Labels from a file get the type that pandas would read, unless that changes their text."""
    values = np.array(names, object)
    if {name.lower() for name in names} <= {"true", "false"}:
        values = np.array([name.lower() == "true" for name in names])
    elif all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in names):
        values = values.astype(int)
    elif all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", name) for name in names):
        values = values.astype(float)
    return values if len(set(values.tolist())) == len(names) else np.array(names, object)
