"""Learns the order of the search's first trials from stored out-of-fold predictions.

    python benchmarks/portfolio.py collect DATA POOL    # runs a pool of configurations
    python benchmarks/portfolio.py learn POOL           # prints them by gain per second

It uses every second data set of each task and four generated tables. The other data sets are held
out to validate the result.
"""

import pickle
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from referee import load_split, select_tuning_datasets
from tables import make_business_table

from autoimb.dataset.builder import prepare_dataset
from autoimb.execution.executor import TaskFailure, apply_worker_settings, run_task
from autoimb.hyperparameters import CategoricalChoice, TrialConfig
from autoimb.io.table import Table
from autoimb.metrics.registry import METRICS
from autoimb.models.catalog import MODELS
from autoimb.options import Options
from autoimb.runtime.predictors.ensemble import Ensemble
from autoimb.samplers.catalog import get_resamplers
from autoimb.search.budget import plan_search
from autoimb.trials.context import make_context
from autoimb.trials.trial import run_trial
from autoimb.validation.ensemble_selection import (
    Candidates,
    average_scores,
    fit_ensemble_weights,
)
from autoimb.validation.folds import make_folds

CONFIG_COUNTS = {
    "xgboost": 22,
    "linear": 10,
    "extra_trees": 8,
    "svm": 10,
    "kernel": 12,
    "mlp": 12,
    "forest": 3,
    "mars": 5,
}
# The `model_seed`, training row count and `rare_share` of each generated table.
GENERATED_TABLES = (1, 3000, 0.08), (2, 6000, 0.04), (3, 1500, 0.2), (4, 2000, None)


def sample_value(distribution, rng):
    """A uniform choice, or a log-normal draw around the default with two significant digits."""
    if isinstance(distribution, CategoricalChoice):
        return distribution.values[rng.integers(len(distribution.values))]
    sigma = np.log(distribution.high / distribution.low) / 4
    value = distribution.default * np.exp(rng.normal(0, sigma))
    return distribution.find_nearest(float(f"{value:.2g}"))


def sample_config(model, index, task, rng):
    """Indices 0 and 1 use the model's defaults, without and with `pairs`."""
    is_random = index > 1
    params = {
        name: sample_value(distribution, rng) if is_random else distribution.default
        for name, distribution in MODELS[model].space.items()
    }
    params["pairs"] = index % 2 == 1
    if task == "regression":
        params["power"] = float(rng.choice([1, 0.5, 0])) if is_random else 1.0
        params["relevance_weight"] = float(rng.choice([0, 0, 2])) if is_random else 0.0
    elif is_random:
        params["class_weight"] = float(rng.choice([0, 0.3, 0.6]))
    if index % 4 != 3:
        return TrialConfig(model, "none", params)
    resamplers = ["smogn", "smoter", "noise"] if task == "regression" else ["smote", "under"]
    resampler = str(rng.choice(resamplers))
    space = get_resamplers(task)[resampler].space
    params |= {name: distribution.default for name, distribution in space.items()}
    return TrialConfig(model, resampler, params | {"ratio": 0.3})


def build_config_pool(task):
    rng = np.random.default_rng(0)
    return [
        sample_config(model, index, task, rng)
        for model, count in CONFIG_COUNTS.items()
        if task in MODELS[model].tasks
        for index in range(count)
    ]


@apply_worker_settings()
def evaluate_pool(name, task, train, test, output_directory):
    options = Options(task="regression" if task == "regression" else "classification")
    data = prepare_dataset(Table(train.drop(columns="target")), train["target"], options)
    folds = make_folds(data, None, 0, plan_search(data, None).repeats)
    context = make_context(data, folds, options, METRICS["f1"])
    test_features, results = data.schema.transform_table(test).rows, []
    for number, config in enumerate(build_config_pool(task)):
        arguments = number, context.space.normalize_config(config), None
        outcome = run_task(context, run_trial, arguments)
        if isinstance(outcome, TaskFailure):
            raise RuntimeError(f"{config} failed on {name}: {outcome.reason}")
        ensemble = Ensemble([pickle.loads(outcome.pickled_member)], [1.0], lambda scores: scores)
        results.append((outcome.trial, outcome.scores, ensemble(test_features)))
    record = {
        "task": task,
        "evaluator": context.evaluator,
        "results": results,
        "y": test["target"].to_numpy(),
    }
    (output_directory / f"{name}.pkl").write_bytes(pickle.dumps(record))


def collect_predictions(data_directory, output_directory):
    paths = select_tuning_datasets(data_directory.glob("*/*.csv"))
    jobs = [(path.stem, path.parent.name, *load_split(path, 0)) for path in paths]
    for model_seed, row_count, rare_share in GENERATED_TABLES:
        table = make_business_table(2 * row_count, rare_share=rare_share, model_seed=model_seed)
        task = "binary" if rare_share else "regression"
        jobs.append((f"business{model_seed}", task, table[:row_count], table[row_count:]))
    output_directory.mkdir(exist_ok=True)
    jobs = [job for job in jobs if not (output_directory / f"{job[0]}.pkl").exists()]
    jobs.sort(key=lambda job: -job[2].size)  # The largest training set starts first.
    with ProcessPoolExecutor() as executor:
        for future in [executor.submit(evaluate_pool, *job, output_directory) for job in jobs]:
            future.result()


def compute_regret(indices, records):
    """The loss of the ensemble of the configurations at `indices`, relative to the best trial's."""
    loss_ratios = []
    zero_costs = Candidates([TrialConfig("")] * len(indices), np.zeros(len(indices)), 1)
    for record in records:
        evaluator, results = record["evaluator"], record["results"]
        scores = [results[index][1] for index in indices]
        combined = average_scores(fit_ensemble_weights(evaluator, scores, zero_costs), scores)
        best_loss = min(trial.loss for trial, *_ in results)
        loss_ratios.append(evaluator.compute_losses(combined).sum() / best_loss)
    # The signed square root keeps the few data sets with a loss near 0 from dominating the mean.
    log_ratios = np.log(loss_ratios) + 0.05
    return np.mean(np.sign(log_ratios) * (np.sqrt(np.abs(log_ratios) + 0.02) - 0.02**0.5))


def select_portfolio(pool_directory, portfolio_size=16):
    """Greedily adds the configuration that most reduces the regret per unit of training time."""
    all_records = [pickle.loads(path.read_bytes()) for path in sorted(pool_directory.glob("*.pkl"))]
    for task in ("binary", "regression"):
        records = [r for r in all_records if (r["task"] == "regression") == (task == "regression")]
        seconds = pd.DataFrame([[trial.seconds for trial, *_ in r["results"]] for r in records])
        costs = seconds.div(seconds.median(axis=1), axis=0).mean().to_numpy()
        regrets = np.array([compute_regret([index], records) for index in range(len(costs))])
        selected = [np.argmin(regrets + 0.02 * costs)]
        while len(selected) < portfolio_size:
            regret = compute_regret(selected, records)
            gains = {
                index: (regret - compute_regret([*selected, index], records)) / (cost + 0.3)
                for index, cost in enumerate(costs)
                if index not in selected
            }
            selected.append(max(gains, key=gains.get))
        print(f"\n{task}")
        configs = build_config_pool(task)
        for size, index in enumerate(selected, 1):
            regret = compute_regret(selected[:size], records)
            print(f"{regret:.3f} {costs[index]:.1f} {configs[index]}")


if __name__ == "__main__":
    run_command = {"collect": collect_predictions, "learn": select_portfolio}[sys.argv[1]]
    run_command(*map(Path, sys.argv[2:]))
