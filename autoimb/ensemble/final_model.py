"""From finished trials to one ensemble, its decision rules and its estimated metrics."""

from dataclasses import dataclass

import numpy as np

from autoimb.dataset.dataset import Dataset
from autoimb.decision.quantile_mapping import match_distribution
from autoimb.ensemble.alignment import align_scores, get_entity_feature, make_uncalibrated_ensemble
from autoimb.ensemble.error_scale import fit_count_factors, fit_error_scale
from autoimb.metrics.intervals import apply_expected_change
from autoimb.options import Options
from autoimb.runtime.arrays import Array
from autoimb.runtime.explanation.scorecard import round_scorecard
from autoimb.runtime.model import DecisionRules
from autoimb.runtime.predictors.ensemble import (
    Ensemble,
    EntityErrorScale,
    Member,
    NewEntityCalibration,
)
from autoimb.search.eligibility import filter_eligible_trials
from autoimb.trials.context import CVContext
from autoimb.trials.store import TrialStore
from autoimb.trials.trial import describe_candidates, rank_trials
from autoimb.validation import ensemble_selection
from autoimb.validation.bootstrap import choose_bootstrap_rounds
from autoimb.validation.evaluators import Estimates, Outputs
from autoimb.validation.out_of_fold import OutOfFoldValidation, make_validation
from autoimb.validation.screening import estimate_screening_optimism

# Factors on the number of bootstrap rounds, for the cases in which a round is slower.
_REGRESSION_BOOTSTRAP_SCALE = 0.4
_SINGLE_MODEL_BOOTSTRAP_SCALE = 0.3
_SCORER_BOOTSTRAP_SCALE = 0.2


@dataclass(frozen=True)
class FinalModel:
    ensemble: Ensemble
    rules: DecisionRules
    member_weights: dict[int, float]  # By trial number.
    validation: OutOfFoldValidation
    oof_scores: Array
    metrics: Estimates
    entity_metrics: dict[str, Estimates]  # For "known" and "new" entities.
    optimism: dict[str, float]  # Each metric's out-of-fold value, less its estimate.


@dataclass(frozen=True)
class SelectionOptimism:
    """Of members that an earlier fit selected. It persists on the rows that selected them."""

    optimism: dict[str, float]  # As in `FinalModel`.
    shared_row_share: float

    def compute_remainder(self, own_optimism: dict[str, float]) -> dict[str, float]:
        """What a correction that repeats no selection, and found `own_optimism`, has missed."""
        gaps = {k: self.optimism[k] - v for k, v in own_optimism.items() if k in self.optimism}
        return {k: self.shared_row_share * gap for k, gap in gaps.items()}


