"""The cores and the memory that a container (cgroup v1 or v2) and the process's own limits leave to it."""

import os
import sys
from collections.abc import Iterator
from functools import cache
from math import ceil
from pathlib import Path

import psutil

_ROOT = Path("/")
_NO_LIMIT = 2**62  # cgroup v1 writes a number above this for none
# Stacks, malloc arenas and BLAS buffers count against a process's own limits, even if they are never touched.
_THREAD_BYTES = 112 << 20
_BLAS_BYTES = 128 << 20
_BLAS_THREAD_BYTES = 48 << 20


@cache
def cores() -> int:
    """The cores that this process may use. joblib would tell, but it is slow to import and misses nested cgroups."""
    counts = [len(os.sched_getaffinity(0)) if psutil.LINUX else os.cpu_count() or 1]
    for folder in _cgroups("cpu"):
        match _words(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period] if quota.isdecimal():
                counts.append(ceil(int(quota) / int(period)))
    # Threads may take a quarter of what the process's own limits leave.
    counts += [left // (4 * _THREAD_BYTES) for left, _ in left_to_process()]
    return max(min(counts), 1)


def memory_left() -> Iterator[tuple[int, str]]:
    """For each limit on this process, the bytes that it still allows for data, and its name."""
    for folder in _cgroups("memory"):
        match _words(folder, "memory.max", "memory.current", "memory.limit_in_bytes", "memory.usage_in_bytes"):
            case [limit, used] if limit.isdecimal() and int(limit) < _NO_LIMIT:
                yield int(limit) - int(used) + _cached_bytes(folder), "the container's limit"
    for left, name in left_to_process():
        yield left * 2 // 3, name


def left_to_process() -> Iterator[tuple[int, str]]:
    """For each of the process's own limits, the bytes that it still allows, and its name."""
    if not psutil.LINUX:
        return
    process = psutil.Process()
    for resource, counter, flag in ((psutil.RLIMIT_AS, "vms", "-v"), (psutil.RLIMIT_DATA, "data", "-d")):
        limit = process.rlimit(resource)[0]
        if limit != psutil.RLIM_INFINITY:
            # Numba's first kernel loads SciPy's BLAS, which starts as many threads as NumPy's did,
            # and never returns if it finds no room for their buffers.
            to_load = 0 if "scipy.linalg" in sys.modules else _BLAS_BYTES + _BLAS_THREAD_BYTES * process.num_threads()
            yield limit - getattr(process.memory_info(), counter) - to_load, f"the process's limit (ulimit {flag})"


def _cached_bytes(folder: Path) -> int:
    """Cached files count as used memory, but give way. In cgroup v1, only the totals include nested groups."""
    words = _words(folder, "memory.stat")
    counters = dict(zip(words[::2], map(int, words[1::2]), strict=True))
    return sum(counters.get(f"total_{key}", counters.get(key, 0)) for key in ("active_file", "inactive_file"))


@cache
def _cgroups(controller: str) -> list[Path]:
    """The folders of the process's cgroup and of those above it. A container sees only the topmost."""
    folders = []
    for line in _words(_ROOT, "proc/self/cgroup"):
        match line.split(":", 2):
            case [_, controllers, path] if not controllers or controller in controllers.split(","):
                top = _ROOT / "sys/fs/cgroup" / (controller if controllers else "")
                group = Path(path.lstrip("/"))
                folders += [top / folder for folder in (group, *group.parents)]
    return folders


def _words(folder: Path, *names: str) -> list[str]:
    """The words in those of the files that can be read."""
    paths = [folder / name for name in names]
    return [word for path in paths if os.access(path, os.R_OK) for word in path.read_text().split()]
