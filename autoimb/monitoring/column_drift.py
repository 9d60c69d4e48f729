"""Covariate drift: compares each column's histogram in new rows with its training profile."""

from collections.abc import Container
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from autoimb.inference.entities.id_formats import ID_SAMPLE_ROWS, sample_id_formats
from autoimb.metrics.g_test import compute_g_test_p_values
from autoimb.options import DEFAULT_THRESHOLDS, DriftThresholds
from autoimb.runtime.arrays import Array, find_indices
from autoimb.runtime.card import ColumnProfile
from autoimb.runtime.features.matrix import FeatureMatrix
from autoimb.runtime.formatting import format_number
from autoimb.runtime.parsing.cells import Cells
from autoimb.runtime.parsing.columns import CategoricalColumn, Column, NumericColumn, TextColumn
from autoimb.runtime.schema import Schema

if TYPE_CHECKING:  # It imports scipy.stats, which would slow the start of `predict`.
    from autoimb.dataset.dataset import Dataset

# A column has drifted if its shift is both large and statistically significant.
_ALPHA = 0.01  # The family-wise error rate over all columns, by Bonferroni's correction.
MIN_ROWS = 20  # Fewer new rows cannot estimate a distribution.
_MAX_PROFILE_ROWS = 50_000  # Caps the rows from which the training profile is computed.
_MAX_AGGREGATE_PROFILES = 10  # A stale or truncated table changes most of its features at once.
_LONG_TERM_STATISTICS = "trend", "count_share", "sum_share"  # They involve a longer window too.
_FORMAT_1_EFFECTIVE_SIZE = 1000  # Assumed for a profile that does not store its sample size.
_QUANTILES = np.r_[0.01, np.arange(1, 10) / 10, 0.99]  # The bin edges of a numeric column.
_MIN_LEVEL_SHARE = 0.02  # Rarer levels share one bin.
_PSI_FLOOR = 1e-4  # The customary minimum share, so that an empty bin has a finite logarithm.
_OUT_OF_RANGE_SHARE = 0.5  # With more rows beyond the training range, the unit may have changed.
_UNKNOWN_TEXT_QUANTILE = 0.05  # A text is unknown below this quantile of the known n-gram ratio.
_MIN_DOCUMENT_FREQUENCY = 3  # So that a training text's own n-grams do not count as known.
_MISSING_BIN, _UNKNOWN_BIN, _FIRST_VALUE_BIN = range(3)


