"""The schema of summary.json. The terminal, the report and MLflow all read it.

These are plain dicts at run time, in JSON's own types. docs/production.md describes the keys.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NotRequired, TypedDict

from autoimb.diagnostics import Diagnostic, ParameterFormatter, format_keyword
from autoimb.runtime.card import IntervalEstimate, ModelOverview


class DiagnosticSummary(TypedDict):
    warnings: list[str]  # Each diagnostic's message and hint.
    diagnostics: list[dict[str, str | None]]  # `code`, `column`, `parameter` and `message`.


def summarize_diagnostics(
    diagnostics: Sequence[Diagnostic], format_parameter: ParameterFormatter = format_keyword
) -> DiagnosticSummary:
    """Format `diagnostics` for storage, with the user's cell values redacted."""
    format_redacted = partial(Diagnostic.format, format_parameter=format_parameter, redact=True)
    records = [
        {"code": d.code, "column": d.column, "parameter": d.parameter}
        | {"message": format_redacted(d, with_hint=False)}
        for d in diagnostics
    ]
    return {"warnings": list(map(format_redacted, diagnostics)), "diagnostics": records}


class SampleCounts(TypedDict):
    rows: int
    rare: int
    entity: str | None  # The column whose entities are whole.


class RowCounts(TypedDict):
    read: int
    used: int  # This and `rare` count the full table, even if it was sampled.
    rare: int
    sample: NotRequired[SampleCounts]


class FoldScheme(TypedDict):
    count: int
    repeats: int
    group: str | None
    splitter: str | None  # The class name of a custom splitter.
    forward: bool  # Forward chaining: validation rows are later than the training rows.
    first_recent: int  # The first period that is included in the estimate.
    sample: int | None  # The row count, if the search used a sample.


class TimeScheme(TypedDict):
    """Durations are in the column's own unit, which for a date is days."""

    column: str
    is_date: bool
    label_delay: float
    is_delay_inferred: bool
    period_starts: list[str]


class HistoryState(TypedDict):
    entities: list[str]
    id: str | None  # The column that identifies an event.
    features: int
    longest_window: str
    events: int  # The number stored in the model.
    latest_event: str
    latest_label: str  # The time of the latest labeled event.


class RelatedTableSummary(TypedDict):
    key: str  # Several columns are separated by commas.
    time: str | None
    kind: str  # "lookup" or "child".
    parent: str | None  # None for the labeled rows.
    parent_key: str
    match_share: float  # The share of the parent's rows that have a row in this table.
    rows: int
    columns: dict[str, str]  # Each column's role.
    windows: list[str]
    features: int  # The candidates, among which each trial selects.


class RunSetup(ModelOverview, DiagnosticSummary):
    """What is known before the search."""

    format: int
    positive: str | float | None
    rows: RowCounts
    columns: dict[str, str]  # Each column's role.
    dropped: dict[str, str]  # Each excluded column's reason.
    suspects: dict[str, str]  # The columns that may leak the target, each with the reason.
    monotone: dict[str, int]  # 1 for an increasing column, -1 for a decreasing one.
    weighted: bool
    folds: FoldScheme
    time: TimeScheme | None
    history: HistoryState | None
    related: dict[str, RelatedTableSummary]
    data_hash: str
    options: dict[str, Any]
    classes: NotRequired[dict[str, int]]
    relevance: NotRequired[dict[str, Any]]
    rare_ranges: NotRequired[list[list[float | None]]]


class MetricTables(TypedDict, total=False):
    """Each task has a subset of these tables."""

    confusion: list[list[float]]
    top: list[dict[str, float]]  # The lift table.
    errors: dict[str, dict[str, float]]  # Regression errors on the "rare" and "ordinary" rows.


class ConstraintResult(TypedDict):
    of: str  # The constrained metric: precision or recall.
    asked: float  # The requested minimum.
    assured: float  # The metric's lower confidence bound.
    met: bool


