"""The object in model.pkl."""

import threading
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd

from . import display, input_checks
from .arrays import Array
from .card import ModelCard
from .decision.costs import ExpectedSavingRule, compute_expected_saving
from .decision.regression import PointPredictionRule, RegressionRule, to_output_columns
from .decision.rules import ThresholdRule, WeightedArgmaxRule
from .explanation import shapley
from .explanation.reasons import Contributions, build_reasons
from .explanation.scorecard import Scorecard
from .explanation.shapley import ShapleyBackground
from .features.matrix import FeatureMatrix
from .input_warning import InputWarning
from .parsing import ngrams
from .parsing.labels import ClassLabels, encode_target, find_label
from .parsing.names import deduplicate_names
from .predictors.ensemble import Ensemble, expand_probabilities
from .row_warnings import build_row_warnings
from .schema import ParseResult, Schema
from .serialization import bootstrap, probe
from .serialization.methods import make_picklable
from .temporal.history_checks import check_scored_events, check_update

DecisionRule = (
    ThresholdRule | ExpectedSavingRule | WeightedArgmaxRule | RegressionRule | PointPredictionRule
)
RelatedTables = Mapping[str, Any] | None
_UPDATE_LOCK = threading.Lock()  # Serializes concurrent updates. Scoring needs no lock.


def apply_rule(rule: DecisionRule, scores: Array, costs: Array | None) -> Array:
    if not isinstance(rule, ExpectedSavingRule):
        return rule(scores)
    assert costs is not None
    return rule(scores, costs)


@dataclass
class DecisionRules:
    """Unseen entities have their own rule: their scores seldom reach the main threshold."""

    main: DecisionRule
    for_new_entities: DecisionRule | None = None

    def __call__(self, scores: Array, is_new: Array | None, costs: Array | None) -> Array:
        y_pred = apply_rule(self.main, scores, costs)
        if self.for_new_entities and is_new is not None:
            y_pred[is_new] = apply_rule(self.for_new_entities, scores, costs)[is_new]
        return y_pred

    def get_threshold(self, for_new_entities: bool) -> float | None:
        return getattr((for_new_entities and self.for_new_entities) or self.main, "threshold", None)


