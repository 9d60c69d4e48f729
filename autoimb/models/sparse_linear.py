"""A linear model of the sparse matrix: n-grams, one-hot levels and their pairs, and numbers."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from autoimb.dataset.training import TrainingData
from autoimb.features.linear_score import fit_linear_svm
from autoimb.models.base import CompactClassifier, CompactEstimator, CompactRegressor
from autoimb.runtime.predictors.estimators import SparseLinearPredictor

_MARGIN_TO_LOG_ODDS = 3  # The typical calibration slope for the squared hinge loss.


@dataclass(eq=False, repr=False)
class _BaseSparseLinear(CompactEstimator):
    """One-vs-rest classification with the squared hinge loss, or ridge regression."""

    l2: float = 3.0
    contrast: float = 0.5  # The weight of naive Bayes feature scaling; see `fit_linear_svm`.
    random_state: int | None = None

    def _fit_predictor(self, data: TrainingData) -> SparseLinearPredictor:
        targets, scale = data.y[:, None], 1
        if data.n_classes:
            targets = targets == np.arange(int(data.n_classes == 2), data.n_classes)
            scale = _MARGIN_TO_LOG_ODDS
        X = csr_matrix(data.X)
        weights, bias = fit_linear_svm(X, targets, data.sample_weight, self.l2, self.contrast)
        weights, bias = (scale * weights).astype(np.float16), (scale * bias).astype(np.float32)
        return SparseLinearPredictor(weights, bias, bool(data.n_classes))


class SparseLinearClassifier(CompactClassifier, _BaseSparseLinear): ...


class SparseLinearRegressor(CompactRegressor, _BaseSparseLinear): ...
