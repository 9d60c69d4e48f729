"""The search space: the models, resamplers and hyperparameters for a target and its options."""

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from scipy.stats import skew
from sklearn.base import BaseEstimator

from autoimb.dataset.blocks import FeatureBlocks
from autoimb.diagnostics import Parameter, format_names, suggest_name
from autoimb.errors import InputError
from autoimb.features.encoder import FeatureOptions
from autoimb.hyperparameters import CategoricalChoice, NumericRange, ParameterSpace, TrialConfig
from autoimb.inference.target.parsing import Target
from autoimb.models.base import ModelEntry
from autoimb.models.catalog import MODELS, make_user_model_entry
from autoimb.options import Options
from autoimb.runtime.features.encoder import INPUT_KINDS
from autoimb.samplers.catalog import SamplerEntry, get_resamplers, make_user_sampler_entry

_MIN_SKEWNESS = 0.75  # Above this skewness, a root and the logarithm of the target are tried too.
# A row's weight is multiplied by 1 + relevance_weight * relevance.
_RELEVANCE_WEIGHT_RANGE = NumericRange(0.0, 0.0, 5.0, log=False)
# A trial may keep only this many numeric features, if they are under this share of all.
_TOP_NUMBER_COUNTS, _MAX_TOP_SHARE = (24, 64), 0.75
_NON_ADDITIVE_PARAMETERS = "features__pairs", "features__level_pairs", "features__codes"
_RATIO_MARGIN = 1.2  # A factor on the minority-to-majority ratio, since a fold's may be higher.
_TRAINING_SHARE = 0.75  # The fraction of the smallest class assumed to be in a training fold.
_MIN_RATIO_BOUNDS = 0.02, 0.9  # For the low end of the searched sampling ratio.


@dataclass(frozen=True)
class SearchSpace:
    models: dict[str, ModelEntry]
    resamplers: dict[str, SamplerEntry]
    shared_parameters: ParameterSpace  # Those prefixed `features__`, `weights__` or `target__`.

    def get_parameters(self, config: TrialConfig) -> ParameterSpace:
        """The distributions for the model and resampler of `config`, keyed as in its `params`."""
        model, resampler = self.models[config.model], self.resamplers[config.resampler]
        parameters = {f"resampler__{name}": values for name, values in resampler.space.items()}
        parameters |= self.shared_parameters
        if not model.transforms_target:
            parameters.pop("target__power", None)
        if model.is_additive:
            parameters = {k: v for k, v in parameters.items() if k not in _NON_ADDITIVE_PARAMETERS}
        return parameters | {f"model__{name}": values for name, values in model.space.items()}

    def get_input_kind(self, config: TrialConfig) -> str:
        return config.get_step_params("model").get("features", self.models[config.model].input_kind)

    def get_feature_options(self, config: TrialConfig) -> FeatureOptions:
        model = self.models[config.model]
        return FeatureOptions(
            **{"codes": not model.is_additive} | config.get_step_params("features"),
            max_numeric_features=model.max_numeric_features,
            linear_scores=self.get_input_kind(config) not in ("sparse", "codes"),
        )

    def normalize_config(self, config: TrialConfig) -> TrialConfig:
        """The nearest valid configuration. Step prefixes are optional; missing keys default."""
        requested, params = config.params, {}
        for name, values in self.get_parameters(config).items():
            value: Any = requested.get(name, requested.get(name.partition("__")[2], values.default))
            params[name] = values.find_nearest(value)
        return replace(config, params=params)

    def restore_config(self, flat: Mapping[str, Any]) -> TrialConfig:
        """The inverse of `TrialConfig.to_flat_dict`."""
        for kind, entries in ("model", self.models), ("resampler", self.resamplers):
            if flat[kind] not in entries:
                message = t"The run has a {kind} of your own, {flat[kind]!r}."
                raise InputError(
                    f"unknown_{kind}", message, t"Give it with {Parameter(kind + 's')}."
                )
        resources = flat.get("growth", 0.0), flat.get("capacity", 1.0)
        return self.normalize_config(
            TrialConfig(flat["model"], flat["resampler"], dict(flat), *resources)
        )

    def reduce_for_screening(self, config: TrialConfig) -> tuple[TrialConfig, float]:
        """A configuration that is faster to fit, and by what factor."""
        if not (reduce_params := self.models[config.model].reduce_for_screening):
            return config, 1.0
        reduced, speedup = reduce_params(config.get_step_params("model"))
        params = config.params | {f"model__{name}": value for name, value in reduced.items()}
        return replace(config, params=params), speedup

    def suggest_config(self, trial: Any) -> TrialConfig:
        model = trial.suggest_categorical("model", list(self.models))
        config = TrialConfig(model, trial.suggest_categorical("resampler", list(self.resamplers)))
        for name, values in self.get_parameters(config).items():
            config.params[name] = values.suggest_value(trial, _to_optuna_name(name, config))
        return config

    def to_optuna_params(self, config: TrialConfig) -> dict[str, Any]:
        """The fixed parameters with which `suggest_config` returns `config`."""
        params = {_to_optuna_name(k, config): v for k, v in config.to_json_params().items()}
        return {"model": config.model, "resampler": config.resampler} | params


