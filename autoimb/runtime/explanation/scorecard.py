"""The points of a model that is one scorecard: as a table, and as each row's contributions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pandas as pd

from ..arrays import Array
from ..decision.rules import Calibration
from ..features.matrix import FeatureMatrix
from ..parsing.columns import CategoricalColumn
from ..predictors.ensemble import Ensemble, FoldModel
from ..predictors.estimators import to_probabilities
from ..predictors.scorecard import (
    LOG_ODDS_PER_POINT,
    ScorecardPredictor,
    ScorecardTerm,
    convert_log_odds_to_score,
    convert_score_to_log_odds,
)
from ..schema import Feature, Schema
from .reasons import Contributions

BASE_LEVEL, MISSING_LEVEL, OTHER_LEVEL = "(base points)", "(missing)", "(other)"
_MAX_LISTED_LEVELS = 30  # Of more levels, those with the points of `OTHER_LEVEL` are not listed.
_TableRow = tuple[str | None, float, float, int]  # The level, low, high and points.


def round_scorecard(ensemble: Ensemble) -> Ensemble:
    """Folds the calibrations of a single scorecard into its terms, and rounds those to points."""
    (member,) = ensemble.members
    (fold,), inner, outer = member.folds, member.calibration, ensemble.calibration
    (estimator,), slope = fold.estimators, inner.slope * outer.slope
    predictor = estimator.predictor
    assert isinstance(predictor, ScorecardPredictor)
    intercept = slope * predictor.intercept + outer.slope * inner.offsets[0] + outer.offsets[0]
    terms = [
        replace(term, log_odds=_to_points(slope * term.log_odds) * LOG_ODDS_PER_POINT)
        for term in predictor.terms
    ]
    intercept = convert_score_to_log_odds(round(convert_log_odds_to_score(intercept)))
    rounded = ScorecardPredictor([t for t in terms if t.log_odds.any()], intercept, has_points=True)
    fold = replace(fold, estimators=[replace(estimator, predictor=rounded)])
    identity = Calibration(1.0, np.zeros(1), is_classifier=True)
    return Ensemble([replace(member, folds=[fold], calibration=identity)], [1.0], identity)


def _to_points(log_odds: Array) -> Array:
    return np.round(log_odds / LOG_ODDS_PER_POINT).astype(int)


@dataclass(frozen=True)
class Scorecard:
    schema: Schema
    fold: FoldModel
    predictor: ScorecardPredictor

    @classmethod
    def from_model(cls, schema: Schema, ensemble: Ensemble) -> "Scorecard | None":
        """None unless `ensemble` is a result of `round_scorecard`."""
        predictor = (fold := ensemble.folds[0]).estimators[0].predictor
        if isinstance(predictor, ScorecardPredictor) and predictor.has_points:
            return cls(schema, fold, predictor)
        return None

    def compute_points(self, rows: FeatureMatrix) -> Array:
        """Shape: (rows, `schema.source_names`). With the base points, a row sums to its score."""
        encoder = self.fold.encoder
        points = np.zeros((len(self.schema.source_names), len(rows)), int)
        X = encoder.build_model_input(self.fold.input_kind, encoder.transform(rows))
        features = [self._get_feature_index(term) for term in self.predictor.terms]
        sources = self.schema.source_indices[features]
        np.add.at(points, sources, _to_points(self.predictor.compute_terms(X)))
        return points.T

    def compute_contributions(self, rows: FeatureMatrix, y_pred: Array) -> Contributions:
        """Each row's points, scaled by one factor so that they sum to a change in probability."""
        points, intercept = self.compute_points(rows), np.array([[self.predictor.intercept]])
        log_odds, base = points * LOG_ODDS_PER_POINT, to_probabilities(intercept)[0, 0]
        totals = points.sum(axis=1, keepdims=True) * LOG_ODDS_PER_POINT
        slopes = np.full(totals.shape, base * (1 - base))  # The limit where a total is 0.
        np.divide(to_probabilities(intercept + totals) - base, totals, slopes, where=totals != 0)
        directions, count = np.where((y_pred == 0) & (totals[:, 0] < 0), -1, 1), len(rows)
        outputs = np.full(count, base), np.zeros(count, int), directions, points
        return Contributions(self.schema.source_names, log_odds * slopes, *outputs)

    def build_table(self) -> pd.DataFrame:
        base = round(convert_log_odds_to_score(self.predictor.intercept))
        lines: list[tuple[object, ...]] = [(None, BASE_LEVEL, np.nan, np.nan, base)]
        for term in sorted(self.predictor.terms, key=lambda term: -np.ptp(term.log_odds)):
            feature = self.schema.features[self._get_feature_index(term)]
            if isinstance(column := self.schema.blocks[feature.source].column, CategoricalColumn):
                lines += [(feature.name, *line) for line in _iter_levels(term, column)]
            else:
                bins = _iter_bins(term, get_display_offset(feature))
                lines += [(feature.name, *line) for line in bins]
        return pd.DataFrame(lines, columns=["column", "level", "low", "high", "points"])

    def _get_feature_index(self, term: ScorecardTerm) -> int:
        encoder = self.fold.encoder
        return int(np.append(encoder.numbers.columns, encoder.categories.columns)[term.index])


def get_display_offset(feature: Feature) -> int:
    """Months and days are counted from 0 in the matrix, and from 1 by people."""
    return int(feature.kind == "date_part" and feature.name.endswith((": month", ": day of month")))


def _iter_bins(term: ScorecardTerm, offset: int) -> Iterator[_TableRow]:
    assert term.raw_edges is not None
    *points, missing_points = _to_points(term.log_odds).tolist()
    edges, start = [-np.inf, *(term.raw_edges + offset), np.inf], 0
    for value, run in groupby(points):
        stop = start + len(list(run))
        yield None, edges[start], edges[stop], value
        start = stop
    yield MISSING_LEVEL, np.nan, np.nan, missing_points


def _iter_levels(term: ScorecardTerm, column: CategoricalColumn) -> Iterator[_TableRow]:
    points = _to_points(term.log_odds).tolist()
    other_points, codes = points[column.unknown_code], column.levels | column.exact_codes
    for level, code in sorted(codes.items(), key=lambda item: points[item[1]]):
        if level and (len(codes) <= _MAX_LISTED_LEVELS or points[code] != other_points):
            yield level, np.nan, np.nan, points[code]
    yield MISSING_LEVEL, np.nan, np.nan, points[codes.get("", column.unknown_code)]
    yield OTHER_LEVEL, np.nan, np.nan, other_points
