"""The report's figures, as SVG."""

import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from autoimb.metrics.classification import count_by_threshold, encode_one_hot
from autoimb.metrics.registry import get_metric
from autoimb.metrics.relevance import RELEVANCE_THRESHOLD, Relevance
from autoimb.persistence.tables import OutOfFold
from autoimb.reporting.messages import get_metric_title
from autoimb.results import ColumnShape
from autoimb.runtime.arrays import Array

_BLUE, _ORANGE, _GRAY = "#2563a8", "#d9661f", "#9aa3ad"
_RC_PARAMS = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # A label such as $5 is text.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
_MAX_CURVES = 8  # One for each of the rarest classes; more would be unreadable.
_CALIBRATION_EDGES = 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95
_HISTOGRAM_HEIGHT = 0.22  # As a share of the axes.
_MIN_CALIBRATION_BIN_ROWS = 5  # The observed share of fewer rows is too noisy to draw.


class ScoredSample(NamedTuple):
    y: Array
    scores: Array
    y_pred: Array
    weights: Array


def _render_svg(draw: Callable[[Any], None], panel_count: int = 1, left: float = 0.16) -> str:
    """Calls `draw` with the axes. Margins are fixed, since an automatic layout doubles the time."""
    # The browser renders the text, so warnings about missing glyphs do not apply.
    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(3.9 if panel_count == 1 else 2.9 * panel_count, 3))
        figure.subplots_adjust(left=left, bottom=0.16, right=0.96, top=0.92, wspace=0.06)
        draw(figure.subplots(1, panel_count))
        figure.savefig(svg := io.StringIO(), format="svg", metadata=_NO_METADATA)
    return svg.getvalue()


def plot_classification(oof: OutOfFold | ScoredSample, classes: list[str]) -> dict[str, str]:
    """Precision-recall, ROC and calibration curves of the positive class, or of the rarest ones."""
    one_hot = encode_one_hot(oof.y, oof.scores.shape[1])
    indices = np.argsort(one_hot.sum(axis=0), kind="stable")[:_MAX_CURVES]
    indices = indices[one_hot[:, indices].any(axis=0)]
    columns = [(oof.scores[:, index], one_hot[:, index], oof.weights) for index in indices]
    counts = [count_by_threshold(*column)[1] for column in columns]

    def plot_curves(curves: list[tuple[Array, Array]], x: str, y: str, style: str = "-") -> str:
        def draw_curves(axes: Axes) -> None:
            lines = [axes.plot(*curve, style, lw=1.5, ms=3)[0] for curve in curves]
            if y != "Precision":
                axes.plot([0, 1], [0, 1], color=_GRAY, lw=0.8, ls="--")
            if len(classes) > 2:
                axes.legend(
                    lines, [repr(classes[i][:20])[1:-1] for i in indices], loc="lower right"
                )
            axes.set(xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))

        return _render_svg(draw_curves)

    precision_recall = [(c.recall, c.precision) for c in counts]
    roc = [(np.append(0, 1 - c.specificity), np.append(0, c.recall)) for c in counts]
    calibration = [_compute_calibration_curve(*column) for column in columns]
    return {
        "precision_recall": plot_curves(precision_recall, "Recall", "Precision"),
        "roc": plot_curves(roc, "Share of other rows flagged", "Recall"),
        "calibration": plot_curves(calibration, "Predicted probability", "Observed share", "o-"),
    }


def _compute_calibration_curve(scores: Array, y: Array, weights: Array) -> tuple[Array, Array]:
    bins = np.digitize(scores, _CALIBRATION_EDGES)
    is_kept = np.bincount(bins) >= _MIN_CALIBRATION_BIN_ROWS
    total, predicted, observed = (np.bincount(bins, weights * v)[is_kept] for v in (1, scores, y))
    return predicted / total, observed / total


def plot_regression(oof: OutOfFold | ScoredSample, relevance: Relevance) -> dict[str, str]:
    """The values are binned, so that the report contains no individual row."""
    formatter = EngFormatter(sep="") if np.abs(oof.y).max() >= 1e4 else "{x:g}"

    def draw_histogram(axes: Axes) -> None:
        counts, edges = np.histogram(oof.y, 40, weights=oof.weights)
        axes.stairs(counts / counts.max(), edges, fill=True, color=_GRAY, label="rows")
        grid = np.linspace(edges[0], edges[-1], 300)
        axes.plot(grid, relevance(grid), color=_ORANGE, label="relevance")
        axes.axhline(RELEVANCE_THRESHOLD, color=_ORANGE, lw=0.8, ls="--")
        axes.set(xlabel="Target", ylabel="Relevance")
        axes.xaxis.set_major_formatter(formatter)
        axes.legend(loc="center right")

    def draw_predictions(axes: Axes) -> None:
        values = np.array([oof.y, oof.y_pred["prediction"]])
        edges = np.linspace(values.min(), values.max(), 46)
        counts = np.histogram2d(values[0], values[1], [edges, edges])[0]
        centers = (edges[1:] + edges[:-1]) / 2
        for level, (low, high) in enumerate([(1, 10), (10, 100), (100, np.inf)]):
            x, y = centers[np.array(np.nonzero((low <= counts) & (counts < high)))]
            axes.plot(x, y, "s", ms=3, mew=0, color=_BLUE, alpha=0.35 + 0.3 * level)
        axes.plot(edges[[0, -1]], edges[[0, -1]], color=_ORANGE, lw=0.8)
        axes.set(xlabel="True", ylabel="Predicted")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(formatter)

    return {"relevance": _render_svg(draw_histogram), "predictions": _render_svg(draw_predictions)}