@dataclass(repr=False, eq=False)
class Model:
    """A fitted model that takes raw tables, and that scikit-learn's inspection tools accept.

    `X` is a pandas or Polars frame, an Arrow table, an array, a list of dicts or one dict.
    `related` has each related table by its name, in any of those forms.
    """

    schema: Schema
    ensemble: Ensemble
    rules: DecisionRules
    labels: ClassLabels | None  # None for regression.
    card: ModelCard
    versions: dict[str, str]  # Of Python and each required library, at export.
    probe: Array  # Synthetic rows, to check whether other library versions predict the same.
    background: ShapleyBackground

    @make_picklable
    def predict(self, X: Any, related: RelatedTables = None) -> Array:
        """The predicted class labels, or a regression's `prediction`."""
        y_pred = self.compute_outputs(self._prepare_input(X, related)[1])[1]
        if not self.labels:
            return y_pred["prediction"].copy()
        return self.labels.values[self.labels.trained_indices[y_pred]]

    @make_picklable
    def predict_proba(self, X: Any, related: RelatedTables = None) -> Array:
        """One column for each of `classes_`."""
        return self._expand_probabilities(self.ensemble(self._prepare_input(X, related)[1]))

    @make_picklable
    def predict_table(
        self, X: Any, related: RelatedTables = None, reasons: int = 0, with_warnings: bool = False
    ) -> pd.DataFrame:
        """The columns that `autoimb predict` writes, with that many `reasons`.

        With `with_warnings`, a last column has each row's input warnings, and none is emitted.
        """
        numbered = X.reset_index(drop=True) if with_warnings and isinstance(X, pd.DataFrame) else X
        table, parsed, input_warnings = self._parse_input(numbered, related)
        rows = parsed.rows
        columns: dict[str, Any] = self.build_output_columns(*self.compute_outputs(rows), rows.costs)
        if reasons:
            columns |= self.build_reason_columns(self.schema.to_named_frame(table), rows, reasons)
        if with_warnings:
            columns["warnings"] = build_row_warnings(self.schema, self.card, parsed, input_warnings)
        else:
            _emit_warnings(input_warnings, stacklevel=2)
        return pd.DataFrame(columns, _get_index(X))

    @make_picklable
    def explain(self, X: Any, related: RelatedTables = None) -> pd.DataFrame:
        """Each column's Shapley contribution, and `base`.

        A row sums to the probability of the positive class (binary) or of the predicted class
        (multiclass), or to `expected` (regression).
        """
        names, values, base, *_ = self.compute_contributions(self._prepare_input(X, related)[1])
        columns = deduplicate_names(["base", *names])[1:]
        return pd.DataFrame(values, _get_index(X), columns).assign(base=base)

    @make_picklable
    def reasons(self, X: Any, count: int = 3, related: RelatedTables = None) -> pd.DataFrame:
        """Each row's `count` largest contributions as text, such as `calls = 9 (+0.21)`."""
        table, rows = self._prepare_input(X, related)
        frame = self.schema.to_named_frame(table)
        return pd.DataFrame(self.build_reason_columns(frame, rows, count), _get_index(X))

    def update(self, X: Any, y: Any = None, related: RelatedTables = None) -> Self:
        """Adds events, and any labels that they have, to the history. Nothing is refitted.

        A known event only updates its label. `y` may have missing values.
        """
        schema = self.schema
        if not schema.history:
            raise ValueError("This model has no history to update: it was fitted with no entity.")
        parsed = schema.parse_table(schema.join_lookups(X, schema.prepare_related(related)))
        events = parsed.events
        assert events is not None
        if y is not None:
            class_names = self.labels.trained_names if self.labels else []
            events = events.replace_labels(self._encode_target(y, len(events), class_names))
        _emit_warnings(input_checks.check_parse_result(schema, parsed), stacklevel=2)
        with _UPDATE_LOCK:
            before = self.schema.history
            assert before
            after = before.apply_update(events)
            self.schema = self.schema.replace_history(after)
        _emit_warnings(check_update(before, after, events), stacklevel=2)
        return self

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, related: RelatedTables = None
    ) -> float:
        """The negated Brier score or mean squared error, which suits permutation importance."""
        outputs = (self.predict_proba if self.labels else self.predict)(X, related)
        y_true = self._encode_target(y, len(outputs), self.labels.names if self.labels else [])
        if (is_missing := np.isnan(y_true)).any():
            raise ValueError(f"y is missing in {is_missing.sum():,} rows. Remove them.")
        if self.labels:
            errors = outputs - (y_true[:, None] == np.arange(len(self.classes_)))
            squares = np.square(errors[:, int(len(self.classes_) == 2) :]).sum(axis=1)
        else:
            squares = np.square(outputs - y_true)
        return -float(np.average(squares, weights=sample_weight))

    def fit(self, X: Any, y: Any) -> NoReturn:
        """scikit-learn requires this method of every estimator."""
        raise TypeError("An exported model is final. Fit a new one with autoimb.")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        return utils.Tags(
            "classifier" if self.labels else "regressor",
            utils.TargetTags(required=True),
            classifier_tags=utils.ClassifierTags() if self.labels else None,
            regressor_tags=None if self.labels else utils.RegressorTags(),
            input_tags=utils.InputTags(allow_nan=True, string=True),
        )

    def compute_outputs(self, rows: FeatureMatrix) -> tuple[Array, Array]:
        """The calibrated scores, and the decision rule's predictions."""
        scores, new_entities = self.ensemble(rows), self.ensemble.new_entities
        is_new = new_entities.compute_mask(rows) if new_entities else None
        return scores, self.rules(scores, is_new, rows.costs)

    def compute_contributions(self, rows: FeatureMatrix) -> Contributions:
        scores, y_pred = self.compute_outputs(rows)
        if scorecard := Scorecard.from_model(self.schema, self.ensemble):
            return scorecard.compute_contributions(rows, y_pred)
        output_indices = y_pred if self.card["task"] == "multiclass" else np.zeros(len(rows), int)
        totals = scores[np.arange(len(rows)), output_indices]
        base = (self.background.weights @ self.ensemble(self.background.rows))[output_indices]
        # 1 for a row that is predicted rare (-1 in a low tail), which sets its direction; else 0.
        flags: Array = np.zeros(len(rows))
        if isinstance(self.rules.main, RegressionRule):
            totals, base, flags = y_pred["expected"], base + self.rules.main.offset, y_pred["side"]
        elif self.labels:
            flags = y_pred != (self.card["majority_class"] if scores.shape[1] > 1 else 0)
        directions = np.where(flags, flags, np.where(totals < base, -1, 1))
        names, players = shapley.assign_players(self.schema, self.card["importance"])
        values = shapley.estimate_shapley_values(
            self.ensemble, self.schema, self.background, players, rows, output_indices
        )
        values = shapley.rescale_to_total(values, totals - base)
        return Contributions(names, values, base, output_indices, directions)

    def build_reason_columns(
        self, frame: pd.DataFrame, rows: FeatureMatrix, count: int
    ) -> dict[str, list[str]]:
        if count < 1:
            raise ValueError(f"count must be at least 1, but is {count}.")
        contributions = self.compute_contributions(rows)
        return build_reasons(self.ensemble, self.schema, frame, rows, contributions, count)

    def build_output_columns(
        self, scores: Array, y_pred: Array, costs: Array | None, use_raw_labels: bool = False
    ) -> dict[str, Array]:
        if not self.labels:
            return to_output_columns(y_pred)
        labels = np.array(self.labels.names, object) if use_raw_labels else self.labels.values
        columns = zip(self.labels.names, self._expand_probabilities(scores).T, strict=True)
        proba = {f"proba_{name}": values for name, values in columns}
        if costs is not None:
            proba["expected_saving"] = compute_expected_saving(scores, costs)
        return {"prediction": labels[self.labels.trained_indices[y_pred]]} | proba

    def run_self_check(self, table: dict[str, list[Any]]) -> tuple[list[Array], list[Array]]:
        """The features parsed from `table`, and the outputs for the `probe` rows and `table`."""
        schema, frames = probe.truncate_schema(self.schema), probe.build_frames(table)
        features = [schema.parse_table(frame).rows.matrix[: len(frames[0])] for frame in frames]
        inputs, outputs = [self.build_probe_rows()], []
        if schema.related:
            features += probe.aggregate_synthetic_rows(schema.related)
        elif len(schema.columns) == len(self.schema.columns):
            inputs.append(schema.transform_table(frames[0]).rows)
        for scores, y_pred in map(self.compute_outputs, inputs):
            fields = y_pred.dtype.names
            outputs += [scores, *([y_pred[name] for name in fields] if fields else [y_pred])]
        return features, outputs

    def build_probe_rows(self) -> FeatureMatrix:
        costs = np.ones((len(self.probe), 2)) if self.schema.costs else None
        rows = FeatureMatrix(self.probe.copy(), costs=costs)
        for feature, vocabulary in self.schema.vocabularies.items():
            rows.matrix[:, feature] = ngrams.hash_text(probe.SAMPLE_TEXT)
            rows.ngram_counts[feature] = ngrams.NgramCounts.from_texts(
                [probe.SAMPLE_TEXT], vocabulary
            )
        return rows

    @property
    def classes_(self) -> Array:
        if not self.labels:
            raise AttributeError("A regression model has no classes.")
        return self.labels.values

    @property
    def scorecard_(self) -> pd.DataFrame:
        """The table of points, as in scorecard.csv."""
        if not (scorecard := Scorecard.from_model(self.schema, self.ensemble)):
            raise AttributeError("This model is not a single scorecard.")
        return scorecard.build_table()

    @property
    def coefficients_(self) -> pd.DataFrame:
        """A linear model's coefficients and odds ratios, in the units of its columns."""
        if not (records := self.card.get("coefficients")):
            raise AttributeError("Only a model whose members are all linear has coefficients.")
        return pd.DataFrame(records)

    @property
    def feature_names_in_(self) -> Array:
        return np.array(self.schema.inputs, object)

    @property
    def n_features_in_(self) -> int:
        return len(self.schema.inputs)

    def _encode_target(self, y: Any, row_count: int, class_names: list[str]) -> Array:
        """Indices in `class_names`, or numbers in regression."""
        column = y if isinstance(y, pd.Series) else pd.Series(np.ravel(np.array(y, object)))
        if len(column) != row_count:
            raise ValueError(f"X has {row_count:,} rows, but y has {len(column):,}.")
        sentinels, decimal = self.card["placeholders"], self.schema.decimal
        values, is_invalid = encode_target(column, class_names, sentinels, decimal)
        for cell in column[is_invalid].tolist():
            # A class with too few training rows is valid, although the model never predicts it.
            if not self.labels or find_label(cell, self.labels.names) is None:
                expected = f"one of {self.labels.names}" if self.labels else "a number"
                raise ValueError(f"y holds {cell!r}, which is not {expected}.")
        return values

    def _prepare_input(self, X: Any, related: RelatedTables) -> tuple[Any, FeatureMatrix]:
        """`X` with its lookups' columns, and its features."""
        table, parsed, input_warnings = self._parse_input(X, related)
        _emit_warnings(input_warnings, stacklevel=3)
        return table, parsed.rows

    def _parse_input(
        self, X: Any, related: RelatedTables
    ) -> tuple[Any, ParseResult, list[InputWarning]]:
        schema = self.schema
        data = schema.prepare_related(related)
        table = schema.join_lookups(X, data)
        parsed = schema.transform_table(table, related=data)
        found = list(input_checks.check_parse_result(schema, parsed))
        found += input_checks.check_levels(schema, self.card, parsed)
        if schema.history and parsed.events:
            found += check_scored_events(schema.history, parsed.events)
        return table, parsed, found

    def _expand_probabilities(self, scores: Array) -> Array:
        if not self.labels:
            raise AttributeError("A regression model has no classes; call predict_table.")
        return expand_probabilities(scores, self.labels.trained_indices, len(self.labels.names))

    def __repr__(self) -> str:
        return f"<autoimb model of {self.card['target']!r}, {self.card['task']}>"

    def _repr_html_(self) -> str:
        return display.render_html(self.card, self.schema)

    def __reduce__(self) -> tuple[Any, ...]:
        table = probe.build_raw_table(self.schema, self.probe)
        return bootstrap.pack_model(vars(self), table, self.run_self_check(table))


def _emit_warnings(input_warnings: Iterable[InputWarning], stacklevel: int) -> None:
    for warning in input_warnings:
        warnings.warn(str(warning), stacklevel=stacklevel + 1)


def _get_index(X: Any) -> Any:
    return getattr(X, "axes", [None])[0]
