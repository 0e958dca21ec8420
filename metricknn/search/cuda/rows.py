"""Kernels that work row by row: checking, preparing, packing and, in float64, scoring."""

import math
from functools import cache
from typing import Any

from numba import cuda
from numpy import float64

from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.cuda.runtime import kernel
from metricknn.search.cuda.selection import Pool
from metricknn.search.distances.definitions import Distance, scorer
from metricknn.search.distances.steps import PARTIAL_SUMS, PRODUCT_RUN, product_step


@kernel
def find_fault(rows: Any, least: float, first: Any) -> None:
    """Lower ``first[0]`` to the first row that holds NaN, infinity or a value below ``least``. A block takes a row."""
    i = cuda.blockIdx.x
    for f in range(cuda.threadIdx.x, rows.shape[1], cuda.blockDim.x):
        value = float64(rows[i, f])
        if not (value >= least and abs(value) < math.inf):
            cuda.atomic.min(first, 0, i)


@kernel
def copy_rows(rows: Any, start: int, stride: int, column: int, out: Any) -> None:
    """Copy every so-manyth row, from a column on, into a contiguous array. A thread takes a row."""
    i = cuda.grid(1)
    if i < len(out):
        for f in range(out.shape[1]):
            out[i, f] = rows[start + i * stride, column + f]


@kernel
def map_rows(rows: Any, mean: Any, transposed: Any, out: Any) -> None:
    """``(rows - mean) @ transposed``, summed in the CPU's order. A block takes a row."""
    i = cuda.blockIdx.x
    for j in range(cuda.threadIdx.x, out.shape[1], cuda.blockDim.x):
        total = float64(0)
        for start in range(0, len(mean), PRODUCT_RUN):
            run = float64(0)
            for f in range(start, min(start + PRODUCT_RUN, len(mean))):
                run = product_step(run, float64(rows[i, f]) - mean[f], transposed[f, j])
            total += run
        out[i, j] = total


@cache
def prepare_kernel(preparation: Function) -> Function:
    prepare = preparation(_fold)

    @kernel
    def prepare_rows(rows: Any, out: Any, shift: float, mean: Any) -> None:
        i = cuda.grid(1)
        if i < len(rows):
            prepare(rows[i], out[i], shift, mean)

    return prepare_rows


@cache
def pack_kernel(pack: Function) -> Function:
    @kernel
    def pack_rows(rows: Any, scaling: Any, values: Any, errors: Any, terms: Any) -> None:
        i = cuda.grid(1)
        if i < len(rows):
            pack(rows[i], scaling, values[:, i], errors[i], terms[:, i])

    return pack_rows


@cache
def _fold(step: Function, merge: Function) -> Function:
    @kernel_helper
    def total_of(a: Any, b: Any) -> float:
        sums, whole = cuda.local.array(PARTIAL_SUMS, float64), len(a) - len(a) % PARTIAL_SUMS
        for lane in range(PARTIAL_SUMS):
            sums[lane] = 0
        for f in range(0, whole, PARTIAL_SUMS):
            for lane in range(PARTIAL_SUMS):
                sums[lane] = step(sums[lane], float64(a[f + lane]), float64(b[f + lane]))
        for level in range(4):
            for lane in range(8 >> level):
                sums[lane] = merge(sums[lane], sums[lane + (8 >> level)])
        total = sums[0]
        for f in range(whole, len(a)):
            total = step(total, float64(a[f]), float64(b[f]))
        return total

    return total_of


@cache
def rescore_kernel(distance: Distance) -> Function:
    """Settles the pool's marked candidates, a block to a query, and sets ``undefined[0]`` if a distance is NaN."""
    score = scorer(distance, _fold)

    @kernel
    def rescore(queries: Any, references: Any, pool: Pool, undefined: Any) -> None:
        i = cuda.blockIdx.x
        for turn in range(cuda.threadIdx.x, pool.pending[i], cuda.blockDim.x):
            at = pool.starts[i] + pool.places[pool.starts[i] + turn]
            pool.lower[at] = pool.upper[at] = score(queries[i], references[pool.rows[at]])
            if math.isnan(pool.lower[at]):
                cuda.atomic.max(undefined, 0, 1)

    return rescore