def build_final_model(
    data: Dataset,
    context: CVContext,
    store: TrialStore,
    options: Options,
    weights: dict[int, float],
    members: list[Member],
    inherited: SelectionOptimism | None,
) -> FinalModel:
    """Calibrate the `members` to export, tune their decision rules and estimate their metrics.

    Without `inherited`, these folds chose the members, and the bootstrap repeats that choice.
    """
    evaluator, folds, shares = context.evaluator, context.folds, list(weights.values())
    raw = ensemble_selection.average_scores(np.array(shares), [store.scores[n] for n in weights])
    fold_models = make_uncalibrated_ensemble([store.load_member(n) for n in weights], shares)
    exported = make_uncalibrated_ensemble(members, shares)
    aligned, members = align_scores(raw, fold_models, exported, data, folds)
    validation = make_validation(evaluator, folds, data.entity, aligned)
    (calibration, *for_new_entities), scores = validation.calibrate_scores(aligned)
    ensemble = Ensemble(members, shares, calibration)
    if options.is_scorecard and len(ensemble.folds) == 1:
        ensemble = round_scorecard(ensemble)
    if for_new_entities:
        ensemble.new_entities = NewEntityCalibration(*get_entity_feature(data), *for_new_entities)
    error_factors, scale = np.empty((len(scores), 0)), 1.0
    if is_regression := data.target.task == "regression":
        error_factors = _add_error_scales(ensemble, data, context, scores[:, 0])
        scale = _REGRESSION_BOOTSTRAP_SCALE
    scores = np.c_[scores, error_factors]
    rules = validation.fit_rules(scores)

    eligible = filter_eligible_trials(store.trials, store, context)
    trials = rank_trials(trial for trial in eligible if trial.number in store.scores)
    select_scores = ensemble_selection.BootstrapSelector(
        evaluator,
        [store.scores[trial.number] for trial in trials],
        describe_candidates(trials, context),
        options.uses_ensemble,
    )
    groups = 2 * folds.split_indices + (0 if folds.is_new_entity is None else folds.is_new_entity)

    def run_selection(sample_counts: Array) -> Outputs:
        selected = raw if inherited else select_scores(sample_counts)
        # A bootstrap round has no refit to align with, so it copies the distribution of `aligned`.
        if is_regression:
            selected = selected + aligned - raw
        elif data.target.task == "binary":
            selected = match_distribution(selected, aligned, groups)
        selected = np.c_[validation.calibrate_scores(selected, sample_counts)[1], error_factors]
        round_rules = validation.fit_rules(selected, sample_counts)
        return selected, validation.apply_rules(round_rules, selected)

    scale *= 1.0 if options.uses_ensemble else _SINGLE_MODEL_BOOTSTRAP_SCALE
    scale *= _SCORER_BOOTSTRAP_SCALE if evaluator.metric.scorer else 1.0
    outputs = scores, validation.apply_rules(rules, scores)
    rounds = choose_bootstrap_rounds(raw, scale)
    metrics, by_entity = validation.estimate_all_metrics(
        run_selection, outputs, rounds, options.seed
    )
    apparent = validation.reported_evaluator.compute_metrics(
        *(o[validation.is_reported] for o in outputs)
    )
    optimism = _estimate_screening_bias(context, store, validation)
    if inherited:
        optimism = inherited.compute_remainder(_compute_optimism(apparent, metrics))
    metrics = _subtract_optimism(metrics, optimism)
    by_entity = {scope: _subtract_optimism(part, optimism) for scope, part in by_entity.items()}
    optimism = _compute_optimism(apparent, metrics)
    return FinalModel(ensemble, rules, weights, validation, scores, metrics, by_entity, optimism)


def _compute_optimism(apparent: dict[str, float], metrics: Estimates) -> dict[str, float]:
    gaps = {name: apparent[name] - score["value"] for name, score in metrics.items()}
    return {name: float(gap) for name, gap in gaps.items() if np.isfinite(gap)}


def _estimate_screening_bias(
    context: CVContext, store: TrialStore, validation: OutOfFoldValidation
) -> dict[str, float]:
    """The optimism on the screening rows, times their share of the reported rare rows."""
    screening, scores = context.screening, list(store.screening_scores.values())
    if not screening or len(scores) < 2:
        return {}
    is_rare = context.evaluator.is_rare
    is_counted = validation.is_reported & (is_rare if is_rare.any() else True)
    share = float(is_counted[screening.oof_indices].sum() / (is_counted.sum() or 1))
    optimism = estimate_screening_optimism(screening, scores, validation.clusters, context.seed)
    return {name: share * value for name, value in optimism.items() if np.isfinite(value)}


def _subtract_optimism(metrics: Estimates, optimism: dict[str, float]) -> Estimates:
    return {
        name: apply_expected_change(name, score, -optimism.get(name, 0.0))
        for name, score in metrics.items()
    }


def _add_error_scales(
    ensemble: Ensemble, data: Dataset, context: CVContext, expected: Array
) -> Array:
    """Set a regression `ensemble`'s error scale models, and return their out-of-fold factors."""
    folds, errors = context.folds, context.evaluator.y - expected
    entity_factors = np.empty((len(errors), 0))
    if folds.entity_row_counts is not None:
        feature, _ = get_entity_feature(data)
        codes = data.matrix[folds.refit_split.train, feature].astype(int)
        counts = np.bincount(codes, minlength=context.blocks.level_counts[feature])
        lookup = fit_count_factors(expected, errors, folds.entity_row_counts)
        ensemble.entity_error_scale = EntityErrorScale(feature, lookup(counts).astype(np.float32))
        entity_factors = lookup(folds.entity_row_counts)[:, None]
        errors = errors / entity_factors[:, 0]
    ensemble.error_scale, factors = fit_error_scale(
        context.rows[folds.oof_rows], context.blocks, expected, errors, folds.clusters
    )
    return np.c_[factors, entity_factors]