class DummyBaseline(TypedDict):
    answer: str  # Describes the constant prediction.
    value: float
    metrics: dict[str, float]


class SliceScores(TypedDict):
    """The scores on a subset of the validation rows."""

    rows: int
    rare: int
    metrics: dict[str, float]  # Empty if no row is rare, or if all are.


class AgeSliceScores(SliceScores):
    up_to: float  # The maximum time since the model was fitted and last received a label.


class TemporalScores(TypedDict):
    periods: list[SliceScores]
    ages: list[AgeSliceScores]


class ValidationScores(MetricTables):
    """What depends on the operating point, and so changes with `autoimb threshold`."""

    threshold: float | None
    estimate: IntervalEstimate
    metrics: dict[str, IntervalEstimate]
    floor: ConstraintResult | None  # The check of `min_precision` or `min_recall`.
    trivial: DummyBaseline | None  # The best constant prediction.
    over_time: TemporalScores | None
    rmse_cost: NotRequired[float]  # The relative increase in RMSE due to the tail adjustment.


class EntityScores(TypedDict):
    """The metric for rows whose id was seen in training, and for those whose id was not."""

    column: str
    headline: str  # The entities that `estimate` covers: "new", "known" or "all".
    known: IntervalEstimate
    new: IntervalEstimate
    thresholds: dict[str, float | None]  # By "known" and "new".


class BaselineScores(TypedDict):
    value: float
    low: float
    high: float
    model: str
    resampler: str
    tuned: bool  # Whether its decision threshold was tuned.
    metrics: dict[str, float]


class ReferenceScores(TypedDict):
    baseline: BaselineScores | None
    without_suspects: IntervalEstimate | None  # Without the columns that may leak the target.
    unconstrained: IntervalEstimate | None  # Without the monotone constraints.


# The scores `with` and `without` are present if `resampler` is not None.
ResamplingComparison = TypedDict(
    "ResamplingComparison",
    {"helped": bool, "resampler": str | None, "metric": str, "with": float, "without": float},
    total=False,
)


class SearchCounts(TypedDict):
    ended: str  # The stop reason, from `SearchLoop.run_trials`.
    screened: int  # Scored only on a sample of one fold.
    pruned: int
    stopped: int  # Timed out.
    failed: int


class SearchResult(TypedDict):
    trials: int
    search: SearchCounts
    best: dict[str, Any]  # A trial's number and parameters.
    members: list[dict[str, Any]]  # As `best`, with each member's `weight`.
    resampling: ResamplingComparison | None


class SegmentScores(TypedDict):
    rows: int
    rare: int
    metrics: dict[str, IntervalEstimate]
    differs: list[str]  # The metrics that differ significantly from all rows'.


class WeakSegment(TypedDict):
    column: str
    segment: str
    cases: int  # Rare rows, or in regression all rows.
    loss: float  # The false negative rate, or the mean absolute error.
    elsewhere: float  # `loss` outside the segment.
    is_significant: bool


class EntityAlerts(TypedDict):
    """Alerts counted by entity. An episode is a run of an entity's consecutive rare rows."""

    column: str
    entities: int
    affected: int  # The entities that have a rare row.
    caught: int  # Those with an alert on one of their rare rows.
    # The median time from a caught episode's first alert to its last row, in the time's own unit.
    lead_time: float | None
    false_alerts_per_entity: float
    falsely_alerted: int  # The entities with an alert on a row that is not rare.


class CalibrationBin(TypedDict):
    max_probability: float
    rows: int
    predicted: float  # This and `observed` are the share of rare rows.
    observed: IntervalEstimate


class Stability(TypedDict):
    score_psi: float | None
    columns: dict[str, ColumnShift]
    drifted: list[str]


class GateResult(TypedDict):
    passed: bool
    reason: str


