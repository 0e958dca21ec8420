"""Rotating a row before it is rounded to bytes. Distances stay, but a few large values no longer set its scale."""

import numpy as np

from metricknn.search.compiling.jit import kernel_helper
from metricknn.search.cpu.lanes import load, store

_MIXED = 16  # features that become sums and differences of one another
_LANES = 8
BLOCK = _MIXED * _LANES
_NEGATED = 0b0111_1000_1000_1000  # these signs spread a row of equal values evenly too


@kernel_helper
def mix(row: np.ndarray) -> None:
    """Rotate each `BLOCK` of a float64 row in place, by a Hadamard transform. The last may overlap the one before."""
    if len(row) < BLOCK:
        return
    for start in range(0, len(row), BLOCK):
        block = row[min(start, len(row) - BLOCK) :]
        for at in range(_MIXED):
            store(block, at * _LANES, load(block, at * _LANES, _LANES) * (-0.25 if _NEGATED >> at & 1 else 0.25))
        for level in range(4):
            gap = _LANES << level
            for f in range(0, BLOCK, _LANES):
                if not f & gap:
                    a = load(block, f, _LANES)
                    b = load(block, f + gap, _LANES)
                    store(block, f, a + b)
                    store(block, f + gap, a - b)
