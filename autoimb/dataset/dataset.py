"""The feature matrix that the search works on, with the metadata of its rows and columns."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from autoimb.dataset.blocks import FeatureBlocks, FeatureFlag
from autoimb.diagnostics import Diagnostic
from autoimb.inference.column_selection import ColumnDecision
from autoimb.inference.duplicates import DuplicateGroups
from autoimb.inference.entities.grouping import Entity
from autoimb.inference.entities.id_formats import IdFormats
from autoimb.inference.target.parsing import Target
from autoimb.results import RelatedTableSummary
from autoimb.runtime.arrays import Array
from autoimb.runtime.features.matrix import FeatureMatrix
from autoimb.runtime.schema import Schema
from autoimb.temporal.time_axis import TimeAxis
from autoimb.utils.hashing import hash_rows
from autoimb.utils.sampling import select_representative_rows

# Over a span of fewer days, a date part has too few cycles to be told from a trend.
_MIN_CYCLIC_DAYS = {"month": 2 * 365, "day of month": 180}
_FLAGS_BY_KIND = {
    "category": FeatureFlag.CATEGORY,
    "text": FeatureFlag.TEXT,
    "history": FeatureFlag.NUMBER | FeatureFlag.HISTORY,
    "related": FeatureFlag.NUMBER | FeatureFlag.HISTORY | FeatureFlag.RELATED,
}


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    features: FeatureMatrix
    target: Target
    weights: Array
    groups: Array | None  # Rows that must share a fold: an entity's, or else duplicates.
    group_column: str | None
    entity: Entity | None
    coarsest_entity_codes: Array | None  # The codes of the coarsest recurring id.
    duplicates: DuplicateGroups | None
    timing: TimeAxis | None
    row_numbers: Array  # Each row's index label in the input table.
    input_row_count: int  # Includes the rows that were excluded.
    decisions: dict[str, ColumnDecision]
    diagnostics: list[Diagnostic]
    monotone: dict[str, int]  # As in `Options`.
    splits: list[tuple[Array, Array]] | None  # From the user's splitter, as boolean masks.
    code_columns: list[str]  # The numeric columns that are also tried as categories.
    drift_features: list[str]  # The aggregates with `FeatureFlag.DRIFT`.
    related_tables: dict[str, RelatedTableSummary]
    synthetic_texts: dict[str, list[str]]  # By column.
    id_formats: dict[str, IdFormats]  # By id column in which new values are expected.
    sampled_entity: str | None = None  # In a sample, the column whose entities are whole.

    def select_representative_rows(self) -> Dataset:
        """Of a weighted sample, the features and times that are distributed as the full table's."""
        if self.target.sampling_weights is None:
            return self
        rows = select_representative_rows(self.target.sampling_weights)
        timing = self.timing and replace(self.timing, values=self.timing.values[rows])
        target = self.target.select_rows(rows)
        return replace(self, features=self.features[rows], target=target, timing=timing)

    @property
    def matrix(self) -> Array:
        return self.features.matrix

    @property
    def times(self) -> Array | None:
        return self.timing.values if self.timing else None

    @property
    def time_column(self) -> str | None:
        return self.timing.column.name if self.timing else None

    @property
    def entity_column(self) -> str | None:
        """The main column that says whose row it is, if there is one."""
        events, related = self.schema.event_columns, self.schema.related
        names = [*(events.entities if events else []), self.group_column]
        names += [
            name for name in (related.key_columns if related else []) if name in self.id_columns
        ]
        return next(filter(None, names), self.entity.name if self.entity else None)

    @property
    def clusters(self) -> Array | None:
        """Rows with the same cluster code are not independent of each other."""
        return self.entity.codes if self.entity and self.times is None else self.groups

    @property
    def dropped_columns(self) -> dict[str, str]:
        return {name: str(d.reason) for name, d in self.decisions.items() if not d.is_used}

    @property
    def leakage_warnings(self) -> dict[str, str]:
        return {k: str(d.leakage_warning) for k, d in self.decisions.items() if d.leakage_warning}

    @property
    def id_columns(self) -> list[str]:
        return [name for name, decision in self.decisions.items() if decision.type == "id"]

    def get_values(self, name: str) -> Array:
        """The first feature of a source: its numbers, level codes or timestamps."""
        return self.matrix[:, self.schema.blocks[name].start]

    @property
    def temporal_mask(self) -> Array:
        """For each feature, whether it is derived from a date or from the time column."""
        is_date = [feature.kind in ("timestamp", "date_part") for feature in self.schema.features]
        return is_date | self.schema.compute_feature_mask(filter(None, [self.time_column]))

    @property
    def timestamp_mask(self) -> Array:
        """For each feature, whether it is a date's timestamp or a numeric time column."""
        features = self.schema.features
        return np.array([f.kind == "timestamp" or f.name == self.time_column for f in features])

    @cached_property
    def blocks(self) -> FeatureBlocks:
        features = self.schema.features
        names_by_flag = {
            FeatureFlag.CODE: self.code_columns,
            FeatureFlag.TREND: self._find_trend_features(),
            FeatureFlag.INCREASING: self._find_monotone_features(1),
            FeatureFlag.DECREASING: self._find_monotone_features(-1),
            FeatureFlag.DRIFT: self.drift_features,
        }
        flags = [_FLAGS_BY_KIND.get(feature.kind, FeatureFlag.NUMBER) for feature in features]
        for index, is_timestamp in enumerate(self.timestamp_mask):
            if FeatureFlag.NUMBER in flags[index]:
                matches = [f for f, names in names_by_flag.items() if features[index].name in names]
                flags[index] |= sum(matches) | (FeatureFlag.TIME if is_timestamp else 0)
        return FeatureBlocks(list(zip(features, flags, strict=True)))

    def _find_trend_features(self) -> list[str]:
        """The time column's noncyclic date parts and, if aggregates replace it, the time itself."""
        if not self.timing or self.splits is not None:
            return []
        name, span = self.timing.column.name, np.ptp(self.timing.values)
        parts = [f"{name}: {part}" for part, days in _MIN_CYCLIC_DAYS.items() if span < days]
        has_events = self.schema.history or (self.schema.related and self.schema.related.timeline)
        return [name, f"{name}: timestamp", *parts] if has_events else parts

    def _find_monotone_features(self, sign: int) -> list[str]:
        """The columns with this constraint, and the history features that increase with them."""
        schema, columns = self.schema, [k for k, v in self.monotone.items() if v == sign]
        if not (schema.history and schema.event_columns):
            return columns
        numbers = [schema.features[index].source for index in schema.event_columns.numbers]
        derived = [f for f in schema.history.all_features if f.increases_with_value]
        return columns + [feature.name for feature in derived if numbers[feature.column] in columns]

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr([column.name for column in self.schema.columns]).encode())
        digest.update(repr((self.target.name, self.target.class_names)).encode())
        for values in hash_rows(self.matrix), self.target.y, self.weights, self.groups, self.times:
            digest.update(b"" if values is None else values.tobytes())
        digest.update(np.array(self.splits or []).tobytes())
        return digest.hexdigest()
