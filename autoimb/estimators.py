"""`autoimb fit` as scikit-learn estimators."""

import pickle
import shutil
import tempfile
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, estimator_html_repr
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from autoimb import estimator_docs, limits
from autoimb.commands.evaluate import score_model
from autoimb.commands.fit import run_fit
from autoimb.commands.progress import ProgressReporter
from autoimb.commands.refit import Refit
from autoimb.commands.shared.derived_run import has_registration_failed, require_registration
from autoimb.commands.shared.fit_session import FitRequest
from autoimb.dataset.builder import prepare_dataset
from autoimb.errors import InputError
from autoimb.io.table import Table
from autoimb.models.catalog import MODELS
from autoimb.options import Options, SearchBudget, check_model_name
from autoimb.persistence.migrations import load_model_state, migrate_summary
from autoimb.persistence.run_directory import create_run_directory
from autoimb.related.time_detection import NO_TIME
from autoimb.reporting import messages, notebook
from autoimb.runtime.arrays import Array
from autoimb.runtime.model import RelatedTables
from autoimb.runtime.parsing.frames import to_frame
from autoimb.runtime.parsing.names import deduplicate_names
from autoimb.samplers.catalog import CLASSIFICATION_RESAMPLERS, REGRESSION_RESAMPLERS
from autoimb.tracking.settings import resolve_settings
from autoimb.utils.global_settings import NO_AUTOLOGGING, RESTORED_WARNINGS

_BUILT_IN_NAMES = {*MODELS, *CLASSIFICATION_RESAMPLERS, *REGRESSION_RESAMPLERS}
_MAX_FRACTIONAL_CLASSES = 5  # A fractional y with more distinct values is continuous.
ColumnNames = str | Sequence[str]


