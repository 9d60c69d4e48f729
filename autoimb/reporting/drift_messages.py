"""Sentences that describe the result of `monitor`, shared by the terminal and the report."""

from collections.abc import Iterator

from autoimb.diagnostics import format_names
from autoimb.results import MonitoringResult

_MAX_DISPLAYED_COLUMNS = 12  # Fits on one screen.


def describe_flag_rate(rate: float, validation_rate: float | None) -> str:
    reference = "" if validation_rate is None else f", against {validation_rate:.1%} in validation"
    return f"The model flags {rate:.1%} of these rows{reference}."


def summarize_drift(result: MonitoringResult) -> str:
    rows = f"{result['rows']:,} rows of {result['data']}"
    if not result["alarm"]:
        return f"No drift in the {rows}."
    outputs = {"the scores": result["scores"], "the flag rate": result["flag_rate"]}
    causes = [format_names(result["drifted"])] if result["drifted"] else []
    causes += [name for name, output in outputs.items() if output and output["drifted"]]
    return f"Drift in the {rows}: {'; '.join(causes)}."


def select_displayed_columns(result: MonitoringResult) -> list[str]:
    """Selects the drifted columns first, and then the most important."""
    selected = list(result["drifted"] | result["columns"])[:_MAX_DISPLAYED_COLUMNS]
    return [name for name in result["columns"] if name in selected]


def describe_output_drift(result: MonitoringResult) -> Iterator[str]:
    if flag_rate := result["flag_rate"]:
        yield describe_flag_rate(flag_rate["value"], flag_rate["validated"])
    if scores := result["scores"]:
        state = "have shifted" if scores["drifted"] else "are distributed as in validation"
        yield f"Its scores {state} (PSI {scores['psi']:.2f})."
    if expected := result["expected"]:
        metrics = (
            f"a precision of {expected['precision']:.2f} and a recall of {expected['recall']:.2f}"
        )
        if validated := result["validated"]:
            metrics += (
                f" (in validation, {validated['precision']:.2f} and {validated['recall']:.2f})"
            )
        yield (
            f"By its own probabilities {expected['rare_rate']:.1%} of the rows are rare, and it "
            f"should have {metrics}. Only labels can show whether those probabilities still hold."
        )
