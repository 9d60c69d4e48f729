"""A Laplace kernel machine that learns its distance: a recursive feature machine.

Each step fits a kernel ridge regression, and then stretches the inputs along the directions in
which that function varies most (Radhakrishnan et al. 2024). A fixed number of rows serve as the
centers (the Nyström method), so the fit time is linear in the row count.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from sklearn.linear_model import LogisticRegression

from autoimb.dataset.training import TrainingData
from autoimb.hyperparameters import Params
from autoimb.metrics.classification import encode_one_hot
from autoimb.models.base import CompactClassifier, CompactEstimator, CompactRegressor
from autoimb.runtime.arrays import Array
from autoimb.runtime.predictors.estimators import (
    KernelPredictor,
    iter_distance_blocks,
    project_rows,
)

_BANDWIDTH = 2  # In mean distances between centers. From 1 to 5, the benchmark's loss is level.
# Rows for each center in the final fit and in a step, which bound time and memory.
_FINAL_ROWS_PER_CENTER, _STEP_ROWS_PER_CENTER, _MAX_KERNEL_CELLS = 100, 10, 24_000_000
_GRADIENT_ROWS = 1000  # The sample on which the gradients are averaged.
_MAX_ROTATED_FEATURES = 200  # With more, the gradients' covariance is slow and poorly estimated.
_MIN_RELATIVE_VARIANCE = 1e-8  # Of a direction's gradients. It avoids subnormal numbers.
_KERNEL_JITTER = 1e-4  # Keeps the kernel matrix of equal centers positive definite.
# The log loss has about this fraction of the squared loss's curvature, so `l2` is scaled by it.
_LOGISTIC_CURVATURE = 1 / 8
_TOLERANCE, _MAX_ITERATIONS = 1e-4, 60
_INDICATOR_TO_LOG_ODDS = 6  # The typical calibration slope of a least-squares class indicator.


@dataclass(eq=False, repr=False)
class _BaseKernel(CompactEstimator):
    l2: float = 0.15
    steps: int = 1
    exponent: float = 0.5  # Applied to the gradients' covariance; 0 would leave the distance as is.
    centers: int = 400
    rotate: bool = False  # Whether to stretch along any direction, or only along the features.
    logistic: bool = False  # Whether a classifier's final fit minimizes the log loss.
    random_state: int | None = None

    def _fit_predictor(self, data: TrainingData) -> KernelPredictor:
        rng = np.random.default_rng(self.random_state)
        mean = data.X.mean(axis=0)
        centers = data.X[data.draw_subsample(self.centers, rng)[0]] - mean
        width = data.n_classes if data.n_classes > 2 else 1
        targets = encode_one_hot(data.y, width) if data.n_classes else data.y[:, None]
        targets = targets.astype(np.float32)
        projection = _normalize_projection(np.ones(len(mean), np.float32), centers)
        rows, weights = data.draw_subsample(_STEP_ROWS_PER_CENTER * self.centers, rng)
        for _ in range(self.steps):
            inputs, basis = (project_rows(X, projection) for X in (data.X[rows] - mean, centers))
            coefficients = _fit_ridge(inputs, basis, targets[rows], weights, self.l2)[0]
            sample = rng.permutation(len(inputs))[:_GRADIENT_ROWS]
            gradients = _compute_gradients(inputs[sample], basis, coefficients)
            projection = self._fit_projection(project_rows(gradients, projection.T))
            projection = _normalize_projection(projection, centers)

        size = min(_FINAL_ROWS_PER_CENTER * self.centers, _MAX_KERNEL_CELLS // self.centers)
        rows, weights = data.draw_subsample(size, rng)
        inputs = project_rows(data.X[rows] - mean, projection)
        # float16 halves the model size. Rounding first makes the fit match the stored centers.
        stored = project_rows(centers, projection).astype(np.float16)
        basis = stored.astype(np.float32)
        if data.n_classes and self.logistic:
            l2 = _LOGISTIC_CURVATURE * self.l2
            coefficients, bias = _fit_logistic(inputs, basis, data.y[rows], weights, l2)
        else:
            coefficients, bias = _fit_ridge(inputs, basis, targets[rows], weights, self.l2)
            if data.n_classes:
                coefficients = _INDICATOR_TO_LOG_ODDS * coefficients
                bias = _INDICATOR_TO_LOG_ODDS * (bias - 0.5)
        return KernelPredictor(mean, projection, stored, coefficients, bias, bool(data.n_classes))

    def _fit_projection(self, gradients: Array) -> Array:
        """A power of the gradients' second moments: a matrix, or only its diagonal."""
        if self.rotate and gradients.shape[1] <= _MAX_ROTATED_FEATURES:
            variances, directions = np.linalg.eigh((gradients.T @ gradients).astype(float))
        else:
            variances, directions = np.square(gradients, dtype=float).sum(axis=0), np.ones(1)
        relative = (variances / (variances.max() or 1)).clip(_MIN_RELATIVE_VARIANCE)
        return directions * relative**self.exponent


