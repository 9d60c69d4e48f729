"""The built-in samplers, and the entry for a user's own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from sklearn.base import clone

from autoimb.errors import InputError
from autoimb.hyperparameters import NumericRange, ParameterSpace, Params
from autoimb.inference.target.parsing import Target
from autoimb.samplers import classification, regression


@dataclass(frozen=True)
class SamplerEntry:
    title: str
    # Takes the training fold's target and a seed. One estimator is fitted per returned sampler.
    build: Callable[[Params, Target, int], list[Any]]
    space: ParameterSpace


def _clone_sampler(template: Any, params: Params, target: Target, seed: int) -> list[Any]:
    """Also sets `random_state` and `relevance`, if the template has them and they are None."""
    sampler = clone(template)
    current = sampler.get_params()
    defaults: Params = {"random_state": seed}
    if target.relevance and not current.get("rare"):
        defaults["relevance"] = target.relevance.control_points
    unset = {name: value for name, value in defaults.items() if current.get(name, 0) is None}
    return [sampler.set_params(**unset | params)]


def _build_no_samplers(params: Params, target: Target, seed: int) -> list[Any]:
    return []


def _make_smote_entry(title: str, method: str, cleaner: str | None = None) -> SamplerEntry:
    template = classification.SyntheticOverSampler(method, cleaner)
    return SamplerEntry(title, partial(_clone_sampler, template), _RATIO_SPACE | _NEIGHBOR_SPACE)


def _make_relevance_entry(title: str, template: Any, space: ParameterSpace) -> SamplerEntry:
    return SamplerEntry(title, partial(_clone_sampler, template), {**_BIN_SPACE, **space})


_NO_RESAMPLING = SamplerEntry("no resampling", _build_no_samplers, {})
_RATIO_SPACE = {"ratio": NumericRange(0.5, 0.01, 1.0)}
_NEIGHBOR_SPACE = {"k_neighbors": NumericRange(5, 1, 15, log=False)}
_NOISE_SPACE = {"noise": NumericRange(0.02, 0.005, 0.3)}
_BIN_SPACE = {
    "ratio": NumericRange(0.5, 0.1, 1.0, log=False),
    "rel_threshold": NumericRange(0.8, 0.3, 0.95, log=False),
}

CLASSIFICATION_RESAMPLERS = {
    "none": _NO_RESAMPLING,
    "under": SamplerEntry("random under-sampling", classification.build_undersampler, _RATIO_SPACE),
    "over": SamplerEntry("random over-sampling", classification.build_oversampler, _RATIO_SPACE),
    "smote": _make_smote_entry("SMOTE", "SMOTE"),
    "adasyn": _make_smote_entry("ADASYN", "ADASYN"),
    "borderline": _make_smote_entry("Borderline-SMOTE", "BorderlineSMOTE"),
    "smote_tomek": _make_smote_entry("SMOTE with Tomek links removed", "SMOTE", "TomekLinks"),
    "smote_enn": _make_smote_entry(
        "SMOTE with edited nearest neighbors", "SMOTE", "EditedNearestNeighbours"
    ),
    "under_ensemble": SamplerEntry(
        "an under-sampling ensemble", classification.build_undersampling_ensemble, _RATIO_SPACE
    ),
}

REGRESSION_RESAMPLERS = {
    "none": _NO_RESAMPLING,
    "under": _make_relevance_entry("random under-sampling", regression.RelevanceUnderSampler(), {}),
    "over": _make_relevance_entry("random over-sampling", regression.RelevanceOverSampler(), {}),
    "noise": _make_relevance_entry("Gaussian noise", regression.GaussianNoise(), _NOISE_SPACE),
    "smoter": _make_relevance_entry("SmoteR", regression.SmoteR(), _NEIGHBOR_SPACE),
    "smogn": _make_relevance_entry("SMOGN", regression.SMOGN(), _NEIGHBOR_SPACE | _NOISE_SPACE),
}


def get_resamplers(task: str) -> dict[str, SamplerEntry]:
    return REGRESSION_RESAMPLERS if task == "regression" else CLASSIFICATION_RESAMPLERS


def get_sampler_title(name: str, task: str) -> str:
    entry = get_resamplers(task).get(name)
    return entry.title if entry else name


def make_user_sampler_entry(
    name: str, sampler: Any, space: ParameterSpace, task: str
) -> SamplerEntry:
    if not all(hasattr(sampler, method) for method in ("fit_resample", "get_params")):
        message = t"The resampler {name!r} is no imbalanced-learn sampler with fit_resample."
        raise InputError("invalid_sampler", message)
    if task == "regression" and "sampling_strategy" in sampler.get_params():
        message = t"The resampler {name!r} balances classes, but the target is numeric."
        raise InputError("task_mismatch", message)
    return SamplerEntry(name, partial(_clone_sampler, sampler), space)
