"""oof.csv and leaderboard.csv, written and read back."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from autoimb.dataset.dataset import Dataset
from autoimb.ensemble.final_model import FinalModel
from autoimb.io.csv_writer import escape_formulas, to_csv_bytes
from autoimb.metrics.registry import Metric
from autoimb.persistence.migrations import format_1
from autoimb.results import Summary
from autoimb.runtime.arrays import Array
from autoimb.runtime.decision.regression import to_output_columns, to_point_predictions
from autoimb.trials.trial import Trial, rank_trials
from autoimb.validation.folds import Folds
from autoimb.validation.out_of_fold import compute_reported_mask

_COST_COLUMNS = ["cost_fn", "cost_fp"]


@dataclass(frozen=True)
class OutOfFold:
    """The contents of oof.csv. See `Folds` and `Evaluator`; `ages` is `Folds.model_ages`."""

    row_numbers: Array
    y: Array
    scores: Array
    y_pred: Array
    weights: Array
    clusters: Array
    sampling_weights: Array  # The inverse of each row's sampling probability.
    design_weights: Array
    periods: Array | None
    ages: Array | None
    is_new_entity: Array | None
    costs: Array | None

    @classmethod
    def from_final_model(cls, final: FinalModel, data: Dataset, folds: Folds) -> OutOfFold:
        evaluator = final.validation.evaluator
        return cls(
            row_numbers=data.row_numbers[folds.oof_rows],
            y=evaluator.y,
            scores=final.oof_scores,
            y_pred=final.validation.apply_rules(final.rules, final.oof_scores),
            weights=evaluator.weights,
            clusters=folds.clusters,
            sampling_weights=folds.sampling_weights[folds.oof_rows],
            design_weights=evaluator.design_weights,
            periods=folds.periods,
            ages=folds.model_ages,
            is_new_entity=folds.is_new_entity,
            costs=evaluator.costs,
        )

    def select_rows(self, rows: Array) -> OutOfFold:
        arrays: list[Any] = [None if v is None else v[rows] for v in vars(self).values()]
        return OutOfFold(*arrays)

    def select_reported(self, summary: Summary) -> OutOfFold:
        """The rows from which the run's estimate is computed."""
        period, entities = summary["folds"]["first_recent"], summary["entities"]
        scope = entities["headline"] if entities else "all"
        return self.select_rows(
            compute_reported_mask(len(self.y), self.periods, period, self.is_new_entity, scope)
        )

    def to_csv(self, classes: list[str]) -> bytes:
        names = np.array(classes, object)
        columns = {"row": self.row_numbers, "truth": names[self.y] if classes else self.y}
        columns |= dict(zip(_get_score_columns(classes), self.scores.T, strict=False))
        outputs = {"prediction": names[self.y_pred]} if classes else to_output_columns(self.y_pred)
        columns["prediction"] = outputs["prediction"]
        columns |= {"weight": self.weights, "unit": self.clusters} | outputs
        columns |= {"count": self.sampling_weights, "cluster_weight": self.design_weights}
        temporal = {"period": self.periods, "age": self.ages}
        columns |= {name: values for name, values in temporal.items() if values is not None}
        if self.costs is not None:
            columns |= dict(zip(_COST_COLUMNS, self.costs.T, strict=True))
        if self.is_new_entity is not None:
            columns["new_entity"] = self.is_new_entity.astype(int)
        return to_csv_bytes(columns)

    @classmethod
    def from_csv(cls, content: bytes, classes: list[str], is_grouped: bool) -> OutOfFold:
        """For regression, only the point predictions are read back."""
        dtypes = dict.fromkeys(["truth", "prediction"], str if classes else float)
        frame = pd.read_csv(io.BytesIO(content), dtype=dtypes, keep_default_na=False)
        if "count" not in frame:
            frame = format_1.migrate_oof(frame, is_grouped)
        names = pd.Index(escape_formulas(pa.array(classes, pa.string())).to_pylist())
        y, y_pred = (
            names.get_indexer(frame[c]) if classes else frame[c].to_numpy() for c in dtypes
        )
        return cls(
            row_numbers=frame["row"].to_numpy(),
            y=y,
            scores=frame[_get_score_columns(classes)].to_numpy(float),
            y_pred=y_pred if classes else to_point_predictions(y_pred),
            weights=frame["weight"].to_numpy(float),
            clusters=frame["unit"].to_numpy(),
            sampling_weights=frame["count"].to_numpy(float),
            design_weights=frame["cluster_weight"].to_numpy(float),
            periods=frame["period"].to_numpy() if "period" in frame else None,
            ages=frame["age"].to_numpy(float) if "age" in frame else None,
            is_new_entity=frame["new_entity"].to_numpy(bool) if "new_entity" in frame else None,
            costs=frame[_COST_COLUMNS].to_numpy(float) if _COST_COLUMNS[0] in frame else None,
        )


def _get_score_columns(classes: list[str]) -> list[str]:
    return [f"proba_{name}" for name in classes] if len(classes) > 2 else ["score"]


def build_leaderboard(
    trials: list[Trial], metric: Metric, weights: dict[int, float]
) -> pd.DataFrame:
    """One row per trial, sorted by `metric`. `weights` are the ensemble's, by trial number."""
    rows: list[dict[str, Any]] = [
        {"trial": trial.number, "state": trial.state}
        | {"blend_weight": weights.get(trial.number, 0.0)}
        | {"model": trial.config.model, "resampler": trial.config.resampler, metric.name: np.nan}
        | trial.metrics
        | {"loss": trial.loss, "threshold": trial.threshold, "seconds": round(trial.seconds, 3)}
        | trial.config.to_flat_dict()
        | {"error": trial.error}
        for trial in rank_trials(trials, metric)
    ]
    return pd.DataFrame(rows).dropna(axis=1, how="all")
