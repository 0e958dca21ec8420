"""What this machine's devices are, and whether their kernels give right answers."""

import time
from dataclasses import dataclass

import numpy as np

from metricknn.data.validation import check_choice
from metricknn.progress import Progress, silent
from metricknn.search.compiling.account import use_kernels
from metricknn.search.cpu import processor
from metricknn.search.cpu.device import cpu
from metricknn.search.cuda import probe
from metricknn.search.distances.definitions import DISTANCES
from metricknn.search.engine import BACKENDS, Engine
from metricknn.search.index import Index
from metricknn.search.precision.formats import Format, formats_to_try
from metricknn.search.selftest.verdict import Check, run_checks

_CHECKED_METRICS = ("euclidean", "manhattan")
_TIMED_SHAPE = (20_000, 256)
_TIMED_QUERIES = 1000


def describe_devices() -> dict[str, str]:
    """The devices, and the code path that a search takes by default and why."""
    host = cpu(Engine()).label
    obstacle = probe.obstacle()
    facts = {"CPU": f"{processor.NAME}: {host}", "GPU": "", "Backend auto": host, "Code path": _cpu_path()}
    if obstacle:
        facts["GPU"] = f"none usable: {obstacle.reason}"
    else:
        from metricknn.search.cuda.card import current_card

        card = current_card()
        facts["GPU"] = card.description
        if not probe.SIMULATED:
            facts["Backend auto"] = f"{card.label}; small jobs stay on the {host}"
            facts["Code path"] = _gpu_path(card.capability)
    facts["Code path"] += "; float64 decides"
    return facts


def _gpu_path(capability: tuple[int, int]) -> str:
    if capability >= (7, 5):
        return "8-bit and 16-bit products on the tensor cores"
    if capability >= (6, 1):
        return "8-bit products by dp4a, since the card has no integer tensor cores"
    return "CUDA float32 tiles, since the card has no instructions for bytes"


def _cpu_path() -> str:
    if processor.VNNI:
        return "8-bit and 16-bit integer tiles, since the processor has VNNI"
    if processor.AVX2:
        return f"7-bit and 16-bit products and 8-bit gaps, since the processor has {processor.INSTRUCTIONS} but no VNNI"
    if processor.DOT:
        return "8-bit tiles and BLAS products, since the processor has NEON's dot product"
    if processor.NEON:
        return "BLAS products and 8-bit gaps, since the processor has NEON but not its dot product"
    return "BLAS products and float32 tiles, since the processor has neither AVX2 nor AVX-512"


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
    obstacle = None if backend == "cpu" else probe.obstacle()
    if backend == "cuda" and (obstacle or probe.SIMULATED):
        reason = obstacle.reason if obstacle else "the simulator is no device to test"
        raise ValueError(f"the cuda backend cannot be tested: {reason}; use `backend='cpu'`")
    backends = [backend]
    if backend == "auto":
        backends = ["cpu"] if obstacle or probe.SIMULATED else ["cpu", "cuda"]
    return [_check(name, progress) for name in backends]


def _check(backend: str, progress: Progress) -> DeviceCheck:
    device = Index([[0.0]], backend=backend).device
    progress(f"testing the {device}", 0, 1)
    findings = {check.label: verdict or "right" for check, verdict in _verdicts(backend).items()}
    progress(f"testing the {device}", 1, 1)
    passed = set(findings.values()) == {"right"}
    if passed:
        findings["timing"] = _timing(backend)
    return DeviceCheck(device, findings, passed)


def _verdicts(backend: str) -> dict[Check, str]:
    if backend == "cpu":
        return run_checks(_usual_checks(cpu(Engine()).fast_formats), None)
    from metricknn.search.cuda.card import current_card
    from metricknn.search.cuda.multipliers import fast_formats
    from metricknn.search.cuda.trust import test_again

    card = current_card()
    return test_again(card, _usual_checks(fast_formats(card.capability)))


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
    references = np.random.default_rng(0).standard_normal(_TIMED_SHAPE, np.float32)
    queries = np.random.default_rng(1).standard_normal((_TIMED_QUERIES, _TIMED_SHAPE[1]), np.float32)
    index = Index(references, backend=backend)
    index.nearest(queries, k=10)
    start = time.perf_counter()
    index.nearest(queries, k=10)
    milliseconds = 1000 * (time.perf_counter() - start)
    work = "{:,} queries among {:,} references of {} features".format(_TIMED_QUERIES, *_TIMED_SHAPE)
    return f"{milliseconds:,.1f} ms for a warm search of {work}, at k=10"
