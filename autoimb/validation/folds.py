"""Cross-validation splits: stratified, grouped, forward in time, or user-defined."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from autoimb.dataset.dataset import Dataset
from autoimb.diagnostics import Parameter
from autoimb.errors import InputError
from autoimb.inference.columns.numeric_codes import compute_outcome
from autoimb.inference.entities import grouping
from autoimb.metrics.dependence import compute_design_effect
from autoimb.options import DEFAULT_FOLDS
from autoimb.runtime.arrays import Array
from autoimb.temporal.time_axis import TimeAxis
from autoimb.utils.sampling import undersample_majority_strata

_TIME_BLOCK_COUNT = 30  # Blocks of consecutive rows for the bootstrap, with a time column.
# With both groups and time, a period is validated on one of this many partitions of the groups,
# if excluding all its groups from training would lose more than that share of the training rows.
_RECURRING_GROUP_PARTITIONS = 3


@dataclass(frozen=True)
class Split:
    train: Array
    extra_train: Array  # Training rows outside the search's subsample, shuffled; for reruns.
    valid: Array

    def get_train_rows(self, growth: float) -> Array:
        """Return `train` and the fraction `growth` of `extra_train`."""
        return np.append(self.train, self.extra_train[: round(growth * len(self.extra_train))])


@dataclass(frozen=True)
class Folds:
    splits: list[Split]
    n_repeats: int
    refit_split: Split  # Trains on every row and has no validation rows.
    sampling_weights: Array  # Each row's inverse sampling probability; 0 outside the subsample.
    groups: Array  # Each row's group. A group shares a fold, here and in cross-fitting.
    period_starts: Array  # A period is the time range of one forward split's validation rows.
    oof_rows: Array  # The sorted rows with an out-of-fold score. The fields below align with it.
    weights: Array  # The sample weight times the sampling weight, with mean 1.
    clusters: Array  # The bootstrap's resampling unit: a row, a group or a block of time.
    periods: Array | None  # With a time column, the fold that scores the row.
    model_ages: Array | None  # The time from its period's start (the model's fit) to the row.
    entity_row_counts: Array | None  # The training rows of the row's entity in its split.

    @property
    def is_new_entity(self) -> Array | None:
        return None if self.entity_row_counts is None else self.entity_row_counts == 0

    @property
    def split_indices(self) -> Array:
        """For each of `oof_rows`, the last split that scores it."""
        indices = np.zeros(len(self.oof_rows), int)
        for index, split in enumerate(self.splits):
            indices[np.searchsorted(self.oof_rows, split.valid)] = index
        return indices

    @property
    def refit_share(self) -> float:
        """The refit's training rows, as a fraction of those of all splits together."""
        return len(self.refit_split.train) / sum(len(split.train) for split in self.splits)

    @property
    def n_folds(self) -> int:
        return len(self.splits) // self.n_repeats


def make_folds(
    data: Dataset,
    count: int | None,
    seed: int,
    repeats: int = 1,
    sample_size: int | None = None,
    default_count: int = DEFAULT_FOLDS,
) -> Folds:
    """Make stratified folds that respect groups and time, on about `sample_size` rows if given."""
    rng, target, n_rows = np.random.default_rng(seed), data.target, len(data.matrix)
    rows, row_weights = undersample_majority_strata(target.strata, sample_size or n_rows, rng)
    if (source_weights := target.sampling_weights) is not None:  # The table is itself a sample.
        strata, row_weights = target.strata[rows], source_weights[rows]
        row_weights = (
            row_weights * target.count_strata()[strata] / np.bincount(strata, row_weights)[strata]
        )
    sampling_weights = np.bincount(rows, row_weights, n_rows)
    groups = np.arange(n_rows) if data.groups is None else data.groups
    if data.splits is not None:
        masks, repeats = data.splits, 1
    elif data.timing:
        masks, repeats = _make_forward_splits(data, data.timing, count or default_count, rng), 1
    else:
        if data.entity:
            is_held_out = grouping.sample_held_out_mask(data.entity.codes, target, rng)
            groups = pd.factorize(np.where(is_held_out, -1 - data.entity.codes, groups))[0]
        count = _resolve_fold_count(data, groups, count, default_count)
        assignments = [_assign_folds(data, groups, count, rng) for _ in range(repeats)]
        masks = [(fold != k, fold == k) for fold in assignments for k in range(count)]

    def make_split(train: Array, valid: Array) -> Split:
        extra_train = rng.permutation(np.flatnonzero(train & (sampling_weights == 0)))
        return Split(rows[train[rows]], extra_train, rows[valid[rows]])

    splits = [make_split(train, valid) for train, valid in masks]
    splits = [s for s in splits if len(s.valid) and len(np.unique(target.y[s.train])) > 1]
    oof_rows = np.unique(np.concatenate([[], *(s.valid for s in splits)])).astype(int)
    if len(np.unique(target.y[oof_rows])) < 2:
        raise InputError(
            "no_usable_fold",
            t"No fold has more than one value of {target.name!r} in both its training and its "
            t"validation rows. The rare rows are too few, or lie in one group or one period.",
            column=target.name,
        )
    weights = (data.weights * sampling_weights)[oof_rows]
    clusters = (groups if data.clusters is None else data.clusters)[oof_rows]
    starts, periods, ages = np.empty(0), None, None
    if (times := data.times) is not None and data.splits is None:
        starts = np.array([times[split.valid].min() for split in splits])
        periods = np.searchsorted(starts, times[oof_rows], side="right") - 1
        ages = times[oof_rows] - starts[periods]
        clusters = _choose_time_clusters(data, times, oof_rows, weights)
    codes = data.get_values(data.entity.name).astype(int) if data.entity else None
    return Folds(
        splits=splits,
        n_repeats=repeats if len(splits) == len(masks) else 1,
        refit_split=make_split(np.ones(n_rows, bool), np.zeros(n_rows, bool)),
        sampling_weights=sampling_weights,
        groups=groups,
        period_starts=starts,
        oof_rows=oof_rows,
        weights=weights / weights.mean(),
        clusters=np.unique(clusters, return_inverse=True)[1],
        periods=periods,
        model_ages=ages,
        entity_row_counts=None if codes is None else _count_entity_rows(codes, masks)[oof_rows],
    )


