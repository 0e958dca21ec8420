"""The deciding order of summation on a GPU: each lane of half a warp keeps one of the partial sums."""

from functools import cache
from typing import Any

from numba import cuda

from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.compiling.team import member
from metricknn.search.cuda.casts import float64, int32
from metricknn.search.cuda.probe import SIMULATED
from metricknn.search.cuda.strides import strides
from metricknn.search.distances.steps import PARTIAL_SUMS

LANES = 1 if SIMULATED else PARTIAL_SUMS
"""The threads that call a fold together. Each gets the whole result."""


@cache
def fold(step: Function, merge: Function) -> Function:
    """See `steps.Fold`."""
    merged_sums = _on_one_thread(step, merge) if SIMULATED else _on_half_a_warp(step, merge)

    @kernel_helper
    def total_of(a: Any, b: Any) -> float:
        whole = len(a) - len(a) % PARTIAL_SUMS
        total = merged_sums(a, b, whole)
        for f in strides(whole, len(a), 1):
            total = step(total, float64(a[f]), float64(b[f]))
        return total

    return total_of


def _on_half_a_warp(step: Function, merge: Function) -> Function:
    @kernel_helper
    def merged_sums(a: Any, b: Any, whole: int) -> float:
        own = float64(0)
        for f in strides(member() % PARTIAL_SUMS, whole, PARTIAL_SUMS):
            own = step(own, float64(a[f]), float64(b[f]))
        half = int32(0xFFFF << (member() & PARTIAL_SUMS))
        for level in range(4):
            own = merge(own, cuda.shfl_xor_sync(half, own, 8 >> level))
        return own

    return merged_sums


def _on_one_thread(step: Function, merge: Function) -> Function:
    def merged_sums(a: Any, b: Any, whole: int) -> float:
        sums = [float64(0)] * PARTIAL_SUMS
        for f in range(whole):
            sums[f % PARTIAL_SUMS] = step(sums[f % PARTIAL_SUMS], float64(a[f]), float64(b[f]))
        while half := len(sums) // 2:
            sums = list(map(merge, sums[:half], sums[half:]))
        return sums[0]

    return merged_sums
