"""The metadata stored with a model. A run's summary.json begins with the same `ModelOverview`."""

from typing import Any, NotRequired, TypedDict

from .arrays import Array
from .serialization.pickled import PickledObject
from .temporal.timeline import Timeline

IntervalEstimate = dict[str, float]  # A `value`, and the `low` and `high` ends of its 95% interval.


class ColumnProfile(TypedDict):
    """A column's training histogram. The bins are: missing, unknown, then `len(edges) + 1` more."""

    edges: list[float]  # The upper edges of a number's bins, or the codes of a category's levels.
    shares: list[float]
    cases: NotRequired[int]  # The effective sample size. Not in file format 1, nor is `is_id`.
    is_id: NotRequired[bool]
    # File formats 1 and 2 lack the keys below.
    id_formats: NotRequired[list[str]]  # An id in any other format counts as unknown.
    # A text with fewer known word n-grams per character counts as unknown.
    min_known_ratio: NotRequired[float]
    follows_time: NotRequired[bool]  # The column is a function of time, so its drift is expected.


class ScoreProfile(TypedDict):
    """Validation histograms of the rare-case probability: overall, or by known and new entities."""

    edges: list[float]
    shares: list[list[float]]
    flag_rates: list[float]  # For each histogram, the share of rows predicted to be rare.
    cases: int  # The effective sample size.


class ModelOverview(TypedDict):
    task: str  # binary, multiclass or regression
    target: str
    metric: str


class ModelCard(ModelOverview):
    """What `evaluate`, `predict` and `threshold` need besides the predictions."""

    metrics: dict[str, IntervalEstimate]  # The estimates for new data.
    scorer: PickledObject | None  # The user's scorer, if that is the metric.
    goal: dict[str, Any]  # The fields of `options.DecisionConstraints`.
    relevance: dict[str, Any] | None  # The fields of `metrics.relevance.Relevance`.
    majority_class: int
    ids: list[str]  # This and the next two are column names.
    group: str | None
    weight: str | None
    profiles: dict[str, ColumnProfile]
    score_profile: ScoreProfile | None
    design_effect: float  # The number of rows per independent observation.
    importance: dict[str, float]  # In descending order.
    placeholders: list[float] | None  # Target sentinels for missing; None disables detection.
    training_rows: Array | None  # A hash of each row; None if only `training_sample` is known.
    training_sample: list[int]  # File format 1 only: the smallest row hashes.
    # With a time column, how it is parsed and whose rows they are. Not in file formats 1 and 2.
    timeline: NotRequired[Timeline | None]
    coefficients: NotRequired[list[dict[str, Any]]]  # Only if every member is linear.
    is_sampled: NotRequired[bool]  # Whether `training_rows` are only a sample of their table.
    entity: NotRequired[str | None]
