"""Fitted models as plain arrays: small to store, fast for one row, version-independent.

Each is called on a float32 matrix and returns, for each row, a number, the probability of the
second of two classes, or a probability for each class.
"""

import inspect
import weakref
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..serialization.pickled import PickledObject

_MAX_LOG_ODDS = 30  # Keeps exp from overflowing; the sigmoid is within 1e-13 of 0 or 1 there.
_KERNEL_BLOCK_ROWS = 128  # A block of the kernel matrix stays in the CPU cache.
_MIN_KERNEL_EXPONENT = -50  # Avoids subnormal numbers, which are very slow.
# Added to squared distances. The square root of a rounding error would depend on the batch size.
_DISTANCE_SMOOTHING = 1e-4


def to_probabilities(margins: Array) -> Array:
    """The sigmoid of one column, or the softmax of several."""
    if margins.shape[1] == 1:
        return 1 / (1 + np.exp(-margins.clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)))
    odds = np.exp(margins - margins.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _iter_squared_distances(
    rows: Array, centers: Array, scale: float = 1.0, offset: float = 0.0
) -> Iterator[Array]:
    """`scale * (squared distance + offset)`, in blocks of rows."""
    # Two more columns let one matrix product give the squared distances.
    row_squares, center_squares = (np.einsum("ij,ij->i", x, x) for x in (rows, centers))
    left = np.column_stack([rows, row_squares, np.ones_like(row_squares)])
    right = scale * np.vstack(
        [-2 * centers.T, np.ones_like(center_squares), center_squares + offset]
    )
    for start in range(0, len(rows), _KERNEL_BLOCK_ROWS):
        yield left[start : start + _KERNEL_BLOCK_ROWS] @ right


def iter_rbf_blocks(rows: Array, centers: Array, gamma: float) -> Iterator[Array]:
    """The RBF kernel matrix, in blocks of rows."""
    for block in _iter_squared_distances(rows, centers, scale=-float(gamma)):
        yield np.exp(block.clip(_MIN_KERNEL_EXPONENT, 0, out=block), out=block)


def iter_distance_blocks(rows: Array, centers: Array) -> Iterator[Array]:
    """Euclidean distances, smoothed near 0, in blocks of rows."""
    for block in _iter_squared_distances(rows, centers, offset=_DISTANCE_SMOOTHING):
        yield np.sqrt(np.abs(block, out=block), out=block)


def project_rows(X: Array, projection: Array) -> Array:
    """`projection` is a matrix, or the diagonal of one."""
    return X * projection if projection.ndim == 1 else X @ projection


@dataclass
class Predictor:
    @property
    def packages(self) -> tuple[str, ...]:
        """The packages that prediction imports, besides NumPy and pandas."""
        return ()

    def __call__(self, X: Array) -> Array:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        """The dataclass fields, without the cached properties."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass
class MLPPredictor(Predictor):
    """Dense layers with ReLU between them. One layer is a linear model."""

    layers: list[tuple[Array, Array]]
    is_classifier: bool

    def __call__(self, X: Array) -> Array:
        for index, (weights, bias) in enumerate(self.layers):
            X = (np.maximum(X, 0, out=X) if index else X) @ weights
            X += bias
        return to_probabilities(X) if self.is_classifier else X


@dataclass
class SparseLinearPredictor(Predictor):
    """A linear model with CSR input. `weights` is stored as float16, to keep the file small."""

    weights: Array
    bias: Array
    is_classifier: bool
    packages = ("scipy",)

    @cached_property
    def _weights(self) -> Array:
        return np.ascontiguousarray(self.weights, np.float32)

    def __call__(self, X: Any) -> Array:
        margins = X @ self._weights + self.bias
        return to_probabilities(margins) if self.is_classifier else margins


@dataclass
class SVMPredictor(Predictor):
    """An RBF support vector machine, whose `centers` are the support vectors."""

    centers: Array
    gamma: float
    weights: Array
    bias: Array
    is_classifier: bool

    def __call__(self, X: Array) -> Array:
        blocks = iter_rbf_blocks(X, self.centers.astype(np.float32), self.gamma)
        margins = np.concatenate([block @ self.weights for block in blocks]) + self.bias
        return to_probabilities(margins) if self.is_classifier else margins


@dataclass
class KernelPredictor(Predictor):
    """A weighted sum of exp(-distance) to the `centers`, which are stored already projected."""

    mean: Array
    projection: Array
    centers: Array
    weights: Array
    bias: Array
    is_classifier: bool

    @cached_property
    def _centers(self) -> Array:
        return self.centers.astype(np.float32)

    def __call__(self, X: Array) -> Array:
        inputs = project_rows(X - self.mean, self.projection)
        blocks = iter_distance_blocks(inputs, self._centers)
        kernels = (np.exp(np.negative(block, out=block), out=block) for block in blocks)
        margins = np.concatenate([kernel @ self.weights for kernel in kernels]) + self.bias
        return to_probabilities(margins) if self.is_classifier else margins


@dataclass
class MARSPredictor(Predictor):
    """MARS: a sum of products of max(0, sign * (x[feature] - knot))."""

    terms: list[tuple[tuple[int, float, int], ...]]
    weights: Array

    def compute_basis(self, X: Array) -> Array:
        basis = np.ones((len(self.terms), len(X)))
        for values, term in zip(basis, self.terms, strict=True):
            for feature, knot, sign in term:
                values *= np.maximum(sign * (X[:, feature] - knot), 0)
        return basis.T

    def __call__(self, X: Array) -> Array:
        return (self.compute_basis(X) @ self.weights)[:, None]


@dataclass
class XGBoostPredictor(Predictor):
    """An XGBoost model in its own stable format, compressed."""

    packed: bytes
    packages = "xgboost", "scipy"

    @cached_property
    def booster(self) -> Any:
        import xgboost

        # Frees it at exit: `Booster.__del__` fails once Python has cleared XGBoost's globals.
        weakref.finalize(self, vars(self).pop, "booster", None)
        # Loading ignores `nthread` and uses OpenMP, which would hang a later fork of this thread.
        stored = bytearray(zlib.decompress(self.packed))
        return _run_in_new_thread(lambda: xgboost.Booster({"nthread": 1}, model_file=stored))

    def __call__(self, X: Array) -> Array:
        return self.booster.inplace_predict(X, validate_features=False).reshape(len(X), -1)


@dataclass
class PickledPredictor(Predictor):
    """A pickled scikit-learn estimator."""

    pickled: PickledObject
    method: str  # predict_proba, decision_function or predict
    n_classes: int

    @property
    def packages(self) -> tuple[str, ...]:
        return self.pickled.packages

    @cached_property
    def _predict(self) -> Callable[[Any], Any]:
        method = self._bind_method(_run_in_new_thread(self.pickled.load_object))
        return lambda X: _run_in_new_thread(lambda: method(X))

    def attach_estimator(self, estimator: Any) -> None:
        """Skips unpickling and the temporary thread in the fitting worker, which uses one core."""
        self._predict = self._bind_method(estimator)

    def _bind_method(self, estimator: Any) -> Callable[[Any], Any]:
        """CatBoost predicts on all cores, whatever the `thread_count` of its constructor."""
        method = getattr(estimator, self.method)
        with suppress(ValueError):  # A compiled method may have no signature.
            if "thread_count" in inspect.signature(method).parameters:
                return partial(method, thread_count=1)
        return method

    def __call__(self, X: Any) -> Array:
        outputs = np.asarray(self._predict(X)).reshape(X.shape[0], -1)
        if self.method == "decision_function":
            return to_probabilities(outputs)
        if self.n_classes and self.method == "predict":
            outputs = outputs == np.arange(self.n_classes)
        return outputs[:, int(self.n_classes == 2) :].astype(float)


def _run_in_new_thread(function: Callable[[], Any]) -> Any:
    """Uses a temporary thread: OpenMP hangs in a forked child if the forking thread has used it."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()
