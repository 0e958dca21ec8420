"""The CPU's kernel for the ridge vote's weights."""

from functools import cache
from typing import Any

import numpy as np
from numpy import float64

from metricknn.search.compiling.jit import Function, cpu_kernel, kernel_helper
from metricknn.search.cpu.lanes import halves, load, splat
from metricknn.search.cpu.panels import aligned_zeros
from metricknn.search.cpu.registers import registers, unrolled
from metricknn.search.cpu.scoring import simd_fold
from metricknn.search.distances.definitions import Distance
from metricknn.search.distances.steps import product_step
from metricknn.search.reducers.ridge_rule import GRAM_SUMS, RidgeRule, measurer, solve, unit_of

_TILE_ROWS = 4
_TILE_COLUMNS = 2
_TILE = _TILE_ROWS * _TILE_COLUMNS


def weigh(
    distance: Distance, rows: np.ndarray, places: np.ndarray, lengths: np.ndarray, rule: RidgeRule, out: np.ndarray
) -> None:
    """Write each query's weights at every K to ``out``. Its neighbours are at ``places`` among the prepared rows."""
    kernel = _weights_kernel(measurer(distance, _products, simd_fold))
    padded = [-(-size // step) * step for size, step in ((places.shape[1], _TILE_ROWS), (rows.shape[1], GRAM_SUMS))]
    scratch = aligned_zeros(tuple(padded), float64), np.empty((padded[0],) * 2), np.empty(padded[0])
    kernel(rows, np.array(places, np.int64), lengths, rule, scratch, out)


@cache
def _weights_kernel(measure: Function) -> Any:
    @cpu_kernel
    def weights(
        rows: np.ndarray, places: np.ndarray, lengths: np.ndarray, rule: RidgeRule, scratch: Any, out: np.ndarray
    ) -> None:
        for query in range(len(places)):
            measure(rows, places[query], unit_of(lengths[query]) or 1.0, rule.power, scratch, out[query])
            solve(out[query], lengths[query], rule)

    return weights


@kernel_helper
def _products(rows: np.ndarray, out: np.ndarray) -> None:
    """The lower triangle of ``rows @ rows.T``, a tile of sums at a time in registers."""
    sums = registers(splat(float64(0), GRAM_SUMS), _TILE)
    width = rows.shape[1]
    for i in range(0, len(rows), _TILE_ROWS):
        for j in range(0, i + _TILE_ROWS, _TILE_COLUMNS):
            unrolled(_clear, _TILE, (sums,))
            for f in range(0, width, GRAM_SUMS):
                unrolled(_advance, _TILE, (sums, rows, i * width + f, j * width + f))
            unrolled(_write, _TILE, (sums, out, i, j))


@kernel_helper
def _clear(s: int, sums: Any) -> None:
    sums[s] = splat(float64(0), GRAM_SUMS)


@kernel_helper
def _advance(s: int, sums: Any, rows: np.ndarray, left: int, right: int) -> None:
    a = load(rows, left + s // _TILE_COLUMNS * rows.shape[1], GRAM_SUMS)
    b = load(rows, right + s % _TILE_COLUMNS * rows.shape[1], GRAM_SUMS)
    sums[s] = product_step(sums[s], a, b)


@kernel_helper
def _write(s: int, sums: Any, out: np.ndarray, i: int, j: int) -> None:
    lower, upper = halves(sums[s])
    even, odd = halves(lower + upper)
    out[i + s // _TILE_COLUMNS, j + s % _TILE_COLUMNS] = even + odd
