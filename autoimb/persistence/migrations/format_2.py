"""From format 2 (release 0.2.0) to format 3. The old names are those in stored files."""

import re
from typing import Any

import numpy as np

from autoimb.persistence.migrations.records import Record, make_record, map_records
from autoimb.runtime.parsing.ngrams import hash_text

_CLASS_NAMES = {
    "Background": "ShapleyBackground",
    "Boosted": "XGBoostPredictor",
    "Category": "CategoricalColumn",
    "Cost": "ErrorCost",
    "Date": "LegacyDateColumn",
    "Encoder": "FeatureEncoder",
    "EventColumns": "LegacyEventColumns",
    "Events": "EventTable",
    "Feature": "HistoryFeature",
    "Forest": "ForestPredictor",
    "Hinges": "MARSPredictor",
    "History": "LegacyEventHistory",
    "Kernel": "SVMPredictor",
    "Key": "GroupingKey",
    "Labels": "ClassLabels",
    "Log": "EventLog",
    "Network": "MLPPredictor",
    "NewEntities": "NewEntityCalibration",
    "Number": "NumericColumn",
    "Outcomes": "OutcomeEncoder",
    "Pickled": "PickledObject",
    "PickledEstimator": "PickledPredictor",
    "PointRule": "PointPredictionRule",
    "RareSide": "RareTailModel",
    "Residuals": "ResidualDistribution",
    "Rules": "DecisionRules",
    "SavingRule": "ExpectedSavingRule",
    "Scales": "FixedPointScaler",
    "SparseLinear": "SparseLinearPredictor",
    "Text": "TextColumn",
    "Threshold": "ThresholdRule",
    "WeightedArgmax": "WeightedArgmaxRule",
    "WordList": "LegacyTextColumn",
}
_CLASSIFIER_CLASSES = "Calibration", "Kernel", "Network", "SparseLinear"
_FIELD_NAMES = {
    **{f"{name}.classifies": "is_classifier" for name in _CLASSIFIER_CLASSES},
    "Cost.typical": "default_value",
    "Date.last": "max_timestamp",
    "EventColumns.compared": "identity_indices",
    "History.max_silence": "max_idle_time",
    "LinearScore.of_text": "uses_text",
    "NumberEncoder.has_missing": "indicator_indices",
    "RegressionRule.value": "threshold",
    "Threshold.value": "threshold",
    "Vocabulary.characters": "character_hashes",
    "Vocabulary.longest": "max_ngram_size",
    "Vocabulary.words": "word_hashes",
}
_STATISTIC_NAMES = {
    "departure": "deviation",
    "labelled": "label_count",
    "ordinary_since_rare": "since_rare_at_last_label",
    "scaled_departure": "scaled_deviation",
}
_WIDTHS = {"Number": 1, "Category": 1, "Date": 5, "Text": 3}  # Feature counts, without text keys.
# A warning's clauses, of which some are hints. Quoted text is the user's and may hold anything.
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_CLAUSE = re.compile(rf"(?:{_QUOTED}|[^.;]|[.;](?! |$))+[.;]?")
_HINT = re.compile(r"(?<![\w-])--[a-z]|\bautoimb [a-z]|with update\b")


def migrate_summary(summary: dict[str, Any]) -> dict[str, Any]:
    test = summary["test"] and summary["test"] | _build_diagnostics(summary["test"]["warnings"])
    time = summary["time"] and summary["time"] | {"is_delay_inferred": False}
    if provenance := summary["provenance"]:  # Each change was "time: description".
        changes = dict(change.split(": ", 1)[::-1] for change in provenance["changes"])
        summary = summary | {"provenance": provenance | {"changes": changes}}
    # `pairs` covered the pairs of levels too.
    members = [{"level_pairs": m.get("pairs", False)} | m for m in summary["members"]]
    summary = summary | {"members": members, "search": summary["search"] | {"screened": 0}}
    return (
        summary
        | _build_diagnostics(summary["warnings"])
        | {
            "test": test,
            "time": time,
            "related": {},
            "optimism": {},
            "shapes": {},
            "coefficients": [],
            "refit": None,
            "query": None,
            "encoding": None,
        }
    )


def _build_diagnostics(warnings: list[str]) -> dict[str, list[dict[str, Any]]]:
    diagnostics = []
    for warning in warnings:
        clauses = (c for c in _CLAUSE.findall(warning) if not _HINT.search(re.sub(_QUOTED, "", c)))
        if message := "".join(clauses).strip().rstrip(".;"):
            unknown = {"code": "unknown", "column": None, "parameter": None}
            diagnostics.append(unknown | {"message": f"{message}."})
    return {"diagnostics": diagnostics}


def migrate_model(state: dict[str, Any]) -> dict[str, Any]:
    _add_empty_texts(state["background"], state["schema"]["columns"])
    if history := state["schema"].fields.get("history"):
        entity_count = len(state["schema"]["event_columns"]["entities"])
        state["schema"]["event_columns"].fields["matchings"] = ["level"] * entity_count
        # These shares were not measured. At 1, they cause no warning.
        history.fields |= dict.fromkeys(["missing_shares", "unknown_shares"], (1,) * entity_count)
    return map_records(state, _rename_record)


def _add_empty_texts(background: Record, columns: list[Record]) -> None:
    """Format 2 explains a text against the empty one, which it does not store."""
    matrix, ngram_counts, end = background["matrix"].astype(float), {}, 0
    for column in columns:
        end += _WIDTHS.get(column.class_name, 0)
        if vocabulary := column.fields.get("vocabulary"):
            sizes = len(vocabulary["words"]), len(vocabulary["characters"])
            no_entries = np.empty(0, np.float32), np.empty(0, np.int32), np.zeros(2, np.int32)
            counts = [(*no_entries, (1, size)) for size in sizes[: 1 + bool(sizes[1])]]
            matrix[:, end] = key = float(hash_text(""))
            ngram_counts[end] = make_record("_restore_documents", np.array([key]), counts)
            end += 1
    background.fields |= {"matrix": matrix, "ngram_counts": ngram_counts}


def _rename_record(record: Record) -> Record:
    old_name = record.class_name
    name = _CLASS_NAMES.get(old_name, old_name)
    if old_name == "Feature":
        title, statistic, *indices = record.arguments
        return make_record(name, title, _STATISTIC_NAMES.get(statistic, statistic), *indices)
    if record.fields.get("legacy_parsing"):
        name = "LegacyNumericColumn"
    fields = {_FIELD_NAMES.get(f"{old_name}.{k}", k): v for k, v in record.fields.items()}
    return make_record(name, *record.arguments, **fields)