class KernelClassifier(CompactClassifier, _BaseKernel): ...


class KernelRegressor(CompactRegressor, _BaseKernel): ...


def scale_capacity(params: Params, factor: float) -> Params:
    """More centers. Fit time grows with their square."""
    return params | {"centers": round(params["centers"] * factor**0.5)}


def _normalize_projection(projection: Array, centers: Array) -> Array:
    """Scales it so that the root mean square distance between centers is 1 / `_BANDWIDTH`."""
    distance = np.sqrt(2 * np.square(project_rows(centers, projection)).sum(axis=1).mean())
    return (projection / (_BANDWIDTH * distance or 1)).astype(np.float32)


def _compute_distances(inputs: Array, basis: Array) -> Array:
    return np.concatenate(list(iter_distance_blocks(inputs, basis)))


def _build_kernels(inputs: Array, basis: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The rows' centered kernel matrix, its column means, and the centers' own kernel matrix."""
    kernel = _compute_distances(inputs, basis)
    np.exp(np.negative(kernel, out=kernel), out=kernel)
    means = (weights / weights.sum()).astype(np.float32) @ kernel
    kernel -= means
    penalty = np.exp(-_compute_distances(basis.astype(float), basis.astype(float)))
    return kernel, means, penalty + _KERNEL_JITTER * np.eye(len(basis))


def _fit_ridge(
    inputs: Array, basis: Array, targets: Array, weights: Array, l2: float
) -> tuple[Array, Array]:
    """The centers' coefficients and the bias, for each column of `targets`."""
    kernel, means, penalty = _build_kernels(inputs, basis, weights)
    prior = np.average(targets, axis=0, weights=weights)
    roots = np.sqrt(weights, dtype=float)[:, None]
    kernel = kernel * roots  # float64, since a float32 Gram matrix may be indefinite.
    factor = linalg.cho_factor(kernel.T @ kernel + l2 * penalty)
    moments = kernel.T @ ((targets - prior) * roots)
    coefficients = linalg.cho_solve(factor, moments).astype(np.float32)
    return coefficients, prior - means @ coefficients


def _fit_logistic(
    inputs: Array, basis: Array, y: Array, weights: Array, l2: float
) -> tuple[Array, Array]:
    """Whitening by the centers' kernel matrix turns the kernel norm into an ordinary L2 penalty."""
    kernel, means, penalty = _build_kernels(inputs, basis, weights)
    factor = linalg.cholesky(penalty)
    whitening = linalg.solve_triangular(factor, np.eye(len(basis))).astype(np.float32)
    estimator = LogisticRegression(C=1 / l2, tol=_TOLERANCE, max_iter=_MAX_ITERATIONS)
    estimator.fit(kernel @ whitening, y, weights.astype(np.float32))
    coefficients = (whitening @ estimator.coef_.T).astype(np.float32)
    return coefficients, estimator.intercept_ - means @ coefficients


def _compute_gradients(inputs: Array, basis: Array, coefficients: Array) -> Array:
    """The gradient of each output at each of `inputs`, stacked as rows."""
    distances = _compute_distances(inputs, basis)
    slopes = np.exp(-distances) / distances
    gradients = [
        slopes @ (basis * c[:, None]) - (slopes @ c)[:, None] * inputs for c in coefficients.T
    ]
    return np.concatenate(gradients)
