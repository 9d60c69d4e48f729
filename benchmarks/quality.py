"""Summarizes the results of referee.py as paired differences, and plots F1 against wall time.

    python benchmarks/quality.py RESULTS.csv... [--budget 15] [--plot FILE]

Each data set is one observation: its mean over the splits that both systems ran. Intervals are 95%
t intervals over data sets; ratios are geometric means.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from referee import select_tuning_datasets
from scipy import stats

GREATER_IS_BETTER = {"f1", "auc", "ap"}
RATIO_METRICS = ("sera", "rmse")
METRICS_BY_TASK = {
    "binary": ["f1", "auc", "ap", "brier"],
    "multiclass": ["f1"],
    "regression": ["f1", *RATIO_METRICS],
}


def load_results(paths):
    results = pd.concat(map(pd.read_csv, paths), ignore_index=True)
    results = results[(results.system != "textbook") | (results.task != "regression")]
    results["name"] = results.system + "@" + results.budget.astype(str)
    return results.assign(f1=results.f1.fillna(0))


def compute_differences(results, subject, baseline, metric):
    """`subject` minus `baseline` by data set and split, on a log scale for `RATIO_METRICS`."""
    scores = results.pivot_table(metric, ["data", "split"], "name")
    scores = scores.reindex(columns=[subject, baseline]).dropna()
    scores = np.log(scores) if metric in RATIO_METRICS else scores
    return scores[subject] - scores[baseline]


def format_interval(differences, metric):
    by_dataset = differences.groupby("data").mean()
    margin = stats.t.ppf(0.975, len(by_dataset) - 1) * by_dataset.sem()
    mean, low, high = by_dataset.mean() + np.array([0, -margin, margin])
    if metric in RATIO_METRICS:
        return "{:.3f}x ({:.3f} to {:.3f})".format(*np.exp([mean, low, high]))
    return f"{mean:+.4f} ({low:+.4f} to {high:+.4f})"


def find_best_peer(results, subject, peers, metric):
    def compute_mean_difference(peer):
        return compute_differences(results, subject, peer, metric).groupby("data").mean().mean()

    return (min if metric in GREATER_IS_BETTER else max)(peers, key=compute_mean_difference)


def print_report(results, subject):
    paths = {Path(task, f"{data}.csv") for task, data in results[["task", "data"]].to_numpy()}
    tuning_datasets = {path.stem for path in select_tuning_datasets(paths)}
    for task, runs in results.groupby("task"):
        print(f"\n## {task}\n")
        runs = runs.assign(optimism=runs.estimate - runs.f1, failed=runs.error.notna())
        metrics = METRICS_BY_TASK[task]
        means = {name: (name, "mean") for name in [*metrics, "optimism", "trials", "wall"]}
        totals = {"longest": ("wall", "max"), "runs": ("f1", "size"), "failed": ("failed", "sum")}
        print(runs.groupby("name").agg(**means, **totals).round(4).to_string(), "\n")
        others = sorted(set(runs.name) - {subject})
        # One split is too noisy to select the best peer, so a system with fewer splits than
        # `subject` is listed separately.
        split_counts = runs.groupby("name").split.nunique()
        candidates = [name for name in others if name.endswith("@30") and "autoimb" not in name]
        peers = [name for name in candidates if split_counts[name] >= split_counts[subject]]
        non_peers = [name for name in others if name not in peers]
        for metric in metrics:
            for baseline in [find_best_peer(runs, subject, peers, metric), *non_peers]:
                differences = compute_differences(runs, subject, baseline, metric)
                is_held_out = ~differences.index.get_level_values("data").isin(tuning_datasets)
                print(
                    f"{metric} against {baseline}: {format_interval(differences, metric)}; "
                    f"untuned half {format_interval(differences[is_held_out], metric)}"
                )
        print()
        for dataset, dataset_runs in runs.groupby("data"):
            baseline = find_best_peer(dataset_runs, subject, peers, "f1")
            differences = compute_differences(dataset_runs, subject, baseline, "f1")
            mean, standard_error = differences.mean(), differences.sem()
            f1 = dataset_runs[dataset_runs.name == subject].f1.mean()
            label = "behind" if mean < -2 * standard_error else ""
            print(f"{dataset}: {f1:.3f}, {mean:+.3f} ± {standard_error:.3f} on {baseline} {label}")


def plot_results(results, path):
    """Uses split 0 of the data sets that every system of the task has run."""
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    titles = {"binary": "Binary F1", "multiclass": "Macro F1", "regression": "Rare-event F1"}
    systems = ["autoimb", *sorted(set(results.system) - {"autoimb"})]
    colors = {system: f"C{index}" for index, system in enumerate(systems)}
    lines, runs_by_task = {}, results[results.split == 0].groupby("task")
    for axes, (task, runs) in zip(figure.subplots(1, 3), runs_by_task, strict=True):
        runs = runs[runs.groupby("data").name.transform("nunique") == runs.name.nunique()]
        for system, system_runs in runs.groupby("system"):
            means = system_runs.groupby("budget")[["wall", "f1"]].mean()
            (lines[system],) = axes.plot(means.wall, means.f1, "o-", color=colors[system])
        title = f"{titles[task]}, {runs.data.nunique()} tables"
        axes.set(title=title, xscale="log", xlabel="seconds")
        axes.set_xticks([2, 5, 15, 30, 60, 150], [2, 5, 15, 30, 60, 150])
        axes.minorticks_off()
    figure.legend(lines.values(), lines, loc="outside right center", frameon=False)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", nargs="+")
    parser.add_argument("--budget", default="15")
    parser.add_argument("--plot")
    args = parser.parse_args()
    results = load_results(args.results)
    print_report(results, f"autoimb@{args.budget}")
    if args.plot:
        plot_results(results, args.plot)
