"""Multivariate adaptive regression splines (Friedman 1991), with knots at quantiles."""

from dataclasses import dataclass

import numpy as np

from autoimb.dataset.training import TrainingData
from autoimb.models.base import CompactRegressor
from autoimb.runtime.arrays import Array
from autoimb.runtime.predictors.estimators import MARSPredictor

MAX_MARS_ROWS = 2000  # The sample on which terms are chosen, which bounds the time.
_MAX_HINGES = 600  # Candidate hinge functions over all features; _MIN_KNOTS takes precedence.
_MIN_KNOTS, _MAX_KNOTS = 3, 13  # Per feature.
_KNOT_QUANTILE_RANGE = (0.05, 0.95)  # No knot lies in the tails, where rows are few.
_RIDGE = 1e-3  # Keeps the Gram matrix of collinear terms invertible.
_MIN_SUPPORT = 8  # A term that is non-zero on fewer rows fits their noise and extrapolates badly.
_NORM_SHRINKAGE = 0.999  # So that float32 error cannot make a collinear term look independent.
_MIN_GAIN = 1e-4  # The forward pass stops at a gain below this share of the sum of squares.
type Hinge = tuple[int, float, int]  # Feature index, knot and sign.
type Term = tuple[Hinge, ...]  # A product of hinges.


@dataclass(eq=False, repr=False)
class MARSRegressor(CompactRegressor):
    """Selects terms on at most `MAX_MARS_ROWS` rows, and fits their coefficients on all rows."""

    terms: int = 21
    degree: int = 2
    penalty: float = 3.0
    random_state: int | None = None

    def _fit_predictor(self, data: TrainingData) -> MARSPredictor:
        rows = np.random.default_rng(self.random_state).permutation(len(data.y))[:MAX_MARS_ROWS]
        X, sqrt_weight = data.X[rows], np.sqrt(data.sample_weight[rows])
        y = data.y[rows] * sqrt_weight
        terms = _run_forward_pass(X, y, sqrt_weight, self.terms, self.degree)
        basis = _compute_basis(terms, X) * sqrt_weight[:, None]
        terms = [terms[index] for index in _run_backward_pass(basis, y, self.penalty)]
        basis = _compute_basis(terms, data.X)
        weighted = basis.T * data.sample_weight
        return MARSPredictor(terms, _invert_gram(weighted @ basis) @ (weighted @ data.y))


def _compute_basis(terms: list[Term], X: Array) -> Array:
    return MARSPredictor(terms, np.empty(0)).compute_basis(X)


def _invert_gram(gram: Array) -> Array:
    return np.linalg.inv(gram + _RIDGE * np.eye(len(gram)))


def _generate_hinges(X: Array) -> list[Hinge]:
    """Reflected pairs are adjacent, so `index ^ 1` is the index of the opposite hinge."""
    n_knots = int(np.clip(_MAX_HINGES // (2 * X.shape[1]), _MIN_KNOTS, _MAX_KNOTS))
    quantiles = np.linspace(*_KNOT_QUANTILE_RANGE, n_knots)
    knots = np.quantile(X, quantiles, axis=0, method="lower").T
    return [
        (feature, float(knot), sign)
        for feature, feature_knots in enumerate(knots)
        for knot in np.unique(feature_knots)
        for sign in (1, -1)
    ]


def _run_forward_pass(
    X: Array, y: Array, sqrt_weight: Array, max_terms: int, degree: int
) -> list[Term]:
    """Greedily adds the hinge pair, times an earlier term, that most reduces the squared error."""
    hinges = _generate_hinges(X)
    features = np.array([feature for feature, _, _ in hinges])
    values = _compute_basis([(hinge,) for hinge in hinges], X).astype(np.float32)
    squares, is_positive = np.square(values), (values > 0).astype(np.float32)
    terms: list[Term] = []
    parents: list[Term] = []  # The terms below the maximum `degree`; `columns` holds their values.
    columns = np.empty((0, len(y)), np.float32)
    orthonormal, residual = np.empty((len(y), 0)), y.copy()
    # For each parent and hinge, the squared norm of their product orthogonal to the basis so far.
    sq_norms = np.empty((0, len(hinges)))

    def add_term(term: Term, column: Array) -> None:
        nonlocal orthonormal, residual, columns, sq_norms
        orthogonal = column - orthonormal @ (orthonormal.T @ column)
        if orthogonal @ orthogonal <= 1e-6 * (column @ column):
            return
        unit = orthogonal / np.linalg.norm(orthogonal)
        terms.append(term)
        orthonormal, residual = np.c_[orthonormal, unit], residual - unit * (unit @ residual)
        sq_norms -= np.square((columns * unit.astype(np.float32)) @ values)
        if len(term) < degree:
            column32 = column.astype(np.float32)
            sq_totals = np.square(column32) @ squares
            projections = (orthonormal.T * column32).astype(np.float32) @ values
            sq_orthogonal = _NORM_SHRINKAGE * sq_totals - np.square(projections).sum(axis=0)
            support = (column32 > 0).astype(np.float32) @ is_positive
            is_valid = (support >= _MIN_SUPPORT) & ~np.isin(features, [h[0] for h in term])
            parents.append(term)
            columns = np.vstack([columns, column32])
            sq_norms = np.vstack([sq_norms, np.where(is_valid, sq_orthogonal, 0)])

    add_term((), sqrt_weight)
    for _ in range(max_terms):
        sq_dots = np.square((columns * residual.astype(np.float32)) @ values)
        gains = np.divide(sq_dots, sq_norms, out=np.zeros_like(sq_norms), where=sq_norms > 1e-6)
        parent, best = divmod(int(gains.argmax()), len(hinges))
        if len(terms) >= max_terms or gains.max() < _MIN_GAIN * (y @ y):
            break
        for hinge in (best, best ^ 1):
            if sq_norms[parent, hinge] > 1e-6:
                product = (columns[parent] * values[:, hinge]).astype(float)
                add_term((*parents[parent], hinges[hinge]), product)
                sq_norms[parent, hinge] = 0
    return terms


def _run_backward_pass(basis: Array, y: Array, penalty: float) -> list[int]:
    """Backward elimination; returns the subset with the best generalized cross-validation (GCV)."""
    gram, moments, selected = basis.T @ basis, basis.T @ y, list(range(basis.shape[1]))
    best, best_gcv = [0], np.inf
    while selected:
        inverse = _invert_gram(gram[np.ix_(selected, selected)])
        weights = inverse @ moments[selected]
        residual_dof_share = 1 - (len(selected) + penalty * (len(selected) - 1) / 2) / len(y)
        rss = y @ y - weights @ moments[selected]
        if residual_dof_share > 0 and (gcv := rss / residual_dof_share**2) < best_gcv:
            best, best_gcv = list(selected), gcv
        rss_increases = np.square(weights) / np.diag(inverse)
        del selected[1 + int(rss_increases[1:].argmin()) if len(selected) > 1 else 0]
    return best
