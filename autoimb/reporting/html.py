"""Renders the HTML templates. All text is escaped, and figures are images, not inline markup."""

from base64 import b64encode
from functools import cache
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from autoimb.metrics.classification import count_by_threshold
from autoimb.metrics.registry import get_metric
from autoimb.metrics.relevance import Relevance
from autoimb.persistence.tables import OutOfFold
from autoimb.reporting import drift_messages, messages, plots, refit_messages, report_text
from autoimb.results import MonitoringResult, Summary
from autoimb.runtime.model import Model
from autoimb.runtime.temporal.timeline import format_duration

_SLIDER_STOPS = 120  # Spaced geometrically by rank, so they are densest among the highest scores.


@cache
def load_template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader("autoimb.reporting")
    environment = jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, autoescape=True
    )
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.globals.update(get_metric=get_metric, format_duration=format_duration)
    environment.globals.update(messages=messages, report_text=report_text, picture=None)
    environment.globals.update(refit_messages=refit_messages)
    environment.filters.update(
        message=lambda diagnostic: diagnostic.format(redact=True, with_hint=False),
        number=messages.format_score,
        image=lambda svg: f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}",
    )
    return environment.get_template(name)


def render_fit_report(
    summary: Summary,
    leaderboard: pd.DataFrame,
    oof: OutOfFold,
    model: Model | None,
    picture: str | None = None,
) -> bytes:
    """`model` is needed only if it is a scorecard."""
    task, threshold, oof = summary["task"], summary["threshold"], oof.select_reported(summary)
    # After `autoimb threshold`, the run's metric may be one that its trials were not scored by.
    metric = summary["metric"] if summary["metric"] in leaderboard else "f1"
    figures = plots.plot_search(leaderboard[leaderboard["state"] == "complete"], metric, task)
    if task == "regression":
        figures |= plots.plot_regression(oof, Relevance.from_json(summary["relevance"]))
    else:
        figures |= plots.plot_classification(oof, list(summary["classes"]))
    slider = _build_slider(oof, threshold) if task == "binary" and threshold is not None else None
    table = getattr(model, "scorecard_", None)
    page = load_template("fit.html").render(
        run=summary,
        figures=figures,
        shape_figures={name: plots.plot_shape(s, task) for name, s in summary["shapes"].items()},
        scorecard=None if table is None else table.to_dict("records"),
        slider=slider,
        picture=picture,
    )
    return page.encode()


def render_monitor_report(result: MonitoringResult) -> bytes:
    template = load_template("monitor.html")
    return template.render(result=result, drift_messages=drift_messages).encode()


def _build_slider(oof: OutOfFold, threshold: float) -> dict[str, Any]:
    """The threshold slider's stops, as [threshold, tp, fp, fn, tn], and its initial index."""
    thresholds, counts = count_by_threshold(oof.scores[:, 0], oof.y, oof.sampling_weights)
    ranks = np.geomspace(1, len(thresholds), _SLIDER_STOPS).astype(int)
    stops = np.unique([*thresholds[ranks - 1], *np.linspace(0.05, 0.95, 19), threshold])
    indices = np.searchsorted(-thresholds, -stops, side="right")
    tp, fp = (np.append(0, values)[indices] for values in (counts.tp, counts.fp))
    table = np.column_stack([tp, fp, counts.tp[-1] - tp, counts.fp[-1] - fp]).round(1).tolist()
    rows = [[float(f"{stop:.3g}"), *row] for stop, row in zip(stops, table, strict=True)]
    return {"stops": rows, "start": int(np.searchsorted(stops, threshold))}
