"""The memory available to this process under the system's, cgroup and resource limits."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path

import psutil

# By controller ("" in cgroup v2): the limit files, the usage file and memory.stat's key prefix.
# Above memory.high, the kernel throttles a process instead of killing it.
_CGROUP_FILES = {
    "": (("memory.max", "memory.high"), "memory.current", ""),
    "memory": (("memory.limit_in_bytes",), "memory.usage_in_bytes", "total_"),
}


def get_available_memory(root: Path = Path("/")) -> int:
    """In bytes. `root` is the directory that contains proc/ and sys/."""
    system_available = psutil.virtual_memory().available
    return max(0, min([system_available, *_iter_cgroup_available(root), *_iter_rlimit_available()]))


def _iter_cgroup_available(root: Path) -> Iterator[int]:
    """The bytes available in this process's cgroup and in each of its ancestors."""
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else []:
        _, controllers, path = line.split(":", 2)
        for controller in _CGROUP_FILES.keys() & controllers.split(","):
            limit_files, usage_file, prefix = _CGROUP_FILES[controller]
            # In a container, its own cgroup is mounted as the root and `path` does not exist.
            group = Path(path.lstrip("/"))
            for ancestor, limit_file in product((group, *group.parents), limit_files):
                directory = root / "sys/fs/cgroup" / controller / ancestor
                with suppress(OSError, ValueError):  # No such cgroup, or a limit of "max".
                    limit = int((directory / limit_file).read_text())
                    usage = int((directory / usage_file).read_text())
                    lines = (directory / "memory.stat").read_text().splitlines()
                    # The page cache counts as usage, but the kernel can reclaim it.
                    cache_keys = f"{prefix}inactive_file", f"{prefix}active_file"
                    cache = sum(int(n) for key, n in map(str.split, lines) if key in cache_keys)
                    yield limit - usage + cache


def _iter_rlimit_available() -> Iterator[int]:
    if sys.platform == "linux":
        process = psutil.Process()
        usage = process.memory_info()
        for resource, used in ((psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, usage.data)):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield limit - used