def _choose_time_clusters(data: Dataset, times: Array, rows: Array, weights: Array) -> Array:
    """Return blocks of time or entities, whichever has the larger design effect on the target."""
    candidates = [(rankdata(times[rows], "min").astype(int) - 1) * _TIME_BLOCK_COUNT // len(rows)]
    entity_codes = data.groups if data.group_column else data.coarsest_entity_codes
    candidates += [] if entity_codes is None else [entity_codes[rows]]
    outcome = compute_outcome(data.target.select_rows(rows))
    return max(candidates, key=lambda clusters: compute_design_effect(outcome, weights, clusters))


def _count_entity_rows(codes: Array, masks: list[tuple[Array, Array]]) -> Array:
    counts = np.zeros(len(codes), int)
    for train, valid in masks:
        train_counts = np.bincount(codes[train], minlength=codes.max() + 1)
        counts[valid] = np.maximum(counts[valid], train_counts[codes[valid]])
    return counts


def _resolve_fold_count(data: Dataset, groups: Array, requested: int | None, default: int) -> int:
    """Use fewer than `default` folds if a binary target's rare class has too few groups."""
    limit, target = int(groups.max()) + 1, data.target
    unit = "groups" if data.group_column else "distinct rows" if data.duplicates else "rows"
    if target.task == "binary":
        limit, label = min((len(np.unique(groups[target.y == k])), k) for k in (0, 1))
        unit += f" of class {target.class_names[label]!r}"
    if limit < 2:
        message = t"Cross-validation needs at least 2 {unit}, and there is {limit}."
        raise InputError("too_few_rows_for_folds", message, column=target.name)
    if requested and requested > limit:
        message = t"There are {limit} {unit}, too few for {requested} folds."
        hint = t"Use {Parameter('folds', limit)}."
        raise InputError("too_many_folds", message, hint, target.name)
    return requested or min(default, limit)


def _assign_folds(data: Dataset, groups: Array, n_splits: int, rng: np.random.Generator) -> Array:
    """Stratified group k-fold: sort the groups by stratum and size, then assign round-robin."""
    y = data.target.y
    if data.target.labels:  # The rarest class gets the highest stratum.
        row_strata = np.argsort(np.argsort(-np.bincount(y), kind="stable"))[y]
    else:
        row_strata = (rankdata(y, "min").astype(int) - 1) // (2 * n_splits)
    strata, sizes = np.zeros(groups.max() + 1, int), np.bincount(groups)
    np.maximum.at(strata, groups, row_strata)
    shuffled = rng.permutation(len(strata))
    order = shuffled[np.lexsort((sizes[shuffled], strata[shuffled]))]
    return (np.argsort(order) % n_splits)[groups]


def _make_forward_splits(
    data: Dataset, timing: TimeAxis, n_splits: int, rng: np.random.Generator
) -> list[tuple[Array, Array]]:
    """Expanding windows: a period's model is trained on the labels known before the period."""
    times, starts = timing.values, timing.compute_period_starts(n_splits)
    groups = data.groups if data.group_column else None
    if groups is not None:
        partitions = _assign_folds(data, groups, _RECURRING_GROUP_PARTITIONS, rng)
    masks = []
    for index, (start, end) in enumerate(zip(starts, [*starts[1:], np.inf], strict=True)):
        train, valid = times < start - timing.label_delay, (times >= start) & (times < end)
        if groups is not None:
            overlap_count = np.isin(groups[train], groups[valid]).sum()
            if overlap_count > train.sum() / _RECURRING_GROUP_PARTITIONS:
                valid &= partitions == index % _RECURRING_GROUP_PARTITIONS
            train &= ~np.isin(groups, groups[valid])
        masks.append((train, valid))
    return masks
