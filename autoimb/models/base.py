"""The catalog entry of a model, and the base classes of autoimb's own estimators."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier

from autoimb.dataset.training import TrainingData
from autoimb.hyperparameters import ParameterSpace, Params
from autoimb.runtime.arrays import Array
from autoimb.runtime.predictors.estimators import PickledPredictor, Predictor
from autoimb.runtime.serialization.pickled import PickledObject
from autoimb.utils.user_objects import serialize_object


def export_estimator(estimator: Any, data: TrainingData) -> Predictor:
    """The default export. A third-party estimator is pickled, and adds to requirements.txt."""
    if isinstance(estimator, CompactEstimator):
        return estimator.predictor_
    methods = ["predict_proba", "decision_function"] if data.n_classes else []
    method = next((name for name in methods if hasattr(estimator, name)), "predict")
    predictor = PickledPredictor(
        PickledObject(*serialize_object(estimator)), method, data.n_classes
    )
    predictor.attach_estimator(estimator)
    return predictor


@dataclass(frozen=True)
class ModelEntry:
    title: str
    build: Callable[[Params, TrainingData, int], Any]  # An unfitted estimator; the int is a seed.
    space: ParameterSpace  # A parameter named `features` overrides `input_kind`.
    export: Callable[[Any, TrainingData], Predictor] = export_estimator
    input_kind: str = "trees"  # The encoding of its feature matrix: one of `INPUT_KINDS`.
    tasks: tuple[str, ...] = ("binary", "multiclass", "regression")
    is_default: bool = True  # If not, the model is searched only on request.
    required_package: str | None = None
    is_additive: bool = False  # If so, each column enters once, with no interaction.
    transforms_target: bool = True  # Whether a numeric target is standardized for it.
    benefits_from_more_rows: bool = False  # Whether a rerun may exceed the search's subsample.
    # Returns the parameters of a larger model, whose fit takes about `factor` times as long.
    scale_capacity: Callable[[Params, float], Params] | None = None
    max_capacity: float = np.inf  # The upper bound of that factor.
    # Returns the parameters of a faster model that ranks about the same, and its speedup.
    reduce_for_screening: Callable[[Params], tuple[Params, float]] | None = None
    time_exponent: float = 0.85  # From a screening sample up, fit time is this power of the rows.
    # Returns the estimator with monotone constraints, given 1, -1 or 0 for each input column.
    apply_monotone: Callable[[Any, Array], Any] | None = None
    max_numeric_features: int | None = 1000  # Univariate selection caps them, to bound fit time.
    # How fold models are combined. The mean of high-variance models has less extreme probabilities
    # than each model, which would invalidate the tuned threshold. Their median does not.
    aggregation: str = "mean"


@dataclass(frozen=True)
class EstimatorFactory:
    """A `ModelEntry.build` for estimators whose constructor takes the space's parameters."""

    classifier: Any
    regressor: Any

    def __call__(self, params: Params, data: TrainingData, seed: int, **fixed_params: Any) -> Any:
        estimator_class = self.classifier if data.n_classes else self.regressor
        return estimator_class(**params, **fixed_params, random_state=seed)


def _to_input_matrix(X: Any) -> Any:
    return X.tocsr() if issparse(X) else np.asarray(X, np.float32)


class CompactEstimator(BaseEstimator):
    """An estimator that stores its fitted state as a runtime `Predictor`, in `predictor_`."""

    def fit(
        self, X: Array, y: Array, sample_weight: Array | None = None, strata: Array | None = None
    ) -> Self:
        """`strata` labels each row. Any subsampling drops rows of the largest stratum first."""
        n_classes = 0
        if is_classifier(self):
            self.classes_, y = np.unique(y, return_inverse=True)
            strata, n_classes = y, len(self.classes_)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        strata = np.zeros(len(y), int) if strata is None else strata
        data = TrainingData(_to_input_matrix(X), y, weights, strata, n_classes)
        self.predictor_ = self._fit_predictor(data)
        return self

    def _fit_predictor(self, data: TrainingData) -> Predictor:
        raise NotImplementedError


class CompactClassifier(ClassifierMixin, CompactEstimator):
    def predict_proba(self, X: Array) -> Array:
        outputs = self.predictor_(_to_input_matrix(X))
        return outputs if outputs.shape[1] > 1 else np.c_[1 - outputs, outputs]

    def predict(self, X: Array) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class CompactRegressor(RegressorMixin, CompactEstimator):
    def predict(self, X: Array) -> Array:
        return self.predictor_(_to_input_matrix(X))[:, 0]
