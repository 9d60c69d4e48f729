import json
import resource
import subprocess

import numpy as np
import pandas as pd
import psutil
import pytest
from support import AUTOIMB_COMMAND, FAST_FIT_FLAGS, save_csv

from autoimb.utils.memory import get_available_memory

MB = 10**6


def make_v2_files(limit, used, cache=0):
    return {"memory.max": limit, "memory.current": used, "memory.stat": f"inactive_file {cache}"}


def make_v1_files(limit, used):
    return {
        "memory.limit_in_bytes": limit,
        "memory.usage_in_bytes": used,
        "memory.stat": "total_inactive_file 0",
    }


@pytest.mark.parametrize(
    ("membership", "groups", "expected_mb"),
    [
        ("0::/", {"": make_v2_files(90 * MB, 50 * MB, cache=10 * MB)}, 50),
        (
            "0::/pod/job",
            {"pod": make_v2_files(90 * MB, 60 * MB), "pod/job": make_v2_files("max", MB)},
            30,
        ),
        (
            "0::/pod/job",
            {"pod": make_v2_files(90 * MB, 60 * MB), "pod/job": make_v2_files(21 * MB, MB)},
            20,
        ),
        ("0::/", {"": make_v2_files("max", 10 * MB) | {"memory.high": 70 * MB}}, 60),
        ("0::/", {"": make_v2_files(90 * MB, 10 * MB) | {"memory.high": 70 * MB}}, 60),
        ("0::/", {"": make_v2_files(90 * MB, 10 * MB) | {"memory.high": "max"}}, 80),
        ("5:cpu:/\n4:memory:/docker/ab", {"memory": make_v1_files(70 * MB, 30 * MB)}, 40),
        (
            "4:cpu,memory:/job",
            {"memory": make_v1_files(2**63, MB), "memory/job": make_v1_files(70 * MB, 80 * MB)},
            0,
        ),
    ],
)
def test_available_memory_is_minimum_over_cgroups(tmp_path, membership, groups, expected_mb):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(membership)
    for group, contents in groups.items():
        (directory := tmp_path / "sys/fs/cgroup" / group).mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            (directory / name).write_text(f"{content}\n")
    assert get_available_memory(tmp_path) == expected_mb * MB


@pytest.mark.parametrize(
    ("limit", "usage_field"), [(resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")]
)
def test_available_memory_is_rlimit_minus_usage(limit, usage_field):
    original = resource.getrlimit(limit)
    usage = getattr(psutil.Process().memory_info(), usage_field)
    resource.setrlimit(limit, (usage + 300 * MB, original[1]))
    try:
        available = get_available_memory()
    finally:
        resource.setrlimit(limit, original)
    assert available == pytest.approx(300 * MB, rel=0.1)


def test_table_exceeding_rlimit_is_sampled():
    values = np.random.default_rng(0).integers(10, size=(100, 500))
    path = save_csv(pd.DataFrame(values).add_prefix("x").assign(y=[0, 1] * 50))
    with open(path, "r+") as file:
        file.write(file.read().partition("\n")[2] * 600)
    result = subprocess.run(
        [*AUTOIMB_COMMAND, "fit", path, "--target", "y", *FAST_FIT_FLAGS, "--json"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2000 * MB, 2000 * MB)),
    )
    assert result.returncode == 0, result.stderr
    rows = json.loads(result.stdout)["rows"]
    assert rows["sample"]["rows"] < rows["read"] == 60_100