def plot_shape(shape: ColumnShape, task: str) -> str:
    """The partial dependence, over the distribution of the rows in the lower part of the axes."""
    values, predictions, shares = shape["values"], shape["predictions"], np.array(shape["shares"])
    label = "Mean prediction" if task == "regression" else "Mean predicted risk"
    formatter = EngFormatter(sep="") if task == "regression" else PercentFormatter(1)
    heights, span = _HISTOGRAM_HEIGHT * shares / (shares.max() or 1), np.ptp(predictions) or 1
    limits = min(predictions) - 1.6 * _HISTOGRAM_HEIGHT * span, max(predictions) + 0.1 * span
    ticks = MaxNLocator(4).tick_values(min(predictions), max(predictions))
    ticks = [t for t in ticks if limits[0] < t < limits[1] and (t >= 0 or min(predictions) < 0)]

    def draw_numbers(axes: Axes) -> None:
        transform = axes.get_xaxis_transform()
        axes.stairs(heights, shape["edges"], fill=True, color=_GRAY, transform=transform)
        axes.plot(values, predictions, color=_BLUE, lw=1.8)
        axes.set(ylabel=label, yticks=ticks, ylim=limits, xlim=shape["edges"][:: len(heights)])
        axes.yaxis.set_major_formatter(formatter)
        axes.xaxis.set_major_formatter(EngFormatter(sep="") if np.ptp(values) >= 1e4 else "{x:g}")
        axes.locator_params(axis="x", nbins=5)

    def draw_levels(axes: Axes) -> None:
        positions = np.arange(len(values))
        axes.barh(positions, heights, color=_GRAY, transform=axes.get_yaxis_transform())
        axes.plot(predictions, positions, "o", color=_BLUE)
        axes.set_yticks(positions, [repr(level[:16])[1:-1] or "(empty)" for level in values])
        axes.set(xlabel=label, xticks=ticks, xlim=limits, ylim=(len(values) - 0.5, -0.5))
        axes.xaxis.set_major_formatter(formatter)

    return (
        _render_svg(draw_numbers, left=0.2)
        if "edges" in shape
        else _render_svg(draw_levels, left=0.3)
    )


def plot_search(trials: pd.DataFrame, metric: str, task: str) -> dict[str, str]:
    """`trials` are the leaderboard's completed trials, the best first."""
    title = get_metric_title(metric, task)

    def draw_scores(column: str, axes: Axes) -> None:
        indices, names = pd.factorize(trials[column])
        axes.plot(trials[metric], indices, "o", color=_BLUE, alpha=0.5, ms=5, mew=0)
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel=title, ylim=(len(names) - 0.5, -0.5))
        axes.locator_params(axis="x", nbins=4)

    def draw_progress(axes: Axes) -> None:
        scores = trials.set_index("trial")[metric].sort_index()
        best = scores.cummax() if get_metric(metric).greater_is_better else scores.cummin()
        axes.plot(scores.index, scores, "o", color=_GRAY, ms=3)
        axes.step(scores.index, best, where="post", color=_BLUE)
        axes.set(xlabel="Trial", ylabel=title)
        axes.locator_params(nbins=5, integer=False)

    return {
        "by_resampler": _render_svg(partial(draw_scores, "resampler"), left=0.3),
        "by_model": _render_svg(partial(draw_scores, "model"), left=0.3),
        "progress": _render_svg(draw_progress, left=0.2),
    }


def plot_embeddings(panels: dict[str, pd.DataFrame]) -> str:
    """Each panel has the columns `x`, `y`, `kind` (ordinary, rare or synthetic) and `copies`."""

    def draw_panels(all_axes: list[Axes]) -> None:
        all_points = pd.concat(panels.values())[["x", "y"]].to_numpy()
        for axes, (title, panel) in zip(all_axes, panels.items(), strict=True):
            for kind, color in (("ordinary", _GRAY), ("synthetic", _BLUE), ("rare", _ORANGE)):
                if len(points := panel[panel["kind"] == kind]):
                    sizes = 7 * points["copies"].clip(upper=10)
                    axes.scatter(
                        points["x"], points["y"], sizes, color, alpha=0.7, lw=0, label=kind
                    )
            axes.update_datalim(all_points)
            axes.set(title=title, xticks=[], yticks=[])
            axes.spines[:].set_visible(False)
        all_axes[-1].legend(ncols=3, loc="upper center", bbox_to_anchor=(0.5, 0))

    return _render_svg(draw_panels, len(panels), left=0.02)
