"""The kind and flags of each feature of the matrix, and the index arrays derived from them."""

from dataclasses import dataclass
from enum import IntFlag, auto
from functools import cached_property

import numpy as np

from autoimb.limits import MAX_ONE_HOT_LEVELS
from autoimb.runtime.arrays import Array
from autoimb.runtime.schema import Feature

_MAX_LEVEL_PAIRS = 400  # Two categories with more level combinations count as high-cardinality.
_MAX_NARROW_WIDTH = 300  # With more numeric features, the search also tries feature selection.
_MAX_SELECTED_FEATURES = 128  # Related tables give more candidates than a model should get.


class FeatureFlag(IntFlag):
    """How models may use a feature. A feature without flags is not used."""

    NUMBER = auto()
    CATEGORY = auto()
    TEXT = auto()  # Holds the key of a text.
    CODE = auto()  # A number that may also be encoded as a category.
    TIME = auto()  # A timestamp or the time column, so later rows exceed its training range.
    TREND = auto()  # Used only by trials that extrapolate a trend.
    INCREASING = auto()  # Has a monotone constraint.
    DECREASING = auto()
    HISTORY = auto()  # Aggregates other rows, of this table or of a related one.
    RELATED = auto()  # Aggregates a related table.
    DRIFT = auto()  # A history feature that is nearly equal in all rows of one time.


def _make_index_property(flag: FeatureFlag) -> cached_property[Array]:
    return cached_property(lambda self: np.flatnonzero([flag in f for _, f in self.features]))


@dataclass(frozen=True)
class FeatureBlocks:
    features: list[tuple[Feature, FeatureFlag]]  # In matrix order.

    numbers = _make_index_property(FeatureFlag.NUMBER)
    categories = _make_index_property(FeatureFlag.CATEGORY)
    texts = _make_index_property(FeatureFlag.TEXT)
    codes = _make_index_property(FeatureFlag.CODE)
    times = _make_index_property(FeatureFlag.TIME)
    trend = _make_index_property(FeatureFlag.TREND)
    increasing = _make_index_property(FeatureFlag.INCREASING)
    decreasing = _make_index_property(FeatureFlag.DECREASING)
    history = _make_index_property(FeatureFlag.HISTORY)
    related = _make_index_property(FeatureFlag.RELATED)
    drift = _make_index_property(FeatureFlag.DRIFT)

    @cached_property
    def level_counts(self) -> Array:
        """For each feature its number of level codes, or 0 if it is not a category in use."""
        return np.array([feature.level_count if flags else 0 for feature, flags in self.features])

    @property
    def has_high_cardinality(self) -> bool:
        return bool(len(self.codes)) or has_high_cardinality(self.level_counts)

    @property
    def is_sparse(self) -> bool:
        """Whether there are n-grams or levels that only a sparse matrix can hold."""
        return bool(len(self.texts)) or self.has_high_cardinality

    @property
    def is_mostly_dense(self) -> bool:
        """Whether the only sparse features are numeric codes, and those are a minority."""
        is_always_sparse = len(self.texts) or has_high_cardinality(self.level_counts)
        return not is_always_sparse and 2 * len(self.codes) < len(self.features)

    @property
    def is_wide(self) -> bool:
        return len(self.numbers) - len(self.related) > _MAX_NARROW_WIDTH

    @property
    def selection_limit(self) -> int | None:
        """The most numeric features of any model, if each fold must select among more."""
        limit = _MAX_SELECTED_FEATURES + len(self.numbers) - len(self.related)
        return limit if len(self.related) > _MAX_SELECTED_FEATURES else None

    @property
    def unselected_count(self) -> int:
        return len(self.numbers) - (self.selection_limit or len(self.numbers))

    def get_monotone_signs(self, indices: Array) -> Array:
        """For each feature index, 1 or -1 if it has a monotone constraint, and otherwise 0."""
        return np.isin(indices, self.increasing).astype(int) - np.isin(indices, self.decreasing)

    def drop_features(self, selection: Array) -> FeatureBlocks:
        """Clears the flags of the features in `selection`, a mask or an index array."""
        features = list(self.features)
        for index in np.arange(len(features))[selection]:
            features[index] = features[index][0], FeatureFlag(0)
        return FeatureBlocks(features)

    def clear_flags(self, cleared: FeatureFlag) -> FeatureBlocks:
        return FeatureBlocks([(feature, flags & ~cleared) for feature, flags in self.features])

    def drop_constraints(self) -> FeatureBlocks:
        return self.clear_flags(FeatureFlag.INCREASING | FeatureFlag.DECREASING)


def has_high_cardinality(level_counts: Array) -> bool:
    second, first = np.sort(np.append(level_counts - 1, [0, 0]))[-2:]  # Without the unknown code.
    return bool(first > MAX_ONE_HOT_LEVELS or first * second > _MAX_LEVEL_PAIRS)
