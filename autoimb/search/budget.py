"""Allocation of the time budget: sample size, fold count, timeouts and early stopping."""

from dataclasses import dataclass

import numpy as np

from autoimb.dataset.blocks import FeatureBlocks
from autoimb.dataset.dataset import Dataset
from autoimb.inference.target.parsing import Target
from autoimb.options import DEFAULT_FOLDS, Options
from autoimb.runtime.features.matrix import FeatureMatrix
from autoimb.trials.context import CVContext
from autoimb.trials.trial import Trial
from autoimb.validation.folds import Folds, make_folds

_CELLS_PER_SECOND = 60_000  # Subsample size per second of budget, so a boosting trial takes 15%.
_SMALL_TABLE_ROWS = 1000  # Up to this size, cross-validation is repeated to reduce its variance.
# Three folds take half the time of five, and on a large table a model fitted on two thirds of the
# rows is nearly as accurate as the refit.
_LARGE_TABLE_FOLDS, _LARGE_TABLE_ROWS, _MIN_RARE_ROWS = 3, 10_000, 200
# A row's cost, in features. Below 10 the overhead dominates; above 300 most trials use a subset.
_FEATURE_COST_BOUNDS = 10, 300
_NGRAMS_PER_FEATURE = 6  # The n-grams in a linear model that cost as much as one boosted feature.
# Beyond this multiple of the rare rows, more majority rows barely improve a search.
_SAMPLE_ROWS_PER_RARE_ROW, _MIN_SAMPLE_CAP = 10, 40_000
_SAMPLE_ROWS_BOUNDS = 6000, 150_000  # The subsample's size limits, whatever the time budget.
_MIN_TABLE_TO_SAMPLE_RATIO = 1.3  # Below this, sampling saves too little time.
# Configurations are screened first if the budget would allow under about 50 full trials.
_MIN_SCREENED_ROWS, _SCREENED_CELLS_PER_SECOND = 5000, 2000
# A screening trial's training rows are this factor times sqrt(seconds / features), since a fit on
# few rows is mostly overhead. They are at most this share of the search's rows.
_SCREENING_ROW_FACTOR, _SCREENING_ROW_SHARE = 4000, 0.35
_SCREENING_ROWS_BOUNDS = 2500, 20_000
# A trial's timeout is a base, plus its cells at a pessimistic rate. Each row adds an overhead.
_BASE_TIMEOUT_SECONDS, _TIMEOUT_CELLS_PER_SECOND, _OVERHEAD_CELLS_PER_ROW = 45, 20_000, 20
# Early stopping: the recent trials must lower the earlier trials' best loss by this fraction.
_MIN_RELATIVE_GAIN, _MIN_RECENT_TRIALS, _MIN_EARLIER_TRIALS = 0.01, 60, 20
# Coefficients of a linear estimate of the time of the steps after the search.
_BASE_SECONDS_WITH_REPORT, _BASE_SECONDS_WITHOUT_REPORT = 1.6, 0.5
_SECONDS_PER_SCORE, _SECONDS_PER_FEATURE, _SECONDS_PER_TEST_ROW = 1.5e-5, 2e-4, 6e-5


@dataclass(frozen=True)
class SearchPlan:
    """Fixed when a run starts and reused on resume, so that all trials are comparable."""

    sample: int | None  # The number of rows to search on; None for all.
    repeats: int
    folds: int  # The default for `Options.folds`.
    screening_rows: int | None = (
        None  # The training rows of a screening trial; None for no screening.
    )

    def make_folds(self, data: Dataset, options: Options) -> Folds:
        return make_folds(data, options.folds, options.seed, self.repeats, self.sample, self.folds)


def plan_search(data: Dataset, seconds: float | None) -> SearchPlan:
    rows = len(data.features)
    repeats = 2 if rows <= _SMALL_TABLE_ROWS else 1
    if seconds is None:
        return SearchPlan(None, repeats, DEFAULT_FOLDS)
    cells_per_row = _estimate_feature_cost(data.features, data.blocks) * _count_outputs(data.target)
    affordable_rows = _CELLS_PER_SECOND * seconds / cells_per_row
    useful_rows = max(_MIN_SAMPLE_CAP, _SAMPLE_ROWS_PER_RARE_ROW * data.target.rare_row_count)
    sample = int(np.clip(min(affordable_rows, useful_rows), *_SAMPLE_ROWS_BOUNDS))
    minority_rows = rows - np.bincount(data.target.strata).max()
    is_large = rows >= _LARGE_TABLE_ROWS and minority_rows >= _MIN_RARE_ROWS
    folds = _LARGE_TABLE_FOLDS if is_large and data.timing is None else DEFAULT_FOLDS
    is_sampled = rows > _MIN_TABLE_TO_SAMPLE_RATIO * sample
    screening_rows = _choose_screening_rows(sample if is_sampled else rows, cells_per_row, seconds)
    return SearchPlan(sample if is_sampled else None, repeats, folds, screening_rows)


def _choose_screening_rows(rows: int, cells_per_row: float, seconds: float) -> int | None:
    if rows < _MIN_SCREENED_ROWS or rows * cells_per_row <= _SCREENED_CELLS_PER_SECOND * seconds:
        return None
    affordable_rows = _SCREENING_ROW_FACTOR * np.sqrt(seconds / cells_per_row)
    return int(np.clip(min(affordable_rows, _SCREENING_ROW_SHARE * rows), *_SCREENING_ROWS_BOUNDS))


def _count_outputs(target: Target) -> int:
    return max(1, len(target.class_names) - 1)


def _estimate_feature_cost(rows: FeatureMatrix, blocks: FeatureBlocks) -> float:
    dense = rows.matrix.shape[1]
    ngrams = (rows.cells_per_row - dense) / _NGRAMS_PER_FEATURE
    return float(np.clip(dense - blocks.unselected_count + ngrams, *_FEATURE_COST_BOUNDS))


def compute_trial_timeout(context: CVContext) -> float:
    """Seconds after which a trial is assumed to hang: many times what the slowest model needs."""
    rows = sum(len(split.train) for split in context.folds.splits)
    cells = rows * _estimate_feature_cost(context.rows, context.blocks)
    work = (cells + _OVERHEAD_CELLS_PER_ROW * rows) * _count_outputs(context.target)
    return _BASE_TIMEOUT_SECONDS + work / _TIMEOUT_CELLS_PER_SECOND


def has_converged(trials: list[Trial], resumed_at: int) -> bool:
    """Whether the second half of a long search gained less than `_MIN_RELATIVE_GAIN`."""
    recent = max(_MIN_RECENT_TRIALS, len(trials) // 2)
    if len(trials) < max(recent + _MIN_EARLIER_TRIALS, resumed_at + _MIN_RECENT_TRIALS):
        return False
    losses = [trial.loss if trial.state == "complete" else np.inf for trial in trials]
    return min(losses[-recent:]) >= (1 - _MIN_RELATIVE_GAIN) * min(losses[:-recent])


def estimate_finalize_seconds(context: CVContext, with_report: bool, test_rows: int) -> float:
    """The approximate time of ensemble selection, the bootstrap estimate and the export."""
    scores = len(context.folds.oof_rows) * _count_outputs(context.target)
    base = _BASE_SECONDS_WITH_REPORT if with_report else _BASE_SECONDS_WITHOUT_REPORT
    seconds = base + _SECONDS_PER_SCORE * scores + _SECONDS_PER_TEST_ROW * test_rows
    return seconds + _SECONDS_PER_FEATURE * context.rows.matrix.shape[1]
