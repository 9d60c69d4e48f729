"""Linear models fitted on sparse matrices, and their cross-fitted scores as features."""

from typing import Any

import numpy as np
from sklearn.svm import LinearSVC, LinearSVR

from autoimb.features.cross_fitting import N_INNER_FOLDS, assign_inner_folds
from autoimb.runtime.arrays import Array
from autoimb.runtime.predictors.estimators import SparseLinearPredictor

# Arguments of `fit_linear_svm`, tuned on five text and three categorical tables. Halving or
# doubling them changes the scores little.
_TEXT_L2, _LEVELS_L2, _TEXT_CONTRAST = 3.5, 2.5, 0.6
_TOLERANCE, _MAX_ITERATIONS = 0.1, 40  # liblinear's default tolerance; the cap bounds the time.
# From this many nonzero cells times classes, fewer inner folds halve the time.
_LARGE_MATRIX_CELLS, _N_FOLDS_IF_LARGE = 1_500_000, 3


def fit_linear_svm(
    X: Any, targets: Array, weights: Array | None, l2: float, contrast: float
) -> tuple[Array, Array]:
    """The coefficients and the bias for each column of `targets`: boolean, or a number.

    The squared hinge loss ranks as well as the logistic one, in half the time. `contrast` is the
    share by which features are scaled by their naive Bayes log-count ratio (Wang and Manning 2012).
    """
    X = X.astype(float)
    values, is_classifier = X.data, targets.dtype == bool
    settings = {"C": 0.5 / l2, "dual": True, "tol": _TOLERANCE, "max_iter": _MAX_ITERATIONS}
    coefficients, bias = np.zeros((X.shape[1], targets.shape[1])), np.zeros(targets.shape[1])
    scales = _compute_nb_scales(X, targets, contrast) if is_classifier and contrast else None
    for index, y in enumerate(targets.T):
        if len(np.unique(y)) < 2:
            bias[index] = -is_classifier
            continue
        scale = 1 if scales is None else scales[index]
        X.data = values if scales is None else values * scales[index][X.indices]
        if is_classifier:
            estimator = LinearSVC(**settings, random_state=0)
        else:  # With epsilon 0, this is ridge regression.
            estimator = LinearSVR(**settings, loss="squared_epsilon_insensitive", random_state=0)
        estimator.fit(X, y, weights)
        coefficients[:, index] = estimator.coef_.ravel() * scale
        bias[index] = estimator.intercept_[0]
    return coefficients, bias


def _compute_nb_scales(X: Any, targets: Array, share: float) -> Array:
    """For each target, a factor on each feature whose mean square is about 1."""
    totals = X.getnnz(axis=0)
    in_class = (X.sign().power(2).T @ targets.astype(float)).T
    prior = (in_class.sum(axis=1, keepdims=True) + 1) / (totals.sum() + 2)
    # Two pseudo-counts in the class's own proportion give an unseen feature the ratio 0.
    ratios = np.abs(np.log((in_class / prior + 2) / ((totals - in_class) / (1 - prior) + 2)))
    norms = np.sqrt(np.square(ratios) @ totals / max(totals.sum(), 1))[:, None]
    return share * ratios / (norms + 1e-9) + 1 - share


def fit_oof_scores(
    X: Any, targets: Array, groups: Array, is_text: bool
) -> tuple[SparseLinearPredictor, Array]:
    """The mean of the inner folds' models, and each row's standardized out-of-fold scores."""
    l2, contrast = (_TEXT_L2, _TEXT_CONTRAST) if is_text else (_LEVELS_L2, 0.0)
    scores, models = np.zeros(targets.shape), []
    count = N_INNER_FOLDS if X.nnz * targets.shape[1] < _LARGE_MATRIX_CELLS else _N_FOLDS_IF_LARGE
    folds = assign_inner_folds(groups, count)
    for fold in range(count):
        train = folds != fold
        models.append(fit_linear_svm(X[train], targets[train], None, l2, contrast))
        scores[~train] = X[~train] @ models[-1][0] + models[-1][1]
    by_model, biases = map(np.array, zip(*models, strict=True))
    # Models that never saw a feature are not averaged in: out of fold, its effect is undiluted.
    coefficients = by_model.sum(axis=0) / np.count_nonzero(by_model, axis=0).clip(1)
    center, scale = scores.mean(axis=0), np.maximum(scores.std(axis=0), 0.01)
    bias = ((biases.mean(axis=0) - center) / scale).astype(np.float32)
    model = SparseLinearPredictor((coefficients / scale).astype(np.float16), bias, False)
    return model, ((scores - center) / scale).astype(np.float32)
