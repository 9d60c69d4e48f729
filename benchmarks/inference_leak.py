"""Measures the optimism from deciding level merges and numeric codes on every row's target.

Each table is prepared twice: with its own labels, and with an independent draw of labels from the
same probabilities. Both are then cross-validated on its own labels. The two preparations have
equal power, so the mean difference in ROC-AUC is the leak.
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from autoimb.dataset.builder import prepare_dataset
from autoimb.hyperparameters import TrialConfig
from autoimb.io.table import Table
from autoimb.metrics.registry import METRICS
from autoimb.options import Options
from autoimb.trials.context import make_context
from autoimb.trials.trial import run_trial
from autoimb.validation.folds import make_folds

ROW_COUNT, COLUMN_COUNT, CODE_COUNT = 600, 5, 60
LEVELS = [case(letter * 3) for letter in "abcde" for case in (str.lower, str.upper)]


def make_table(effect_size, rng):
    """Returns the table and its probabilities. Each level and code has a random effect."""
    columns, log_odds = {}, -2.5
    for index in range(COLUMN_COUNT):
        for name, values in (f"c{index}", np.array(LEVELS)), (f"n{index}", np.arange(CODE_COUNT)):
            codes = rng.integers(len(values), size=ROW_COUNT)
            columns[name] = values[codes]
            log_odds += rng.normal(0, effect_size, len(values))[codes]
    return pd.DataFrame(columns), expit(log_odds)


def list_decisions(data):
    """The numeric columns that are tried as codes, and the variants that are not merged."""
    return data.code_columns, [getattr(c, "exact_codes", None) for c in data.schema.columns]


def compute_cv_roc_auc(data):
    context = make_context(data, make_folds(data, 5, 0), Options(), METRICS["f1"])
    config = context.space.normalize_config(TrialConfig("linear", params={"codes": True}))
    return run_trial(context, 0, config, None).trial.metrics["roc_auc"]


def measure_leak(effect_size, seed):
    """Whether any decision depends on the labels' noise, and the resulting gain in ROC-AUC."""
    rng = np.random.default_rng(seed)
    table, probabilities = make_table(effect_size, rng)
    own, independent = (
        prepare_dataset(
            Table(table), pd.Series(rng.binomial(1, probabilities), name="y"), Options()
        )
        for _ in range(2)
    )
    if list_decisions(own) == list_decisions(independent):
        return False, 0.0
    independent = replace(independent, target=own.target)
    return True, compute_cv_roc_auc(own) - compute_cv_roc_auc(independent)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    seeds = range(parser.parse_args().seeds)
    for effect_size in 0, 0.5, 1:
        differs, gains = np.array([measure_leak(effect_size, seed) for seed in seeds]).T
        print(
            f"effect size {effect_size}: decisions differ in {differs.mean():.0%} of the tables; "
            f"ROC-AUC {gains.mean():+.4f} +- {gains.std(ddof=1) / len(gains) ** 0.5:.4f}"
        )


if __name__ == "__main__":
    main()
