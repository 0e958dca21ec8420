"""Rows rounded and laid out for the tile kernel, each with its error level."""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.compiling.team import WARP, member, own_share, wait_for_team
from metricknn.search.cuda.block import natural, team_share, thread_share
from metricknn.search.cuda.card import Card
from metricknn.search.cuda.instructions import float32, float64, from_on, int32, load, store, strides, uint64
from metricknn.search.cuda.kernels import kernel
from metricknn.search.precision.bounds import BLANK, LENGTH, NOISE, RADIUS
from metricknn.search.precision.plan import Packed, RoundingPlan, SideRounding
from metricknn.search.precision.rounding import BIAS, GAIN

STAGE_BYTES = 64
"""A packed row is a whole number of stages, which the tile kernel takes one at a time."""
LEVEL_BITS = 3
LEVELS = 1 << LEVEL_BITS
UNBOUNDED = LEVELS - 1
"""The level of a row whose errors are beyond all others, or which is blank. It is a candidate of every query."""
MOST_ROWS = 1 << (31 - LEVEL_BITS)
TAG = 2
"""A packed row has four terms of 32 bits: `BIAS`, `GAIN`, this tag, which is ``row << LEVEL_BITS | level``, and 0."""

_LEVEL_SIZES = np.array([0.9, 1.05, 1.3, 1.8, 3, 10, 1000])  # against the errors that nine rows in ten stay within
_SHARED_FEATURES = 1024
_PLANE = STAGE_BYTES // 2


def worst_errors(sample_errors: np.ndarray) -> np.ndarray:
    """For each bounded level, the largest errors that its rows may have. Any choice is safe."""
    errors = sample_errors.reshape(-1, 4)
    usable = errors[np.isfinite(errors).all(axis=1) & (errors[:, BLANK] == 0)]
    usual = np.quantile(usable, 0.9, axis=0) if len(usable) else np.zeros(4)
    worst = np.outer(_LEVEL_SIZES, usual)
    worst[:, NOISE] *= _LEVEL_SIZES  # noise grows as a squared length
    return worst


def pack(card: Card, rows: Any, plan: RoundingPlan, side: SideRounding, worst: Any, *, spread: bool = False) -> Packed:
    """Pack prepared rows. ``worst`` lies on the card. The values are flat, in the words that the tile kernel reads.

    With ``spread``, the values and terms are in an order in which any run is an even sample of all rows.
    The errors are always in the rows' own order.
    """
    count = len(rows)
    dtype = plan.format.dtype
    per_stage = STAGE_BYTES // dtype.itemsize
    values = card.empty((count, math.ceil(plan.features / per_stage) * per_stage), dtype)
    errors = card.empty(4 * count, np.float64)
    terms = card.empty(4 * count, np.int32)
    words = values.ravel().view(int32 if dtype.itemsize < 4 else dtype)
    packed = Packed(words, errors, terms, worst)
    stride = _golden_stride(count) if spread else 1
    scaling = card.upload(side.scaling)
    pack_rows = _pack_kernel(side.pack, has_two_bytes=dtype == np.int16)
    card.launch_teams(pack_rows, count, rows, stride, plan.features, scaling, values, packed)
    return packed


def _golden_stride(count: int) -> int:
    """A step that visits every row once, and leaves no wide gap at any time."""
    stride = round(0.618034 * count)
    while math.gcd(stride, count) != 1:
        stride += 1
    return stride


@kernel_helper
def _level_of(errors: Any, worst: Any) -> int:
    if errors[BLANK]:
        return UNBOUNDED
    for level in range(UNBOUNDED):
        allowed = worst[level]
        if errors[RADIUS] <= allowed[RADIUS] and errors[NOISE] <= allowed[NOISE] and errors[LENGTH] <= allowed[LENGTH]:
            return level
    return UNBOUNDED


@kernel_helper
def _split_bytes(values: Any, words: Any) -> None:
    """Write each stage's 32 values, ``256 * high + low``, as the 32 signed low bytes and then the 32 high ones.

    The ``words`` of four bytes lie where the values do.
    """
    for start in strides(0, len(values), 4 * WARP):
        f = start + 4 * member()
        wait_for_team()
        own = load(values, min(f, len(values) - 4), 4)
        wait_for_team()
        if f < len(values):
            low = high = 0
            for i in range(4):
                low |= (own[i] & 255) << 8 * i
                high |= ((own[i] + 128) >> 8 & 255) << 8 * i
            at = natural(2 * f - f % _PLANE)
            words[at // 4] = low
            words[(at + _PLANE) // 4] = high


@cache
def _pack_kernel(pack_row: Function, has_two_bytes: bool) -> Function:
    @kernel
    def pack_rows(rows: Any, stride: int, features: int, scaling: Any, values: Any, packed: Packed) -> None:
        words, errors, terms, worst = packed
        nearby = cuda.shared.array((4, _SHARED_FEATURES), float64)
        if scaling.shape[1] <= _SHARED_FEATURES:
            for f in thread_share(scaling.shape[1]):
                for part in range(4):
                    nearby[part, f] = scaling[part, f]
            cuda.syncthreads()
            scaling = nearby
        own_errors = cuda.local.array(4, float64, alignment=16)
        own_terms = cuda.local.array(2, float32)
        for position in team_share(len(rows)):
            row = natural(uint64(position * stride) % uint64(len(rows)))
            out = values[position]
            pack_row(rows[row], scaling, out, own_errors, own_terms)
            for f in own_share(features, len(out)):
                out[f] = 0
            if has_two_bytes:
                _split_bytes(out, from_on(words, len(out) // 2 * position))
            if member() == 0:
                tag = int32(row << LEVEL_BITS | _level_of(own_errors, worst))
                bias = float32(own_terms[BIAS]).view(int32)
                gain = float32(own_terms[GAIN]).view(int32)
                store(terms, 4 * position, (bias, gain, tag, int32(0)))
                store(errors, 4 * row, load(own_errors, 0, 4))

    return pack_rows
