"""The CPU's kernel for the ridge vote's weights."""

from functools import cache
from typing import Any

import numpy as np

from metricknn.search.compiling.jit import Function, cpu_kernel, kernel_helper
from metricknn.search.cpu.lanes import by_halves, load, registers, splat, unrolled
from metricknn.search.cpu.panels import aligned_zeros, rounded_up
from metricknn.search.cpu.scoring import simd_fold
from metricknn.search.distances.definitions import Distance
from metricknn.search.distances.steps import add, product_step
from metricknn.search.reducers.ridge_rule import GRAM_SUMS, RidgeRule, measurer, solve, unit_of

_TILE_ROWS = 4
_TILE_COLUMNS = 2
_TILE = _TILE_ROWS * _TILE_COLUMNS


def weigh(
    distance: Distance, rows: np.ndarray, places: np.ndarray, lengths: np.ndarray, rule: RidgeRule, out: np.ndarray
) -> None:
    """Write each query's weights at every K to ``out``. Its neighbours are at ``places`` among the prepared rows."""
    kernel = _weights_kernel(measurer(distance, _products, simd_fold))
    k = rounded_up(places.shape[1], _TILE_ROWS)
    scratch = aligned_zeros((k, rounded_up(rows.shape[1], GRAM_SUMS)), float), np.empty((k, k)), np.empty(k)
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
    zeros = splat(0.0, GRAM_SUMS)
    sums = registers(zeros, _TILE)
    for i in range(0, len(rows), _TILE_ROWS):
        for j in range(0, i + _TILE_ROWS, _TILE_COLUMNS):
            for s in range(_TILE):
                sums[s] = zeros
            for f in range(0, rows.shape[1], GRAM_SUMS):
                unrolled(_advance, _TILE, (sums, rows, i, j, f))
            for s in range(_TILE):
                out[i + s // _TILE_COLUMNS, j + s % _TILE_COLUMNS] = by_halves(add, sums[s])


@kernel_helper
def _advance(s: int, sums: Any, rows: np.ndarray, i: int, j: int, f: int) -> None:
    a = load(rows[i + s // _TILE_COLUMNS], f, GRAM_SUMS)
    b = load(rows[j + s % _TILE_COLUMNS], f, GRAM_SUMS)
    sums[s] = product_step(sums[s], a, b)
