"""Hyperparameter distributions, and the configuration of one trial."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from autoimb.metrics.registry import METRICS

# Leaderboard columns. A hyperparameter with one of these names keeps its step prefix.
_RESERVED_COLUMNS = {"trial", "state", "blend_weight", "model", "resampler", "loss", "threshold"}
_RESERVED_COLUMNS |= {"weight", "seconds", "error", "growth", "capacity", *METRICS}


@dataclass(frozen=True)
class NumericRange:
    """An integer range if `low` is an int, and otherwise a float range."""

    default: float
    low: float
    high: float
    log: bool = True
    step: float | None = None

    def suggest_value(self, trial: Any, name: str) -> float:
        if isinstance(self.low, int):
            return trial.suggest_int(name, self.low, self.high, log=self.log, step=self.step or 1)
        return trial.suggest_float(name, self.low, self.high, log=self.log, step=self.step)

    def get_quantile(self, fraction: float) -> float:
        if self.log:
            return self.find_nearest(self.low * (self.high / self.low) ** fraction)
        return self.find_nearest(self.low + (self.high - self.low) * fraction)

    def find_nearest(self, value: float) -> float:
        if self.step:
            value = self.low + self.step * round((value - self.low) / self.step)
        return type(self.low)(min(max(value, self.low), self.high))


@dataclass(frozen=True)
class CategoricalChoice:
    values: tuple[Any, ...]
    default_index: int = 0

    @property
    def default(self) -> Any:
        return self.values[self.default_index]

    def suggest_value(self, trial: Any, name: str) -> Any:
        choices = list(map(_to_json_value, self.values))
        return self.values[choices.index(trial.suggest_categorical(name, choices))]

    def get_quantile(self, fraction: float) -> Any:
        return self.values[int(fraction * len(self.values))]

    def find_nearest(self, value: Any) -> Any:
        matches = (v for v in self.values if v == value or _to_json_value(v) == value)
        return next(matches, self.default)


Params = dict[str, Any]
ParameterSpace = Mapping[str, NumericRange | CategoricalChoice]


def _to_json_value(value: Any) -> Any:
    """`value` if JSON and Optuna's storages can hold it, otherwise its `repr`."""
    return value if value is None or isinstance(value, bool | int | float | str) else repr(value)


@dataclass(frozen=True)
class TrialConfig:
    """`params` keys are `step__name`, for the steps features, resampler, weights, target, model."""

    model: str
    resampler: str = "none"
    params: Params = field(default_factory=dict)
    growth: float = 0.0  # The fraction of rows outside the search's subsample added to training.
    capacity: float = 1.0  # The model is scaled up to take this multiple of its fit time.
    # Whether it is in the fixed, diverse average toward which the ensemble is shrunk.
    is_core: bool = field(default=False, compare=False)

    @property
    def is_rerun(self) -> bool:
        """Whether it reruns an earlier trial with more resources."""
        return bool(self.growth) or self.capacity > 1

    @property
    def has_drift_features(self) -> bool:
        return bool(self.params.get("features__drift"))

    def get_step_params(self, step: str) -> Params:
        prefix = f"{step}__"
        return {k.removeprefix(prefix): v for k, v in self.params.items() if k.startswith(prefix)}

    def to_json_params(self) -> Params:
        return {name: _to_json_value(value) for name, value in self.params.items()}

    def to_flat_dict(self) -> dict[str, Any]:
        """For the leaderboard and MLflow: a key keeps its step prefix only if it would collide."""
        flat: dict[str, Any] = {"model": self.model, "resampler": self.resampler}
        for name, value in self.to_json_params().items():
            short_name = name.partition("__")[2]
            has_collision = short_name in flat or short_name in _RESERVED_COLUMNS
            flat[name if has_collision else short_name] = value
        flat |= {"growth": self.growth} if self.growth else {}
        return flat | ({"capacity": self.capacity} if self.capacity > 1 else {})
