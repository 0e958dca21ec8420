"""The deciding order of summation on a GPU: each lane of half a warp keeps one of the partial sums."""

from functools import cache
from typing import Any

from numba import cuda

from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.compiling.team import member
from metricknn.search.cuda.casts import float64, int32
from metricknn.search.cuda.doubles import difference
from metricknn.search.cuda.probe import SIMULATED
from metricknn.search.cuda.strides import strides
from metricknn.search.distances.steps import PARTIAL_SUMS, gap_step, plain_fold

LANES = 1 if SIMULATED else PARTIAL_SUMS
"""The threads that call a fold together. Each gets the whole result."""


@cache
def fold(step: Function, merge: Function) -> Function:
    """The GPU's `Fold`. In the simulator one thread keeps all the partial sums."""
    if SIMULATED:
        return plain_fold(step, merge)
    reads_only_the_gap = step in (gap_step(1.0), gap_step(2.0))

    @kernel_helper
    def total_of(a: Any, b: Any) -> float:
        whole = len(a) - len(a) % PARTIAL_SUMS
        total = float64(0)
        for f in strides(member() % PARTIAL_SUMS, whole, PARTIAL_SUMS):
            if reads_only_the_gap:
                total = step(total, difference(float64(a[f]), b[f]), float64(0))
            else:
                total = step(total, float64(a[f]), float64(b[f]))
        half = int32(0xFFFF << (member() & PARTIAL_SUMS))
        for level in range(4):
            total = merge(total, cuda.shfl_xor_sync(half, total, 8 >> level))
        for f in strides(whole, len(a), 1):
            total = step(total, float64(a[f]), float64(b[f]))
        return total

    return total_of
