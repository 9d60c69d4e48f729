"""Parses the target: its task, its classes or rare range, and the rows that are labeled."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from autoimb.diagnostics import Diagnostic, Parameter, Sensitive, format_names, suggest_name
from autoimb.errors import InputError
from autoimb.inference.columns.types import infer_unit, is_categorical
from autoimb.inference.target import task
from autoimb.inference.target.classes import encode_classes
from autoimb.inference.variants import Covariates, ValueVariants
from autoimb.io.table import Table
from autoimb.io.totals import is_column_total
from autoimb.limits import MIN_CLASS_ROWS, MIN_ROWS
from autoimb.metrics.relevance import RELEVANCE_THRESHOLD, Relevance, fit_relevance
from autoimb.options import Options
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing import cells
from autoimb.runtime.parsing.labels import ClassLabels, encode_target, find_label
from autoimb.utils.sampling import select_representative_rows

_MAX_CODE_VALUES = 30  # Numbers with more values are never read as codes such as 1.1 and 1.10.
_MAX_UNPARSED_SHARE = 0.2  # With a greater share of non-numeric cells, the target holds labels.


@dataclass(frozen=True)
class Target:
    """`y` is the numeric target or the class index. Of two classes, the positive one is 1."""

    name: str
    y: Array
    labels: ClassLabels | None = None
    relevance: Relevance | None = None
    task_reason: Diagnostic | None = None
    sentinels: list[float] | None = None  # Values read as missing; None if detection is disabled.
    sampling_weights: Array | None = None  # In a sample, the source's rows that each stands for.

    @property
    def task(self) -> str:
        if not self.labels:
            return "regression"
        return "binary" if len(self.labels.trained_indices) == 2 else "multiclass"

    @property
    def class_names(self) -> list[str]:
        return self.labels.trained_names if self.labels else []

    @property
    def strata(self) -> Array:
        """The class index; for regression, 1 for rare values and 0 for the others."""
        if not self.relevance:
            return self.y
        return (self.relevance(self.y) > RELEVANCE_THRESHOLD).astype(int)

    @property
    def majority_stratum(self) -> int:
        return int(self.count_strata().argmax())

    def count_strata(self) -> Array:
        """The rows of each stratum in the full table."""
        return np.bincount(self.strata, self.sampling_weights, 2).round().astype(int)

    @property
    def rare_row_count(self) -> int:
        counts = self.count_strata()
        return int(counts.min() if self.task == "multiclass" else counts[1])

    def select_rows(self, rows: Array | slice) -> Target:
        weights = self.sampling_weights
        return replace(
            self, y=self.y[rows], sampling_weights=None if weights is None else weights[rows]
        )

    def get_class_index(self, label: Any, parameter: Parameter) -> int:
        if (index := find_label(label, self.class_names)) is not None:
            return index
        message = t"{parameter} names {str(label)!r}, which is no class of {self.name!r}."
        hint = suggest_name(str(label), self.class_names)
        raise InputError("unknown_class", message, hint, self.name)

    def resolve_rarity(self, options: Options, rows: Array | slice = slice(None)) -> Target:
        """A copy whose positive class or relevance function is fitted on `rows`."""
        subset = self.select_rows(rows)
        y = subset.y[select_representative_rows(subset.sampling_weights)]
        if not self.labels:
            relevance = fit_relevance(y, options.rare, options.relevance)
            return replace(self, relevance=relevance)
        if self.task != "binary":
            return self
        positive = int(y.mean() <= 0.5)
        if options.positive is not None:
            positive = self.get_class_index(options.positive, Parameter("positive"))
        flipped = replace(self.labels, trained_indices=self.labels.trained_indices[::-1].copy())
        return self if positive else replace(self, y=1 - self.y, labels=flipped)


def parse_target(
    column: pd.Series, table: Table, options: Options, covariates: Covariates
) -> tuple[Target, Array, list[Diagnostic]]:
    """The target, the indices of the labeled rows, and diagnostics.

    Two spellings of a label are distinct classes if their rows differ in the `covariates`.
    """
    name, decimal = str(column.name), table.decimal
    values, is_unparsed = cells.parse_numbers(column, decimal, infer_unit(column, decimal))
    sentinels = [] if name in options.keep else task.find_sentinels(values)
    declared = options.types.get(name) or ("category" if is_categorical(column) else None)
    if options.task or name in options.types:
        is_regression = options.task == "regression" if options.task else declared == "number"
        reason = Diagnostic("declared_task", "it is declared by the user")
    elif declared:
        is_regression, reason = False, Diagnostic("categorical_dtype", "its dtype is categorical")
    else:
        unweighted = values[select_representative_rows(table.sampling_weights)]
        known = unweighted[np.isfinite(unweighted) & ~np.isin(unweighted, sentinels)]
        is_regression, reason = _infer_task(column, known, is_unparsed, covariates)
    if is_regression:
        # Passing the parsed values spares a second parse; an error needs the original cells.
        column = column if is_unparsed.any() else pd.Series(values, column.index, name=name)
        target, rows, diagnostics = _build_regression_target(column, table, options, sentinels)
    else:
        tested_on = covariates if table.from_file and declared != "category" else None
        target, rows, diagnostics = _build_class_target(column, tested_on, table)
    if len(rows) < MIN_ROWS:
        message = t"Only {len(rows)} samples have a target; at least {MIN_ROWS} are needed."
        raise InputError("too_few_rows", message, column=name)
    weights = None if table.sampling_weights is None else table.sampling_weights[rows]
    target = replace(target, task_reason=reason, sampling_weights=weights).resolve_rarity(options)
    if options.relevance and is_regression:
        _require_rare_and_ordinary_rows(target)
    return target, rows, diagnostics


def _require_rare_and_ordinary_rows(target: Target) -> None:
    if not target.count_strata().all():
        message = (
            t"With that {Parameter('relevance')} {'every' if target.rare_row_count else 'no'} row "
            t"is rare (above {RELEVANCE_THRESHOLD}). The target ranges from "
            t"{target.y.min():,.10g} to {target.y.max():,.10g}."
        )
        raise InputError("degenerate_relevance", message, column=target.name)


def _infer_task(
    column: pd.Series, known: Array, is_unparsed: Array, covariates: Covariates
) -> tuple[bool, Diagnostic]:
    may_be_codes = len(np.unique(known)) <= _MAX_CODE_VALUES
    # A few non-numeric cells do not turn many distinct amounts into classes.
    if is_unparsed.any() and (may_be_codes or is_unparsed.mean() >= _MAX_UNPARSED_SHARE):
        return False, Diagnostic("label_values", "its cells are labels")
    if may_be_codes:
        variants = ValueVariants(column)
        keys = list(map(cells.make_canonical_key, variants.values))
        if variants.has_distinct_variants(keys, covariates):
            message = "spellings of one number, such as 1.1 and 1.10, differ in the other columns"
            return False, Diagnostic("distinct_numeric_variants", message)
    return task.detect_regression(str(column.name), known)


def parse_numeric_target(column: pd.Series, decimal: str, sentinels: list[float]) -> Array:
    """NaN for a value that is missing, infinite or a sentinel, and for a totals row."""
    y, is_invalid = encode_target(column, (), sentinels, decimal, infer_unit(column, decimal))
    if len(invalid := column[is_invalid]):
        example = t"row {invalid.index[0]} holds {invalid.iloc[0]!r}"
        message = t"The target {column.name!r} should hold numbers, but {example}."
        hint = t"Correct or empty such cells ({len(invalid):,})."
        raise InputError("non_numeric_target", message, hint, str(column.name))
    if len(y) and is_column_total(y[-1], y[:-1], MIN_ROWS):
        y[-1] = np.nan
    return y


def _build_regression_target(
    column: pd.Series, table: Table, options: Options, sentinels: list[float]
) -> tuple[Target, Array, list[Diagnostic]]:
    name, values = str(column.name), parse_numeric_target(column, table.decimal, sentinels)
    rows = np.flatnonzero(~np.isnan(values))
    if not len(y := values[rows]) or y.min() == y.max():
        message = t"The target {name!r} is empty or the same in all {len(column)} samples."
        raise InputError("constant_target", message, column=name)
    diagnostics = _describe_unlabeled_rows(name, table.count_rows(np.isnan(values)))
    value_range = t"{y.min():,.10g} to {y.max():,.10g}"
    for value in sentinels:
        message = (
            t"The target value {value:.15g} looks like a placeholder, since the other values range "
            t"from {value_range}. It is read as missing."
        )
        hint = t"{Parameter('keep', [name])} keeps it."
        diagnostics.append(Diagnostic("target_sentinel", message, hint, name))
    if (outlier := task.find_dominant_outlier(y)) is not None:
        row = column.index[values == outlier][0]
        message = t"The target outlier {outlier:.15g} (row {row}) dominates the variance."
        hint = t"It is kept and affects every prediction. If it is an error, empty that cell."
        diagnostics.append(Diagnostic("target_outlier", message, hint, name))
    target = Target(name, y, sentinels=None if name in options.keep else sentinels)
    return target, rows, diagnostics


def _build_class_target(
    column: pd.Series, covariates: Covariates | None, table: Table
) -> tuple[Target, Array, list[Diagnostic]]:
    name = str(column.name)
    codes, values, names, diagnostics = encode_classes(column, covariates, table.from_text)
    if len(names) < 2:
        content = f"only one class, {names[0]!r}" if names else "no values"
        message = t"The target {name!r} has {content}; at least two classes are needed."
        raise InputError("constant_target", message, column=name)
    counts = np.bincount(codes[codes >= 0], minlength=len(names))
    trained = np.flatnonzero(counts >= MIN_CLASS_ROWS)
    small = [names[index] for index in np.flatnonzero(counts < MIN_CLASS_ROWS)]
    if len(trained) < 2:
        message = (
            t"The target {name!r} needs two classes with at least {MIN_CLASS_ROWS} samples each, "
            t"but these have fewer: {format_names(small)}."
        )
        raise InputError("too_few_classes", message, column=name)
    diagnostics += _describe_unlabeled_rows(name, table.count_rows(codes < 0))
    if small:
        classes = Sensitive(f"class {format_names(small)}", f"{len(small):,} of the classes")
        message = (
            t"Too small to train on or score, with under {MIN_CLASS_ROWS} rows each: {classes}. "
            t"Those rows are left out and their probability is always 0."
        )
        diagnostics.append(Diagnostic("small_classes", message, column=name))
    rows = np.flatnonzero(np.isin(codes, trained))
    y = np.searchsorted(trained, codes[rows])
    return Target(name, y, ClassLabels(values, names, trained)), rows, diagnostics


def _describe_unlabeled_rows(name: str, count: int) -> list[Diagnostic]:
    message = t"Rows with no target are left out: {count:,}."
    return [Diagnostic("unlabeled_rows", message, column=name)] if count else []
