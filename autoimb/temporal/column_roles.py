"""Finds an event log's entity columns, its event id, and the numeric columns to aggregate."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from autoimb.diagnostics import Diagnostic, Parameter, format_names
from autoimb.errors import InputError
from autoimb.inference import name_hints
from autoimb.inference.column_selection import ColumnDecision
from autoimb.inference.entities.grouping import encode_entities, is_nested_in
from autoimb.limits import MAX_ONE_HOT_LEVELS
from autoimb.options import Options
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing.columns import get_vocabulary
from autoimb.runtime.schema import Schema
from autoimb.temporal.time_axis import TimeAxis

AUTO_ENTITY = "auto"
_MAX_INFERRED_ENTITIES = 4  # Each adds about twenty features.
_MIN_LEVELS = 20  # A category with fewer is an entity only by its name, or if there is no id.
_MIN_EVENTS_PER_ENTITY = 1.2  # On average. With fewer, hardly a row has a history.
# An entity with fewer rows on average is represented by its history alone. As a category, its
# target encoding would show each training row the labels of its own near future.
_MIN_HIGH_FREQUENCY_ROWS = 200
_MAX_AGGREGATES = 16  # Aggregated numbers times entities; bounds the matrix's width.
_MIN_NUMBERS = 2  # This many numeric columns are aggregated regardless of the entity count.
_SAMPLE_ROWS = 50_000  # Caps the rows on which the numbers are ranked.
_ROW_INDEX_TOKENS = {"unnamed", "index", "row"}  # Such a column numbers the rows of one file.


class ColumnRoles(NamedTuple):
    entities: dict[str, Array]  # By column, the entity code of each row.
    event_id: str | None
    numbers: dict[str, list[bool]]  # By column, whether it varies within each entity.
    excluded_columns: list[str]  # The entities that are not features themselves.
    decisions: dict[str, ColumnDecision]  # The new decision for each entity column.


def is_high_frequency(codes: Array) -> bool:
    return bool(len(codes) >= _MIN_HIGH_FREQUENCY_ROWS * (codes.max() + 1))


@dataclass(frozen=True)
class RoleDetector:
    frame: pd.DataFrame
    schema: Schema
    matrix: Array
    decisions: dict[str, ColumnDecision]
    code_columns: list[str]  # The numeric columns that are also tried as categories.
    timing: TimeAxis
    options: Options

    def suggest_entities(self) -> list[Diagnostic]:
        """For a fit with a time column and no entity."""
        if not (names := list(self._infer_entities({}, allow_few_levels=False))):
            return []
        message = t"The earlier events of each {format_names(names)} are not used as features."
        hint = t"To learn from them, add {Parameter('entity', names)}."
        return [Diagnostic("unused_entities", message, hint)]

    def assign_roles(self) -> ColumnRoles:
        entities = self._resolve_entities()
        columns = [c for c in self.schema.columns if self.decisions[c.name].is_used]
        replaceable = [c.name for c in columns if not (get_vocabulary(c) or c.role == "date")]
        low_frequency = {k for k, codes in entities.items() if not is_high_frequency(codes)}
        excluded = [k for k in replaceable if k in low_frequency and k not in self.options.keep]
        excluded = excluded if len(excluded) < len(columns) else []
        features, decisions = [column.name for column in columns], {}
        for name in entities:
            decision = self.decisions[name]
            if name in features and name not in excluded:
                reason = Diagnostic("entity_feature", t"{decision.reason}; also an entity")
                decisions[name] = replace(decision, reason=reason)
            else:
                reason = Diagnostic("entity", "an entity, represented by its history features")
                is_inferred = name not in self.options.entity
                decisions[name] = ColumnDecision("id", reason, is_inferred=is_inferred)
        ids = [k for k, d in self.decisions.items() if d.type == "id" and k not in entities]
        event_id = next((name for name in ids if self._is_event_id(name, features)), None)
        return ColumnRoles(entities, event_id, self._select_numbers(entities), excluded, decisions)

    def _get_values(self, name: str) -> Array:
        return self.matrix[:, self.schema.blocks[name].start]

    def _resolve_entities(self) -> dict[str, Array]:
        """The entity columns that the user named and, for `auto`, the inferred ones."""
        options, frame = self.options, self.frame
        named = {name: encode_entities(frame[name]) for name in options.entity if name in frame}
        for name, codes in named.items():
            subject = t"{Parameter('entity')} names {name!r}"
            if name in (options.time, options.weight):
                message = t"{subject}, which is the time or the weight."
                raise InputError("invalid_entity", message, column=name)
            if codes.max() + 1 == len(codes):
                message = t"{subject}, but no value occurs twice there."
                raise InputError("unique_entity", message, column=name)
        return named if len(named) == len(options.entity) else self._infer_entities(named)

    def _infer_entities(
        self, given: dict[str, Array], allow_few_levels: bool = True
    ) -> dict[str, Array]:
        """Adds recurring ids, then categories, then numeric codes, each by descending cardinality.

        With `allow_few_levels`, a category under `_MIN_LEVELS` qualifies if there is no id.
        """
        names = [name for name in self.decisions if name not in given and self._is_candidate(name)]
        candidates = {name: encode_entities(self.frame[name]) for name in names}
        sizes = {name: np.count_nonzero(np.bincount(candidates[name]) > 1) for name in names}
        hinted = [name for name in names if self._has_entity_name(name) and sizes[name] > 1]
        min_levels = _MIN_LEVELS if hinted or given or not allow_few_levels else 2
        names.sort(key=lambda k: (k not in hinted, self.decisions[k].type == "number", -sizes[k]))
        chosen = dict(given)
        for name in names:
            codes, values = candidates[name], self.frame[name]
            if (
                (name in hinted or sizes[name] >= min_levels)
                and len(chosen) < _MAX_INFERRED_ENTITIES
                and values.count() >= _MIN_EVENTS_PER_ENTITY * values.nunique()
                and not any(
                    is_nested_in(codes, c) and is_nested_in(c, codes) for c in chosen.values()
                )
            ):
                chosen[name] = codes
        return chosen

    def _has_entity_name(self, name: str) -> bool:
        decision = self.decisions[name]
        is_id = decision.type == "id" and (name_hints.is_id_name(name) or not decision.is_inferred)
        has_id_suffix = name_hints.tokenize_name(name)[-1:] == ["id"]
        return is_id or has_id_suffix or name_hints.is_entity_name(name)

    def _is_nominal_code(self, name: str) -> bool:
        """`code_columns` also lists small integers, which only take part in pairs of levels."""
        is_code = name in self.code_columns
        return is_code and len(pd.unique(self._get_values(name))) > MAX_ONE_HOT_LEVELS

    def _is_candidate(self, name: str) -> bool:
        decision, options = self.decisions[name], self.options
        reserved = options.time, options.weight, options.group, *options.drop
        if name in reserved or decision.leakage_warning:
            return False
        if decision.type == "number" and decision.is_used and name not in options.types:
            is_integer = not (np.nan_to_num(self._get_values(name)) % 1).any()
            return is_integer and (self._is_nominal_code(name) or self._has_entity_name(name))
        return decision.type == "id" or (decision.type == "category" and decision.is_used)

    def _is_event_id(self, name: str, features: list[str]) -> bool:
        """Whether an id column identifies events, and is not a row index of the file."""
        values, is_declared = self.frame[name], not self.decisions[name].is_inferred
        tokens = set(name_hints.tokenize_name(name))  # Empty for a name in another script.
        if (
            not (values.dtype.kind == "O" or name_hints.is_id_name(name) or is_declared)
            or (tokens and tokens <= _ROW_INDEX_TOKENS)
            or values.count() >= _MIN_EVENTS_PER_ENTITY * values.nunique()
        ):
            return False
        # Rows with one id and time must have equal features, unlike the lines of one order.
        keys = np.c_[encode_entities(values), self.timing.values]
        is_shared = pd.DataFrame(keys).duplicated(keep=False).to_numpy()
        shared = self.matrix[is_shared][:, self.schema.compute_feature_mask(features)]
        rows = pd.DataFrame(np.c_[keys[is_shared], shared])
        return bool(rows.duplicated().sum() == rows.duplicated([0, 1]).sum())

    def _select_numbers(self, entities: dict[str, Array]) -> dict[str, list[bool]]:
        """The numeric columns with the most distinct values that vary within an entity."""
        leaking = [name for name, decision in self.decisions.items() if decision.leakage_warning]
        excluded = {self.timing.column.name, *entities, *leaking}
        names = [
            c.name for c in self.schema.columns if c.role == "number" and c.name not in excluded
        ]
        names = [k for k in names if not (name_hints.is_code_name(k) or self._is_nominal_code(k))]
        step, selected = len(self.matrix) // _SAMPLE_ROWS + 1, {}
        for name in sorted(names, key=lambda k: -len(pd.unique(self._get_values(k)[::step]))):
            values = np.nan_to_num(self._get_values(name), nan=np.inf)
            varies = [not is_nested_in(codes, values) for codes in entities.values()]
            if any(varies) or not entities:
                selected[name] = varies
            if len(selected) == max(_MIN_NUMBERS, _MAX_AGGREGATES // max(1, len(entities))):
                break
        return selected
