"""What moved between a run and its refit, for the terminal and the report."""

from collections.abc import Iterator

from autoimb.diagnostics import format_names
from autoimb.reporting import messages
from autoimb.results import RefitSummary, Summary

_COMPARED_METRICS = "precision", "recall", "roc_auc", "average_precision", "rmse", "mae"
_MIN_IMPORTANCE_CHANGE = 0.1  # Permutation importance is noisy, by a few hundredths.
_MAX_LISTED_COLUMNS = 5


def list_changes(summary: Summary, before: RefitSummary) -> Iterator[list[str]]:
    """Rows of a table: the quantity, its value before and now, and a remark."""
    counts = before["rows"], summary["rows"]
    yield ["rows", *(f"{rows['used']:,}" for rows in counts), ""]
    yield ["share rare", *(f"{rows['rare'] / rows['used']:.2%}" for rows in counts), ""]
    if before["threshold"] is not None and summary["threshold"] is not None:
        yield ["threshold", f"{before['threshold']:.3g}", f"{summary['threshold']:.3g}", ""]
    for name in dict.fromkeys([summary["metric"], *_COMPARED_METRICS]):
        if (old := before["metrics"].get(name)) and (new := summary["metrics"].get(name)):
            title = f"expected {messages.get_metric_title(name, summary['task'])}"
            values = map(messages.format_estimate, (old, new))
            yield [title, *values, messages.compare_to_estimate(name, new, old)]


def describe_column_changes(summary: Summary, before: RefitSummary) -> Iterator[str]:
    for name, change in list(before["drifted"].items())[:_MAX_LISTED_COLUMNS]:
        yield f"Column {name!r} has drifted: {change}."
    if others := list(before["drifted"])[_MAX_LISTED_COLUMNS:]:
        yield f"More columns have drifted: {format_names(others)}."
    if not before["drifted"]:
        yield "No column that the model relies on has drifted from the earlier training rows."
    for name in dict.fromkeys([*summary["importance"], *before["importance"]]):
        old, new = before["importance"].get(name, 0), summary["importance"].get(name, 0)
        if abs(new - old) >= _MIN_IMPORTANCE_CHANGE:
            yield f"The importance of {name!r} went from {old:.0%} to {new:.0%}."
    if before["removed_columns"]:
        yield f"No longer used: {format_names(before['removed_columns'])}."
    if before["changed_settings"]:
        yield f"These rows need other settings: {'; '.join(before['changed_settings'])}."
