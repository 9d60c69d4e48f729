"""Infers the task of a numeric target, and finds its sentinel values and outliers."""

import re

import numpy as np

from autoimb.diagnostics import Diagnostic
from autoimb.inference import name_hints
from autoimb.limits import MAX_CLASSES, MIN_CLASS_ROWS
from autoimb.runtime.arrays import Array

_TYPICAL_MAX_CLASSES = 10  # Up to this many integers are usually class codes.
_MAX_INTEGER_CLASSES = 30  # More integers mean regression, unless the name implies classes.
# Nines, one repeated digit, the limits of integer types, or -1.
_SENTINEL_PATTERN = re.compile(
    r"-?(9+[789](\.9+)?|(\d)\3{4,}|3276[78]|65535|214748364[78]|4294967295)|-[19]"
)
# A sentinel's minimum distance from the other values, in units of their range.
_MIN_SENTINEL_GAP, _MIN_REPEATED_SENTINEL_GAP = 3, 0.3
_MAX_FRACTIONAL_CLASSES = 5  # More values than this, some with fractions, mean regression.
_UNIMODAL_SHARE = 0.9  # Share of the histogram's steps that must fit a single peak.
_PEAK_TO_TAIL_RATIO = 10  # A tail is thin if the peak count is over this many times its own.
_RARE_LEVEL_ROWS = 5  # A value with about this few rows is unlikely to be a class.
_RARE_LEVEL_DIVISOR = 500  # So is a largest value that holds at most one row in this many.
_MAX_FEW_CLASSES = 3  # The values 0, 1, 2 are class codes even if their counts decrease.
_MAX_ZERO_INFLATED_CODES = 4  # A mostly-zero target needs more values than this to be amounts.
_MIN_TOP_AMOUNT = 50  # That target's maximum must reach this, which class codes seldom do.
_EXTREME_VALUE_COUNT = 3  # Distinct values at each end that may be sentinels.
_MIN_OTHER_VALUES = 5  # The distinct other values that a large sentinel requires.
_LARGE_SENTINEL = 100  # Above this magnitude, a run of nines is less likely to be real.
_MIN_REPEATS = 3  # A sentinel in this many rows counts as repeated.
_NEGATIVE_SENTINEL = -90  # A value below this, such as -99, is a sentinel if no other is negative.
_MAX_OUTLIER_SHARE = 0.01  # A dominant outlier occurs in under this share of the rows.
_MAX_OTHER_VARIANCE_SHARE = 0.1  # The other rows hold under this share of the squared deviations.


def detect_regression(name: str, values: Array) -> tuple[bool, Diagnostic]:
    """Whether the task is regression, and the reason."""
    levels, counts = np.unique(values, return_counts=True)
    if (size := len(levels)) <= 2:
        return False, Diagnostic("binary_values", "it has no more than two values")
    if (levels % 1).any():
        reason = Diagnostic("fractional_values", t"it has {size:,} values, with fractions")
        return bool(size > _MAX_FRACTIONAL_CLASSES or counts.min() < MIN_CLASS_ROWS), reason
    prefix, tokens = t"it has {size:,} integer values", set(name_hints.tokenize_name(name))
    # The histogram of a measurement is unimodal, whereas class sizes are in no order.
    noise = 2 * np.sqrt(counts[1:] + counts[:-1])  # Two Poisson standard deviations of a step.
    steps = np.diff(counts) * np.where(np.arange(size - 1) < counts.argmax(), 1, -1)
    is_unimodal = bool(np.mean(steps > -noise) > _UNIMODAL_SHARE)
    has_thin_tails = max(counts[0], counts[-1]) < counts.max() / _PEAK_TO_TAIL_RATIO
    is_bell_shaped = is_unimodal and has_thin_tails and size > _TYPICAL_MAX_CLASSES
    if is_bell_shaped or np.median(counts) < MIN_CLASS_ROWS or size > MAX_CLASSES:
        return True, Diagnostic("measurement_values", t"{prefix}, distributed like measurements")
    if tokens & name_hints.CLASS_TOKENS:
        return False, Diagnostic("class_name", t"{prefix}, and its name implies classes")
    if tokens & name_hints.QUANTITY_TOKENS and tokens != {"num"}:
        return True, Diagnostic("quantity_name", t"{prefix}, and its name implies a quantity")
    if size > _MAX_INTEGER_CLASSES or _is_count_like(levels, counts, is_unimodal):
        return True, Diagnostic("count_values", t"{prefix}, distributed like counts or amounts")
    return False, Diagnostic("class_code_values", t"{prefix}, distributed like class codes")


def _is_count_like(levels: Array, counts: Array, is_unimodal: bool) -> bool:
    """Whether the histogram is zero-inflated, has a thin upper tail, or is top-coded."""
    is_mostly_zero = levels[0] == 0 and counts[0] > counts.sum() / 2
    if is_mostly_zero and len(levels) > _MAX_ZERO_INFLATED_CODES and levels[-1] >= _MIN_TOP_AMOUNT:
        return True
    max_tail_count = max(_RARE_LEVEL_ROWS, counts.sum() / _RARE_LEVEL_DIVISOR)
    has_thin_tail = is_unimodal and counts[-1] <= max_tail_count
    is_consecutive = np.median(np.diff(levels)) == 1
    if len(levels) <= _TYPICAL_MAX_CLASSES:
        starts_at_zero = is_consecutive and levels[0] == 0
        return bool(has_thin_tail and starts_at_zero and len(levels) > _MAX_FEW_CLASSES)
    is_top_coded = is_unimodal and counts[-2] < counts.max() / _PEAK_TO_TAIL_RATIO  # "20 or more"
    is_unlike_codes = is_top_coded or counts.min() < _RARE_LEVEL_ROWS or levels[0] > 1
    return bool(has_thin_tail or (is_consecutive and is_unlike_codes))


def find_sentinels(values: Array) -> list[float]:
    """Placeholders for missing, such as 999999 or -999, that lie far from all other values."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    ends = np.union1d(levels[:_EXTREME_VALUE_COUNT], levels[-_EXTREME_VALUE_COUNT:])
    candidates = [value for value in ends.tolist() if _SENTINEL_PATTERN.fullmatch(f"{value:.15g}")]
    others = levels[~np.isin(levels, candidates)]

    def is_sentinel(value: float) -> bool:
        is_large = abs(value) > _LARGE_SENTINEL  # In a short list of prices, 99 is a price.
        if len(others) < (_MIN_OTHER_VALUES if is_large else _TYPICAL_MAX_CLASSES):
            return False
        recurs = counts[levels == value][0] >= _MIN_REPEATS and len(others) > _MAX_INTEGER_CLASSES
        gap = max(others[0] - value, value - others[-1]) / np.ptp(others)
        min_gap = _MIN_REPEATED_SENTINEL_GAP if recurs else _MIN_SENTINEL_GAP
        return gap > min_gap or value < _NEGATIVE_SENTINEL < 0 <= others[0]

    return list(filter(is_sentinel, candidates))


def find_dominant_outlier(values: Array) -> float | None:
    """A rare value that alone accounts for nearly all of the variance."""
    squares = np.square(values - np.median(values))
    is_farthest = values == (farthest := values[squares.argmax()])
    dominates = 0 < squares[~is_farthest].sum() < _MAX_OTHER_VARIANCE_SHARE * squares.sum()
    return float(farthest) if dominates and is_farthest.mean() < _MAX_OUTLIER_SHARE else None
