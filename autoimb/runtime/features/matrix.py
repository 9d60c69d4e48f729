"""A parsed table: one numeric matrix, and the n-gram counts of its texts."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..parsing.ngrams import NgramCounts


@dataclass
class FeatureMatrix:
    """`matrix` holds each text's hash, a key into `ngram_counts`, so row slices need no n-grams."""

    matrix: Array
    # By the hash's column index.
    ngram_counts: dict[int, NgramCounts] = field(default_factory=dict)
    costs: Array | None = None  # Per-row costs of a false negative and of a false positive.

    def __len__(self) -> int:
        return len(self.matrix)

    def __getitem__(self, rows: Any) -> "FeatureMatrix":
        costs = None if self.costs is None else self.costs[rows]
        return FeatureMatrix(self.matrix[rows], self.ngram_counts, costs)

    @property
    def cells_per_row(self) -> float:
        """The feature count, plus the nonzero n-gram count of an average text."""
        ngram_count = sum(d.nonzero_count / len(d.keys) for d in self.ngram_counts.values())
        return self.matrix.shape[1] + ngram_count

    def replace_matrix(self, matrix: Array) -> "FeatureMatrix":
        return replace(self, matrix=matrix)

    def extend_columns(self, count: int) -> "FeatureMatrix":
        """A copy with `count` more columns, which are uninitialized."""
        matrix = np.empty((len(self), self.matrix.shape[1] + count), order="F")
        matrix[:, : self.matrix.shape[1]] = self.matrix
        return self.replace_matrix(matrix)

    def append_columns(self, values: Array) -> "FeatureMatrix":
        extended = self.extend_columns(values.shape[1])
        extended.matrix[:, self.matrix.shape[1] :] = values
        return extended

    def get_ngram_counts(self, column: int) -> list[Any]:
        return self.ngram_counts[column].lookup_counts(self.matrix[:, column])
