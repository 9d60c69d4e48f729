"""Detecting drift between new, unlabeled rows and a model's training and validation rows."""

from collections.abc import Callable, Sequence
from datetime import date

from autoimb.commands.shared.scoring import ScoringStream
from autoimb.diagnostics import Diagnostic, Parameter
from autoimb.errors import InputError
from autoimb.io.source import Inputs
from autoimb.io.table import resolve_column
from autoimb.monitoring.column_drift import MIN_ROWS
from autoimb.options import DriftThresholds
from autoimb.results import MonitoringResult, summarize_diagnostics
from autoimb.runtime.model import Model
from autoimb.runtime.parsing.expansion import find_sources


def detect_drift(
    model: Model,
    inputs: Inputs,
    thresholds: DriftThresholds,
    ignored: Sequence[str],
    on_progress: Callable[[str], None],
) -> tuple[MonitoringResult, list[Diagnostic]]:
    known = list(dict.fromkeys([*model.card["profiles"], *model.schema.inputs]))
    named = {resolve_column(name, known, Parameter("ignore")) for name in ignored}
    ignored = [n for n in known if named & {n, *find_sources(model.schema.expansions, [n])}]
    stream, card = ScoringStream(model, inputs), model.card
    for _ in stream.iter_scores(monitor_training_rows=False):  # Their scores are in-sample.
        on_progress(f"{stream.row_count:,} rows checked")
    if stream.row_count < MIN_ROWS:
        message = t"{inputs.data} has {stream.row_count} rows. Drift needs at least {MIN_ROWS}."
        raise InputError("too_few_rows", message)
    reader, monitor = stream.reader, stream.monitor
    columns, drifted = reader.summarize_drift(thresholds, ignored)
    diagnostics = [*stream.read_diagnostics, *reader.iter_parse_diagnostics()]
    if count := stream.training_row_count:
        message = t"Rows that the model was trained on are excluded from score drift: {count:,}."
        diagnostics.append(Diagnostic("training_rows_excluded", message))
    drift = monitor.compute_drift(thresholds)
    validated = ("precision", "recall") if card["task"] == "binary" else ()
    result: MonitoringResult = {
        "target": card["target"],
        "data": inputs.data.name,
        "date": date.today().isoformat(),
        "rows": stream.row_count,
        "alarm": bool(drifted or (drift and (drift.has_score_drift or drift.has_flag_rate_drift))),
        "drifted": {name: columns[name] for name in drifted},
        "max_psi": thresholds.max_psi,
        "columns": columns,
        "scores": {"psi": drift.psi, "drifted": drift.has_score_drift} if drift else None,
        "flag_rate": None,
        "expected": None,
        "validated": {name: card["metrics"][name]["value"] for name in validated},
        **summarize_diagnostics(diagnostics),
    }
    if monitor.expected_rare_count:
        result["flag_rate"] = {
            "value": monitor.flagged_count / monitor.row_count,
            "validated": drift.reference_flag_rate if drift else None,
            "drifted": bool(drift and drift.has_flag_rate_drift),
        }
        result["expected"] = {
            "rare_rate": monitor.expected_rare_count / monitor.row_count,
            "precision": monitor.expected_true_positives / max(monitor.flagged_count, 1),
            "recall": monitor.expected_true_positives / monitor.expected_rare_count,
        }
    return result, diagnostics
