"""The request, the state and the result of a fit or a refit."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import optuna
import pandas as pd

from autoimb.commands.evaluate import TestSet
from autoimb.dataset.dataset import Dataset
from autoimb.diagnostics import Diagnostic, ParameterFormatter, format_keyword
from autoimb.ensemble.final_model import SelectionOptimism
from autoimb.execution.executor import Executor
from autoimb.io.source import DataSource
from autoimb.options import Options, SearchBudget
from autoimb.persistence.provenance import build_provenance
from autoimb.persistence.run_directory import StoredRun
from autoimb.results import Provenance, RunSetup, Summary
from autoimb.runtime.model import Model
from autoimb.runtime.predictors.ensemble import FoldModel
from autoimb.tracking.settings import TrackingSettings
from autoimb.tracking.tracker import Tracker
from autoimb.trials.context import CVContext
from autoimb.trials.store import TrialStore
from autoimb.trials.trial import Trial


class FitCallback:
    """Hooks to observe a fit and to interrupt it. The defaults do nothing."""

    def on_start(self, setup: RunSetup, diagnostics: list[Diagnostic]) -> None: ...

    def on_trial(self, trial: Trial) -> None: ...

    def on_wait(self) -> None: ...

    def is_interrupted(self) -> bool:
        return False


@dataclass(frozen=True)
class FixedMembers:
    """The ensemble of an earlier run, which a refit takes in place of a search."""

    configs: list[dict[str, Any]]  # As in `Summary.members`.
    time_budget: float | None  # That run's, which decides the folds and the rows of each member.
    get_optimism: Callable[[], SelectionOptimism]
    finalize_run: Callable[[StoredRun, Model], tuple[StoredRun, Model]]  # Before it is written.


@dataclass(frozen=True)
class FitRequest:
    options: Options
    budget: SearchBudget
    out: Path | None
    resume: bool = False
    write_report: bool = True
    tracking: TrackingSettings | None = None
    registered_name: str | None = None
    source: DataSource | None = None
    provenance: Provenance = field(default_factory=lambda: build_provenance(None, None))
    test_set: TestSet | None = None
    start_time: float = field(default_factory=time.monotonic)
    format_parameter: ParameterFormatter = format_keyword  # For the summary's warnings.
    members: FixedMembers | None = None

    @property
    def run_name(self) -> str:
        return self.source.stem if self.source and self.source.path else "fit"


@dataclass(frozen=True)
class FitResult:
    model: Model
    summary: Summary
    leaderboard: pd.DataFrame
    study: optuna.Study
    run_directory: Path
    diagnostics: list[Diagnostic]  # Those found after `FitCallback.on_start`.


@dataclass(frozen=True)
class FitSession:
    """The state and the open resources of a fit, from the first trial to the export."""

    request: FitRequest
    data: Dataset
    context: CVContext
    store: TrialStore
    executor: Executor
    tracker: Tracker
    directory: Path
    get_members: Callable[[], dict[int, float]]  # The ensemble's weights by trial number.
    diagnostics: list[Diagnostic] = field(default_factory=list)
    fitted: dict[int, FoldModel] = field(default_factory=dict)  # A refit's members, on all rows.
