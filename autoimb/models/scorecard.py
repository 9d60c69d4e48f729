"""A scorecard: logistic regression on bins, with a prior that keeps each column's shape smooth.

Each column's log-odds are a Gaussian process over fine bins, as in a generalized additive model.
All columns are fitted jointly, and then neighboring bins with similar log-odds are merged.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.optimize import Bounds, minimize
from scipy.special import expit
from sklearn.base import BaseEstimator

from autoimb.dataset.training import TrainingData
from autoimb.hyperparameters import Params
from autoimb.metrics.weights import sample_by_weight
from autoimb.models.binning import find_edges, merge_bins
from autoimb.runtime.arrays import Array, concatenate_ranges
from autoimb.runtime.features.encoder import FeatureEncoder
from autoimb.runtime.predictors.scorecard import ScorecardPredictor, ScorecardTerm

_EDGE_LEVELS = np.r_[0.015, np.arange(1, 24) / 24, 0.985]  # Quantiles of the class-balanced rows.
_MAX_QUANTILE_ROWS = 4000
_MIN_LEVEL_ROWS, _MAX_LEVELS = 5, 200  # Rarer levels score as an unknown one does.
_MIN_STEP = 0.05  # Bins are merged until they differ by this in log-odds, about 1.5 points.
_LENGTH_SCALE = 0.4  # Of the prior's correlation, as a share of a column's rows.
_VALUE_LIMIT = 3.0  # The linear trend saturates at this many standard deviations.
_MAX_ITERATIONS, _TOLERANCE = 40, 1e-5
_MIN_COLUMN_SCALE = 1e-3  # Keeps a prior positive definite where a column has no effect.


@dataclass
class _BinnedColumn:
    term: ScorecardTerm  # With the fine bins.
    codes: Array  # Each row's index among the bins that are fitted.
    bins: Array  # For each entry of `term.log_odds`, that index.
    covariance: Array  # Of the prior.
    sign: int  # Of its monotone constraint.


@dataclass(eq=False, repr=False)
class ScorecardClassifier(BaseEstimator):
    """Takes the `codes` input of `encoder`, whose units give the bins round edges.

    `smoothness` is the share of the prior's variance in a linear trend. With `sparsity` above 0, a
    second fit shrinks the columns that had little effect in the first, and frees the others.
    """

    encoder: FeatureEncoder
    l2: float
    bins: int
    smoothness: float
    sparsity: float
    signs: Array | None = None

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        columns = [c for c in self._bin_columns(X, y, weights) if c.codes.any()]
        problem = _LogisticProblem(columns, y, weights)
        scales = np.full(len(columns), 1 / self.l2)
        intercept, effects = problem.solve(scales)
        if self.sparsity and columns:
            sizes = problem.compute_variances(effects) + 1e-12
            scales *= (sizes / sizes.mean()).clip(_MIN_COLUMN_SCALE) ** self.sparsity
            intercept, effects = problem.solve(scales)
        terms = []
        for column, effect, curvature in zip(columns, effects, problem.curvatures, strict=True):
            term = self._merge_term(column, effect, curvature)
            mean = np.average(term.log_odds[term.find_bins(X)], weights=weights * (y == 0))
            intercept, log_odds = intercept + mean, term.log_odds - mean
            log_odds[self._find_unseen_entries(column, len(log_odds))] = 0
            terms += [replace(term, log_odds=log_odds)] if log_odds.any() else []
        self.predictor_ = ScorecardPredictor(terms, float(intercept))
        return self

    def _bin_columns(self, X: Array, y: Array, weights: Array) -> list[_BinnedColumn]:
        numbers, categories = self.encoder.numbers, self.encoder.categories
        count = len(numbers.center)
        signs = np.zeros(X.shape[1]) if self.signs is None else self.signs
        # Half of the quantiles fall among the rare rows, where a wrong edge costs most.
        rows = sample_by_weight(weights / np.bincount(y, weights)[y])
        sample = np.sort(X[rows[:: len(rows) // _MAX_QUANTILE_ROWS + 1], :count], axis=0)
        columns = [self._bin_number(X, k, sample[:, k], int(signs[k])) for k in range(count)]
        level_counts = np.diff([*categories.offsets, categories.n_levels])
        return columns + [_bin_category(X, count + k, n) for k, n in enumerate(level_counts)]

    def _bin_number(self, X: Array, index: int, sample: Array, sign: int) -> _BinnedColumn:
        center, scale = self.encoder.numbers.center[index], self.encoder.numbers.scale[index]
        raw_edges = find_edges(sample.astype(float) * scale + center, _EDGE_LEVELS)
        edges, distinct = np.unique(((raw_edges - center) / scale).astype(np.float32), True)
        size = len(edges) + 2
        term = ScorecardTerm(index, edges, raw_edges[distinct], np.zeros(size))
        sample_bins = np.searchsorted(edges, known := sample[~np.isnan(sample)], "right")
        counts = np.bincount(sample_bins, minlength=size - 1)
        ranks = (np.cumsum(counts) - counts / 2) / max(len(known), 1)
        values = np.bincount(sample_bins, np.tanh(known / _VALUE_LIMIT), size - 1) / counts.clip(1)
        values = np.maximum.accumulate(np.where(counts, values, -1)) * _VALUE_LIMIT
        trends = np.array([values - values.mean(), np.sqrt(12) * (ranks - 0.5)]) / np.sqrt(2)
        kernel = np.exp(-np.abs(ranks[:, None] - ranks) / _LENGTH_SCALE) + 1e-3 * np.eye(size - 1)
        covariance = np.eye(size)  # The missing value is independent of the others.
        covariance[:-1, :-1] = (
            self.smoothness * trends.T @ trends + 2 * (1 - self.smoothness) * kernel
        )
        return _BinnedColumn(term, term.find_bins(X), np.arange(size), covariance, sign)

    def _merge_term(self, column: _BinnedColumn, effect: Array, curvature: Array) -> ScorecardTerm:
        term = column.term
        if term.edges is None or term.raw_edges is None:
            return replace(term, log_odds=effect[column.bins])
        groups, weights = merge_bins(effect[:-1], self.bins, _MIN_STEP), curvature[:-1] + 1e-9
        merged = np.bincount(groups, weights * effect[:-1]) / np.bincount(groups, weights)
        is_kept = np.diff(groups) > 0
        log_odds = np.append(merged, effect[-1])
        return ScorecardTerm(term.index, term.edges[is_kept], term.raw_edges[is_kept], log_odds)

    @staticmethod
    def _find_unseen_entries(column: _BinnedColumn, size: int) -> Array:
        """A missing value or a level that training lacked is neutral."""
        is_unseen = np.bincount(column.codes, minlength=len(column.covariance)) == 0
        if column.term.edges is None:
            return is_unseen[column.bins]
        return (np.arange(size) == size - 1) & is_unseen[-1]


def _bin_category(X: Array, index: int, level_count: int) -> _BinnedColumn:
    term = ScorecardTerm(index, None, None, np.zeros(level_count))
    counts = np.bincount(codes := term.find_bins(X), minlength=level_count)
    frequent = np.argsort(-counts, kind="stable")[:_MAX_LEVELS]
    frequent = frequent[counts[frequent] >= _MIN_LEVEL_ROWS]
    bins = np.zeros(level_count, int)  # The other levels share bin 0.
    bins[frequent] = 1 + np.arange(len(frequent))
    return _BinnedColumn(term, bins[codes], bins, np.eye(len(frequent) + 1), 0)


class _LogisticProblem:
    """Penalized logistic regression on the one-hot bins, by preconditioned L-BFGS."""

    def __init__(self, columns: list[_BinnedColumn], y: Array, weights: Array) -> None:
        self.columns, self.y, self.weights = columns, y, weights
        self.starts = np.cumsum([1, *(len(column.covariance) for column in columns)])
        codes = [
            np.zeros(len(y), int),
            *(c.codes + s for c, s in zip(columns, self.starts, strict=False)),
        ]
        indices = np.array(codes, np.int32).T.ravel()
        arrays = np.ones(len(indices)), indices, np.arange(len(y) + 1) * len(codes)
        self.one_hot = sparse.csr_array(arrays, (len(y), self.starts[-1]))
        self.precisions = [np.linalg.inv(column.covariance) for column in columns]
        prevalence = np.average(y, weights=weights)
        self.coefficients = np.zeros(self.starts[-1])
        self.coefficients[0] = np.log(prevalence / (1 - prevalence))
        # Rows near the decision boundary, which decide the curvature, are as often rare as not.
        balanced = weights * np.where(y, 1 - prevalence, prevalence) / 2
        self.total_curvature, *rest = self._split_columns(balanced @ self.one_hot)
        self.curvatures: list[Array] = rest

    def compute_variances(self, effects: list[Array]) -> Array:
        pairs = zip(effects, self.curvatures, strict=True)
        return np.array(
            [np.average(e**2, weights=h) - np.average(e, weights=h) ** 2 for e, h in pairs]
        )

    def solve(self, scales: Array) -> tuple[float, list[Array]]:
        """The intercept and each column's log-odds. `scales` multiply the priors' covariances."""
        penalties = [
            precision / scale for precision, scale in zip(self.precisions, scales, strict=True)
        ]
        parts = zip(self.columns, penalties, self.curvatures, strict=True)
        blocks = [np.array([self.total_curvature**-0.5]), *(_make_basis(*part) for part in parts)]
        basis, penalty = _stack_blocks(blocks), _stack_blocks([np.zeros((1, 1)), *penalties])
        basis_t, one_hot_t, signs = basis.T, self.one_hot.T, 2.0 * self.y - 1

        def compute_loss(params: Array) -> tuple[float, Array]:
            coefficients = basis @ params
            margins, penalized = self.one_hot @ coefficients, penalty @ coefficients
            loss = self.weights @ np.logaddexp(0, -signs * margins) + coefficients @ penalized / 2
            gradient = one_hot_t @ (self.weights * (expit(margins) - self.y)) + penalized
            return loss, basis_t @ gradient

        lower = np.full(len(self.coefficients), -np.inf)
        for column, start, stop in zip(self.columns, self.starts, self.starts[1:], strict=False):
            lower[start + 1 : stop - 1] = 0 if column.sign else -np.inf
        initial = np.concatenate(
            list(map(np.linalg.solve, blocks, self._split_columns(self.coefficients), strict=True))
        )
        is_bounded = np.isfinite(lower).any()
        options = {"maxiter": _MAX_ITERATIONS * (1 + 3 * is_bounded), "ftol": _TOLERANCE}
        bounds = Bounds(lower) if is_bounded else None
        result = minimize(
            compute_loss, initial, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        self.coefficients = basis @ result.x
        return self.coefficients[0], self._split_columns(self.coefficients)[1:]

    def _split_columns(self, values: Array) -> list[Array]:
        return np.split(values, self.starts[:-1])


def _make_basis(column: _BinnedColumn, penalty: Array, curvature: Array) -> Array:
    """Maps parameters whose Hessian is about the identity to a column's log-odds.

    For a monotone column they are the steps between bins, so that bounds can enforce their sign.
    """
    hessian, size = penalty + np.diag(curvature), len(curvature)
    if not column.sign:
        return solve_triangular(np.linalg.cholesky(hessian).T, np.eye(size), check_finite=False)
    steps = np.eye(size)
    steps[:-1, :-1] = column.sign * np.tri(size - 1)
    return steps / np.sqrt(np.diag(steps.T @ hessian @ steps))


def _stack_blocks(blocks: list[Array]) -> Any:
    """As `sparse.block_diag`, which is slow for many small blocks."""
    sizes = np.array(list(map(len, blocks)))
    row_sizes, row_starts = sizes.repeat(sizes), (np.cumsum(sizes) - sizes).repeat(sizes)
    values = np.concatenate([block.ravel() for block in blocks])
    return sparse.csr_array(
        (values, concatenate_ranges(row_starts, row_sizes), np.append(0, np.cumsum(row_sizes)))
    )


def build_scorecard(params: Params, data: TrainingData, seed: int) -> ScorecardClassifier:
    assert data.encoder
    return ScorecardClassifier(data.encoder, **params)


def set_monotone_signs(estimator: ScorecardClassifier, signs: Array) -> ScorecardClassifier:
    return replace(estimator, signs=signs)


def export_scorecard(estimator: ScorecardClassifier, data: TrainingData) -> ScorecardPredictor:
    return estimator.predictor_
