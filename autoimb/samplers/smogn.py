"""Vectorized generation of synthetic rows for SMOGN, SmoteR and Gaussian noise."""

import warnings

import numpy as np

from autoimb.runtime.arrays import Array
from autoimb.samplers.base import ResampleResult

MAX_POOL_ROWS = 2000  # Candidate neighbors per bin. Their indices must fit in _INDEX_MASK.
_INDEX_MASK = 0x7FF  # The low 11 bits of a float32 distance, which are replaced by that index.
_BLOCK_ROWS = 512  # Rows whose distances are held in memory at once.
_MAX_ONE_HOT_LEVELS = 32  # A column with more levels is compared by its codes.


class TargetBin:
    """The rows of one bin, with heterogeneous Euclidean-overlap (HEOM) distances within it.

    `bases` are the indices, within the bin, of the rows from which new rows are generated.
    """

    def __init__(
        self, numbers: Array, codes: Array, y: Array, rows: Array, rng: np.random.Generator
    ) -> None:
        self.row_indices, self.rng = rows, rng
        self.numbers, self.codes, self.y = numbers[rows], codes[rows], y[rows]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # An empty column.
            span = np.nanmax(self.numbers, axis=0) - np.nanmin(self.numbers, axis=0)
            self.standard_deviations = np.nan_to_num(np.nanstd(self.numbers, axis=0, ddof=1))
            center = np.nanmean(self.numbers, axis=0)
        # Missing values are imputed with the bin's mean.
        self.points = np.nan_to_num((self.numbers - center) / np.where(span > 0, span, 1))

    def generate_samples(self, bases: Array, method: str, k: int, noise: float) -> ResampleResult:
        if method == "noise":
            return self._add_noise(bases, np.full(len(bases), noise))
        unique_bases, index = np.unique(bases, return_inverse=True)
        neighbors, distances, safe_distances = self._find_neighbors(unique_bases, k)
        rank = self.rng.integers(neighbors.shape[1], size=len(bases))
        neighbor_rows = neighbors[index, rank]
        if method == "smoter":
            return self._interpolate_rows(bases, neighbor_rows)
        is_safe = distances[index, rank] < safe_distances[index]
        noise_scales = np.minimum(safe_distances[index][~is_safe], noise)
        interpolated = self._interpolate_rows(bases[is_safe], neighbor_rows[is_safe])
        noisy = self._add_noise(bases[~is_safe], noise_scales)
        return ResampleResult.concatenate_parts([interpolated, noisy])

    def _find_neighbors(self, bases: Array, k: int) -> tuple[Array, Array, Array]:
        """Each base's `k` nearest neighbors, their distances, and its safe distance.

        SMOGN interpolates only within the safe distance: half the median distance to other rows.
        A large bin uses a random pool of candidates, which keeps the time linear.
        """
        pool = np.sort(self.rng.permutation(len(self.y))[:MAX_POOL_ROWS])
        index_in_pool = np.full(len(self.y), -1)
        index_in_pool[pool] = np.arange(len(pool))
        k = min(k, len(pool) - 1)
        # With one-hot columns, the matrix product also counts level mismatches.
        levels = [np.unique(column, return_inverse=True)[1] for column in self.codes.T]
        low_cardinality = [column for column in levels if column.max() < _MAX_ONE_HOT_LEVELS]
        high_cardinality = [column for column in levels if column.max() >= _MAX_ONE_HOT_LEVELS]
        one_hot = [np.eye(c.max() + 1, dtype=np.float32)[c] * np.sqrt(0.5) for c in low_cardinality]
        points = np.concatenate([self.points, *one_hot], axis=1, dtype=np.float32)
        sq_norms = np.einsum("ij,ij->i", points, points)
        scaled_pool_points = -2 * points[pool].T
        nearest, distances, medians = [], [], []
        for start in range(0, len(bases), _BLOCK_ROWS):
            block = bases[start : start + _BLOCK_ROWS]
            sq_distances = points[block] @ scaled_pool_points
            sq_distances += sq_norms[pool]
            sq_distances += sq_norms[block, None]
            for column in high_cardinality:
                sq_distances += column[block, None] != column[pool]
            in_pool = index_in_pool[block] >= 0
            sq_distances[in_pool, index_in_pool[block][in_pool]] = np.inf
            # Non-negative floats sort like their bits, so the low bits can store the pool index.
            keys = np.maximum(sq_distances, 0, out=sq_distances).view(np.int32)
            keys &= ~_INDEX_MASK
            keys |= np.arange(len(pool), dtype=np.int32)
            keys.sort(axis=1)
            ordered = keys.view(np.float32)
            count = len(pool) - in_pool  # A row is not its own neighbor.
            rows = np.arange(len(block))
            nearest.append(pool[keys[:, :k] & _INDEX_MASK])
            distances.append(np.sqrt(ordered[:, :k]))
            medians.append(np.sqrt(ordered[rows, [(count - 1) // 2, count // 2]]).mean(axis=0))
        return np.concatenate(nearest), np.concatenate(distances), np.concatenate(medians) / 2

    def _interpolate_rows(self, a: Array, b: Array) -> ResampleResult:
        """SmoteR: a point between rows `a` and `b`, with an inverse-distance weighted target."""
        step = self.rng.random(len(a))
        numbers = self.numbers[a] + step[:, None] * np.nan_to_num(self.numbers[b] - self.numbers[a])
        is_from_b = self.rng.random((len(a), self.codes.shape[1])) < 0.5
        is_mismatch = self.codes[a] != self.codes[b]
        sq_distance = np.square(self.points[a] - self.points[b]).sum(axis=1)
        to_a = np.sqrt(step**2 * sq_distance + (is_mismatch & is_from_b).sum(axis=1))
        to_b = np.sqrt((1 - step) ** 2 * sq_distance + (is_mismatch & ~is_from_b).sum(axis=1))
        share = np.divide(to_a, to_a + to_b, out=np.full(len(a), 0.5), where=to_a + to_b > 0)
        y = self.y[a] + share * (self.y[b] - self.y[a])
        return self._build_result(a, numbers, np.where(is_from_b, b[:, None], a[:, None]), y)

    def _add_noise(self, bases: Array, scales: Array) -> ResampleResult:
        """Gaussian noise on the numbers and the target; levels drawn by the bin's frequencies."""
        noise = self.rng.standard_normal((len(bases), self.numbers.shape[1] + 1)) * scales[:, None]
        level_rows = self.rng.integers(len(self.y), size=(len(bases), self.codes.shape[1]))
        numbers = self.numbers[bases] + noise[:, 1:] * self.standard_deviations
        y = self.y[bases] + noise[:, 0] * self.y.std(ddof=1)
        return self._build_result(bases, numbers, level_rows, y)

    def _build_result(
        self, bases: Array, numbers: Array, level_rows: Array, y: Array
    ) -> ResampleResult:
        numbers = numbers.astype(self.numbers.dtype)
        return ResampleResult(self.row_indices[bases], numbers, self.row_indices[level_rows], y)
