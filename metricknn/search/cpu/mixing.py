"""Rotating a row before it is rounded to bytes. Distances stay, but a few large values no longer set its scale."""

import numpy as np
from numpy import float64

from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.cpu.lanes import load, splat, store
from metricknn.search.cpu.registers import registers, unrolled
from metricknn.search.precision.bounds import BLANK
from metricknn.search.precision.rounding import ANGULAR, CENTRE, CONSTANTS, SCALE, is_blank

_MIXED = 16  # features that become sums and differences of one another
_LANES = 8
BLOCK = _MIXED * _LANES
_NEGATED = 0b0111_1000_1000_1000  # these signs spread a row of equal values evenly too


@kernel_helper
def _take(at: int, vectors: np.ndarray, row: np.ndarray, start: int) -> None:
    factor = -0.25 if _NEGATED >> at & 1 else 0.25
    vectors[at] = load(row, start + at * _LANES, _LANES) * splat(factor, _LANES)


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
def _put(at: int, vectors: np.ndarray, row: np.ndarray, start: int) -> None:
    store(row, start + at * _LANES, vectors[at])


@kernel_helper
def mix(row: np.ndarray) -> None:
    """Rotate each `BLOCK` of a float64 row, in place. The last block may overlap the one before."""
    if len(row) < BLOCK:
        return
    vectors = registers(splat(0.0, _LANES), _MIXED)
    for block in range(0, len(row), BLOCK):
        start = min(block, len(row) - BLOCK)
        unrolled(_take, _MIXED, (vectors, row, start))
        unrolled(_sum_and_difference, 32, (vectors,))
        unrolled(_put, _MIXED, (vectors, row, start))


def mixing_scratch(scaling: np.ndarray, features: int) -> tuple[np.ndarray, np.ndarray]:
    """Scratch for a centred, scaled and mixed row, and the scaling that leaves such a row as it is."""
    neutral = scaling.copy()
    neutral[CENTRE] = 0
    neutral[SCALE] = 1
    neutral[CONSTANTS, ANGULAR] = 0
    return np.empty(features), neutral


def after_mixing(pack: Function) -> Function:
    """A packer of `rounding` for Euclidean distances, with a `mixing_scratch` as a last argument."""

    @kernel_helper
    def mix_and_pack(
        row: np.ndarray, scaling: np.ndarray, out: np.ndarray, errors: np.ndarray, terms: np.ndarray, scratch: tuple
    ) -> None:
        mixed, neutral = scratch
        for f in range(len(row)):
            mixed[f] = (float64(row[f]) - scaling[CENTRE, f]) * scaling[SCALE, f]
        mix(mixed)
        pack(mixed, neutral, out, errors, terms)
        errors[BLANK] = is_blank(row, scaling)

    return mix_and_pack


def without_mixing(pack: Function) -> Function:
    """Any packer, with the same arguments as `after_mixing` gives one."""
    return kernel_helper(lambda row, scaling, out, errors, terms, scratch: pack(row, scaling, out, errors, terms))
