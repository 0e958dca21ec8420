"""What this machine's devices are, and whether their kernels give right answers."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from metricknn.data.validation import check_choice
from metricknn.progress import Progress, silent
from metricknn.search.compiling.account import use_kernels
from metricknn.search.cpu import processor
from metricknn.search.cpu.device import cpu
from metricknn.search.cuda import probe
from metricknn.search.cuda.trust import renew_verdicts
from metricknn.search.distances.definitions import DISTANCES
from metricknn.search.engine import BACKENDS, Engine
from metricknn.search.index import Index
from metricknn.search.precision.formats import Format, formats_to_try
from metricknn.search.selftest.verdict import Check, run_checks
from metricknn.search.shards.shard import Device

_CHECKED_METRICS = ("euclidean", "manhattan")


def describe_devices() -> dict[str, str]:
    """The devices, and the code path that a search takes by default and why."""
    host = cpu(Engine())
    facts = {"CPU": f"{processor.NAME}: {host.label}"}
    if obstacle := probe.obstacle():
        path = _code_path(host, f"the processor has {processor.INSTRUCTIONS}")
        return facts | {"GPU": f"none usable: {obstacle.reason}", "Backend auto": host.label, "Code path": path}
    device = _gpu()
    path = _code_path(device, "the card has compute capability {}.{}".format(*device.card.capability))
    auto = f"{device.label}; small jobs stay on the {host.label}"
    return facts | {"GPU": device.card.description, "Backend auto": auto, "Code path": path}


def _code_path(device: Device, reason: str) -> str:
    formats = ", ".join(format.label for format in Format if format in device.fast_formats)
    return f"{formats or 'float32 tiles'}, since {reason}; float64 decides"


def _gpu() -> Any:
    from metricknn.search.cuda.card import current_card
    from metricknn.search.cuda.shard import gpu

    return gpu(current_card(), Engine())


@dataclass(frozen=True)
class DeviceCheck:
    """One device's self-test. ``findings`` has a line for each kernel, and a timing if all passed."""

    device: str
    findings: dict[str, str]
    passed: bool

    def __str__(self) -> str:
        return "\n".join([self.device, *(f"  {name}: {finding}" for name, finding in self.findings.items())])

    __repr__ = __str__


def check_devices(backend: str = "auto", *, progress: Progress = silent) -> list[DeviceCheck]:
    """Test the kernels of Euclidean and Manhattan searches against float64, in a child process, and time a search.

    ``auto`` tests the CPU and any usable GPU. Every verdict that is remembered of the GPU is renewed too.
    """
    check_choice("backend", backend, BACKENDS)
    if backend == "cuda" and (obstacle := probe.obstacle()):
        raise ValueError(f"the cuda backend cannot be tested: {obstacle.reason}; use `backend='cpu'`")
    backends = [backend]
    if backend == "auto":
        backends = ["cpu"] if probe.obstacle() else ["cpu", "cuda"]
    return [_check(name, progress) for name in backends]


def _check(backend: str, progress: Progress) -> DeviceCheck:
    device: Any = cpu(Engine()) if backend == "cpu" else _gpu()
    progress(f"testing the {device.label}", 0, 1)
    checks = _usual_checks(device.fast_formats)
    verdicts = run_checks(checks, None) if backend == "cpu" else renew_verdicts(device.card, checks)
    progress(f"testing the {device.label}", 1, 1)
    findings = {check.label: verdict or "right" for check, verdict in verdicts.items()}
    passed = not any(verdicts.values())
    if passed:
        findings["timing"] = _timing(backend)
    return DeviceCheck(device.label, findings, passed)


def _usual_checks(fast: frozenset[Format]) -> list[Check]:
    """A check of each kernel that the checked metrics may use. ``fast`` holds the device's optional formats."""
    searches = [
        Check(format.label, name, is_deep=is_deep)
        for name in _CHECKED_METRICS
        for format in formats_to_try(DISTANCES[name], features=64, count=1 << 30, k=1, fast=fast)
        for is_deep in (False, True)
    ]
    return [*searches, Check("votes"), Check("transforms")]


def _timing(backend: str) -> str:
    use_kernels()
    rng = np.random.default_rng(0)
    references = rng.standard_normal((20_000, 256), np.float32)
    queries = rng.standard_normal((1000, 256), np.float32)
    index = Index(references, backend=backend)
    index.nearest(queries, k=10)
    start = time.perf_counter()
    index.nearest(queries, k=10)
    milliseconds = 1000 * (time.perf_counter() - start)
    return f"{milliseconds:,.1f} ms for a warm search of 1,000 queries among 20,000 references of 256 features, at k=10"
