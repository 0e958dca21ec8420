"""The GPU's tiled loop on the ordinary cores. A block makes 128 x 128 totals, and each of its 256 threads 8 x 8.

Both sides are packed as (feature, row), with the features padded to `SHEET` and the rows to `TILE`.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import cuda
from numpy import float32

from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.cuda import runtime
from metricknn.search.cuda.instructions import load4, store4
from metricknn.search.cuda.probe import SIMULATED
from metricknn.search.distances.definitions import Distance, Norm, Stepwise
from metricknn.search.distances.steps import add, gap_step, larger, product_step
from metricknn.search.precision.formats import Format

TILE, SHEET = 128, 16
_SHEET_VALUES = TILE * SHEET
_ALIGNMENT = None if SIMULATED else 16
_DEPTH = 512  # features that are summed in registers before the sum joins the total, to keep the error bound tight


def roundings(features: int) -> float:
    """How many float32 roundings one term of a total can meet."""
    return min(features, _DEPTH) + math.ceil(features / _DEPTH) + 1


def fill(format: Format, distance: Distance, features: int, queries: Any, references: Any, out: Any) -> None:
    """Write the sums of all packed rows to ``out``, which is flat."""
    if isinstance(distance, Stepwise):
        tile = _tile_kernel(distance.step, None, distance.finish, np.float64, distance.total_type)
    else:
        p = format.p(distance) if isinstance(distance, Norm) else 2.0
        step = product_step if format.is_product else gap_step(p)
        tile = _tile_kernel(step, larger if p == math.inf else add, _same, float32, float32)
    height, width = queries.shape[1], references.shape[1]
    flat = queries.reshape(queries.size), references.reshape(references.size)
    runtime.launch(tile, (width // TILE, height // TILE), 256, *flat, features, height, width, out)


@kernel_helper
def _same(total: Any) -> Any:
    return total


@cache
def _tile_kernel(step: Function, merge: Function | None, finish: Function, real: type, total_type: type) -> Function:
    """Without a merge there is a single sum, in the order of the features. Sums are tuples, to stay in registers."""
    depth, join = (_DEPTH, merge) if merge else (1 << 40, add)

    @kernel_helper
    def row(s: tuple, a: Any, b: tuple) -> tuple:
        return (
            total_type(step(s[0], a, b[0])),
            total_type(step(s[1], a, b[1])),
            total_type(step(s[2], a, b[2])),
            total_type(step(s[3], a, b[3])),
        )

    @kernel_helper
    def square(s: tuple, a: tuple, b: tuple) -> tuple:
        return row(s[0], a[0], b), row(s[1], a[1], b), row(s[2], a[2], b), row(s[3], a[3], b)

    @kernel_helper
    def write_row(out: Any, at: int, s: tuple, again: bool) -> None:
        s = float32(finish(s[0])), float32(finish(s[1])), float32(finish(s[2])), float32(finish(s[3]))
        if again:
            old = load4(out, at)
            s = join(old[0], s[0]), join(old[1], s[1]), join(old[2], s[2]), join(old[3], s[3])
        store4(out, at, s)

    @kernel_helper
    def write(out: Any, at: int, width: int, s: tuple, again: bool) -> None:
        write_row(out, at, s[0], again)
        write_row(out, at + width, s[1], again)
        write_row(out, at + 2 * width, s[2], again)
        write_row(out, at + 3 * width, s[3], again)

    def tile(queries: Any, references: Any, features: int, height: int, width: int, out: Any) -> None:
        left = cuda.shared.array(_SHEET_VALUES, real, alignment=_ALIGNMENT)
        right = cuda.shared.array(_SHEET_VALUES, real, alignment=_ALIGNMENT)
        t, top, edge = cuda.threadIdx.x, cuda.blockIdx.y * TILE, cuda.blockIdx.x * TILE
        i, j, z = (t >> 4) * 4, (t & 15) * 4, total_type(0)
        for start in range(0, features, depth):
            s00 = s01 = s10 = s11 = ((z, z, z, z), (z, z, z, z), (z, z, z, z), (z, z, z, z))
            for sheet in range(start, min(start + depth, features), SHEET):
                for half in range(2):
                    f = sheet + 8 * half + (t >> 5)
                    store4(left, 1024 * half + 4 * t, load4(queries, f * height + top + (t & 31) * 4))
                    store4(right, 1024 * half + 4 * t, load4(references, f * width + edge + (t & 31) * 4))
                cuda.syncthreads()
                for f in range(min(SHEET, features - sheet)):
                    a0, a1 = load4(left, f * TILE + i), load4(left, f * TILE + i + 64)
                    b0, b1 = load4(right, f * TILE + j), load4(right, f * TILE + j + 64)
                    s00, s01 = square(s00, a0, b0), square(s01, a0, b1)
                    s10, s11 = square(s10, a1, b0), square(s11, a1, b1)
                cuda.syncthreads()
            at = (top + i) * width + edge + j
            write(out, at, width, s00, start > 0)
            write(out, at + 64, width, s01, start > 0)
            write(out, at + 64 * width, width, s10, start > 0)
            write(out, at + 64 * width + 64, width, s11, start > 0)

    # 128 registers a thread let two blocks share a multiprocessor.
    return runtime.kernel(tile, max_registers=128 if real is float32 else 255)
