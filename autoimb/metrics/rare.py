"""Reduces the outputs of any task to the binary problem of rare versus non-rare rows."""

from typing import NamedTuple

from autoimb.runtime.arrays import Array


class RareOutputs(NamedTuple):
    probabilities: Array
    is_flagged: Array


def extract_rare_outputs(scores: Array, y_pred: Array, majority_class: int) -> RareOutputs | None:
    """For multiclass, all but `majority_class` are rare. None if there is no rare probability."""
    if fields := y_pred.dtype.names:
        return RareOutputs(y_pred["proba_rare"], y_pred["side"] != 0) if "side" in fields else None
    if scores.shape[1] == 1:
        return RareOutputs(scores[:, 0], y_pred == 1)
    return RareOutputs(1 - scores[:, majority_class], y_pred != majority_class)
