"""95% confidence intervals that respect a metric's range."""

import numpy as np

from autoimb.metrics.registry import get_metric
from autoimb.runtime.arrays import Array
from autoimb.runtime.card import IntervalEstimate

Z_95 = 1.96  # The normal quantile for 95%.


def compute_wilson_bound(share: Array | float, count: Array | float, z: float) -> Array:
    """The Wilson upper bound of `share` in `count` observations; the lower bound if `z` < 0."""
    count = np.maximum(count, 1e-9)
    spread = np.sqrt(np.maximum(share * (1 - share), 0) / count + (z / count) ** 2 / 4)
    return (share + z**2 / (2 * count) + z * spread) / (1 + z**2 / count)


def compute_interval(
    metric: str, value: float, error: float, effective_size: float
) -> IntervalEstimate:
    """A normal interval from the bootstrap standard error `error`.

    Few rare rows underestimate it, so a metric bounded by 1 gets at least the Wilson interval.
    """
    minimum, maximum = get_metric(metric).bounds
    low, high = value - Z_95 * error, value + Z_95 * error
    value = float(np.clip(value, minimum, maximum))
    if maximum == 1:
        low = min(low, float(compute_wilson_bound(max(value, 0), effective_size, -Z_95)))
        high = max(high, float(compute_wilson_bound(max(value, 0), effective_size, Z_95)))
    low, high = min(max(low, minimum), value), max(min(high, maximum), value)
    return {"value": value, "low": low, "high": high}


def apply_expected_change(metric: str, score: IntervalEstimate, change: float) -> IntervalEstimate:
    """Extends one bound by `change`, and also shifts the value if `change` worsens the metric."""
    definition, end = get_metric(metric), "high" if change > 0 else "low"
    is_worse = definition.greater_is_better is not None and definition.apply_sign(change) < 0
    keys = [end, "value"] if is_worse else [end]
    return score | {key: float(np.clip(score[key] + change, *definition.bounds)) for key in keys}


def expand_interval(metric: str, score: IntervalEstimate, margin: float) -> IntervalEstimate:
    """Adds the `margin` of an independent source of error, in quadrature."""
    value = score["value"]
    minimum, maximum = get_metric(metric).bounds
    below, above = (float(np.hypot(score[end] - value, margin)) for end in ("low", "high"))
    return {"value": value, "low": max(minimum, value - below), "high": min(maximum, value + above)}