def _to_optuna_name(name: str, config: TrialConfig) -> str:
    """Maps `model__depth` to `xgboost__depth`, since Optuna needs one distribution per name."""
    step, _, parameter = name.partition("__")
    prefix = {"model": config.model, "resampler": config.resampler}.get(step, step)
    return f"{prefix}__{parameter}"


def make_space(target: Target, options: Options, blocks: FeatureBlocks) -> SearchSpace:
    models, task = _resolve_models(target.task, options, blocks), target.task
    builtin = get_resamplers(task) if target.relevance else _constrain_class_resamplers(target)
    if options.is_scorecard:  # An average of several estimators has no table of points.
        builtin = {name: entry for name, entry in builtin.items() if name != "under_ensemble"}
        if "under_ensemble" in options.resamplers:
            raise InputError("conflicting_options", "A scorecard cannot use under_ensemble.")
    specs = options.resamplers or list(builtin)
    resamplers = _resolve_entries(specs, builtin, make_user_sampler_entry, "resampler", task)
    default_off, default_on = CategoricalChoice((False, True)), CategoricalChoice((True, False))
    shared: dict[str, NumericRange | CategoricalChoice] = {"features__pairs": default_off}
    if options.time:  # Only temporal validation can show whether a trend extrapolates.
        shared["features__trend"] = default_off
    if blocks.has_high_cardinality:
        shared["features__level_pairs"] = default_off
    if len(blocks.codes):
        shared["features__codes"] = default_on
    if len(blocks.history):
        shared["features__drift"] = default_off
    if len(blocks.history) and not blocks.selection_limit:
        shared["features__select"] = default_off
    if counts := [n for n in _TOP_NUMBER_COUNTS if n < _MAX_TOP_SHARE * len(blocks.numbers)]:
        shared["features__top_numbers"] = CategoricalChoice((None, *counts))
    if blocks.is_wide:
        shared["features__select"] = default_on
    if target.labels and not options.class_weight:
        shared["weights__class_weight"] = NumericRange(0.0, 0.0, 1.0, log=False)
    if target.relevance and target.rare_row_count:
        shared["weights__relevance_weight"] = _RELEVANCE_WEIGHT_RANGE
    elif target.relevance:
        resamplers = {"none": builtin["none"]}
    if target.relevance and skew(target.y) > _MIN_SKEWNESS:
        shared["target__power"] = CategoricalChoice((1.0, 0.5, 0.0))
    return SearchSpace(models, resamplers, shared)


def _resolve_models(task: str, options: Options, blocks: FeatureBlocks) -> dict[str, ModelEntry]:
    builtin = {k: m for k, m in MODELS.items() if task in m.tasks}
    specs = options.models or [
        name
        for name, entry in builtin.items()
        if entry.is_default
        and (blocks.is_sparse or entry.input_kind != "sparse")
        and (entry.apply_monotone or not options.monotone)
    ]
    models = _resolve_entries(specs, builtin, make_user_model_entry, "model", task)
    for name, entry in models.items():
        if (package := entry.required_package) and not importlib.util.find_spec(package):
            hint = f"Install autoimb's [{package}] extra."
            raise InputError("missing_extra", t"The model {name!r} needs {package}.", hint)
        if options.monotone and not entry.apply_monotone:
            parameters = t"{Parameter('increasing')} or {Parameter('decreasing')}"
            message = t"The model {name!r} cannot enforce {parameters}."
            supported = format_names(name for name, m in MODELS.items() if m.apply_monotone)
            raise InputError("monotone_unsupported", message, t"These can: {supported}.")
    return models


