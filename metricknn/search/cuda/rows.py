"""Kernels that bring rows to the form that the deciding score reads. A warp shares a row, or a block a few."""

import math
from functools import cache
from typing import Any

from numba import cuda

from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.compiling.team import own_share
from metricknn.search.cuda.block import natural, team_share, thread_share, wait_for_block
from metricknn.search.cuda.casts import float64, int64
from metricknn.search.cuda.fold import fold
from metricknn.search.cuda.instructions import load4
from metricknn.search.cuda.kernels import ALIGNMENT, kernel, unrolled
from metricknn.search.cuda.strides import strides
from metricknn.search.distances.preparing import Preparation
from metricknn.search.distances.steps import PRODUCT_RUN, product_step

MAPPED_TOGETHER = 16
"""The rows that a block of `map_linearly` takes at a time."""
_PITCH = MAPPED_TOGETHER + 2  # from one feature to the next in shared memory: it spreads them over the banks
_RUN_VALUES = _PITCH * PRODUCT_RUN


@kernel
def gather(source: Any, numbers: Any, out: Any) -> None:
    """Copy the rows ``numbers`` of an array of any real type and layout."""
    for i in team_share(len(out), cuda.blockIdx.x, cuda.gridDim.x):
        row = numbers[i]
        for f in own_share(0, out.shape[1]):
            out[i, f] = source[row, f]


@kernel
def find_fault(rows: Any, least: float, first_row: int, fault: Any) -> None:
    """Lower ``fault[0]`` to the number of the first row that holds NaN, infinity or a value below ``least``."""
    for i in team_share(len(rows), cuda.blockIdx.x, cuda.gridDim.x):
        for f in own_share(0, rows.shape[1]):
            value = float64(rows[i, f])
            if not (value >= least and abs(value) < math.inf):
                cuda.atomic.min(fault, 0, first_row + i)


@kernel
def standardize(rows: Any, shift: Any, scale: Any, out: Any) -> None:
    for i in team_share(len(rows), cuda.blockIdx.x, cuda.gridDim.x):
        for f in own_share(0, rows.shape[1]):
            out[i, f] = (float64(rows[i, f]) - shift[f]) / scale[f]


@cache
def prepare_kernel(preparation: Preparation) -> Function:
    prepare = preparation(fold)

    @kernel
    def prepare_rows(rows: Any, shift: float, mean: Any, out: Any) -> None:
        for i in team_share(len(rows), cuda.blockIdx.x, cuda.gridDim.x):
            prepare(rows[i], out[i], shift, mean)

    return prepare_rows


@kernel_helper
def _add_product(total: float, row: int, common: tuple) -> float:
    values, weight = common
    return product_step(total, values[row], weight)


_add_products = unrolled(_add_product, 4)


@kernel_helper
def _add_feature_to_four(totals: tuple, group: int, common: tuple) -> tuple:
    centred, at, weight = common
    return _add_products(totals, (load4(centred, at + 4 * group), weight))


@kernel_helper
def _join(total: float, row: int, common: tuple) -> bool:
    out, first_row, column, is_first_run = common
    if first_row + row < len(out):
        out[first_row + row, column] = total if is_first_run else out[first_row + row, column] + total
    return True


_join_four = unrolled(_join, 4)


@kernel_helper
def _join_group(totals: tuple, group: int, common: tuple) -> tuple:
    out, first_row, column, is_first_run = common
    return _join_four(totals, (out, first_row + 4 * group, column, is_first_run))


_add_feature = unrolled(_add_feature_to_four, 4)
_join_run = unrolled(_join_group, 4)


@kernel
def map_linearly(rows: Any, mean: Any, transposed: Any, out: Any) -> None:
    """``(rows - mean) @ transposed``, summed in the CPU's order. A thread makes one column of its block's rows."""
    centred = cuda.shared.array(_RUN_VALUES, float64, alignment=ALIGNMENT)
    top = cuda.blockIdx.x * MAPPED_TOGETHER
    zeros = (0.0, 0.0, 0.0, 0.0)
    for start in range(0, len(mean), PRODUCT_RUN):
        run = min(PRODUCT_RUN, len(mean) - start)
        wait_for_block()
        for row in team_share(MAPPED_TOGETHER, 0, 1):
            given = rows[min(top + row, len(rows) - 1)]
            for f in own_share(start, start + run):
                centred[(int64(f) - start) * _PITCH + row] = float64(given[f]) - mean[f]
        wait_for_block()
        for column in thread_share(out.shape[1]):
            totals = (zeros, zeros, zeros, zeros)
            for f in strides(0, run, 1):
                weight = transposed[natural(start + f), column]
                totals = _add_feature(totals, (centred, f * _PITCH, weight))
            _join_run(totals, (out, top, column, start == 0))
