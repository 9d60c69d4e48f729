"""Logistic and ridge regression."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression, Ridge

from autoimb.dataset.training import TrainingData
from autoimb.hyperparameters import Params
from autoimb.runtime.arrays import Array
from autoimb.runtime.predictors.estimators import MLPPredictor

# On a large matrix, late iterations are slow and change only the coefficients of rare levels.
_LARGE_MATRIX_CELLS, _MAX_ITERATIONS, _MAX_ITERATIONS_IF_LARGE = 1_000_000, 150, 60
_TOLERANCE = 3e-4  # Looser than scikit-learn's 1e-4, so that the solver stops sooner.


def build_linear(params: Params, data: TrainingData, seed: int) -> Any:
    if not data.n_classes:
        return Ridge(alpha=params["l2"])
    iterations = _MAX_ITERATIONS if data.X.size < _LARGE_MATRIX_CELLS else _MAX_ITERATIONS_IF_LARGE
    return LogisticRegression(C=1 / params["l2"], tol=_TOLERANCE, max_iter=iterations)


@dataclass(eq=False, repr=False)
class SignConstrainedModel(BaseEstimator):
    """A linear model that is refitted without the columns whose coefficients had the wrong sign."""

    estimator: Any
    signs: Array

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        is_active = np.ones(X.shape[1], bool)
        while True:
            fitted = clone(self.estimator).fit(X * is_active, y, sample_weight)
            self.coef_, self.intercept_ = fitted.coef_ * is_active, fitted.intercept_
            has_wrong_sign = self.coef_.ravel() * self.signs < 0
            if not has_wrong_sign.any():
                return self
            is_active &= ~has_wrong_sign


def export_linear(estimator: Any, data: TrainingData) -> MLPPredictor:
    """An MLP with no hidden layer. float64 keeps predictions independent of the batch size."""
    weights = np.atleast_2d(estimator.coef_).T.astype(float)
    return MLPPredictor([(weights, np.asarray(estimator.intercept_, float))], bool(data.n_classes))
