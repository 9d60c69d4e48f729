"""Target leakage tests: certain leaks, and columns predictive enough to be suspect."""

from bisect import bisect_right
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from autoimb.diagnostics import Text
from autoimb.inference.target.parsing import Target
from autoimb.metrics.classification import compute_safe_ratio
from autoimb.runtime.arrays import Array
from autoimb.runtime.parsing.columns import CategoricalColumn, Column, TextColumn
from autoimb.runtime.parsing.ngrams import NgramCounts
from autoimb.utils.sampling import undersample_majority_strata

_MIN_RECODING_SCORE = 0.995  # The F1 from which a column is the target recoded, apart from typos.
_MIN_FILLED_SHARE = 0.9  # A missingness leak is non-missing in this share of one class's rows.
_WARNING_F1 = 0.97  # A column is suspect if it alone gives every class this F1.
_WARNING_RANK_CORRELATION = 0.99  # The same for regression, by Spearman correlation.
_MIN_MODE_SHARE = 0.2  # A numeric target whose mode has this share is also tested as binary.
_GAP_FACTOR = 3  # A step between sorted target values is a gap at this multiple of any nearby step.
_MIN_ROWS = 20  # In fewer rows, a column can match the target by chance.
_MAX_SAMPLE_ROWS = 30_000  # Caps the subsample, since every column is tested.
_MIN_ROWS_PER_LEVEL = 3  # On average. With fewer, the levels would memorize the target.
_MAX_FLAG_LEVELS = 3  # In regression, only a column with this few levels can recode the mode.
_MIN_BINNED_CLASS_ROWS = 8  # A smaller class could fall into one bin by chance.
_QUANTILE_BINS = 16  # For the F1 of a numeric column.
_ROWS_PER_OUTLIER = 100  # One row in this many is trimmed from each end of a class's range.
_PARTIAL_PURITY = 0.99  # Partial leak: the share of a level's rows that are of one class.
_PARTIAL_MIN_ROWS = 10  # Partial leak: the minimum count of such rows.
_PARTIAL_MIN_RECALL = 0.05  # Partial leak: their minimum share of the class.
_PARTIAL_MIN_WORD_RECALL = 0.5  # The same for a word; higher, as some are class-specific.
_PARTIAL_P_VALUE = 1e-9  # Partial leak: strict, since every level of every column is tested.
_TOP_NGRAM_COUNT = 5  # N-grams of a text column that are tested.
_MAX_NON_MODE_SHARE = 0.7  # With a greater share of other values, the mode does not dominate.
_MIN_KNOWN_SHARE = 0.5  # Ranks are compared only if this share of a column is not missing.
_ROWS_PER_INVERSION = 50  # A monotone column may have one in this many non-mode rows out of order.


class Leak(NamedTuple):
    code: str
    evidence: Text  # The predicate of a sentence whose subject is the tested feature.
    is_certain: bool = False  # If not, the column is kept and gets a warning.


_RECODING_LEAK = Leak("recoding_leak", "recodes the target", is_certain=True)
_MISSINGNESS_LEAK = Leak("missingness_leak", "is filled in for one outcome only", is_certain=True)


