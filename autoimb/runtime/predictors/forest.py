"""Decision trees as arrays, evaluated with NumPy alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array
from .estimators import Predictor

_BATCH_PATHS = 32_768  # (row, tree) pairs per batch, so that the working arrays fit the CPU cache.
_INITIAL_DEPTH, _DEPTH_STEP = 6, 4  # Levels descended between removals of the finished paths.
_MAX_THRESHOLD = 1e38  # A split on missingness has an infinite threshold; +inf must go right.


@dataclass
class ForestPredictor(Predictor):
    """Stored in depth-first order, so a split's left child is the node after it."""

    n_features: int
    sizes: Array  # The node count of each tree.
    is_split: Array
    right: Array  # For each split, the index of its right child within its tree.
    feature: Array
    threshold: Array
    missing_go_left: Array
    leaves: Array  # Shape: (leaves, outputs).

    @cached_property
    def _nodes(self) -> tuple[Array, Array, Array, Array]:
        """Each node's left child, feature, threshold and value, in an order for fast traversal.

        The roots come first, a right child follows its left sibling, and a leaf is its own child.
        """
        splits, node_count = np.flatnonzero(self.is_split), len(self.is_split)
        roots = np.cumsum(self.sizes) - self.sizes
        left = len(roots) + 2 * np.arange(len(splits))
        new_index = np.empty(node_count, np.intp)
        new_index[roots] = np.arange(len(roots))
        new_index[splits + 1] = left
        new_index[np.repeat(roots, self.sizes // 2) + self.right] = left + 1
        children, features = np.arange(node_count), np.zeros(node_count, np.intp)
        thresholds = np.full(node_count, np.inf, np.float32)
        values = np.zeros((node_count, self.leaves.shape[1]), np.float32)
        splits = new_index[splits]
        children[splits] = left
        # Splits that send NaN to the right read the second copy of the features.
        features[splits] = self.feature + self.n_features * (self.missing_go_left == 0)
        thresholds[splits] = np.minimum(self.threshold, _MAX_THRESHOLD)
        values[new_index[~self.is_split]] = self.leaves
        return children, features, thresholds, values

    def __call__(self, X: Array) -> Array:
        missing, tree_count = np.isnan(X), len(self.sizes)
        # Two copies of the features: NaN goes left in the first and right in the second.
        flat = np.hstack([np.where(missing, -np.inf, X), np.where(missing, np.inf, X)]).ravel()
        row_starts = np.arange(len(X)) * 2 * self.n_features
        batch_size = _BATCH_PATHS // len(X) + 1
        *_, values = self._nodes
        total = np.zeros((len(X), self.leaves.shape[1]), np.float32)
        for first in range(0, tree_count, batch_size):
            trees = np.arange(first, min(first + batch_size, tree_count))
            leaves = self._find_leaves(flat, trees.repeat(len(X)), np.tile(row_starts, len(trees)))
            total += values.take(leaves, axis=0).reshape(len(trees), *total.shape).sum(0)
        return total / tree_count

    def _find_leaves(self, flat: Array, node: Array, row_starts: Array) -> Array:
        """Descends all paths one level at a time. This is branchless, and near compiled speed."""
        left, feature, threshold, _ = self._nodes
        leaves, paths, levels = np.empty_like(node), np.arange(len(node)), _INITIAL_DEPTH
        while len(node):
            for _ in range(levels):
                # No index is out of range, and "wrap" is the fastest mode.
                index = feature.take(node, mode="wrap")
                index += row_starts
                goes_right = flat.take(index, mode="wrap") > threshold.take(node, mode="wrap")
                node = left.take(node, mode="wrap")
                node += goes_right
            leaves[paths], levels = node, _DEPTH_STEP
            unfinished = np.flatnonzero(left.take(node) != node)
            node, row_starts, paths = (a.take(unfinished) for a in (node, row_starts, paths))
        return leaves
