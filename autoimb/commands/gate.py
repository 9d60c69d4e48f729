"""The promotion check of `evaluate --gate`: whether a model may replace another."""

from autoimb.errors import InputError
from autoimb.options import DecisionConstraints
from autoimb.reporting.messages import classify_difference, format_estimate, get_metric_title
from autoimb.results import EvaluationResult, GateResult
from autoimb.runtime.card import ModelCard


def check_gate(result: EvaluationResult, card: ModelCard) -> GateResult:
    """It fails if the model is significantly worse in its metric, or in a floor that it misses."""
    if result["is_training_score"]:
        message = t"--gate needs rows that neither model was trained on."
        raise InputError("inconclusive_gate", message, "Hold the latest labeled rows out of refit.")
    if any(diagnostic["code"] == "no_rare_rows" for diagnostic in result["diagnostics"]):
        raise InputError("inconclusive_gate", "--gate needs both rare rows and others.")
    goal, metric, suffix = DecisionConstraints(**card["goal"]), card["metric"], ""
    # Either model can raise its metric by giving up a floor, which must not decide the gate.
    for name, floor in ("precision", goal.min_precision), ("recall", goal.min_recall):
        direction = classify_difference(name, result["difference"][name]) if floor else ""
        if floor and direction == "worse" and result["metrics"][name]["high"] < floor:
            return _compare_metric(result, card, name, f" It misses the {name} floor of {floor:g}.")
        if floor and direction == "better" and result["other_metrics"][name]["high"] < floor:
            metric = "average_precision"
            suffix = f" The other model misses the {name} floor, so their rankings are compared."
    return _compare_metric(result, card, metric, suffix)


def _compare_metric(
    result: EvaluationResult, card: ModelCard, name: str, suffix: str
) -> GateResult:
    title, difference = get_metric_title(name, card["task"]), result["difference"][name]
    if classify_difference(name, difference) == "worse":
        gap = format_estimate(difference, True)
        reason = f"The gate fails: the model is significantly worse in {title}, by {gap}."
        return {"passed": False, "reason": reason + suffix}
    reason = f"The gate passes: the model is not significantly worse in {title}."
    return {"passed": True, "reason": reason + suffix}
