"""Sentences that describe a run's summary, shared by the terminal and the report."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from autoimb.diagnostics import Diagnostic, Parameter, format_names
from autoimb.metrics.registry import get_metric
from autoimb.models.catalog import MODELS
from autoimb.results import EntityAlerts, RunSetup, Summary
from autoimb.runtime.card import IntervalEstimate
from autoimb.runtime.formatting import format_number
from autoimb.runtime.temporal.timeline import format_duration
from autoimb.samplers.catalog import get_sampler_title

# By hyperparameter: its title, and the value up to which it has too little effect to mention.
_WEIGHTINGS = {
    "class_weight": ("class weights", 0.1),
    "relevance_weight": ("relevance weights", 0.3),
}
_STOP_REASONS = {
    "stale": " It finished early, because the best score had stopped improving.",
    "interrupted": " It was interrupted, and this is the best model so far.",
    "disconnected": " It lost the connection to the Dask scheduler.",
}
_AS_EXPECTED = "as expected"
_MAX_EXPECTED_GAP = 0.15  # Relative to the estimate, beyond the sampling error of the new rows.
_MIN_REPORTED_RMSE_INCREASE = 0.0005  # Less would be shown as 0.0%.
# Counts are given per 1,000 rows, or per 100,000 with more negatives per positive than this.
_MAX_IMBALANCE_PER_THOUSAND = 100


def get_metric_title(metric: str, task: str) -> str:
    title = get_metric(metric).title
    if metric in ("f1", "f2", "precision", "recall"):
        return {"multiclass": "macro ", "regression": "utility "}.get(task, "") + title
    return title


def format_score(value: float) -> str:
    """For metrics, whose decimals align in tables. `format_number` is for the data's values."""
    size = abs(value)
    if size >= 1e12 or 0 < size < 0.001:
        return f"{value:.3g}"
    return f"{value:,.{0 if size >= 1000 else 1 if size >= 100 else 3}f}"


def format_interval(score: IntervalEstimate) -> str:
    return f"{format_score(score['low'])} to {format_score(score['high'])}"


def format_estimate(score: IntervalEstimate, with_level: bool = False) -> str:
    level = "95% interval " if with_level else ""
    return f"{format_score(score['value'])} ({level}{format_interval(score)})"


def format_lift_cell(row: dict[str, float], name: str) -> str:
    if f"{name}_low" not in row:  # Format 1 stored no intervals in the lift table.
        return format_score(row[name])
    return f"{format_score(row[name])} ({row[f'{name}_low']:.2f} to {row[f'{name}_high']:.2f})"


