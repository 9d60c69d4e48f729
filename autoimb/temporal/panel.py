"""Panel data: regular snapshots of each entity, whose label windows may overlap."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from autoimb.diagnostics import Diagnostic, Parameter
from autoimb.inference.column_selection import ColumnDecision
from autoimb.inference.columns.numeric_codes import compute_outcome
from autoimb.inference.entities.grouping import encode_entities
from autoimb.inference.target.parsing import Target
from autoimb.options import DEFAULT_FOLDS, Options
from autoimb.runtime.arrays import Array
from autoimb.runtime.schema import Schema
from autoimb.temporal.time_axis import TimeAxis

# In a panel, this share of the gaps between an entity's rows are within this tolerance of the
# median gap. The tolerance allows for any day of a month. Random events reach a share of 0.35.
_MIN_REGULAR_SHARE, _STEP_TOLERANCE = 0.7, 0.5
_MIN_PAIRS = 50  # The row pairs that a variogram estimate needs at one lag.
_MIN_PAIR_SHARE = 0.1  # Of the pairs at lag 1. Fewer come from atypically long-lived entities.
_LAG_COUNT = 25  # Spaced geometrically.
_MIN_HORIZON_STEPS = 1.5  # A shorter horizon cannot be told from a risk that changes slowly.
_SILL_SLOPE = 0.6  # The variogram is at its sill (plateau) below this share of its linear growth.
_MAX_DELAY_SHARE = 0.5  # Caps the label delay, as a share of the time before the last period.


def detect_label_overlap(
    frame: pd.DataFrame,
    schema: Schema,
    decisions: dict[str, ColumnDecision],
    target: Target,
    timing: TimeAxis,
    options: Options,
) -> tuple[TimeAxis, dict[str, ColumnDecision], list[Diagnostic]]:
    """On a panel, infers a missing label delay, and finds the id features that leak labels."""
    ids = dict.fromkeys([*options.entity, *(k for k, d in decisions.items() if d.type == "id")])
    panels, diagnostics = {}, []
    for name in ids:
        if name in frame and (panel := Panel.from_ids(frame[name], timing.values)):
            panels[name] = panel
    if panels and options.parsed_label_delay is None:
        outcome = compute_outcome(target)
        if horizon := max(panel.estimate_horizon(outcome) for panel in panels.values()):
            last_start = timing.compute_period_starts(options.folds or DEFAULT_FOLDS)[-1]
            delay = float(min(horizon, _MAX_DELAY_SHARE * (last_start - timing.values.min())))
            timing = replace(timing, label_delay=delay, is_delay_inferred=True)
            message = (
                t"The rows are regular snapshots, and an entity's consecutive labels overlap as if "
                t"their horizon were about {timing.format_duration(horizon)}. Validation therefore "
                t"assumes a label delay of {timing.format_duration(delay)}."
            )
            hint = t"Give the real one with {Parameter('label_delay')}."
            diagnostics.append(Diagnostic("inferred_label_delay", message, hint))
    # A target encoding of the id would show each training row the labels that overlap its own.
    overlapping = [
        k for k, p in panels.items() if timing.label_delay >= _MIN_HORIZON_STEPS * p.step
    ]
    droppable = schema.blocks.keys() - {*options.keep, *options.entity}
    reason = Diagnostic("overlapping_labels", "an id whose consecutive labels overlap")
    leaking = {
        k: ColumnDecision("id", reason, is_used=False) for k in overlapping if k in droppable
    }
    return timing, leaking if len(leaking) < len(schema.columns) else {}, diagnostics


@dataclass(frozen=True)
class Panel:
    order: Array  # The row indices, sorted by entity and then by time.
    codes: Array  # The entity codes in that order.
    step: float  # The median time between an entity's rows.

    @classmethod
    def from_ids(cls, ids: pd.Series, times: Array) -> Panel | None:
        codes = encode_entities(ids)
        order = np.lexsort((times, codes))
        gaps = np.diff(times[order])[np.diff(codes[order]) == 0]
        if len(gaps) < _MIN_PAIRS or not (step := float(np.median(gaps))):
            return None
        is_regular = np.mean(np.abs(gaps / step - 1) <= _STEP_TOLERANCE) >= _MIN_REGULAR_SHARE
        return cls(order, codes[order], step) if is_regular else None

    def estimate_horizon(self, outcome: Array) -> float:
        """The length of the label windows, or 0 if they do not overlap.

        For labels over windows of H steps, the variogram within entities rises linearly up to lag
        H and is flat from there. So H is the ratio of its sill to its value at lag 1.
        """
        codes, outcome, ratios = self.codes, outcome[self.order], {}
        min_pairs = max(_MIN_PAIRS, _MIN_PAIR_SHARE * np.count_nonzero(np.diff(codes) == 0))
        lags = np.union1d(2, np.geomspace(1, np.bincount(codes).max(), _LAG_COUNT).astype(int))
        at_first_lag = np.mean(np.square(np.diff(outcome)[np.diff(codes) == 0]))
        if not at_first_lag:  # Grouped folds handle a target that is constant within entities.
            return 0.0
        for lag in lags.tolist():
            differences = (outcome[lag:] - outcome[:-lag])[codes[lag:] == codes[:-lag]]
            if len(differences) < min_pairs:
                break
            ratios[lag] = np.mean(np.square(differences)) / at_first_lag
            if ratios[lag] < _SILL_SLOPE * lag:
                break
        # A risk that merely changes slowly adds little from lag 1 to lag 2.
        if ratios.get(2, 0) < _MIN_HORIZON_STEPS:
            return 0.0
        return self.step * float(np.ceil(max(ratios.values())))