class LeakDetector:
    """Tests one column at a time against the target, on a subsample that keeps the rare rows."""

    def __init__(self, target: Target) -> None:
        rng = np.random.default_rng(0)
        self.rows, self.weights = undersample_majority_strata(target.strata, _MAX_SAMPLE_ROWS, rng)
        self.target = target.select_rows(self.rows)
        if self.target.sampling_weights is not None:
            self.weights = self.weights * self.target.sampling_weights
        self.strata = self.target.strata
        # In few rows, an ordinary column can order the target by chance.
        self.has_enough_rows = len(self.rows) >= 2 * _MIN_ROWS
        self.ranks: Array | None = None
        self.outcomes: Array | None = self.strata  # For regression: whether a row has the mode.
        if not target.labels:
            self.ranks = rankdata(self.target.y)
            is_mode = self.target.y == _compute_mode(self.target.y)
            has_point_mass = np.average(is_mode, weights=self.weights) >= _MIN_MODE_SHARE
            self.outcomes = is_mode.astype(int) if has_point_mass else None
            self.max_inversions = int((1 - _MIN_RECODING_SCORE) * 2 * np.count_nonzero(~is_mode))

    def check_column(
        self, column: Column, features: Array, ngram_counts: NgramCounts | None
    ) -> Leak | None:
        leaks = [self._check_values(features[self.rows, 0], isinstance(column, CategoricalColumn))]
        if ngram_counts and isinstance(column, TextColumn):  # A single word can leak the target.
            words = self._select_top_ngrams(ngram_counts.lookup_counts(features[self.rows, -1])[0])
            leaks += [self._check_values(word, False, _PARTIAL_MIN_WORD_RECALL) for word in words]
        return max(filter(None, leaks), key=lambda leak: leak.is_certain, default=None)

    def check_date_difference(self, days: Array) -> Leak | None:
        """If a date difference determines the class, the target was derived from it."""
        if self.ranks is None and self._compute_binned_f1(days[self.rows]) >= _MIN_RECODING_SCORE:
            return _RECODING_LEAK
        return self._check_values(days[self.rows], False)

    def _select_top_ngrams(self, counts: Any) -> Array:
        """An occurrence vector for each of the n-grams with the greatest chi-squared statistic."""
        if not counts.shape[1]:
            return np.empty((0, 0))
        occurs = counts.sign()
        outcomes = self.strata if self.outcomes is None else self.outcomes
        observed = np.array([occurs[outcomes == k].getnnz(0) for k in range(outcomes.max() + 1)])
        expected = np.outer(np.bincount(outcomes) / len(outcomes), observed.sum(axis=0))
        statistics = compute_safe_ratio(np.square(observed - expected), expected).sum(axis=0)
        return occurs[:, np.argsort(-statistics)[:_TOP_NGRAM_COUNT]].toarray().T

    def _check_values(
        self, values: Array, is_nominal: bool, min_recall: float = _PARTIAL_MIN_RECALL
    ) -> Leak | None:
        if len(values) < _MIN_ROWS:
            return None
        codes = values.astype(int) if is_nominal else _encode_mode_states(values)
        return (
            self._find_certain_leak(values, is_nominal)
            or self._find_rank_leak(values, is_nominal)
            or self._find_class_leak(values, is_nominal, codes)
            or self._find_partial_leak(codes, min_recall)
        )

    def _find_certain_leak(self, values: Array, is_nominal: bool) -> Leak | None:
        if (outcomes := self.outcomes) is None:
            return None
        levels, codes = np.unique(values, return_inverse=True)
        is_code = is_nominal or np.count_nonzero(~np.isnan(levels)) <= outcomes.max() + 1
        # In regression, several levels may imply the mode ("no claim") and still be real causes.
        is_code = is_code and (self.ranks is None or len(levels) <= _MAX_FLAG_LEVELS)
        if is_code and self._compute_min_f1(codes, outcomes) >= _MIN_RECODING_SCORE:
            return _RECODING_LEAK
        # A nearly perfect binary flag may be a real predictor, so only the test above applies.
        if outcomes.max() > 1 or (len(levels) <= 2 and not np.isnan(levels).any()):
            return None
        for is_filled in (~np.isnan(values), _encode_mode_states(values) == 2):
            filled = np.bincount(outcomes[is_filled], self.weights[is_filled], 2)
            class_total = np.bincount(outcomes, self.weights, 2)[filled.argmax()]
            minimum = max(_MIN_RECODING_SCORE * filled.sum(), _MIN_FILLED_SHARE * class_total)
            if filled.max() < minimum:
                continue
            # Being filled in for nearly all of a large class says little about the other class.
            if self._compute_min_f1(is_filled.astype(int), outcomes) >= _MIN_FILLED_SHARE:
                return _MISSINGNESS_LEAK
        return None

    def _find_rank_leak(self, values: Array, is_nominal: bool) -> Leak | None:
        """For regression: finds a column that orders the rows nearly as the target does."""
        if self.ranks is None or not self.has_enough_rows:
            return None
        if not (ranks := _rank_values(values, is_nominal, self.ranks)):
            return None
        is_monotone = _is_monotone(*ranks, self.max_inversions)
        if is_monotone and _has_contiguous_bins(values, self.target.y):
            return _RECODING_LEAK
        rho = np.corrcoef(*ranks)[0, 1]
        evidence = t"alone predicts the target with an absolute Spearman correlation of {rho:.3f}"
        is_suspect = is_monotone or rho >= _WARNING_RANK_CORRELATION
        return Leak("suspected_leak", evidence) if is_suspect else None

    def _find_class_leak(self, values: Array, is_nominal: bool, codes: Array) -> Leak | None:
        """For classification: finds a column whose levels or bins nearly separate the classes."""
        if self.ranks is not None:
            return None
        f1 = self._compute_min_f1(codes, self.strata)
        if f1 < _WARNING_F1 and not is_nominal:
            f1 = self._compute_binned_f1(values)
        evidence = t"alone predicts the target with a minimum per-class F1 of {f1:.3f}"
        return Leak("suspected_leak", evidence) if f1 >= _WARNING_F1 else None

    def _find_partial_leak(self, codes: Array, min_recall: float) -> Leak | None:
        """Finds levels whose rows are all of one minority class, too many of them for chance."""
        table = self._build_contingency_table(codes, self.strata)
        totals = table.sum(axis=0)
        leaks = table >= _PARTIAL_PURITY * table.sum(axis=1, keepdims=True)
        leaks &= table >= np.maximum(_PARTIAL_MIN_ROWS, min_recall * totals)
        leaks &= table * np.log(totals.clip(1e-9) / totals.sum()) < np.log(_PARTIAL_P_VALUE)
        leaks[:, totals.argmax()] = False
        # With over two classes, it is normal for a level to belong to one of the large ones.
        leaks[:, totals > totals.max() / 2] &= len(totals) == 2
        if not leaks.any():
            return None
        row_counts, names = (table * leaks).sum(axis=0), self.target.class_names
        outcome = f"class {names[row_counts.argmax()]!r}" if names else "a rare target value"
        precision = t"a precision of at least {_PARTIAL_PURITY}"
        evidence = t"alone predicts {outcome} in {row_counts.max():,.0f} rows with {precision}"
        return Leak("partial_leak", evidence)

    def _build_contingency_table(self, codes: Array, outcomes: Array) -> Array:
        """The weighted row counts by level and outcome."""
        width = outcomes.max() + 1
        counts = np.bincount(codes * width + outcomes, self.weights, (codes.max() + 1) * width)
        return counts.reshape(-1, width)

    def _compute_min_f1(self, codes: Array, outcomes: Array) -> float:
        """The lowest per-class F1, if each level predicts its majority class."""
        table = self._build_contingency_table(codes, outcomes)
        if np.count_nonzero(table.any(axis=1)) > len(codes) / _MIN_ROWS_PER_LEVEL:
            return 0.0
        majority = table.argmax(axis=1)
        true_positives = np.bincount(majority, table.max(axis=1), table.shape[1])
        predicted = np.bincount(majority, table.sum(axis=1), table.shape[1])
        return float(compute_safe_ratio(2 * true_positives, predicted + table.sum(axis=0)).min())

    def _compute_binned_f1(self, values: Array) -> float:
        """The lowest per-class F1 after binning at quantiles and at each class's extremes."""
        known, min_class_size = ~np.isnan(values), np.bincount(self.strata).min()
        if not (self.has_enough_rows and known.any() and min_class_size >= _MIN_BINNED_CLASS_ROWS):
            return 0.0
        edges = list(np.sort(values[known])[:: known.sum() // _QUANTILE_BINS + 1])
        for stratum in range(self.strata.max() + 1):
            if len(ordered := np.sort(values[known & (self.strata == stratum)])):
                trim_count = len(ordered) // _ROWS_PER_OUTLIER
                edges += [ordered[trim_count], np.nextafter(ordered[-1 - trim_count], np.inf)]
        bins = np.where(known, 1 + np.searchsorted(np.unique(edges), values, side="right"), 0)
        return self._compute_min_f1(bins, self.strata)


def _compute_mode(values: Array) -> float:
    levels, counts = np.unique(values, return_counts=True)
    return levels[counts.argmax()]


def _encode_mode_states(values: Array) -> Array:
    """0 for missing, 1 for the mode and 2 for other values (1 if the mode does not dominate)."""
    known = ~np.isnan(values)
    if not known.any():
        return known.astype(int)
    is_other = known & (values != _compute_mode(values[known]))
    return known + is_other * int(is_other.sum() <= _MAX_NON_MODE_SHARE * known.sum())


def _rank_values(values: Array, is_nominal: bool, ranks: Array) -> tuple[Array, Array] | None:
    """The column's ranks, signed to correlate positively, and the target's ranks."""
    if is_nominal:  # Levels are ordered by their mean target rank.
        codes = values.astype(int)
        counts = np.bincount(codes)
        if np.count_nonzero(counts) > len(codes) / _MIN_ROWS_PER_LEVEL:
            return None
        values = compute_safe_ratio(np.bincount(codes, ranks), counts)[codes]
    known = ~np.isnan(values)
    if known.mean() < _MIN_KNOWN_SHARE or np.ptp(values[known]) == 0 or np.ptp(ranks[known]) == 0:
        return None
    column_ranks, target_ranks = rankdata(values[known]), rankdata(ranks[known])
    return column_ranks * np.copysign(1, np.cov(column_ranks, target_ranks)[0, 1]), target_ranks


def _is_monotone(column_ranks: Array, target_ranks: Array, max_inversions: int) -> bool:
    """Whether three or more values follow the target's order, as its logarithm or its bins do."""
    ordered = column_ranks[np.lexsort((column_ranks, target_ranks))]
    if np.count_nonzero(np.diff(ordered) < 0) > max_inversions:
        return False
    tails: list[float] = []  # The least last value of a non-decreasing subsequence of each length.
    for value in ordered.tolist():
        index = bisect_right(tails, value)
        tails[index : index + 1] = [value]
    # A nearly constant column is trivially in order, so the tolerance scales with its other values.
    non_mode_count = np.count_nonzero(column_ranks != _compute_mode(column_ranks))
    tolerance = min(max_inversions, non_mode_count / _ROWS_PER_INVERSION)
    return bool(len(column_ranks) - len(tails) <= tolerance) and len(set(tails)) >= 3


def _has_contiguous_bins(values: Array, y: Array) -> bool:
    """Bins cut from the target are contiguous, whereas a strong predictor's groups leave gaps."""
    known = ~np.isnan(values)
    levels, first_rows = np.unique(y[known], return_index=True)
    steps, edges = np.diff(levels), np.flatnonzero(np.diff(values[known][first_rows]))
    widest_nearby = np.pad(steps, 3)[edges[:, None] + np.r_[0:3, 4:7]].max(axis=1, initial=0)
    return not len(edges) or bool(np.mean(steps[edges] > _GAP_FACTOR * widest_nearby) <= 0.5)
