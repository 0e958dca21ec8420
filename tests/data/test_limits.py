import os
import subprocess
import sys

import psutil
import pytest
from forms import sample

from metricknn import learn
from metricknn.data import limits, memory
from metricknn.data.memory import budget, require_memory

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="only Linux has these limits")

NESTED_V2 = {
    "proc/self/cgroup": "0::/job/step\n",
    "sys/fs/cgroup/job/step/memory.max": "max\n",
    "sys/fs/cgroup/job/step/memory.current": "1000\n",
    "sys/fs/cgroup/job/step/cpu.max": "max 100000\n",
    "sys/fs/cgroup/job/memory.max": "100000000\n",
    "sys/fs/cgroup/job/memory.current": "70000000\n",
    "sys/fs/cgroup/job/memory.stat": "anon 50000000\nactive_file 5000000\ninactive_file 15000000\n",
    "sys/fs/cgroup/job/cpu.max": "250000 100000\n",
}
DOCKER_V1 = {
    "proc/self/cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n1:name=systemd:/\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "100000000\n",
    "sys/fs/cgroup/memory/memory.usage_in_bytes": "70000000\n",
    "sys/fs/cgroup/memory/memory.stat": "inactive_file 1\ntotal_inactive_file 20000000\n",
    "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "250000\n",
    "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
}
UNLIMITED_V1 = DOCKER_V1 | {
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
    "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n",
}


@pytest.fixture
def system(files, tmp_path, monkeypatch):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(limits, "_ROOT", tmp_path)
    monkeypatch.setattr(limits, "_cgroups", limits._cgroups.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))


@pytest.mark.parametrize("files", [NESTED_V2, DOCKER_V1])
def test_a_container_bounds_cores_and_memory(system):
    assert limits.cores.__wrapped__() == 3
    assert budget(None) == budget("1GB") == 50_000_000
    assert budget("20MB") == 20_000_000
    with pytest.raises(ValueError, match=r"60\.0 MB, more than the 50\.0 MB that the container's limit leaves"):
        require_memory(6e7, "it", "shrink it")


@pytest.mark.parametrize("files", [{}, UNLIMITED_V1])
def test_no_limit(system):
    assert limits.cores.__wrapped__() == 64
    assert budget("1000GB") == 10**12


def test_a_learner_is_refused_where_jax_has_no_room(monkeypatch):
    monkeypatch.setattr(memory, "left_to_process", lambda: [(10**9, "the process's limit (ulimit -v)")])
    monkeypatch.delitem(sys.modules, "jax", raising=False)
    with pytest.raises(ValueError, match=r"1\.1 GB to load JAX, more than the process's limit \(ulimit -v\)"):
        learn(*sample(), "nca")


CAPPED_SEARCH = """
import resource, sys, numpy as np, psutil
from metricknn import nearest

def search(megabytes):
    used = getattr(psutil.Process().memory_info(), sys.argv[2])
    resource.setrlimit(getattr(resource, sys.argv[1]), (used + megabytes * 10**6, resource.RLIM_INFINITY))
    try:
        print(nearest(rows, rows[-3:], k=1, backend="cpu").indices.ravel().tolist())
    except ValueError as error:
        print(error)

rows = np.random.default_rng(0).random((400_000, 256), np.float32)
search(100)
search(500)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("resource", "counter", "flag"), [("RLIMIT_AS", "vms", "-v"), ("RLIMIT_DATA", "data", "-d")])
def test_a_capped_process_gets_a_message_or_a_search_that_fits(resource, counter, flag):
    command = [sys.executable, "-c", CAPPED_SEARCH, resource, counter]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=environment)
    refusal, found = done.stdout.splitlines()
    assert f"the process's limit (ulimit {flag})" in refusal
    assert found == "[399997, 399998, 399999]", done.stderr
