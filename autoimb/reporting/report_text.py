"""Text that only the HTML report contains: effects, points and the audit record."""

import math
from pathlib import PurePath
from typing import Any

from autoimb.results import FeatureEffect, Summary
from autoimb.runtime.formatting import format_number
from autoimb.runtime.predictors.scorecard import (
    BASE_ODDS,
    BASE_SCORE,
    POINTS_TO_DOUBLE_ODDS,
    convert_log_odds_to_score,
)

_MAX_DIGITS = 10


def describe_effect(effect: FeatureEffect, task: str) -> str:
    subject = "prediction" if task == "regression" else "risk"
    if "direction" not in effect:
        levels = effect["highest"], effect["lowest"]
        highest, lowest = (repr(level) if level else "an empty cell" for level in levels)
        return f"the {subject} is highest for {highest} and lowest for {lowest}"
    verb = {"up": "raises", "down": "lowers", "both": "may raise or lower"}[effect["direction"]]
    return f"more {verb} the {subject}"


def format_prediction(value: float, task: str) -> str:
    return format_number(value) if task == "regression" else f"{value:.1%}"


def format_odds_ratio(ratio: float) -> str:
    """With enough digits to show its distance from 1, which is tiny for a unit such as a dollar."""
    zero_count = -math.floor(math.log10(abs(ratio - 1))) if ratio != 1 else 0
    return f"{ratio:.{min(_MAX_DIGITS, 3 + max(0, zero_count))}g}"


def describe_change(line: dict[str, Any]) -> str:
    if line["level"] is not None:
        return line["level"]
    return f"1 more, from {format_number(line['low'])} to {format_number(line['high'])}"


def describe_bin(line: dict[str, Any]) -> str:
    if isinstance(line["level"], str):
        return line["level"]
    low, high = (f"{line[end]:,.12g}" for end in ("low", "high"))
    if math.isinf(line["high"]):
        return "any" if math.isinf(line["low"]) else f"{low} or more"
    return f"under {high}" if math.isinf(line["low"]) else f"{low} to under {high}"


def describe_scorecard(summary: Summary) -> str:
    positive = repr(list(summary["classes"])[1])
    text = (
        f"A row's score is the base points plus its points in each column. At {BASE_SCORE} the "
        f"odds are {BASE_ODDS} to 1 against {positive}, and every {POINTS_TO_DOUBLE_ODDS} more "
        f"points double them. So the probability of {positive} is 1 / (1 + {BASE_ODDS} * "
        f"2^((score - {BASE_SCORE}) / {POINTS_TO_DOUBLE_ODDS}))."
    )
    if (threshold := summary["threshold"]) is None or not 0 < threshold < 1:
        return text
    cutoff = math.floor(convert_log_odds_to_score(math.log(threshold / (1 - threshold))))
    return f"{text} A row is flagged if its score is {cutoff} or less."


def build_audit_record(summary: Summary) -> dict[str, str]:
    rows, provenance, record = summary["rows"], summary["provenance"], {}
    if provenance:
        options = (f"{k}={v!r}" for k, v in summary["options"].items() if v not in (None, [], {}))
        changes = sorted(f"{time}: {change}" for change, time in provenance["changes"].items())
        record = {"Fitted": provenance["created"], "Changed": "; ".join(changes)}
        record["Command"] = provenance["command"] or f"From Python, with {', '.join(options)}"
    if refit := summary["refit"]:
        source = PurePath(refit["directory"]).name if refit["directory"] else "A model in Python"
        record["Refit of"] = source + (
            f" (MLflow run {refit['run_id']})" if refit["run_id"] else ""
        )
    record |= {
        "Data": PurePath(summary["data"]).name if summary["data"] else "A table in Python",
        "SHA-256 of the file": (provenance and provenance["data_sha256"]) or "",
        "SHA-256 of the rows as read": summary["data_hash"],
        "Rows": f"{rows['used']:,} used and {rows['read'] - rows['used']:,} left out",
        "Columns": f"{len(summary['columns']):,} used and {len(summary['dropped']):,} left out",
        "Versions": ", ".join(f"{name} {version}" for name, version in summary["versions"].items()),
    }
    return {name: text for name, text in record.items() if text}
