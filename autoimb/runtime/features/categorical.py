"""The categorical encoder of one training fold, stored as lookup tables."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array, find_indices


def encode_one_hot(columns: Array, width: int) -> Array:
    one_hot = np.zeros((len(columns), width + 1), np.float32)
    one_hot[np.arange(len(columns))[:, None], columns] = 1  # Index -1 sets the extra last column.
    return one_hot[:, :-1]


class EncodedCategories(NamedTuple):
    """The statistics are log counts and target encodings."""

    indices: Array  # For each categorical column, an index into the tables of `CategoryEncoder`.
    target_encodings: Array  # One for each column.
    statistics: Array  # Only for the high-cardinality columns.
    pair_indices: Array  # For each pair of columns, an index into the tables of `PairEncoder`.
    pair_statistics: Array


@dataclass
class PairEncoder:
    """Lookup tables for frequent pairs of levels. All other pairs share the last entry."""

    columns: Array = field(default_factory=lambda: np.empty((0, 2), int))
    keys: Array = field(default_factory=lambda: np.empty(0, int))  # Sorted codes of level pairs.
    statistics: Array = field(default_factory=lambda: np.zeros((1, 2), np.float16))

    def lookup_indices(self, levels: Array, level_count: int) -> Array:
        if not len(self.columns):
            return levels[:, :0]
        keys = levels[:, self.columns[:, 0]] * level_count + levels[:, self.columns[:, 1]]
        return find_indices(self.keys, keys.astype(self.keys.dtype)) % (len(self.keys) + 1)


@dataclass
class CategoryEncoder:
    """Lookup tables with an entry for each level of each categorical column."""

    key: str  # The cache key, equal for identical encoders.
    columns: Array  # Indices into the feature matrix.
    offsets: Array  # The index of each column's first level in the tables.
    target_encodings: Array
    statistics: Array  # The log count, and with several classes a target encoding for each.
    one_hot_columns: Array  # Each level's one-hot column index, or -1 if the level is too rare.
    high_cardinality: Array  # The columns with too many levels for one-hot encoding alone.
    # By integer-coded column, its sorted training values. An unseen value maps to level 0.
    codes: dict[int, Array] = field(default_factory=dict)
    pairs: PairEncoder = field(default_factory=PairEncoder)

    @property
    def n_levels(self) -> int:
        return len(self.target_encodings)

    def lookup_indices(self, matrix: Array) -> Array:
        codes = matrix[:, self.columns]
        for index, values in self.codes.items():
            codes[:, index] = find_indices(values, codes[:, index]) + 1
        return codes.astype(np.intp) + self.offsets

    def transform(self, matrix: Array) -> EncodedCategories:
        if not len(self.columns):
            indices, values = (np.empty((len(matrix), 0), dtype) for dtype in (np.intp, np.float32))
            return EncodedCategories(indices, values, values, indices, values)
        indices = self.lookup_indices(matrix)
        pair_indices = self.pairs.lookup_indices(indices, self.n_levels)
        statistics = flatten_statistics(self.statistics[indices[:, self.high_cardinality]])
        pair_statistics = flatten_statistics(self.pairs.statistics[pair_indices])
        encodings = self.target_encodings[indices]
        return EncodedCategories(indices, encodings, statistics, pair_indices, pair_statistics)

    def build_dense_blocks(self, levels: EncodedCategories) -> list[Array]:
        if not len(self.columns):
            return []
        width = self.one_hot_columns.max(initial=-1) + 1
        one_hot = encode_one_hot(self.one_hot_columns[levels.indices], width)
        return [one_hot, levels.target_encodings[:, self.high_cardinality]]

    def build_sparse_matrix(self, levels: EncodedCategories, include_pairs: bool) -> Any:
        """One-hot encodes the levels and the pairs as CSR. Each of the two blocks has L2 norm 1."""
        from scipy import sparse

        blocks = [levels.indices, levels.pair_indices + self.n_levels][: 1 + include_pairs]
        values = [np.full(b.shape, max(b.shape[1], 1) ** -0.5, np.float32) for b in blocks]
        columns = np.hstack(blocks)
        starts = np.arange(len(columns) + 1) * columns.shape[1]
        width = self.n_levels + include_pairs * len(self.pairs.statistics)
        arrays = np.hstack(values).ravel(), columns.ravel(), starts
        return sparse.csr_matrix(arrays, (len(columns), width))

    def to_categoricals(self, levels: EncodedCategories) -> dict[str, pd.Categorical]:
        """The categories are fixed at fit, so codes are consistent across batches."""
        sizes = np.diff([*self.offsets, self.n_levels])
        columns = zip((levels.indices - self.offsets).T, sizes, strict=True)
        return {
            f"category_{index}": pd.Categorical.from_codes(codes, range(size))
            for index, (codes, size) in enumerate(columns)
        }


def flatten_statistics(statistics: Array) -> Array:
    """Reshapes (rows, columns, statistics) to (rows, columns * statistics)."""
    row_count, column_count, statistic_count = statistics.shape
    return statistics.reshape(row_count, column_count * statistic_count).astype(np.float32)
