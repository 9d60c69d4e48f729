"""Measures the accuracy and speed of `explain`, with the `shap` package as the reference.

python benchmarks/reasons.py exact TABLE.csv...   # up to 10 columns each
python benchmarks/reasons.py speed [TABLE.csv...]   # by default, generated tables of 30 columns

Requires `pip install shap`.
The reference uses real training rows as its background, which the model does not store.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import shap
from referee import load_split
from tables import make_business_table

from autoimb import AutoImbClassifier, AutoImbRegressor

# The `model_seed`, training row count and `rare_share` of each generated table.
GENERATED_TABLES = (50, 2000, 0.1), (51, 20_000, 0.03), (52, 5000, None)


class ExplanationBenchmark:
    """`shap` receives the model's feature matrix, so its timings exclude parsing."""

    def __init__(self, train, test, is_classification):
        estimator = (AutoImbClassifier if is_classification else AutoImbRegressor)(time_budget=15)
        self.model = estimator.fit(train.drop(columns="target"), train.target).model_
        transform_table = self.model.schema.transform_table
        self.background = transform_table(train.sample(frac=1, random_state=0)).rows
        self.test = test.sample(1000, replace=len(test) < 1000, random_state=0)
        scores = self.model.ensemble(transform_table(self.test).rows)[:, 0]
        # The 10 highest-scoring rows, which users typically explain, and 10 random rows.
        explained_rows = self.test.iloc[np.r_[np.argsort(-scores)[:10], :10]]
        self.matrix = transform_table(explained_rows).rows.matrix
        self.contributions = self.model.explain(explained_rows).drop(columns="base").to_numpy()

    def predict(self, matrix):
        return self.model.ensemble(self.background.replace_matrix(matrix))[:, 0]

    def make_masker(self, background_slice):
        matrix = self.background.matrix
        return shap.maskers.Independent(matrix[background_slice], max_samples=len(matrix))

    def compute_permutation_values(self, background_slice, seed):
        """Uses the smallest `max_evals` that `shap` allows: one permutation and its reverse."""
        masker = self.make_masker(background_slice)
        explainer = shap.PermutationExplainer(self.predict, masker, seed=seed)
        return explainer(self.matrix, max_evals=2 * self.matrix.shape[1] + 1, silent=True).values


def compare_with_exact(benchmark):
    explainer = shap.ExactExplainer(benchmark.predict, benchmark.make_masker(slice(200)))
    values = explainer(benchmark.matrix, silent=True).values
    return f"correlation {np.corrcoef(values.ravel(), benchmark.contributions.ravel())[0, 1]:.3f}"


def compare_speed(benchmark):
    start_time = time.perf_counter()
    benchmark.model.explain(benchmark.test)
    seconds = time.perf_counter() - start_time
    # The reference averages 50 permutations, each with 12 different background rows.
    estimates = [
        benchmark.compute_permutation_values(slice(start, start + 12), seed=start)
        for start in range(0, 600, 12)
    ]
    reference = np.mean(estimates, axis=0)

    def compute_relative_error(values):
        return np.linalg.norm(values - reference) / np.linalg.norm(reference)

    error = compute_relative_error(benchmark.contributions)
    for background_size in (5, 10, 20, 40, 80, 160):
        start_time = time.perf_counter()
        values = benchmark.compute_permutation_values(
            slice(-background_size, None), background_size
        )
        shap_seconds = (time.perf_counter() - start_time) / len(values) * len(benchmark.test)
        if (shap_error := compute_relative_error(values)) <= error:
            break
    return (
        f"1,000 rows in {seconds:.1f} s at a relative error of {error:.2f}; shap with "
        f"{background_size} background rows {shap_seconds:.0f} s at {shap_error:.2f}"
    )


def iter_datasets(paths):
    """Yields (name, train, test, is_classification). Without `paths`, generates the tables."""
    for path in map(Path, paths):
        yield path.stem, *load_split(path, 0), path.parent.name != "regression"
    for model_seed, row_count, rare_share in () if paths else GENERATED_TABLES:
        table = make_business_table(row_count + 1000, 30, rare_share, model_seed)
        name = f"{row_count:,} rows, rare {rare_share}"
        yield name, table[:row_count], table[row_count:], bool(rare_share)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_comparison = {"exact": compare_with_exact, "speed": compare_speed}[sys.argv[1]]
    for name, *dataset in iter_datasets(sys.argv[2:]):
        print(f"{name}: {run_comparison(ExplanationBenchmark(*dataset))}", flush=True)
