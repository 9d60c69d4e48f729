"""Fits the quantization of a number that windows aggregate."""

import numpy as np

from autoimb.runtime.arrays import Array
from autoimb.runtime.temporal.windows import FixedPointScaler

_MAX_ROWS = 100_000  # Caps the rows on which a scale is fitted.
_CLIP_FACTOR = 1e4  # In a sum, numbers are clipped at about this multiple of their 99th percentile.
# The quantile of the magnitudes up to which the arcsinh transform is linear. Amounts are thus
# aggregated on a log scale, and signed numbers on a linear one.
_LINEAR_QUANTILE, _SIGNED_LINEAR_QUANTILE = 0.05, 0.9


def fit_scales(numbers: Array) -> FixedPointScaler:
    """`numbers` has the shape (columns, events)."""
    return FixedPointScaler.from_parameters(list(map(fit_scale_parameters, numbers)))


def fit_scale_parameters(values: Array) -> tuple[float, ...]:
    """The fields of `FixedPointScaler` for one number."""
    values = values[:: len(values) // _MAX_ROWS + 1].astype(float)
    known = values[~np.isnan(values)]
    magnitudes = np.abs(known[known != 0]) if known.any() else np.ones(1)
    is_signed = np.count_nonzero(known < 0) > _LINEAR_QUANTILE * len(known)
    quantile = _SIGNED_LINEAR_QUANTILE if is_signed else _LINEAR_QUANTILE
    linear_range, high = np.quantile(magnitudes, [quantile, 0.99])
    limit = 2 ** np.ceil(np.log2(_CLIP_FACTOR * high))  # A power of 2 keeps integers exact.
    logs = np.arcsinh(known.clip(-limit, limit) / linear_range) if len(known) else np.zeros(1)
    return float(limit), float(linear_range), float(logs.mean()), float(logs.std() or 1)
