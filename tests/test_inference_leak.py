"""Bounds the leak that the fold-isolation tests cannot see: see benchmarks/inference_leak.py."""

import runpy

import numpy as np
import pytest
from support import PROJECT_ROOT

BENCHMARK = runpy.run_path(str(PROJECT_ROOT / "benchmarks/inference_leak.py"))


@pytest.mark.parametrize(("effect_size", "seed_count", "max_gain"), [(0, 30, 0.01), (1, 10, 0.04)])
def test_decisions_on_all_rows_add_little_roc_auc(effect_size, seed_count, max_gain):
    gains = [BENCHMARK["measure_leak"](effect_size, seed)[1] for seed in range(seed_count)]
    assert np.mean(gains) < max_gain
