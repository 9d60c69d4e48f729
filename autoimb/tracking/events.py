"""The events that `Tracker` sends to the MLflow client process."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class ParentRun:
    key: str  # Identifies the run when a fit is resumed.
    name: str
    params: dict[str, Any]


@dataclass(frozen=True)
class ChildRun:
    name: str
    params: dict[str, Any]
    metrics: dict[str, float]
    start_time: float
    end_time: float
    tags: dict[str, str] = field(default_factory=dict)
    status: str = "FINISHED"  # An MLflow `RunStatus` name.


@dataclass(frozen=True)
class ModelExport:
    path: Path
    inputs: list[str]
    outputs: dict[str, str]  # MLflow's name for each column's type.
    requirements: list[str]
    registered_name: str | None


@dataclass(frozen=True)
class RunEnd:
    metrics: dict[str, float] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    artifacts: list[Path] = field(default_factory=list)
    export: ModelExport | None = None
    failed: bool = False


@dataclass(frozen=True)
class RateLimitNotice:
    """Sent in the other direction, before the client process backs off."""


type TrackingEvent = ParentRun | ChildRun | RunEnd