def build_profiles(
    data: Dataset, effective_size: int, time_dependent: Container[str]
) -> dict[str, ColumnProfile]:
    """Times and ids are expected to change, so their values are not binned."""
    schema, rows = data.schema, data.features
    sample = rows[:: len(rows) // _MAX_PROFILE_ROWS + 1]
    size = min(effective_size, len(sample))
    id_size = min(size, ID_SAMPLE_ROWS)
    profiles = {
        name: ColumnProfile(edges=[], shares=shares, cases=id_size, is_id=True, id_formats=formats)
        for name, (formats, shares) in data.id_formats.items()
    }
    for column, block in schema.column_blocks:
        if column.name in profiles:
            continue
        values, is_time = sample.matrix[:, block.start], column.name == data.time_column
        edges = [] if is_time else _compute_bin_edges(column, values).tolist()
        profile = ColumnProfile(edges=edges, shares=[], cases=size, is_id=False)
        profile["follows_time"] = column.name in time_dependent
        if isinstance(column, TextColumn):
            ratios = _compute_known_ratios(schema, sample, column.name, _MIN_DOCUMENT_FREQUENCY)
            profile["min_known_ratio"] = float(np.nanquantile(ratios, _UNKNOWN_TEXT_QUANTILE))
            values = np.where(ratios < profile["min_known_ratio"], np.inf, values)
        shares = _count_bins(column, values, profile) / len(values)
        if isinstance(column, CategoricalColumn) and not is_time:
            # Good-Turing estimate: unknown levels will be as frequent as those that occurred once.
            counts = np.bincount(rows.matrix[:, block.start].astype(int))[column.unknown_code + 1 :]
            unknown_share = min((counts == 1).sum() / len(rows), shares[-1])
            shares[[_UNKNOWN_BIN, -1]] += unknown_share, -unknown_share
        profiles[column.name] = profile | {"shares": shares.tolist()}
    return profiles


def build_aggregate_profiles(
    data: Dataset, effective_size: int, importance: dict[str, float]
) -> dict[str, ColumnProfile]:
    """For the leading related features over short windows; the others change as a table grows.

    Only the latest rows are used, since the windows of the first may precede the table's start.
    """
    related, profiles = data.schema.related, {}
    bounded = {
        feature.name
        for aggregation in (related.aggregations if related else [])
        for feature in aggregation.features
        if (feature.window < max(1, len(aggregation.windows) - 2) or feature.statistic == "last")
        and feature.statistic not in _LONG_TERM_STATISTICS
    }
    names = [name for name in importance if name in bounded and name not in data.drift_features]
    times = np.zeros(len(data.matrix)) if data.times is None else data.times
    for name in names[:_MAX_AGGREGATE_PROFILES]:
        column, values = NumericColumn(name), data.get_values(name)[times >= np.median(times)]
        values = values[:: len(values) // _MAX_PROFILE_ROWS + 1]
        edges, size = _compute_bin_edges(column, values).tolist(), min(effective_size, len(values))
        profile = ColumnProfile(edges=edges, shares=[], cases=size, is_id=False)
        profile["shares"] = (_count_bins(column, values, profile) / len(values)).tolist()
        profiles[name] = profile
    return profiles


def _compute_known_ratios(schema: Schema, rows: FeatureMatrix, name: str, min_df: int = 0) -> Array:
    """Each text's in-vocabulary word n-grams per character; NaN for an empty text."""
    counts = rows.get_ngram_counts(schema.blocks[name].text_key_index)[0]
    lengths = rows.matrix[:, schema.feature_names.index(f"{name}: character count")]
    return counts @ (counts.getnnz(axis=0) >= min_df).astype(float) / lengths


def _compute_bin_edges(column: Column, values: Array) -> Array:
    """The codes of a categorical column's frequent levels, or else the bins' upper bounds."""
    if isinstance(column, CategoricalColumn):
        codes = np.flatnonzero(np.bincount(values.astype(int)) >= _MIN_LEVEL_SHARE * len(values))
        return np.setdiff1d(codes, [column.unknown_code, column.levels.get("", -1)])
    if column.role == "date":
        return np.empty(0)
    present = values[~np.isnan(values)]
    if len(distinct := np.unique(present)) <= len(_QUANTILES):
        return distinct
    return np.unique(np.quantile(present, _QUANTILES, method="lower"))


def _count_bins(column: Column, values: Array, profile: ColumnProfile) -> Array:
    """Infinity, which parsing never yields, marks a value as unknown."""
    edges = np.array(profile["edges"])
    if not isinstance(column, CategoricalColumn):
        # Sorting is several times as fast as looking up each value's bin.
        bounds = [*edges, np.finfo(float).max, np.inf]
        *ends, known, present = np.searchsorted(np.sort(values), bounds, side="right")
        return np.r_[len(values) - present, present - known, np.diff([*ends, known], prepend=0)]
    counts = np.bincount(values.astype(int), minlength=1)
    codes = np.arange(len(counts))
    bins = _FIRST_VALUE_BIN + find_indices(edges, codes) % (len(edges) + 1)
    bins[(codes == column.unknown_code) & (not profile.get("is_id"))] = _UNKNOWN_BIN
    bins[codes == column.levels.get("", -1)] = _MISSING_BIN
    return np.bincount(bins, counts, _FIRST_VALUE_BIN + len(edges) + 1)


def compute_psi(shares: Array, reference: Array) -> float:
    """The population stability index of `shares` against `reference`."""
    shares, reference = shares.clip(_PSI_FLOOR), reference.clip(_PSI_FLOOR)
    return float((shares - reference) @ np.log(shares / reference))


@dataclass(frozen=True)
class ColumnDrift:
    psi: float
    p_value: float
    has_drifted: bool
    description: str  # Describes the largest change in share.


class DriftMonitor:
    """Accumulates bin counts. `design_effect` is the number of rows per independent observation."""

    def __init__(
        self, schema: Schema, profiles: dict[str, ColumnProfile], design_effect: float = 1
    ) -> None:
        self.schema, self.profiles, self.design_effect = schema, profiles, design_effect
        self.columns_by_name = {
            name: b.column or NumericColumn(name) for name, b in schema.blocks.items()
        }
        self.bin_counts: dict[str, Array] = {}

    def add_batch(self, rows: FeatureMatrix, cells_by_name: dict[str, Cells]) -> None:
        blocks = self.schema.blocks
        for name, profile in self.profiles.items():
            if "id_formats" in profile:
                formats = sample_id_formats(cells_by_name[name])
                is_known = pd.Index(formats).isin(profile["id_formats"])
                conditions = [formats == "", is_known]
                bins = np.select(conditions, [_MISSING_BIN, _FIRST_VALUE_BIN], _UNKNOWN_BIN)
                counts = np.bincount(bins, minlength=_FIRST_VALUE_BIN + 1) * len(rows) / len(bins)
            else:
                values = rows.matrix[:, blocks[name].start]
                if min_ratio := profile.get("min_known_ratio"):
                    ratios = _compute_known_ratios(self.schema, rows, name)
                    values = np.where(ratios < min_ratio, np.inf, values)
                counts = _count_bins(self.columns_by_name[name], values, profile)
            self.bin_counts[name] = self.bin_counts.get(name, 0) + counts

    def compute_drift(
        self, thresholds: DriftThresholds = DEFAULT_THRESHOLDS
    ) -> dict[str, ColumnDrift]:
        return {
            name: self._compute_column_drift(name, thresholds.max_psi) for name in self.bin_counts
        }

    def _compute_column_drift(self, name: str, max_psi: float) -> ColumnDrift:
        profile, column = self.profiles[name], self.columns_by_name.get(name)
        row_count = self.bin_counts[name].sum()
        shares, reference = self.bin_counts[name] / row_count, np.array(profile["shares"])
        # Fewer unknown cells than expected are no drift, since the training rows have none.
        excess = max(0.0, reference[_UNKNOWN_BIN] - shares[_UNKNOWN_BIN])
        reference[_UNKNOWN_BIN] -= excess
        if isinstance(column, TextColumn):
            reference[_FIRST_VALUE_BIN:] *= 1 + excess / (reference[_FIRST_VALUE_BIN:].sum() or 1)
        else:  # The Good-Turing estimate took this share from the infrequent levels.
            reference[-1] += excess
        psi, size = compute_psi(shares, reference), row_count / self.design_effect
        reference_size = profile.get("cases", _FORMAT_1_EFFECTIVE_SIZE)
        p_value = float(compute_g_test_p_values(shares * size, reference * reference_size))
        is_significant = row_count >= MIN_ROWS and p_value < _ALPHA / len(self.bin_counts)
        description = _describe_shift(column, profile, shares, reference)
        return ColumnDrift(psi, p_value, bool(is_significant and psi >= max_psi), description)


def _describe_shift(
    column: Column | None, profile: ColumnProfile, shares: Array, reference: Array
) -> str:
    """Names the group of bins whose share has risen most, which describes the new values."""
    groups, edges, changes = {"are empty": [_MISSING_BIN]}, profile["edges"], shares - reference
    if "id_formats" in profile:
        groups |= {"are ids of a new format": [_UNKNOWN_BIN], "are filled": [_FIRST_VALUE_BIN]}
    elif isinstance(column, CategoricalColumn):
        phrases = {code: f"are {level!r}" for level, code in column.levels.items()}
        groups["hold levels that the model does not know"] = [_UNKNOWN_BIN]
        # Hashed levels share one phrase, which ascending order assigns to the largest rise.
        for index in np.argsort(changes[_FIRST_VALUE_BIN:-1], kind="stable"):
            groups[phrases.get(int(edges[index]), "hold one level")] = [_FIRST_VALUE_BIN + index]
        groups["hold the rarer levels" if edges else "are filled"] = [-1]
    else:
        bins, verb, unit = list(range(_FIRST_VALUE_BIN, len(shares))), "are", ""
        if isinstance(column, TextColumn):
            verb, unit = "have", " words"
            groups["have few words that the model knows"] = [_UNKNOWN_BIN]
        for index, edge in enumerate(edges, 1):
            groups[f"{verb} at most {format_number(edge)}{unit}"] = bins[:index]
            groups[f"{verb} over {format_number(edge)}{unit}"] = bins[index:]
        groups["are filled"] = bins
    phrase, bins = max(groups.items(), key=lambda group: changes[group[1]].sum())
    share, training_share = shares[bins].sum(), reference[bins].sum()
    description = f"{share:.0%} of its cells {phrase}, against {training_share:.0%} in training"
    is_number = isinstance(column, NumericColumn) and "id_formats" not in profile
    is_out_of_range = share > _OUT_OF_RANGE_SHARE and training_share <= 2 * _QUANTILES[0]
    if is_number and is_out_of_range and bins != [_MISSING_BIN]:
        return f"{description}; check the units"
    return description
