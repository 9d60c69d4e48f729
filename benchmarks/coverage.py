"""Validates each reported estimate and constraint on the unpickled model and a large test set.

python benchmarks/coverage.py [--seeds 20] [--scenarios tied,panel] [--claims cap] [--out FILE.csv]
"""

import argparse
import pickle
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scenarios import SCENARIOS
from sklearn.metrics import f1_score

from autoimb import AutoImbClassifier, AutoImbRegressor
from autoimb.commands.fit import run_fit
from autoimb.commands.shared.fit_session import FitCallback, FitRequest
from autoimb.commands.shared.loading import load_training_data
from autoimb.io.source import DataSource, Inputs
from autoimb.options import Options, SearchBudget

TRIAL_COUNT = 4
BATCH_COUNT = 10  # Independent test batches. Each is scored separately, from the same history.
MIN_PRECISION, MIN_RECALL, MAX_FLAGGED = 0.2, 0.7, 0.05


def fit_on_sample(scenario, y, params):
    """As the command line does, since the estimators do not sample their input."""
    options, budget = Options.from_mapping(params), SearchBudget(trials=TRIAL_COUNT, jobs=1)
    with tempfile.TemporaryDirectory() as directory:
        scenario.training.X.assign(y=y).to_parquet(path := f"{directory}/data.parquet")
        data = load_training_data(
            Inputs(DataSource(path), max_rows=scenario.max_rows), "y", options
        )
        request = FitRequest(options, budget, Path(directory, "run"), write_report=False)
        result = run_fit(data, request, FitCallback())
    return result.model, result.summary


def fit_and_score(scenario, seed, is_regression=False, **options):
    """Returns the fit's summary, the test targets, and the exported model's test outputs."""
    options |= scenario.options
    target_name = "amounts" if is_regression else "labels"
    estimator_class = AutoImbRegressor if is_regression else AutoImbClassifier
    trial_count = None if "time_budget" in options else TRIAL_COUNT
    estimator = estimator_class(trials=trial_count, n_jobs=1, random_state=seed, **options)
    batches = [scenario.draw_test_batch() for _ in range(BATCH_COUNT)]
    with warnings.catch_warnings(action="ignore"):
        y_train, related = getattr(scenario.training, target_name), scenario.related
        if scenario.max_rows:
            model, summary = fit_on_sample(scenario, y_train, options | {"seed": seed})
        else:
            if earlier := scenario.earlier:
                estimator.fit(earlier.X, getattr(earlier, target_name))
            (estimator.refit if earlier else estimator.fit)(
                scenario.training.X, y_train, related=related
            )
            model, summary = estimator.model_, estimator.summary_
        model = pickle.loads(pickle.dumps(model))
        tables = [batch.X for batch in batches]
        tables = [pd.concat(tables)] if related else tables  # So that they are indexed only once.
        outputs = pd.concat([model.predict_table(X, related) for X in tables])
    y = np.concatenate([getattr(batch, target_name) for batch in batches])
    return summary, y, outputs


def compare_estimate(estimate, test_f1):
    return {
        "optimism": estimate["value"] - test_f1,
        "interval_holds": estimate["low"] <= test_f1 <= estimate["high"],
        "interval_width": estimate["high"] - estimate["low"],
    }


def measure_estimate(scenario, seed):
    summary, y, outputs = fit_and_score(scenario, seed)
    test_f1 = f1_score(y, outputs.prediction)
    metrics = {"f1": test_f1, "probability_ratio": outputs.proba_1.mean() / y.mean()}
    return compare_estimate(summary["estimate"], test_f1) | metrics


def measure_precision_floor(scenario, seed):
    """Returns no metrics if the fit reports that it cannot meet `min_precision`."""
    summary, y, outputs = fit_and_score(scenario, seed, min_precision=MIN_PRECISION)
    if not (summary["floor"]["met"] and outputs.prediction.any()):
        return {}
    precision = y[outputs.prediction == 1].mean()
    return {"precision_holds": precision >= MIN_PRECISION, "precision": precision}


def measure_recall_floor(scenario, seed):
    summary, y, outputs = fit_and_score(scenario, seed, min_recall=MIN_RECALL)
    recall = outputs.prediction[y == 1].mean()
    metrics = {"recall_holds": recall >= MIN_RECALL, "recall": recall}
    return metrics if summary["floor"]["met"] else {}


def measure_flag_rate_cap(scenario, seed):
    summary, _, outputs = fit_and_score(scenario, seed, max_flagged=MAX_FLAGGED)
    flag_rate = outputs.prediction.mean()
    return {
        "cap_holds": flag_rate <= MAX_FLAGGED,
        "flag_rate": flag_rate,
        "flag_rate_error": abs(summary["metrics"]["flag_rate"]["value"] - flag_rate),
    }


def measure_regression(scenario, seed):
    if scenario.options.get("models") == "scorecard":  # It needs two classes.
        return {}
    summary, y, outputs = fit_and_score(scenario, seed, is_regression=True, rare="high")
    test_f1 = f1_score(y > summary["rare_ranges"][0][0], outputs.rare == "high")
    comparison = compare_estimate(summary["estimate"], test_f1)
    total_ratio = outputs.expected.sum() / y.sum()
    return {f"rare_{name}": value for name, value in comparison.items()} | {
        "range_coverage": np.mean((outputs.low <= y) & (y <= outputs.high)),
        "total_ratio": total_ratio,
        "total_error": abs(total_ratio - 1),
    }


CLAIMS = {
    "estimate": measure_estimate,
    "precision": measure_precision_floor,
    "recall": measure_recall_floor,
    "cap": measure_flag_rate_cap,
    "regression": measure_regression,
}


def measure_claim(scenario_name, claim, seed):
    scenario = SCENARIOS[scenario_name](np.random.default_rng(seed))
    metrics = {name: float(value) for name, value in CLAIMS[claim](scenario, seed).items()}
    return {"scenario": scenario_name, "seed": seed} | metrics


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--scenarios", default=",".join(SCENARIOS))
    parser.add_argument("--claims", default=",".join(CLAIMS))
    parser.add_argument("--out", help="A CSV file for each seed's metrics.")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    jobs = product(arguments.scenarios.split(","), arguments.claims.split(","), seeds)
    with ProcessPoolExecutor() as pool:
        results = pd.DataFrame(pool.map(measure_claim, *zip(*jobs, strict=True)))
    results = results.groupby(["scenario", "seed"], sort=False).first()
    if arguments.out:
        results.to_csv(arguments.out)
    by_scenario = results.groupby("scenario", sort=False)
    table = by_scenario.mean().T.map("{:.3f}".format).astype(object)
    for name in results.filter(like="_holds"):
        counts = by_scenario[name].agg(["sum", "count"]).astype(int).astype(str)
        table.loc[name] = counts["sum"] + "/" + counts["count"]
    print(table.to_string())


if __name__ == "__main__":
    main()
