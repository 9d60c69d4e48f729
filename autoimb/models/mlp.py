"""A multi-layer perceptron, trained by AdamW in NumPy.

scikit-learn's has no warm-up, schedule or decoupled weight decay, which a deep one needs.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from autoimb.dataset.training import TrainingData
from autoimb.hyperparameters import Params
from autoimb.metrics.classification import encode_one_hot
from autoimb.models.base import CompactClassifier, CompactEstimator, CompactRegressor
from autoimb.runtime.arrays import Array
from autoimb.runtime.decision.rules import to_log_odds
from autoimb.runtime.predictors.estimators import MLPPredictor, to_probabilities

_MAX_SAMPLES, _MIN_EPOCHS = 500_000, 4  # Rows times epochs is capped, to bound fit time.
_BATCHES_PER_EPOCH, _BATCH_SIZE_BOUNDS = 12, (32, 256)  # The batch size grows with the row count.
_WARM_UP_SHARE = 0.05  # The fraction of steps with a rising learning rate; it then decays to 0.
_WEIGHT_DECAY = 0.2  # AdamW's. Long runs overfit with less, and underfit with over twice as much.
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.99, 1e-8  # Adam's; beta 2 is lowered for short runs.
# Subnormal floats are many times slower. These limits keep the moments and gradients above them.
_GRADIENT_FLOOR, _LOGIT_SPAN = 1e-12, 25
_NEGLIGIBLE_WEIGHT = 1e-8  # Smaller fitted weights are set to 0.
_MAX_LAYERS, _MAX_RATE_TIMES_UNITS = 5, 1.3  # Limits for `scale_capacity`.


@dataclass(eq=False, repr=False)
class _BaseMLP(CompactEstimator):
    units: int = 64
    layers: int = 1
    epochs: int = 30
    rate: float = 0.01  # The peak learning rate.
    l2: float = 1.0  # Relative to the summed loss, so its effect decreases with the row count.
    max_samples: int = _MAX_SAMPLES
    random_state: int | None = None

    def _fit_predictor(self, data: TrainingData) -> MLPPredictor:
        rng, n_rows = np.random.default_rng(self.random_state), len(data.y)
        width = data.n_classes if data.n_classes > 2 else 1
        targets = encode_one_hot(data.y, width) if data.n_classes else data.y[:, None]
        targets, weights = targets.astype(np.float32), data.sample_weight.astype(np.float32)
        sizes = [data.X.shape[1], *[self.units] * self.layers, width]
        params, layers = _allocate_parameters(sizes)
        gradient, gradients = _allocate_parameters(sizes)
        for matrix, _ in layers[:-1]:  # He initialization. The output bias starts at the prior.
            matrix[:] = rng.normal(0, np.sqrt(2 / max(len(matrix), self.units)), matrix.shape)
        prior = np.average(targets, axis=0, weights=weights)
        layers[-1][1][:] = to_log_odds(prior[None])[0] if data.n_classes else prior
        n_weights = sum(matrix.size for matrix, _ in layers)

        batch_size = int(np.clip(n_rows // _BATCHES_PER_EPOCH, *_BATCH_SIZE_BOUNDS))
        n_batches = n_rows // batch_size or 1
        epochs = int(np.clip(self.max_samples // n_rows, _MIN_EPOCHS, self.epochs))
        permutations = (rng.permutation(n_rows) for _ in range(epochs))
        batches = (rows for order in permutations for rows in np.array_split(order, n_batches))
        rates = self._compute_rate_schedule(epochs * n_batches)
        first_moment, second_moment = np.zeros_like(params), np.zeros_like(params)
        for step, (rate, rows) in enumerate(zip(rates, batches, strict=True), start=1):
            batch = data.X[rows], targets[rows], weights[rows, None] / len(rows)
            _compute_gradients(layers, gradients, *batch, is_classifier=bool(data.n_classes))
            gradient[:n_weights] += self.l2 / n_rows * params[:n_weights]
            params[:n_weights] *= 1 - rate * _WEIGHT_DECAY
            gradient += _GRADIENT_FLOOR
            first_moment += (1 - _BETA_1) * (gradient - first_moment)
            second_moment += (1 - _BETA_2) * (gradient * gradient - second_moment)
            bias_correction = (1 - _BETA_2**step) ** 0.5 / (1 - _BETA_1**step)
            params -= rate * bias_correction * first_moment / (np.sqrt(second_moment) + _EPSILON)
        params[np.abs(params) < _NEGLIGIBLE_WEIGHT] = 0
        return MLPPredictor(layers, bool(data.n_classes))

    def _compute_rate_schedule(self, n_steps: int) -> list[float]:
        progress = np.arange(1, n_steps + 1) / (n_steps + 1)
        shape = np.minimum(progress / _WARM_UP_SHARE, (1 - progress) / (1 - _WARM_UP_SHARE))
        return (self.rate * shape).tolist()


class MLPClassifier(CompactClassifier, _BaseMLP): ...


class MLPRegressor(CompactRegressor, _BaseMLP): ...


def scale_capacity(params: Params, factor: float) -> Params:
    """More layers, units and epochs. Fit time is proportional to layers * epochs * units**1.5."""
    layers = min(_MAX_LAYERS, params["layers"] + round(np.log(factor) / np.log(4)))
    width_factor = factor**0.2
    epoch_factor = factor / width_factor**1.5 * params["layers"] / layers
    units = round(params["units"] * width_factor)
    return params | {
        "layers": layers,
        "units": units,
        "epochs": round(params["epochs"] * epoch_factor),
        "max_samples": round(_MAX_SAMPLES * epoch_factor),
        "rate": min(params["rate"], _MAX_RATE_TIMES_UNITS / units),
        "l2": params["l2"] / factor,
    }


def _allocate_parameters(sizes: list[int]) -> tuple[Array, list[tuple[Array, Array]]]:
    """One vector of all weights and then all biases, and each layer's views of it."""
    shapes = list(pairwise(sizes))
    ends = np.cumsum([*map(np.prod, shapes), *sizes[1:]])
    vector = np.zeros(ends[-1], np.float32)
    parts = np.split(vector, ends[:-1])
    matrices = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]
    return vector, list(zip(matrices, parts[len(shapes) :], strict=True))


def _compute_gradients(
    layers: list[tuple[Array, Array]],
    gradients: list[tuple[Array, Array]],
    X: Array,
    targets: Array,
    weights: Array,
    is_classifier: bool,
) -> None:
    """Backpropagates the weighted log loss, or half the squared error, into `gradients`."""
    inputs = [X]
    for matrix, bias in layers[:-1]:
        hidden = inputs[-1] @ matrix
        hidden += bias
        inputs.append(np.maximum(hidden, 0, out=hidden))
    outputs = inputs[-1] @ layers[-1][0] + layers[-1][1]
    if is_classifier:
        outputs = to_probabilities(np.maximum(outputs, outputs.max(1, keepdims=True) - _LOGIT_SPAN))
    errors = (outputs - targets) * weights
    for index in reversed(range(len(layers))):
        np.matmul(inputs[index].T, errors, out=gradients[index][0])
        errors.sum(axis=0, out=gradients[index][1])
        if index:
            errors = errors @ layers[index][0].T
            errors *= inputs[index] > 0
