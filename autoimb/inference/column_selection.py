"""Decides for each column whether it is a feature, and records the reason."""

from dataclasses import dataclass, replace
from datetime import date
from functools import cache
from itertools import combinations, islice

import numpy as np
import pandas as pd

from autoimb import limits
from autoimb.diagnostics import Diagnostic, Parameter
from autoimb.errors import InputError
from autoimb.inference import name_hints
from autoimb.inference.columns import types
from autoimb.inference.entities import grouping
from autoimb.inference.entities.detection import is_entity
from autoimb.inference.entities.id_plan import plan_ids
from autoimb.inference.leakage import Leak, LeakDetector
from autoimb.inference.target.parsing import Target
from autoimb.inference.variants import Covariates, ValueVariants, bin_by_quantile
from autoimb.io.table import Table
from autoimb.options import Options
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing import cells
from autoimb.runtime.parsing.columns import CategoricalColumn
from autoimb.runtime.schema import ColumnValues

_MAX_DATE_PAIRS = 200  # Caps the leak checks on date differences, which grow quadratically.
_MAX_COVARIATE_COLUMNS = 200  # Caps the features on which the target's variants are compared.
_MAX_COVARIATE_LEVELS = 20  # Rarer levels are pooled, to keep the contingency tables small.
_MAX_LOG_DAYS = 15 * 365  # The longest span of an event log. Birth dates reach further back.
_MIN_DATED_SHARE = 0.95  # An event time is present in nearly every row.
_MIN_SORTED_SHARE = 0.95  # A date column is sorted if this share of its steps are non-negative.
_MAX_LISTED_COLUMNS = 8  # Keeps an error message short.


@dataclass(frozen=True)
class ColumnDecision:
    type: str | None  # None for a column that was excluded without being parsed.
    reason: Diagnostic  # For the type or, if the column is not used, for its exclusion.
    is_used: bool = True
    is_inferred: bool = True  # False if the user declared it.
    leakage_warning: Diagnostic | None = None  # Why a column in use may be a leak.


def select_columns(
    table: Table, target: Target, options: Options, originals: Array | None, times: Array | None
) -> ColumnSelection:
    """`originals` marks the rows that are not duplicates: an id is unique among those."""
    selection = ColumnSelection(table, target, options, originals, times)
    for name, values in table.frame.items():
        selection.add_column(name, values)
    if options.is_scorecard:
        selection.drop_id_and_text_columns()
    selection.apply_id_plan()
    selection.check_date_differences()
    if not options.time and (name := _infer_event_time(selection.get_dates())):
        message = t"Column {name!r} looks like an event time, but the folds are not ordered by it."
        hint = t"If the model will score later rows, validate with {Parameter('time', name)}."
        selection.diagnostics.append(Diagnostic("unused_event_time", message, hint, name))
    return selection


def build_no_features_error(decisions: dict[str, ColumnDecision]) -> InputError:
    listed = islice(decisions.items(), _MAX_LISTED_COLUMNS)
    reasons = "; ".join(f"{name!r} ({decision.reason})" for name, decision in listed)
    message = t"No column is left to learn from: {reasons or 'there is only the target'}."
    return InputError("no_features", message, t"{Parameter('keep')} retains an id or a leak.")


