"""An RBF support vector machine whose time and size are bounded."""

from dataclasses import dataclass

import numpy as np
from sklearn import svm

from autoimb.dataset.training import TrainingData
from autoimb.models.base import CompactClassifier, CompactEstimator, CompactRegressor
from autoimb.runtime.arrays import Array
from autoimb.runtime.predictors.estimators import SVMPredictor, iter_rbf_blocks

MAX_SVM_ROWS = 2500  # The kernel matrix grows with the square of this.
REDUCED_SET_SIZE = 350  # The support vectors that `_reduce_support_vectors` keeps.
_TOLERANCE, _ITERATIONS_PER_ROW = 1e-2, 20  # Loose, since the outputs are calibrated afterward.
_MIN_REDUCTION_FACTOR = 1.5  # Reduce only above this multiple of REDUCED_SET_SIZE.
_MAX_REDUCTION_ERROR = 0.08  # Relative to the standard deviation of the margins.
_RIDGE = 1e-4  # Keeps the reduced set's least-squares problem well conditioned.


@dataclass(eq=False, repr=False)
class _BaseSVM(CompactEstimator):
    """Fits on at most `MAX_SVM_ROWS` rows; one-vs-rest for a multiclass target."""

    C: float = 3.0
    gamma: float = 0.7  # Relative to scikit-learn's "scale".
    random_state: int | None = None

    def _fit_predictor(self, data: TrainingData) -> SVMPredictor:
        rows, weights = data.draw_subsample(MAX_SVM_ROWS, np.random.default_rng(self.random_state))
        # float16 halves the model size. Rounding first makes the fit match the stored centers.
        centers, y = data.X[rows].astype(np.float16).astype(np.float32), data.y[rows]
        gamma = float(self.gamma / max(centers.var(axis=0).sum(), 1e-6))
        kernel = np.concatenate(list(iter_rbf_blocks(centers, centers, gamma)), dtype=float)
        max_iter = _ITERATIONS_PER_ROW * len(y)
        params = {"C": self.C, "kernel": "precomputed", "tol": _TOLERANCE, "max_iter": max_iter}
        if data.n_classes:
            classes = range(int(data.n_classes == 2), data.n_classes)
            estimators = [svm.SVC(**params).fit(kernel, y == k, weights) for k in classes]
        else:
            estimators = [svm.SVR(**params).fit(kernel, y, weights)]
        coefficients = np.zeros((len(y), len(estimators)))
        for column, estimator in zip(coefficients.T, estimators, strict=True):
            column[estimator.support_] = estimator.dual_coef_[0]
        support, coefficients = _reduce_support_vectors(kernel, coefficients, self.random_state)
        return SVMPredictor(
            centers=centers[support].astype(np.float16),
            gamma=gamma,
            weights=coefficients.astype(np.float32),
            bias=np.hstack([estimator.intercept_ for estimator in estimators]),
            is_classifier=bool(data.n_classes),
        )


class SVMClassifier(CompactClassifier, _BaseSVM): ...


class SVMRegressor(CompactRegressor, _BaseSVM): ...


def _reduce_support_vectors(
    kernel: Array, coefficients: Array, seed: int | None
) -> tuple[Array, Array]:
    """Approximates the margins with `REDUCED_SET_SIZE` support vectors, if the error is small.

    On noisy data most rows are support vectors, and prediction time is linear in their number.
    """
    support = np.flatnonzero(coefficients.any(axis=1))
    if len(support) > _MIN_REDUCTION_FACTOR * REDUCED_SET_SIZE:
        margins = kernel @ coefficients
        subset = np.random.default_rng(seed).choice(support, REDUCED_SET_SIZE, replace=False)
        basis = kernel[subset]
        weights = np.linalg.solve(basis @ basis.T + _RIDGE * np.eye(len(subset)), basis @ margins)
        errors = (basis.T @ weights - margins).std(axis=0)
        if (errors < _MAX_REDUCTION_ERROR * margins.std(axis=0)).all():
            return subset, weights
    return support, coefficients[support]