# The generated `__init__` stores each argument unchanged, as scikit-learn requires.
@dataclass(kw_only=True, eq=False, repr=False)
class _BaseAutoImb(BaseEstimator):
    _task: ClassVar[str]
    metric: Any = None
    time_budget: float | None = None
    trials: int | None = None
    models: Any = ()
    resamplers: Any = ()
    ensemble: bool = True
    folds: Any = None
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    entity: ColumnNames = ()
    label_delay: str | timedelta | float | None = None
    related_key: Mapping[str, str] | None = None
    related_time: Mapping[str, str | None] | None = None
    increasing: ColumnNames = ()
    decreasing: ColumnNames = ()
    drop: ColumnNames = ()
    keep: ColumnNames = ()
    types: Mapping[str, str] | None = None
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = 0
    scheduler: str | None = None
    out: str | Path | None = None
    resume: bool = False
    tracking_uri: str | None = None
    experiment: str | None = None
    register: str | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, related: RelatedTables = None) -> Self:
        """X may hold text, dates and missing values. `group`, `time`, `weight` name its columns.

        `related` has other tables by name, such as {"orders": orders}. Prediction needs them too.
        """
        return self._fit_rows(X, y, sample_weight, related, self.out, None)

    def refit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        related: RelatedTables = None,
        out: str | Path | None = None,
    ) -> Self:
        """Fits the same members on newer rows with no search, and sets the threshold again.

        `out` is a directory for the new run. `summary_["refit"]` has the earlier run's figures.
        """
        frame = self._validate_input(X)
        refit = Refit(self.summary_, self.model_, None)
        return self._fit_rows(frame, y, sample_weight, related, out, refit)

    def _fit_rows(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        related: RelatedTables,
        out: str | Path | None,
        refit: Refit | None,
    ) -> Self:
        start_time = time.monotonic()
        frame = _validate_frame(X)
        params = self.get_params(deep=False)
        # A parameter grid holds NumPy scalars, which are not JSON serializable.
        params |= {
            key: value.item() for key, value in params.items() if isinstance(value, np.generic)
        }
        if y is None:
            raise InputError("missing_y", "fit requires y to be passed, but the target y is None.")
        labels = y if isinstance(y, pd.Series) else pd.Series(column_or_1d(y, warn=True))
        weights = None if sample_weight is None else column_or_1d(sample_weight, dtype=float)
        check_consistent_length(frame, labels, weights)
        self._check_target(labels)
        rows = pd.RangeIndex(1, len(frame) + 1)
        labels = labels.set_axis(rows).rename("y" if labels.name is None else str(labels.name))
        table, related_tables = _make_table(frame), _make_related_tables(related)
        options = self._build_options(params)
        if refit:
            options, labels = refit.pin_options(options), labels.rename(refit.source["target"])
        budget = SearchBudget(*map(params.get, ("time_budget", "trials", "n_jobs", "scheduler")))
        check_model_name(self.register)
        is_tracked = bool(self.tracking_uri or self.experiment or self.register)
        tracking = resolve_settings(self.tracking_uri, self.experiment) if is_tracked else None
        if tracking:
            tracking.check_registered_name(self.register)
        with (
            RESTORED_WARNINGS,
            NO_AUTOLOGGING,
            notebook.open_progress_bar() as show_progress,
            tempfile.TemporaryDirectory(prefix="autoimb-") as temporary_directory,
        ):
            prepare = refit.prepare_dataset if refit else prepare_dataset
            data = prepare(table, labels, options, weights, related_tables)
            request = FitRequest(
                options,
                budget,
                out=Path(out or temporary_directory),
                resume=self.resume and not refit,
                write_report=bool(out) or is_tracked,
                tracking=tracking,
                registered_name=self.register,
                start_time=start_time,
            )
            request = refit.make_request(request) if refit else request
            result = run_fit(data, request, reporter := ProgressReporter(request, show_progress))
            directory = result.run_directory
            if has_registration_failed(self.register, result.summary) and not out:
                # RegistrationError may leave the caller with no reference to this estimator.
                directory = create_run_directory(None, request.run_name)
                shutil.copytree(temporary_directory, directory, dirs_exist_ok=True)
        self.model_, self.summary_ = result.model, result.summary
        self.leaderboard_, self.study_ = result.leaderboard, result.study
        if not refit:  # A refit keeps the columns.
            self.n_features_in_ = frame.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            if all(isinstance(name, str) for name in frame.columns):
                self.feature_names_in_ = frame.columns.to_numpy(object)
        decisions = data.decisions.items()
        dropped = {n: d.reason.format() for n, d in decisions if d.is_inferred and not d.is_used}
        diagnostics = (
            messages.describe_dropped(dropped, max_names=None) + reporter.setup_diagnostics
        )
        leakage = messages.describe_leakage(self.summary_)
        for diagnostic in filter(None, [*diagnostics, *result.diagnostics, leakage]):
            warnings.warn(diagnostic.format(), stacklevel=3)
        require_registration(self.register, self.summary_, directory)
        return self

    def predict(self, X: Any, related: RelatedTables = None) -> Array:
        frame = self._validate_input(X)
        return self.model_.predict(frame, related)

    def predict_table(self, X: Any, related: RelatedTables = None) -> pd.DataFrame:
        """The columns that `autoimb predict` writes."""
        frame = self._validate_input(X)
        return self.model_.predict_table(frame, related)

    def explain(self, X: Any, related: RelatedTables = None) -> pd.DataFrame:
        """Each column's Shapley contribution to a row's score, and `base`."""
        frame = self._validate_input(X)
        return self.model_.explain(frame, related)

    def reasons(self, X: Any, count: int = 3, related: RelatedTables = None) -> pd.DataFrame:
        """Each row's `count` largest contributions, as text."""
        frame = self._validate_input(X)
        return self.model_.reasons(frame, count, related)

    def update(self, X: Any, y: Any = None, related: RelatedTables = None) -> Self:
        """Adds newer events and late labels to the history of `entity`. Nothing is refitted."""
        frame = self._validate_input(X)
        self.model_.update(frame, y, related)
        return self

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, related: RelatedTables = None
    ) -> float:
        """The model's own metric. As in scikit-learn's scorers, an error or a cost is negated."""
        frame, labels = self._validate_input(X), pd.Series(column_or_1d(y))
        weights = None if sample_weight is None else column_or_1d(sample_weight, dtype=float)
        check_consistent_length(frame, labels, weights)
        return score_model(self.model_, frame, labels, weights, related)

    @property
    def coefficients_(self) -> pd.DataFrame:
        return self.model_.coefficients_

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        """For notebooks: the results once fitted, and until then scikit-learn's own display."""
        if not hasattr(self, "model_"):
            return {"text/plain": repr(self), "text/html": estimator_html_repr(self)}
        html = notebook.render_results(self.summary_, self.leaderboard_, self.model_)
        return {"text/plain": repr(self), "text/html": html}

    def _validate_input(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        frame = _validate_frame(X)
        if hasattr(X, "columns"):
            return frame
        if frame.shape[1] != self.n_features_in_:
            raise InputError(
                "wrong_feature_count",
                t"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                t"{self.n_features_in_} features as input.",
            )
        return frame.set_axis(self.model_.schema.inputs, axis=1)

    def _check_target(self, labels: pd.Series) -> None:
        if labels.dtype.kind == "f" and np.isinf(labels).any():
            raise InputError("infinite_target", "y holds infinite values.")

    def _build_options(self, params: dict[str, Any]) -> Options:
        values: dict[str, Any] = {name: _to_list(params[name]) for name in ("models", "resamplers")}
        # A DataFrame's column names need not be strings.
        for name in ("drop", "keep", "entity", "increasing", "decreasing"):
            columns = np.array([] if params[name] is None else params[name], object, ndmin=1)
            values[name] = tuple(map(str, columns))
        values |= {n: str(params[n]) for n in ("weight", "group", "time") if params[n] is not None}
        values["types"] = {str(name): type_ for name, type_ in (self.types or {}).items()}
        values["related_key"] = dict(self.related_key or {})
        values["related_time"] = {
            name: time or NO_TIME for name, time in (self.related_time or {}).items()
        }
        if isinstance(seed := params["random_state"] or 0, np.random.RandomState):
            seed = int(seed.randint(2**31 - 1))
        if isinstance(self.folds, Iterator):
            values["folds"] = list(self.folds)
        return Options.from_mapping(params, **values, task=self._task, seed=seed)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickling gives `model_` its embedded classes, and `score` needs the installed ones."""
        super().__setstate__(state)
        if hasattr(self, "model_"):
            self.model_ = load_model_state(pickle.dumps(self.model_))
            self.summary_ = migrate_summary(dict(self.summary_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.non_deterministic = self.trials is None
        return tags


def _to_list(value: Any) -> list[Any]:
    """Wraps a single name, object or `(name, object, space)` in a list."""
    is_named = isinstance(value, tuple) and len(value) > 1 and hasattr(value[1], "get_params")
    is_many = isinstance(value, list | tuple | set | np.ndarray)
    if is_many and not (is_named and isinstance(value[0], str) and value[0] not in _BUILT_IN_NAMES):
        return list(value)
    return [] if value is None else [value]


def _make_table(frame: pd.DataFrame) -> Table:
    named = frame.set_axis(deduplicate_names(frame.columns), axis=1)
    return Table(named.set_axis(pd.RangeIndex(1, len(frame) + 1)))


def _make_related_tables(related: RelatedTables) -> dict[str, Table]:
    if not isinstance(related, Mapping | None) or any(
        isinstance(t, str | Path) for t in (related or {}).values()
    ):
        raise InputError("invalid_option", "`related` must be a dict of {name: DataFrame}.")
    return {str(name): _make_table(to_frame(table)) for name, table in (related or {}).items()}


def _validate_frame(X: Any) -> pd.DataFrame:
    if sparse.issparse(X):
        limits.check_dense_memory(*X.shape)
        X = X.toarray()
    if not hasattr(X, "columns"):
        X = pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False))
    limits.check_column_count("X", len(X.columns))
    return to_frame(X)


@dataclass(kw_only=True, eq=False, repr=False)
class AutoImbClassifier(ClassifierMixin, _BaseAutoImb):
    __doc__ = f"""Searches for a classifier that finds the rare classes.

    Parameters
    ----------
    {estimator_docs.SEARCH_PARAMETERS}
    positive : label, default=None
        The positive class of a binary target. By default the minority class.
    min_precision : float, default=None
        Maximize recall at this precision or better.
    min_recall : float, default=None
        Maximize precision at this recall or better.
    cost_fn : float or str, default=None
        The cost of a false negative, or a column of X with each row's cost. Requires `cost_fp`.
    cost_fp : float or str, default=None
        The cost of a false positive, or a column of X with each row's cost.
    max_flagged : float, default=None
        The maximum fraction of rows to predict as positive.
    class_weight : dict or "balanced", default=None
        Fixed class weights for training, instead of tuned ones.
    {estimator_docs.SHARED_PARAMETERS}
    classes_ : ndarray
        The labels, in the order of `predict_proba`'s columns.
    scorecard_ : DataFrame
        With `models="scorecard"`, the points of each bin, as in scorecard.csv.
    """
    _task = "classification"
    score = _BaseAutoImb.score  # Overrides the mixin's.
    positive: Any = None
    min_precision: float | None = None
    min_recall: float | None = None
    cost_fn: float | str | None = None
    cost_fp: float | str | None = None
    max_flagged: float | None = None
    class_weight: Mapping[Any, float] | str | None = None

    @property
    def classes_(self) -> Array:
        return self.model_.classes_

    @property
    def scorecard_(self) -> pd.DataFrame:
        return self.model_.scorecard_

    def predict_proba(self, X: Any, related: RelatedTables = None) -> Array:
        """Calibrated probabilities. `predict` uses a tuned threshold, and not their argmax."""
        frame = self._validate_input(X)
        return self.model_.predict_proba(frame, related)

    def _check_target(self, labels: pd.Series) -> None:
        super()._check_target(labels)
        has_fractions = labels.dtype.kind == "f" and (labels.dropna() % 1).any()
        if has_fractions and labels.nunique() > _MAX_FRACTIONAL_CLASSES:
            message = "Unknown label type: y is continuous."
            raise InputError("continuous_target", message, "Use AutoImbRegressor.")


@dataclass(kw_only=True, eq=False, repr=False)
class AutoImbRegressor(RegressorMixin, _BaseAutoImb):
    __doc__ = f"""Searches for a regressor that predicts the rare extremes.

    Parameters
    ----------
    {estimator_docs.SEARCH_PARAMETERS}
    rare : {{"high", "low", "both"}}, default=None
        Which tails of the target matter. By default those that have outliers.
    relevance : dict of {{value: relevance}}, default=None
        The relevance of target values, from 0 to 1, instead of `rare`.
    {estimator_docs.SHARED_PARAMETERS}
    """
    _task = "regression"
    score = _BaseAutoImb.score  # Overrides the mixin's.
    rare: str | None = None
    relevance: Mapping[float, float] | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # The checks expect `score` to be R².
        return tags