class ColumnSelection:
    """The decision on every column, and the fitted parser and features of the `selected` ones."""

    def __init__(
        self,
        table: Table,
        target: Target,
        options: Options,
        originals: Array | None,
        times: Array | None,
    ) -> None:
        self.decisions: dict[str, ColumnDecision] = {}
        self.selected: dict[str, ColumnValues] = {}
        self.diagnostics: list[Diagnostic] = []
        self.group_column = options.group
        self.entity: grouping.Entity | None = None
        self.coarsest_entity_codes: Array | None = None  # See `find_coarsest_entity`.
        self._table, self._target, self._options = table, target, options
        self._originals, self._times = originals, times
        self._detector = LeakDetector(target)
        self._ids: dict[str, Array] = {}  # The entity codes of each id that several rows share.
        self._feature_count = 0
        self._covariates = cache(
            lambda: [target.strata] + ([] if target.labels else [bin_by_quantile(target.y)])
        )

    def add_column(self, name: str, values: pd.Series) -> None:
        options = self._options
        if exclusion := _find_declared_exclusion(name, options):
            # An entity's rows are dependent even if its id is not a feature.
            if name in options.drop and self._is_dropped_entity(name, values):
                self._ids[name] = grouping.encode_entities(values)
            self.decisions[name] = replace(exclusion, type="id") if name in self._ids else exclusion
            return
        self.decisions[name] = self._fit_candidate(name, values)
        if options.types.get(name) == "id" and grouping.is_recurring_id(values):
            self._ids[name] = grouping.encode_entities(values)
        if name not in self.selected or name in (options.time, options.group):
            return
        (column, features, _), frame = self.selected[name], self._table.frame
        if name not in options.types and (
            (name in options.entity and column.role != "date" and grouping.is_recurring_id(values))
            or is_entity(frame, name, column.role, features, self._target, self._times)
        ):
            self._ids[name] = grouping.encode_entities(values)
        elif name not in options.keep:
            self._record_leak(name, self._detector.check_column(*self.selected[name]))

    def _is_dropped_entity(self, name: str, values: pd.Series) -> bool:
        options, decimal = self._options, self._table.decimal
        if name in (*options.types, options.group, options.time, options.weight):
            return options.types.get(name) == "id" and grouping.is_recurring_id(values)
        role = types.infer_type(values, decimal)[0]
        if types.find_id_reason(values, role, decimal):
            return False
        numbers = cells.parse_numbers(values, decimal)[0][:, None] if role == "number" else None
        return is_entity(self._table.frame, name, role, numbers, self._target, self._times)

    def _fit_candidate(self, name: str, values: pd.Series) -> ColumnDecision:
        """Adds the column to `selected`, unless it is an id, empty or constant."""
        options, decimal = self._options, self._table.decimal
        if declared := options.types.get(name):
            type_, reason = declared, Diagnostic("declared_type", "declared by the user")
        else:
            type_, reason = types.infer_type(values, decimal)
        if not (declared or name in (*options.keep, options.time)):
            deduplicated = values if self._originals is None else values[self._originals]
            if id_reason := types.find_id_reason(deduplicated, type_, decimal):
                type_, reason = "id", id_reason
        if type_ == "id":
            return ColumnDecision(type_, reason, is_used=False, is_inferred=not declared)
        if type_ == "number" and not declared and types.has_numeric_codes(values, self._covariates):
            message = "spellings of one number, such as 1.1 and 1.10, differ in the target"
            type_, reason = "category", Diagnostic("distinct_numeric_variants", message)
        covariates = None if declared else self._covariates
        fitted = types.fit_column(values, type_, decimal, covariates, options.is_scorecard)
        if np.isnan(fitted.features[:, 0]).all():
            reason = Diagnostic("empty_column", "empty")
        elif not (fitted.features == fitted.features[0]).all():
            self.selected[name] = fitted[:3]
            self.diagnostics += fitted.diagnostics
            ngram_count = (
                fitted.ngram_counts.nonzero_count // len(values) if fitted.ngram_counts else 0
            )
            self._feature_count += fitted.column.width + ngram_count
            if fitted.column.width > 1:
                limits.check_feature_memory(len(values), self._feature_count)
        elif type_ == "category" and values.nunique() == len(values):
            reason = Diagnostic("unique_levels", "no value occurs twice")
        else:
            reason = Diagnostic("constant_column", "the same in every row")
        return ColumnDecision(type_, reason, name in self.selected, is_inferred=not declared)

    def drop_id_and_text_columns(self) -> None:
        """A table of points cannot list ids, texts or personal data."""
        reason = Diagnostic("unlistable_column", "a scorecard cannot list its values")
        for name, (column, *_) in list(self.selected.items()):
            is_private = isinstance(column, CategoricalColumn) and not any(column.levels)
            if name in self._ids or column.role == "text" or is_private:
                self._drop_column(
                    name, "id" if name in self._ids else self.decisions[name].type, reason
                )
        self._options = replace(
            self._options, keep=tuple(k for k in self._options.keep if k not in self._ids)
        )

    def apply_id_plan(self) -> None:
        """Chooses the grouping of the folds, and refits or drops each recurring id."""
        ids, options, table = self._ids, self._options, self._table
        if not ids:
            return
        groups = grouping.encode_entities(table.frame[options.group]) if options.group else None
        plan = plan_ids(ids, set(ids) - set(self.selected), groups, self._target, options)
        self.group_column, self.entity = plan.group_column or options.group, plan.entity
        self.diagnostics += plan.diagnostics
        self.coarsest_entity_codes = ids[grouping.find_coarsest_entity(ids)]
        for name in [name for name in ids if name in self.selected]:
            values, drop_reason = table.frame[name], plan.drop_reasons.get(name)
            type_, reason = "id", Diagnostic("recurring_id", "an id that several rows share")
            if drop_reason and not types.contains_words(values):
                self._drop_column(name, type_, drop_reason)
                continue
            if drop_reason:
                type_, reason = "text", Diagnostic("recurring_text", "its cells are repeated texts")
            fitted = types.fit_column(values, type_, table.decimal, self._covariates)
            self.selected[name] = fitted[:3]
            self.decisions[name] = ColumnDecision(type_, reason)
        for name in plan.crossed_ids:  # Their values span folds, so they can leak the target.
            self._record_leak(name, self._detector.check_column(*self.selected[name]))

    def get_dates(self) -> dict[str, Array]:
        """The timestamps of each selected date column, in days."""
        columns = self.selected.values()
        return {column.name: values[:, 0] for column, values, _ in columns if column.role == "date"}

    def check_date_differences(self) -> None:
        """Tests differences such as paid minus due for leakage, and flags the later column."""
        dates = self.get_dates()
        latest_first = sorted(dates, key=lambda name: -np.nanmax(dates[name]))
        for later, earlier in islice(combinations(latest_first, 2), _MAX_DATE_PAIRS):
            if {later, earlier} <= self.selected.keys() and later not in self._options.keep:
                leak = self._detector.check_date_difference(dates[later] - dates[earlier])
                self._record_leak(later, leak, earlier)

    def _record_leak(self, name: str, leak: Leak | None, subtracted: str | None = None) -> None:
        """`subtracted` names the other column if the leak is in a date difference."""
        decision = self.decisions[name]
        if leak and leak.is_certain:
            subject = f"its difference from {subtracted!r}" if subtracted else "it"
            reason = Diagnostic(leak.code, t"a leak: {subject} {leak.evidence}", column=name)
            self._drop_column(name, decision.type, reason)
        elif leak and not decision.leakage_warning:
            subject = f"Column {name!r} minus {subtracted!r}" if subtracted else f"Column {name!r}"
            warning = Diagnostic(leak.code, t"{subject} {leak.evidence}", column=name)
            self.decisions[name] = replace(decision, leakage_warning=warning)

    def _drop_column(self, name: str, type_: str | None, reason: Diagnostic) -> None:
        del self.selected[name]
        self.decisions[name] = ColumnDecision(type_, reason, is_used=False)