def _constrain_class_resamplers(target: Target) -> dict[str, SamplerEntry]:
    """The resamplers, with `ratio` and `k_neighbors` limited to what the class counts allow."""
    counts, entries = np.bincount(target.y), {}
    lowest_ratio = float(np.clip(_RATIO_MARGIN * counts.min() / counts.max(), *_MIN_RATIO_BOUNDS))
    for name, entry in get_resamplers(target.task).items():
        space: dict[str, Any] = dict(entry.space)
        if "ratio" in space:
            space["ratio"] = replace(space["ratio"], low=lowest_ratio)
        if neighbors := space.get("k_neighbors"):
            available = _TRAINING_SHARE * counts.min() - 1
            max_neighbors = int(np.clip(available, neighbors.low, neighbors.high))
            space["k_neighbors"] = replace(neighbors, high=max_neighbors)
        entries[name] = replace(entry, space=space)
    return entries


def _resolve_entries[Entry](
    specs: Sequence[Any],
    builtin: dict[str, Entry],
    make_user_entry: Callable[[str, Any, ParameterSpace, str], Entry],
    kind: str,
    task: str,
) -> dict[str, Entry]:
    """Each spec is a built-in name, an object, or `(name, object, {parameter: distribution})`."""
    entries: dict[str, Entry] = {}
    for spec in specs:
        if isinstance(spec, str):
            if spec not in builtin:
                message = t"There is no {kind} {spec!r} for a {task} target."
                raise InputError(f"unknown_{kind}", message, suggest_name(spec, builtin))
            entries[spec] = builtin[spec]
            continue
        if not isinstance(spec, tuple):
            name = type(spec).__name__
            spec = f"{name}_{len(entries) + 1}" if name in entries else name, spec
        if len(spec) not in (2, 3) or not isinstance(spec[0], str):
            message = t"A {kind} tuple must be (name, object, {{parameter: distribution}})."
            raise InputError("invalid_spec", message)
        name, template, distributions = spec[0], spec[1], spec[2] if len(spec) == 3 else {}
        if name in entries or name in builtin:
            message = t"The name {name!r} is taken by another {kind}."
            raise InputError("duplicate_name", message, "Choose a unique name.")
        space = {k: _convert_distribution(name, template, k, v) for k, v in distributions.items()}
        entries[name] = make_user_entry(name, template, space, task)
    return entries


def _convert_distribution(
    name: str, template: Any, parameter: str, distribution: Any
) -> NumericRange | CategoricalChoice:
    """The default, which the first trial uses, is the template's own value if it is valid."""
    current = template.get_params() if hasattr(template, "get_params") else {}
    value = current.get(parameter)
    is_input_kind = parameter == "features" and hasattr(template, "predict")
    if parameter not in current and not is_input_kind and isinstance(template, BaseEstimator):
        message = t"{name!r} has no parameter {parameter!r}."
        raise InputError("unknown_parameter", message, suggest_name(parameter, current))
    if isinstance(distribution, CategoricalDistribution):
        choices = tuple(distribution.choices)
        if is_input_kind and not set(choices) <= set(INPUT_KINDS):
            message = t"The features of {name!r} must be among {format_names(INPUT_KINDS)}."
            raise InputError("unknown_input_kind", message)
        return CategoricalChoice(choices, choices.index(value) if value in choices else 0)
    if not isinstance(distribution, IntDistribution | FloatDistribution):
        message = t"The parameter {parameter!r} of {name!r} needs an Optuna distribution."
        raise InputError("invalid_distribution", message)
    low, high, log = distribution.low, distribution.high, distribution.log
    midpoint = np.sqrt(low * high) if log else (low + high) / 2
    default = value if isinstance(value, int | float) else midpoint
    return NumericRange(default, low, high, log, distribution.step)
