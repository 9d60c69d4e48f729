"""The user's options, validated once. `--help` imports this module, so it has no heavy imports."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from datetime import timedelta
from typing import Any

from autoimb.diagnostics import Parameter, Text, suggest_name
from autoimb.errors import InputError
from autoimb.utils.user_objects import describe_object, resolve_object

EXPANDED_TYPES = ("object", "list", "codes")  # A column of such a type is replaced by its parts.
COLUMN_TYPES = ("number", "category", "text", "date", "id", *EXPANDED_TYPES)
DEFAULT_TIME_BUDGET = 60.0  # Seconds, if neither `time_budget` nor `trials` is set.
DEFAULT_FOLDS, MAX_FOLDS = 5, 100
# Each group is named after an argument of `timedelta`. A bare `m` could be minutes or months.
_DELAY_PATTERN = (
    r"(\d{1,19}(?:\.\d*)?) *(?:(?P<seconds>s|secs?|seconds?)|(?P<minutes>mins?|minutes?)"
    r"|(?P<hours>h|hrs?|hours?)|(?P<days>d|days?)|(?P<weeks>w|weeks?))?"
)
# The options that only some tasks support.
_SUPPORTED_TASKS = {
    **dict.fromkeys(("min_precision", "min_recall", "cost_fn", "max_flagged"), ("binary",)),
    **dict.fromkeys(("increasing", "decreasing"), ("binary", "regression")),
    **dict.fromkeys(("rare", "relevance"), ("regression",)),
    "positive": ("binary",),
    "class_weight": ("binary", "multiclass"),
}


def _require_value(is_valid: bool, name: str, requirement: Text) -> None:
    if not is_valid:
        raise InputError("invalid_option", t"{Parameter(name)} must be {requirement}.")


def _reject_combination(options: object, first: str, second: str) -> None:
    if getattr(options, first) and getattr(options, second):
        message = t"Set {Parameter(first)} or {Parameter(second)}, not both."
        raise InputError("conflicting_options", message)


def check_model_name(name: str | None) -> None:
    is_valid = name is None or (bool(name) and set(name).isdisjoint("/:@"))
    _require_value(is_valid, "register", "a name without '/', ':' or '@'")


def parse_duration(delay: object, option: str = "label_delay") -> timedelta | float:
    if isinstance(delay, timedelta):
        _require_value(delay >= timedelta(0), option, "non-negative")
        return delay
    if match := re.fullmatch(_DELAY_PATTERN, str(delay).strip().lower()):
        amount, unit = float(match[1]), match.lastgroup
        with suppress(OverflowError):
            return timedelta(**{unit: amount}) if unit else amount
    raise InputError(
        "invalid_option",
        t"{Parameter(option)} must be a duration such as 30min, 12h, 7d or 2w, not "
        t"{str(delay)!r}. If the {Parameter('time')} column is numeric, use a number in its unit.",
    )


@dataclass(frozen=True)
class DecisionConstraints:
    """Constraints on a binary decision: minimum precision or recall, costs, and the flag rate."""

    min_precision: float | None = None
    min_recall: float | None = None
    cost_fn: float | str | None = None  # An amount, or the name of a column of amounts.
    cost_fp: float | str | None = None
    max_flagged: float | None = None

    def __post_init__(self) -> None:
        for name in ("min_precision", "min_recall", "max_flagged"):
            value = getattr(self, name)
            _require_value(value is None or 0 < value < 1, name, "a fraction between 0 and 1")
        for name, other in (("cost_fn", "cost_fp"), ("cost_fp", "cost_fn")):
            if (cost := getattr(self, name)) is not None:
                _require_value(isinstance(cost, str) or 0 < cost < math.inf, name, "above 0")
                is_paired = getattr(self, other) is not None
                _require_value(is_paired, other, t"set together with {Parameter(name)}")
        for name in ("max_flagged", "min_precision", "cost_fn"):
            _reject_combination(self, name, "min_recall")
        _reject_combination(self, "min_precision", "cost_fn")

    @classmethod
    def from_mapping(cls, params: Mapping[str, Any]) -> DecisionConstraints:
        return cls(*(params.get(f.name) for f in fields(cls)))

    @property
    def metric(self) -> str | None:
        """The metric to optimize under these constraints, or None without constraints."""
        if self.min_recall:
            return "precision"
        if self.cost_fn:
            return "saving" if self.has_cost_columns else "cost"
        return "recall" if self.min_precision or self.max_flagged else None

    @property
    def has_cost_columns(self) -> bool:
        return isinstance(self.cost_fn, str) or isinstance(self.cost_fp, str)

    @property
    def determines_threshold(self) -> bool:
        """Whether the threshold is independent of the metric. `max_flagged` only bounds it."""
        return bool(self.min_precision or self.min_recall or self.cost_fn)


@dataclass(frozen=True)
class Options:
    """The options that determine a model. A resumed run must repeat them."""

    task: str | None = None
    metric: Any = None  # A name or a scorer.
    positive: Any = None
    seed: int = 0
    # Each is a name, an object, or (name, object, {parameter: distribution}).
    resamplers: tuple[Any, ...] = ()
    models: tuple[Any, ...] = ()
    ensemble: bool = True
    folds: Any = None  # A number, a splitter, or a list of (train, validation) indices.
    class_weight: Mapping[Any, float] | str | None = None
    weight: str | None = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    types: Mapping[str, str] = field(default_factory=dict)
    # For a refit: `drop`, `keep` and `types` may name columns that have since left the table.
    allows_absent_columns: bool = False
    group: str | None = None
    time: str | None = None
    entity: tuple[str, ...] = ()  # Column names, or "auto".
    label_delay: Any = None  # A string such as "7d", a timedelta, or a number.
    # By related table, the overrides of its key and of its time column.
    related_key: Mapping[str, str] = field(default_factory=dict)
    related_time: Mapping[str, str] = field(default_factory=dict)
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()
    constraints: DecisionConstraints = DecisionConstraints()
    rare: str | None = None
    relevance: Mapping[float, float] | None = None

    def __post_init__(self) -> None:
        _require_value(0 <= self.seed < 2**31, "seed", "an integer from 0 to 2147483647")
        if isinstance(self.folds, int):
            _require_value(2 <= self.folds <= MAX_FOLDS, "folds", f"from 2 to {MAX_FOLDS}")
        elif not isinstance(self.folds, list | tuple | None):
            is_splitter = hasattr(self.folds, "split") and not isinstance(self.folds, str)
            _require_value(is_splitter, "folds", "a number or a scikit-learn splitter")
        if self.parsed_label_delay is not None or self.entity:
            dependent = Parameter("entity" if self.entity else "label_delay")
            _require_value(bool(self.time), "time", t"set to the time column to use {dependent}")
            requirement = t"a number with {dependent}, which needs periods of time as folds"
            _require_value(self.splitter is None, "folds", requirement)
        _require_value(self.rare in (None, "high", "low", "both"), "rare", "high, low or both")
        _reject_combination(self, "rare", "relevance")
        if isinstance(weights := self.class_weight, str):
            is_valid = weights == "balanced"
        else:
            is_valid = all(0 < weight < math.inf for weight in (weights or {}).values())
        _require_value(is_valid, "class_weight", "'balanced', or weights above 0")
        for name, type_ in self.types.items():
            if type_ not in COLUMN_TYPES:
                message = t"There is no type {type_!r}, given for {name!r}."
                hint = suggest_name(str(type_), COLUMN_TYPES)
                raise InputError("unknown_type", message, hint, column=name)

    @classmethod
    def from_mapping(cls, params: Mapping[str, Any], **overrides: Any) -> Options:
        """Resolves import paths, and ignores the keys of `params` that are not options."""
        values = {f.name: params[f.name] for f in fields(cls) if f.name in params} | overrides
        for name in values.keys() & {"metric", "folds"}:
            values[name] = resolve_object(values[name])
        for name in values.keys() & {"models", "resamplers"}:
            values[name] = tuple(map(resolve_object, values[name] or ()))
        return cls(**values, constraints=DecisionConstraints.from_mapping(params))

    @property
    def parsed_label_delay(self) -> timedelta | float | None:
        return None if self.label_delay is None else parse_duration(self.label_delay)

    @property
    def is_scorecard(self) -> bool:
        """Whether the result must be one table of points, which a person can apply."""
        return all(name == "scorecard" for name in self.models) and bool(self.models)

    @property
    def uses_ensemble(self) -> bool:
        return self.ensemble and not self.is_scorecard

    @property
    def splitter(self) -> Any:
        return None if isinstance(self.folds, int) else self.folds

    @property
    def monotone(self) -> dict[str, int]:
        """1 for each increasing column, and -1 for each decreasing one."""
        return dict.fromkeys(self.increasing, 1) | dict.fromkeys(self.decreasing, -1)

    def check_task(self, task: str) -> None:
        """Raises InputError if an option is set that `task` does not support."""
        # `positive` may be 0 or False.
        values = vars(self) | vars(self.constraints) | {"positive": self.positive is not None}
        for name, tasks in _SUPPORTED_TASKS.items():
            if values[name] and task not in tasks:
                usage = t"{Parameter(name)} is for a {' or '.join(tasks)} target"
                raise InputError("unsupported_option", t"{usage}, and this one is {task}.")

    def to_json(self) -> dict[str, Any]:
        """A flat dict of JSON types, so that stored and current options compare equal."""
        values = {f.name: getattr(self, f.name) for f in fields(self)}
        values |= asdict(values.pop("constraints"))
        for name in ("models", "resamplers", "drop", "keep", "entity", "increasing", "decreasing"):
            values[name] = list(map(describe_object, values[name]))
        for name in ("class_weight", "relevance"):
            if isinstance(values[name], Mapping):
                values[name] = {str(key): float(number) for key, number in values[name].items()}
        return values | {
            **{name: dict(values[name]) for name in ("types", "related_key", "related_time")},
            "metric": None if self.metric is None else describe_object(self.metric),
            # The dataset's fingerprint covers the splits themselves.
            "folds": self.folds if self.splitter is None else type(self.folds).__name__,
            "label_delay": self._format_delay(),
            "positive": None if self.positive is None else str(self.positive),
        }

    def _format_delay(self) -> str | None:
        """The canonical form of `label_delay`, which `parse_duration` accepts."""
        if isinstance(delay := self.parsed_label_delay, timedelta):
            return f"{delay.total_seconds():f}".rstrip("0").removesuffix(".") + "s"
        return None if delay is None else f"{delay:f}".rstrip("0").removesuffix(".")


@dataclass(frozen=True)
class DriftThresholds:
    """The size from which a statistically significant shift raises an alarm."""

    max_psi: float = 0.1  # Of a column. Credit scoring calls this a moderate shift.
    # The reference scores are out of fold, and differ a little from the exported model's.
    max_score_psi: float = 0.25  # What credit scoring calls a large shift.
    max_flag_ratio: float = 2.0  # Between the new and the validated flag rate, in either direction.


DEFAULT_THRESHOLDS = DriftThresholds()


@dataclass(frozen=True)
class SearchBudget:
    """The limits of a search and where it runs. A resumed run may change them."""

    time_budget: float | None = None
    trials: int | None = None
    jobs: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        seconds = self.time_budget
        _require_value(seconds is None or 0 < seconds < math.inf, "time_budget", "above 0 seconds")
        _require_value(self.trials is None or self.trials >= 1, "trials", "at least 1")
        _require_value(self.jobs is None or self.jobs == -1 or self.jobs >= 1, "jobs", "at least 1")

    @property
    def seconds(self) -> float | None:
        return self.time_budget or (None if self.trials else DEFAULT_TIME_BUDGET)
