"""Builds the `Model` in model.pkl from a search's final model."""

from dataclasses import asdict

import numpy as np

from autoimb.dataset.dataset import Dataset
from autoimb.ensemble.final_model import FinalModel
from autoimb.inspection.background import fit_background
from autoimb.metrics.rare import extract_rare_outputs
from autoimb.monitoring.column_drift import build_aggregate_profiles, build_profiles
from autoimb.monitoring.score_drift import build_score_profile
from autoimb.monitoring.time_dependence import find_time_dependent_columns
from autoimb.options import Options
from autoimb.persistence.model_file import collect_versions
from autoimb.persistence.tables import OutOfFold
from autoimb.runtime.card import ModelCard, ScoreProfile
from autoimb.runtime.model import Model
from autoimb.runtime.serialization.pickled import PickledObject
from autoimb.temporal.window_sizes import build_timeline
from autoimb.utils import hashing, user_objects
from autoimb.validation.out_of_fold import OutOfFoldValidation

_PROBE_ROWS = 8  # Stored with the model, to check that other library versions predict the same.


def build_model(
    data: Dataset, options: Options, final: FinalModel, oof: OutOfFold, importance: dict[str, float]
) -> Model:
    target, metric = data.target, final.validation.evaluator.metric
    hashes = hashing.hash_rows_uint32(data.schema.drop_history_features(data.matrix))
    if data.duplicates:
        hashes = hashes[~data.duplicates.is_duplicate]
    majority_class = target.majority_stratum
    effective_size = len(target.y) if data.clusters is None else len(np.unique(data.clusters))
    representative = data.select_representative_rows()
    card: ModelCard = {
        "task": target.task,
        "target": target.name,
        "metric": metric.name,
        "metrics": final.metrics,
        "scorer": metric.scorer
        and PickledObject(*user_objects.serialize_object(metric.scorer.function)),
        "goal": asdict(options.constraints),
        "relevance": asdict(target.relevance) if target.relevance else None,
        "majority_class": majority_class,
        "ids": data.id_columns,
        "group": data.entity.name if data.entity and data.times is None else data.group_column,
        "weight": options.weight,
        "profiles": build_profiles(
            representative, effective_size, find_time_dependent_columns(data)
        )
        | build_aggregate_profiles(representative, effective_size, importance),
        "score_profile": compute_oof_profile(final.validation, oof, majority_class),
        "design_effect": len(target.y) / effective_size,
        "importance": importance,
        "placeholders": target.sentinels,
        "training_rows": np.sort(hashes),  # Sorted, so that the row order is not stored.
        "training_sample": [],
        "timeline": build_timeline(data.timing) if data.timing else None,
        "entity": data.entity_column,
        "is_sampled": target.sampling_weights is not None,
    }
    # Each cell comes from a random row, so that the probe does not store real records.
    shape = _PROBE_ROWS, data.matrix.shape[1]
    rows = np.random.default_rng(0).integers(len(data.matrix), size=shape)
    probe = np.take_along_axis(data.matrix, rows, axis=0)
    probe[:, data.blocks.texts] = 0
    background = fit_background(representative, final.ensemble, oof.scores, oof.sampling_weights)
    versions = collect_versions(final.ensemble, data.schema)
    return Model(
        data.schema, final.ensemble, final.rules, target.labels, card, versions, probe, background
    )


def compute_oof_profile(
    validation: OutOfFoldValidation, oof: OutOfFold, majority_class: int
) -> ScoreProfile | None:
    recent = oof.select_rows(validation.is_recent)
    if not (rare := extract_rare_outputs(recent.scores, recent.y_pred, majority_class)):
        return None
    effective_size = round((recent.weights / recent.design_weights).sum())
    is_new_entity = recent.is_new_entity if validation.is_split_by_entity else None
    return build_score_profile(rare, recent.sampling_weights, effective_size, is_new_entity)
