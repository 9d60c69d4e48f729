"""A few synthetic rows that represent the training data in Shapley explanations."""

import numpy as np
from scipy.special import ndtri

from autoimb.dataset.dataset import Dataset
from autoimb.runtime.arrays import Array
from autoimb.runtime.explanation.shapley import MAX_PLAYERS, ShapleyBackground
from autoimb.runtime.features.matrix import FeatureMatrix
from autoimb.runtime.parsing.columns import CategoricalColumn, count_column_ngrams
from autoimb.runtime.parsing.ngrams import NgramCounts
from autoimb.runtime.predictors.ensemble import Ensemble

# Explaining a row takes this many model evaluations, if the background size is within its bounds.
_EVALUATIONS_PER_ROW, _SIZE_BOUNDS = 1200, (20, 300)
_SAMPLE_ROWS, _N_CANDIDATES = 1000, 1000  # Real rows that supply the cells, and synthetic rows.
_MAX_CELLS = 1_000_000  # In each of those two matrices, which bounds the time on a wide table.
_SCORE_WEIGHT = 3.0  # The weight of matching the score, relative to one column's moments.
_N_NEIGHBORS = 30  # A stratum's row is selected among this many candidates nearest in score.


def fit_background(
    data: Dataset, ensemble: Ensemble, scores: Array, counts: Array
) -> ShapleyBackground:
    """Select one row for each stratum of the out-of-fold `scores`, weighted by `counts`.

    Within a stratum, herding selects the row that best preserves each column's mean and variance.
    """
    n_columns = min(len(data.schema.source_names), MAX_PLAYERS)
    size = int(np.clip(_EVALUATIONS_PER_ROW // n_columns, *_SIZE_BOUNDS)) // 10 * 10
    synthetic, moments = _sample_copula_rows(data, size)
    candidates = _insert_synthetic_texts(synthetic, data)
    majority = data.target.majority_stratum
    candidate_scores, scores = (
        1 - s[:, majority] if data.target.task == "multiclass" else s[:, 0]
        for s in (ensemble.select_fold(-1)(candidates), scores)
    )
    weights, means = _bin_scores(scores, counts, size)
    scale = _SCORE_WEIGHT / (np.sqrt(np.cov(scores, aweights=counts)) or 1)
    selected, residual = np.zeros(len(weights), int), np.zeros(moments.shape[1] + 1)
    for stratum in np.argsort(-weights, kind="stable"):
        gaps = candidate_scores - means[stratum]
        nearest = np.argsort(np.abs(gaps), kind="stable")[:_N_NEIGHBORS]
        residuals = residual + weights[stratum] * np.c_[moments[nearest], scale * gaps[nearest]]
        best = np.square(residuals).sum(axis=1).argmin()
        selected[stratum], residual = nearest[best], residuals[best]
    matrix, ngram_counts = candidates.matrix[selected], {}
    for index, texts in candidates.ngram_counts.items():
        # Renumber the keys, since a short text could be recovered from its hash.
        keys, matrix[:, index] = np.unique(matrix[:, index], return_inverse=True)
        ngram_counts[index] = NgramCounts(
            np.arange(len(keys), dtype=float), texts.lookup_counts(keys)
        )
    return ShapleyBackground(matrix, weights, ngram_counts)


def _insert_synthetic_texts(matrix: Array, data: Dataset) -> FeatureMatrix:
    """The model must store no real text, and an empty text would be an atypical baseline."""
    ngram_counts = {}
    for column, block in data.schema.column_blocks:
        if column.name in data.synthetic_texts:
            texts = np.resize(np.array(data.synthetic_texts[column.name], object), len(matrix))
            first = int(isinstance(column, CategoricalColumn))  # A category keeps its level code.
            features = column.parse_cells(texts.tolist(), ".")[0]
            matrix[:, block.indices][:, first:] = features[:, first:]
            if counts := count_column_ngrams(column, texts.tolist()):
                ngram_counts[block.text_key_index] = counts
    return FeatureMatrix(matrix, ngram_counts)


def _bin_scores(scores: Array, counts: Array, size: int) -> tuple[Array, Array]:
    """Return each stratum's share of the rows and mean score. Extreme strata are narrower."""
    order = np.argsort(scores, kind="stable")
    scores, shares = scores[order], counts[order] / counts.sum()
    distances = shares * np.abs(scores - np.median(scores))
    mass = np.cumsum(shares + distances / (distances.sum() or 1))
    strata = np.unique(np.ceil(mass / mass[-1] * size), return_inverse=True)[1]
    weights = np.bincount(strata, shares)
    return weights, np.bincount(strata, shares * scores) / weights


def _sample_copula_rows(data: Dataset, size: int) -> tuple[Array, Array]:
    """Return rows drawn from a Gaussian copula, and the first two moments of their normal scores.

    A random sum of the real rows' normal scores has their covariance. Each cell is then copied
    from the real row with the same rank in its column.
    """
    rng, sources = np.random.default_rng(0), data.schema.source_indices
    max_rows = max(_N_NEIGHBORS + 4 * size, _MAX_CELLS // len(sources))
    sample = data.matrix[rng.permutation(len(data.matrix))[: min(_SAMPLE_ROWS, max_rows)]]
    n_rows, values = len(sample), sample[:, np.unique(sources, return_index=True)[1]]
    # Ties are broken at random; otherwise the row order would correlate the columns.
    order = np.lexsort((rng.random(values.shape), values), axis=0)
    grid = ndtri((np.arange(n_rows) + 0.5) / n_rows)
    draws = rng.normal(size=(min(_N_CANDIDATES, max_rows), n_rows)) @ grid[order.argsort(axis=0)]
    ranks = np.searchsorted(grid, draws / np.sqrt(n_rows)).clip(max=n_rows - 1)
    origins = np.take_along_axis(order, ranks, axis=0)
    is_real = (origins == origins[:, :1]).all(axis=1)  # Comonotonic columns reproduce a real row.
    origins[is_real, 0] = order[(ranks[is_real, 0] - 1) % n_rows, 0]
    rows = np.take_along_axis(sample, origins[:, sources], axis=0)
    data.schema.set_date_differences(rows)
    return rows, np.c_[grid[ranks], (grid[ranks] ** 2 - 1) / 2]