class EvaluationResult(MetricTables, DiagnosticSummary):
    """Scores on labeled rows, from `evaluate` or `fit --test`."""

    rows: int
    training_rows_left_out: int
    is_training_score: bool
    weighted: bool
    metrics: dict[str, IntervalEstimate]
    segments: NotRequired[dict[str, dict[str, SegmentScores]]]  # By column and segment.
    other_metrics: NotRequired[dict[str, IntervalEstimate]]  # Those of the other model.
    difference: NotRequired[dict[str, IntervalEstimate]]
    gate: NotRequired[GateResult]
    calibration: NotRequired[list[CalibrationBin]]  # This and the next are not in formats 1 and 2.
    stability: NotRequired[Stability]
    by_entity: NotRequired[EntityAlerts]


class FeatureEffect(TypedDict, total=False):
    """A feature's effect on the rare-class probability, or on a numeric prediction."""

    direction: str  # As a numeric feature increases: "up", "down" or "both".
    lowest: str  # The categorical level with the lowest prediction.
    highest: str


class ColumnShape(TypedDict):
    """A column's partial dependence, and its distribution."""

    values: list[Any]  # Numbers, or the most frequent levels.
    predictions: list[float]  # The mean prediction at each of `values`.
    shares: list[float]  # Of the rows: by level, or between `edges`.
    edges: NotRequired[list[float]]
    if_missing: NotRequired[float | None]


class TreeLeaf(TypedDict):
    conditions: list[str]
    share: float  # The fraction of all rows that is in the leaf.
    label: str | None  # The positive class, or the most frequent one in multiclass.
    value: float  # The share of `label` in the leaf, or the mean of a numeric target.


class SimpleTree(TypedDict):
    score: float  # In the run's metric.
    leaves: list[TreeLeaf]


class Provenance(TypedDict):
    created: str  # In UTC.
    command: str | None  # None for a fit from Python.
    data_sha256: str | None
    changes: dict[str, str]  # The latest time of each change by `threshold` or `update`.


class ColumnShift(TypedDict):
    psi: float
    p_value: float
    importance: float | None
    change: str  # Describes the largest change in share.
    exemption: str | None  # Why drift in this column raises no alarm.


class MonitoringResult(DiagnosticSummary):
    """The result of `monitor`. Columns are in descending order of importance."""

    target: str
    data: str
    date: str
    rows: int
    alarm: bool
    drifted: dict[str, ColumnShift]
    max_psi: float  # The threshold for a column.
    columns: dict[str, ColumnShift]
    scores: dict[str, Any] | None  # `psi` and `drifted`.
    flag_rate: dict[str, Any] | None  # `value`, `validated` and `drifted`.
    expected: dict[str, float] | None  # Model-implied `rare_rate`, `precision` and `recall`.
    validated: dict[str, float]  # A binary model's cross-validated `precision` and `recall`.


class RefitSummary(TypedDict):
    """The run that a refit took its members from, and the figures that it had."""

    directory: str | None
    run_id: str | None  # In MLflow.
    rows: RowCounts
    threshold: float | None
    metrics: dict[str, IntervalEstimate]
    importance: dict[str, float]
    drifted: dict[str, str]  # By column, its largest change from that run's rows to the refit's.
    removed_columns: list[str]  # Those that it used, and that are now constant, empty or a leak.
    changed_settings: list[str]  # Those that were out of range for the refit's rows.


class Summary(RunSetup, ValidationScores, ReferenceScores, SearchResult):
    entities: EntityScores | None
    optimism: dict[str, float]  # What the fit's correction subtracted from each metric.
    importance: dict[str, float]
    effects: dict[str, FeatureEffect]
    shapes: dict[str, ColumnShape]
    coefficients: list[dict[str, Any]]  # Empty unless every member is linear.
    simple_tree: SimpleTree | None
    provenance: Provenance | None
    refit: RefitSummary | None
    weakest: list[WeakSegment]
    test: EvaluationResult | None
    data: str | None  # A path, or a URL without its credentials.
    query: str | None
    encoding: str | None
    decimal: str
    versions: dict[str, str]
    mlflow: dict[str, str] | None
    prevalence: NotRequired[float | None]