def pluralize_count(count: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("y") and noun != "key" else noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def describe_setup(setup: RunSetup) -> list[str]:
    """The data, the task, the dropped columns, the history features and the validation scheme."""
    rows, role_counts = setup["rows"], Counter(setup["columns"].values())
    roles = ", ".join(pluralize_count(count, role) for role, count in role_counts.items())
    total = f" of {rows['read']:,}" if rows["used"] < rows["read"] else ""
    return [
        f"Using {rows['used']:,}{total} rows; the columns are {roles}." + describe_sample(setup),
        _describe_task(setup),
        *map(str, describe_dropped(setup["dropped"])),
        *describe_history_features(setup),
        *describe_related_tables(setup),
        _describe_validation(setup),
    ]


def describe_sample(setup: RunSetup) -> str:
    """A sentence with a leading space, or '' if the table was not sampled."""
    if not (sample := setup["rows"].get("sample")):
        return ""
    total = setup["rows"]["rare"]
    rare = f"all {total:,}" if sample["rare"] == total else f"{sample['rare']:,} of the {total:,}"
    rare = f", with {rare} rare rows" if total else ""
    entities = f", and every row of each sampled {sample['entity']!r}" if sample["entity"] else ""
    return (
        f" The model learns from a sample of {sample['rows']:,}{rare}{entities}. It is weighted, "
        "so counts, probabilities and thresholds refer to the full table."
    )


def _describe_task(setup: RunSetup) -> str:
    rows, target, classes = setup["rows"], setup["target"], setup.get("classes", {})
    share = f"{pluralize_count(rows['rare'], 'row')}, {rows['rare'] / rows['used']:.1%}"
    if setup["task"] == "binary":
        positive = list(classes)[1]
        return f"Binary classification of {target!r}. The positive class is {positive!r} ({share})."
    if classes:
        rarest = f"The rarest is {min(classes, key=classes.__getitem__)!r} ({share})."
        return f"Multiclass classification of {target!r}, with {len(classes)} classes. {rarest}"
    ranges = " or ".join(_format_range(low, high) for low, high in setup["rare_ranges"])
    rare_values = f" Values {ranges} count as rare ({share})." if ranges else ""
    return f"Regression of {target!r}.{rare_values}"


def _format_range(low: float | None, high: float | None) -> str:
    if low is None:
        return f"below {format_number(high or 0)}"
    start = format_number(low)
    return f"above {start}" if high is None else f"from {start} to {format_number(high)}"


def describe_dropped(dropped: dict[str, str], max_names: int | None = 8) -> list[Diagnostic]:
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in dropped.items():
        names_by_reason.setdefault(reason, []).append(name)
    limit = max_names or len(dropped)
    return [
        Diagnostic("columns_dropped", t"Left out: {format_names(names, limit)} ({reason}).")
        for reason, names in names_by_reason.items()
    ]


def describe_history_features(setup: RunSetup) -> list[str]:
    if not (history := setup["history"]):
        return []
    entities = f"each {format_names(history['entities'])} and of " if history["entities"] else ""
    key = repr(history["id"]) if history["id"] else "values"
    return [
        f"Adding {history['features']} features from up to {history['longest_window']} of the "
        f"history of {entities}the whole log. An event is identified by its {key}."
    ]


def describe_related_tables(setup: RunSetup) -> Iterator[str]:
    for name, table in setup["related"].items():
        parent = repr(table["parent"]) if table["parent"] else "the labeled rows"
        join = f"{name!r} to {parent} by {table['key']!r} ({table['match_share']:.0%} have a match)"
        if table["kind"] == "lookup":
            yield f"Joining {join}, as a lookup."
        else:
            time = f" with an earlier {table['time']!r}" if table["time"] else ""
            features = pluralize_count(table["features"], "candidate feature")
            yield f"Joining {join}. Its rows{time} give {features}."


def describe_entity_alerts(alerts: EntityAlerts, is_date: bool) -> Iterator[str]:
    affected, caught = alerts["affected"], alerts["caught"]
    share = f" ({caught / affected:.0%})" if affected else ""
    yield (
        f"By {alerts['column']!r}: {affected:,} of {alerts['entities']:,} have a rare row, and "
        f"{caught:,} of those were caught{share}."
    )
    if lead_time := alerts["lead_time"]:
        duration = format_duration(lead_time, is_date)
        yield f"The first alert came a median of {duration} before a run of rare rows ended."
    yield (
        f"False alerts: {alerts['false_alerts_per_entity']:.2g} for each; "
        f"{alerts['falsely_alerted']:,} had at least one."
    )


def describe_history_state(setup: RunSetup) -> list[str]:
    if not (history := setup["history"]):
        return []
    events = f"{pluralize_count(history['events'], 'event')} up to {history['latest_event']}"
    return [f"The model holds {events}, with labels up to {history['latest_label']}."]


def _describe_validation(setup: RunSetup) -> str:
    folds, time = setup["folds"], setup["time"]
    scheme = f"{folds['count']}-fold cross-validation" + " (twice)" * (folds["repeats"] == 2)
    if folds["splitter"]:
        scheme = f"{pluralize_count(folds['count'], 'split')} from your {folds['splitter']}"
    scheme += ", always on later rows" * folds["forward"]
    if time and time["label_delay"]:
        scheme += f", with a label delay of {format_duration(time['label_delay'], time['is_date'])}"
        scheme += " (inferred)" * time["is_delay_inferred"]
    if folds["group"]:
        scheme += f", by {folds['group']!r}"
    if folds["sample"]:
        scheme += f", on a sample of {folds['sample']:,} rows that favors the rare ones"
    return f"Scoring by {get_metric_title(setup['metric'], setup['task'])} in {scheme}."


def _describe_member(config: dict[str, Any], task: str) -> str:
    methods = (
        [] if config["resampler"] == "none" else [get_sampler_title(config["resampler"], task)]
    )
    for name, (title, minimum) in _WEIGHTINGS.items():
        if isinstance(config.get(name), float) and config[name] > minimum:
            methods.append(title)
    model = entry.title if (entry := MODELS.get(config["model"])) else config["model"]
    return f"{model} with {' and '.join(methods)}" if methods else model


def describe_model(summary: Summary) -> str:
    weights: Counter[str] = Counter()
    for member in summary["members"]:
        weights[_describe_member(member, summary["task"])] += member["weight"]
    *others, last = (f"{name} ({weight:.0%})" for name, weight in weights.most_common())
    model = f"an ensemble of {', '.join(others)} and {last}" if others else next(iter(weights))
    return f"The model is {model}.{_describe_decision_rule(summary)}"


def _describe_decision_rule(summary: Summary) -> str:
    options, entities, classes = summary["options"], summary["entities"], summary.get("classes")
    if summary["threshold"] is not None:
        threshold = f"{summary['threshold']:.3g}"
        if entities and len(set(entities["thresholds"].values())) > 1:
            known, new = (f"{entities['thresholds'][scope]:.3g}" for scope in ("known", "new"))
            threshold = f"{known} for a known {entities['column']!r} and {new} for a new one"
        action = f"predicts {list(classes)[1]!r}" if classes else "predicts a rare value"
        return f" It {action} from a probability of {threshold}."
    if summary["task"] != "binary":
        return ""
    costs = options["cost_fn"], options["cost_fp"]
    miss, alarm = (f"its {cost!r}" if isinstance(cost, str) else f"{cost:,g}" for cost in costs)
    saving = "the most money" if options["max_flagged"] else "money"
    return (
        f" It flags a row if that is expected to save {saving}, "
        f"when a miss costs {miss} and a false alarm {alarm}."
    )


def describe_estimate(summary: Summary) -> str:
    title, entities = get_metric_title(summary["metric"], summary["task"]), summary["entities"]
    data = "new data"
    if entities and entities["headline"] != "all":
        data += f" with a {entities['headline']} {entities['column']!r}"
    elif group := summary["folds"]["group"]:
        data += f" with a new {group!r}"
    return f"Expected {title} on {data}: {format_estimate(summary['estimate'], with_level=True)}."


def describe_results(summary: Summary) -> list[str]:
    """What the estimate means, how it compares with the baselines, and the effect of resampling."""
    return [
        *_describe_estimate_scope(summary),
        *_describe_errors(summary),
        *_describe_constraints(summary),
        *_describe_monotonicity(summary),
        *_describe_baselines(summary),
        *([] if summary["refit"] else [_describe_resampling(summary)]),
    ]


def _describe_estimate_scope(summary: Summary) -> Iterator[str]:
    if entities := summary["entities"]:
        yield " ".join(
            f"With a {scope} {entities['column']!r} it is {format_estimate(score)}."
            for scope, score in (("known", entities["known"]), ("new", entities["new"]))
            if scope != entities["headline"]
        )
    if first_recent := summary["folds"]["first_recent"]:
        cause = "The class shares have drifted, so the probabilities, the threshold"
        if summary["task"] == "regression":
            cause = "The target's level has shifted, so the calibration, the range"
        count = summary["folds"]["count"]
        yield f"{cause} and these scores follow the last {count - first_recent} of {count} periods."


def _describe_errors(summary: Summary) -> Iterator[str]:
    if summary["task"] == "regression":
        scores = {name: score["value"] for name, score in summary["metrics"].items()}
        rmse, mae, bias = (format_score(scores[name]) for name in ("rmse", "mae", "bias"))
        text = f"In the target's own units: RMSE {rmse}, MAE {mae}, bias {bias}."
        if summary["rmse_cost"] > _MIN_REPORTED_RMSE_INCREASE:
            text += f" The adjustment for rare values added {summary['rmse_cost']:.1%} to the RMSE."
        if "coverage" in scores:
            text += f" The range from 'low' to 'high' holds {scores['coverage']:.0%} of the values."
        yield text
    elif summary["task"] == "binary":
        (tn, fp), (fn, tp) = summary["confusion"]
        base = 1000 if (fn + tp) * _MAX_IMBALANCE_PER_THOUSAND >= tn + fp else 100_000
        rare, n_tp, n_fp = (round(base / (tn + fp + fn + tp) * n) for n in (fn + tp, tp, fp))
        yield (
            f"Of {base:,} rows in validation, about {rare:,} were {list(summary['classes'])[1]!r}. "
            f"The model flags {n_tp + n_fp:,}: it catches {n_tp:,}, raises "
            f"{pluralize_count(n_fp, 'false alarm')} and misses {rare - n_tp:,}."
        )
    if summary["weighted"]:
        yield "Scores use the row weights; counts are of rows."


def _describe_constraints(summary: Summary) -> Iterator[str]:
    floor, cap, metrics = summary["floor"], summary["options"]["max_flagged"], summary["metrics"]
    if floor and floor["met"]:
        yield f"The {floor['of']} floor of {floor['asked']:g} holds, with a margin for chance."
    elif floor:
        yield (
            f"A {floor['of']} of {floor['asked']:g} cannot be assured with this data. The highest "
            f"assured value is {int(floor['assured'] * 100) / 100:.2f}, which sets the threshold."
        )
    if cap and (flag_rate := metrics["flag_rate"]["value"]):
        yield f"It flags {flag_rate:.2%} of the rows, so the cap of {cap:g} holds with a margin."
    elif cap:
        yield (
            f"It flags no row: within the cap of {cap:g}, the highest scores are tied, or the rows "
            "are too few to set a threshold. Rank the rows and take a fixed number instead."
        )
    if "saving" in metrics:
        cost, saving = (1000 * metrics[name]["value"] for name in ("cost", "saving"))
        difference = f"{format_score(abs(saving))} {'less' if saving >= 0 else 'more'}"
        yield (
            f"The mistakes in 1,000 rows cost {format_score(cost)}, which is {difference} "
            "than the better of flagging every row and none."
        )


def _describe_monotonicity(summary: Summary) -> Iterator[str]:
    constraints = " and ".join(
        f"never {verb} as {format_names(names)} rises"
        for sign, verb in ((1, "falls"), (-1, "rises"))
        if (names := [name for name, value in summary["monotone"].items() if value == sign])
    )
    if constraints:
        subject = "prediction" if summary["task"] == "regression" else "probability"
        effect = "What that costs was not measured"
        if unconstrained := summary["unconstrained"]:
            gain = _compute_gain(summary, unconstrained["value"])
            effect = f"That costs {'about ' + format_score(-gain) if gain < 0 else 'nothing'}"
            effect += f": a quick fit without it scores {format_estimate(unconstrained)}"
        yield f"The {subject} {constraints}. {effect}."


def _compute_gain(summary: Summary, reference: float) -> float:
    """Positive if the run's estimate is better than `reference`."""
    return get_metric(summary["metric"]).apply_sign(summary["estimate"]["value"] - reference)


def _describe_baselines(summary: Summary) -> Iterator[str]:
    if baseline := summary["baseline"]:
        details = ", threshold 0.5" * (summary["task"] == "binary")
        details = ", tuned threshold" if baseline["tuned"] else details
        details += ", no history" * bool(summary["history"])
        details += ", no aggregates" * any(t["features"] for t in summary["related"].values())
        comparison = "as this one does"
        if floor := summary["floor"]:
            comparison = f"at a {floor['of']} of {format_score(baseline['metrics'][floor['of']])}"
        elif gain := _compute_gain(summary, baseline["value"]):
            direction = "better" if gain > 0 else "worse"
            comparison = f"so this one is {format_score(abs(gain))} {direction}"
        score = format_score(baseline["value"])
        yield f"A baseline model (default XGBoost{details}) scores {score}, {comparison}."
    if dummy := summary["trivial"]:
        text = f"{dummy['answer'].capitalize()} scores {format_score(dummy['value'])}"
        if summary["metric"] != "rmse" and "rmse" in dummy["metrics"]:
            text += f" (RMSE {format_score(dummy['metrics']['rmse'])})"
        gains = (summary["estimate"][end] - dummy["value"] for end in ("low", "high"))
        is_better = min(map(get_metric(summary["metric"]).apply_sign, gains)) > 0
        yield (
            f"{text}." if is_better else f"{text}, and this model is not clearly better than that."
        )


def _describe_resampling(summary: Summary) -> str:
    if not (result := summary["resampling"]):
        return "The search did not score trials both with and without resampling."
    if not result["resampler"]:
        return "Resampling did not help here: no resampled trial came near the best."
    outcome = "helped" if result["helped"] else "did not clearly help here"
    sampler = get_sampler_title(result["resampler"], summary["task"])
    return (
        f"Resampling {outcome}: {get_metric_title(result['metric'], summary['task'])} "
        f"{format_score(result['with'])} with {sampler}, {format_score(result['without'])} without."
    )


def describe_search(summary: Summary) -> Diagnostic:
    if summary["refit"]:
        message = t"There was no search: the settings and weights are those of the earlier run."
        return Diagnostic("search_ended", message)
    search, trials = summary["search"], pluralize_count(summary["trials"], "trial")
    counts = {
        "screened on a sample": search["screened"],
        "pruned": search["pruned"],
        "timed out": search["stopped"],
        "failed": search["failed"],
    }
    if states := ", ".join(f"{count:,} {state}" for state, count in counts.items() if count):
        trials += f" ({states})"
    message = t"The search ran {trials}.{_STOP_REASONS.get(search['ended'], '')}"
    is_resumable = search["ended"] in ("interrupted", "disconnected")
    hint = t"{Parameter('resume')} continues it." if is_resumable else ""
    return Diagnostic("search_ended", message, hint)


def describe_leakage(summary: Summary) -> Diagnostic | None:
    if not (names := list(summary["suspects"])):
        return None
    pronoun = "them" if len(names) > 1 else "it"
    message = t"This score relies on {format_names(names)}, which may leak the target."
    if score := summary["without_suspects"]:
        message += t" Without {pronoun}, a quick fit scores {format_estimate(score)}."
    hint = t"If unknown at prediction time, exclude {pronoun} with {Parameter('drop', names)}"
    return Diagnostic("score_relies_on_leak", message, hint)


def compare_to_estimate(metric: str, score: IntervalEstimate, estimate: IntervalEstimate) -> str:
    """How a score on new rows compares with the run's estimate, given both their intervals."""
    difference = score["value"] - estimate["value"]
    score_margin = abs(score["low" if difference > 0 else "high"] - score["value"])
    estimate_margin = abs(estimate["high" if difference > 0 else "low"] - estimate["value"])
    # Capped, so that a large difference is reported even if the estimate's interval is wide.
    tolerance = min(estimate_margin, _MAX_EXPECTED_GAP * abs(estimate["value"]))
    if abs(difference) <= math.hypot(score_margin, tolerance):
        return _AS_EXPECTED
    return _describe_direction(metric, difference)


def describe_test_mismatch(summary: Summary) -> str | None:
    """The score on the test file, if that contradicts the estimate."""
    metric, test, estimate = summary["metric"], summary["test"], summary["estimate"]
    if not test or test["is_training_score"] or not (score := test["metrics"].get(metric)):
        return None
    if (outcome := compare_to_estimate(metric, score, estimate)) == _AS_EXPECTED:
        return None
    title = get_metric_title(metric, summary["task"])
    test_score = format_estimate(score, with_level=True)
    return (
        f"On the test file, {title} is {test_score}. That is {outcome} than the "
        f"{format_score(estimate['value'])} from validation, so expect the test score on such rows."
    )


def classify_difference(metric: str, difference: IntervalEstimate) -> str:
    """'' unless it is significant."""
    if difference["low"] <= 0 <= difference["high"]:
        return ""
    return _describe_direction(metric, difference["value"])


def _describe_direction(metric: str, difference: float) -> str:
    if get_metric(metric).greater_is_better is None:
        return "higher" if difference > 0 else "lower"
    return "better" if get_metric(metric).apply_sign(difference) > 0 else "worse"


def describe_comparison(metric: str, task: str, difference: IntervalEstimate) -> str:
    title = get_metric_title(metric, task)
    if not (direction := classify_difference(metric, difference)):
        return f"In {title}, the two models do not differ significantly on these rows."
    return f"In {title}, this model is clearly {direction} than the other."
