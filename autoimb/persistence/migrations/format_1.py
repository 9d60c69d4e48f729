"""From format 1 (release 0.1.0) to format 2. The old names are those in stored files."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from autoimb.persistence.migrations.records import Record, make_record, map_records
from autoimb.runtime.arrays import Array
from autoimb.runtime.model import Model
from autoimb.runtime.parsing.cells import MAX_MAGNITUDE

_CLASS_NAMES = {
    "Blend": "Ensemble",
    "Favour": "WeightedArgmax",
    "Part": "FittedEstimator",
    "Stretch": "TailAdjustment",
    "Tail": "TailCutoff",
    "Text": "WordList",
    "Units": "TargetTransformer",
}
_FIELD_NAMES = {
    "Favour.prices": "offsets",
    "FoldModel.parts": "estimators",
    "Forest.gaps_left": "missing_go_left",
    "Forest.width": "n_features",
    "Kernel.centres": "centers",
    "Labels.learnt": "trained_indices",
    "Part.class_count": "n_classes",
    "Part.units": "target_transformer",
    "Units.centre": "center",
}
_CARD_KEYS = {"estimates": "metrics", "commonest": "majority_class", "sketch": "training_sample"}
_WIDTHS = {"Number": 1, "Category": 1, "Date": 5, "Text": 1}  # Without a text's word indicators.
# A table counts as training data if, of its hashes in the range of `training_sample`, this many
# and over this share are in that sample.
_MIN_MATCHED_ROWS = 3
_MIN_MATCHED_FRACTION = 0.2
_PROBE_TOLERANCE = 1e-4  # For an upgraded model's outputs, relative to the largest stored one.


def migrate_summary(summary: dict[str, Any]) -> dict[str, Any]:
    evaluation = {"training_rows_left_out": 0, "is_training_score": False, "weighted": False}
    lists: dict[str, list[str]] = {"entity": [], "increasing": [], "decreasing": []}
    return summary | {
        "weighted": False,
        "trivial": None,
        "entities": None,
        "time": None,
        "history": None,
        "over_time": None,
        "without_suspects": None,
        "monotone": {},
        "weakest": [],
        "effects": {},
        "simple_tree": None,
        "provenance": None,
        "unconstrained": None,
        "search": summary["search"] | {"stopped": 0},
        "folds": summary["folds"] | {"first_recent": 0, "splitter": None},
        "baseline": summary["baseline"] and summary["baseline"] | {"tuned": False},
        "test": summary["test"] and summary["test"] | evaluation,
        "options": summary["options"]
        | {"types": {}, "label_delay": None, "max_flagged": None}
        | lists,
    }


def migrate_oof(frame: pd.DataFrame, grouped: bool) -> pd.DataFrame:
    from autoimb.validation.evaluators import (
        compute_design_weights,  # A slow import that `predict` does not need.
    )

    weights, strata = frame["weight"].to_numpy(float), pd.factorize(frame["truth"])[0]
    groups = frame["unit"].to_numpy() if grouped else None
    return frame.assign(
        count=weights, cluster_weight=compute_design_weights(strata, weights, groups)
    )


def hash_rows(matrix: Array) -> Array:
    hashes = np.zeros(len(matrix), np.uint64)
    for values in matrix.T:
        bits = (np.nan_to_num(values, nan=-MAX_MAGNITUDE).astype(np.float32) + 0).view(np.uint32)
        hashes = (hashes ^ bits) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def contains_training_sample(sample: list[int], hashes: Array) -> bool:
    """Format 1 kept only the 256 smallest results of `hash_rows` for its training rows."""
    smallest_hashes = np.unique(hashes[hashes <= np.uint64(max(sample, default=0))])
    known = np.isin(smallest_hashes, np.array(sample, np.uint64))
    return bool(known.sum() >= _MIN_MATCHED_ROWS and known.mean() > _MIN_MATCHED_FRACTION)


def migrate_model(state: dict[str, Any]) -> dict[str, Any]:
    # Format 1 clipped dates when parsing them. In format 2, each fold's encoder does.
    date_limits, offset = {}, 0
    for column in state["schema"]["columns"]:
        date_limits[offset] = column.fields.get("span", (-np.inf, np.inf))
        offset += _WIDTHS[column.class_name] + len(column.fields.get("words", ()))
    state = map_records(state, partial(_migrate_record, date_limits))
    rule = state["rule"] if state["labels"] else make_record("PointRule", adjustment=state["rule"])
    card = {_CARD_KEYS.get(key, key): value for key, value in state["card"].items()}
    card |= dict.fromkeys(["scorer", "placeholders", "training_rows", "score_profile"])
    weights = np.full(len(state["probe"]), 1 / len(state["probe"]))
    return {name: state[name] for name in ("schema", "labels", "versions", "probe")} | {
        "ensemble": state["blend"],
        "rules": make_record("Rules", main=rule),
        "card": card | {"design_effect": 1.0, "importance": {}},
        "background": make_record("Background", matrix=state["probe"], weights=weights),
    }


def _migrate_record(date_limits: dict[int, tuple[float, float]], old: Record) -> Record:
    name = old.class_name
    fields = {_FIELD_NAMES.get(f"{name}.{key}", key): value for key, value in old.fields.items()}
    if name == "Encoder":
        return _migrate_encoder(old, date_limits)
    if name == "Number":
        fields["legacy_parsing"] = True
    elif name == "Date":
        fields["last"] = old["span"][1]
    elif name == "Member":
        fields["aggregate"] = "median" if old["by_median"] else "mean"
    elif name == "FoldModel":
        fields["input_kind"] = "trees" if old["view"] == "tree" else old["view"]
    return make_record(_CLASS_NAMES.get(name, name), **fields)


def _migrate_encoder(old: Record, date_limits: dict[int, tuple[float, float]]) -> Record:
    limits = np.reshape([date_limits.get(k, (-np.inf, np.inf)) for k in old["numeric"]], (-1, 2)).T
    statistics = (old[k] for k in ("centre", "scale", "gappy", "quantiles", "bends", "softness"))
    numbers = make_record("NumberEncoder", old["numeric"], limits, old["pairs"], *statistics)
    tables = old["offsets"], old["effects"], old["counts"][:, None], old["slots"], old["crowded"]
    categories = make_record("CategoryEncoder", f"{old['key']}/categories", old["nominal"], *tables)
    return make_record("Encoder", key=old["key"], numbers=numbers, categories=categories)


def verify_model(model: Model, expected: Any) -> None:
    """Format 1 stores only the probe's scores."""
    tolerance = _PROBE_TOLERANCE * np.abs(expected).max()
    scores = model.compute_outputs(model.build_probe_rows())[0]
    np.testing.assert_allclose(scores, expected, atol=tolerance)
