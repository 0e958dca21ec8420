"""Rotating a row before it is rounded to bytes. Distances stay, but a few large values no longer set its scale."""

import numpy as np

from metricknn.search.compiling.jit import kernel_helper
from metricknn.search.cpu.lanes import load, registers, splat, store, unrolled

_MIXED = 16  # features that become sums and differences of one another
_LANES = 8
BLOCK = _MIXED * _LANES
_NEGATED = 0b0111_1000_1000_1000  # these signs spread a row of equal values evenly too


@kernel_helper
def _sum_and_difference(step: int, vectors: np.ndarray) -> None:
    """One of the steps of a Hadamard transform, which has 4 rounds of 8."""
    gap = 1 << step // 8
    pair = step % 8
    first = pair // gap * 2 * gap + pair % gap
    a = vectors[first]
    b = vectors[first + gap]
    vectors[first] = a + b
    vectors[first + gap] = a - b


@kernel_helper
def mix(row: np.ndarray) -> None:
    """Rotate each `BLOCK` of a float64 row, in place. The last block may overlap the one before."""
    if len(row) < BLOCK:
        return
    vectors = registers(splat(0.0, _LANES), _MIXED)
    for block in range(0, len(row), BLOCK):
        start = min(block, len(row) - BLOCK)
        for at in range(_MIXED):
            vectors[at] = load(row, start + at * _LANES, _LANES) * (-0.25 if _NEGATED >> at & 1 else 0.25)
        unrolled(_sum_and_difference, 32, (vectors,))
        for at in range(_MIXED):
            store(row, start + at * _LANES, vectors[at])