def make_feature_covariates(table: Table, options: Options) -> Covariates:
    """Binned numbers and categories. Ids and dates are omitted: they differ between any exports."""

    @cache
    def compute_covariates() -> list[Array]:
        covariates, decimal = [], table.decimal
        for name, values in islice(table.frame.items(), _MAX_COVARIATE_COLUMNS):
            type_ = types.resolve_type(table, name, options)
            if _find_declared_exclusion(name, options) or types.find_id_reason(
                values, type_, decimal
            ):
                continue
            if type_ == "number":
                covariates.append(bin_by_quantile(cells.parse_numbers(values, decimal)[0]))
            elif type_ == "category":
                variants = ValueVariants(values)
                keys = np.array(list(map(cells.make_level_key, variants.values)), object)
                levels = pd.factorize(keys)[0].clip(max=_MAX_COVARIATE_LEVELS)
                covariates.append(levels[variants.codes])
        return covariates

    return compute_covariates


def _find_declared_exclusion(name: str, options: Options) -> ColumnDecision | None:
    roles = {options.weight: "the row weight", options.group: "the group"}
    if name in options.keep or name not in (*roles, *options.drop):
        return None
    is_id = name == options.group or (name in options.drop and name_hints.is_id_name(name))
    reason = Diagnostic("declared_exclusion", roles.get(name, "dropped on request"))
    type_ = "id" if is_id else options.types.get(name)
    return ColumnDecision(type_, reason, is_used=False, is_inferred=False)


def _infer_event_time(dates: dict[str, Array]) -> str | None:
    """The date column most likely to be the event time: a sorted one, or else the latest."""
    today = (date.today() - date(1970, 1, 1)).days
    candidates = {}
    for name, timestamps in dates.items():
        days = timestamps[~np.isnan(timestamps)]
        if len(days) >= _MIN_DATED_SHARE * len(timestamps):
            first, last = np.quantile(days, [0.01, 0.99])
            is_sorted = np.mean(np.diff(days) >= 0) > _MIN_SORTED_SHARE
            has_time_of_day = np.mean(days % 1 > 0) > 0.5
            is_event_log = has_time_of_day or (last if is_sorted else today) - first < _MAX_LOG_DAYS
            if is_event_log and last <= today + 1 and not name_hints.is_birth_date_name(name):
                candidates[name] = is_sorted, last
    return max(candidates, key=candidates.__getitem__, default=None)
