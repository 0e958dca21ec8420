"""The rough totals of some queries against some references."""

import numpy as np
from numpy import float32

from metricknn.search.compiling.jit import cpu_kernel
from metricknn.search.cpu import integers, tiles
from metricknn.search.cpu.lanes import interleave, load, store
from metricknn.search.cpu.panels import ALIGNMENT, SUM, aligned_empty, rounded_up
from metricknn.search.cpu.registers import registers
from metricknn.search.distances.definitions import Distance
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import Packed
from metricknn.search.precision.rounding import BIAS, GAIN, product_total


class Totals:
    """The table of all packed queries by all packed references, computed a tile at a time."""

    def __init__(self, format: Format, distance: Distance, queries: Packed, references: Packed) -> None:
        is_lone = len(queries.errors) == 1 and references.values.nbytes > 1 << 20
        self._kernel = tiles.tile_kernel(format, distance, 1 if is_lone else tiles.TALLEST)
        self._is_product = format.is_product
        self._offset = integers.offset(format)
        self._queries = integers.as_queries(queries, format)
        self._references = references

    def compute(self, rows: slice, columns: slice, tile: np.ndarray) -> np.ndarray:
        """The totals, in an `empty_tile`. Both spans start on a panel, and the columns are padded to `ALIGNMENT`."""
        count = rows.stop - rows.start
        height = rounded_up(count, tiles.HEIGHTS)
        width = rounded_up(columns.stop - columns.start, ALIGNMENT)
        out = tile[: height * width].reshape(height, width)
        panel_rows = self._queries.values.shape[2]
        queries = self._queries.values[rows.start // panel_rows :]
        references = self._references.values[columns.start // panel_rows : (columns.start + width) // panel_rows]
        self._kernel(queries, count, references, out)
        totals = out[:count]
        if self._is_product:
            terms = (self._queries.terms, self._references.terms)
            _finish_products(totals, *terms, rows.start, columns.start, self._offset)
        return totals


def empty_tile(height: int, width: int) -> np.ndarray:
    """An array that holds any tile of at most that size."""
    return aligned_empty((rounded_up(height, tiles.HEIGHTS) * rounded_up(width, ALIGNMENT),), np.float32)


@cpu_kernel
def _finish_products(
    out: np.ndarray, queries: np.ndarray, references: np.ndarray, row: int, column: int, offset: int
) -> None:
    """Turn a tile of products into totals, given all rows' terms and the tile's corner among them."""
    width = out.shape[1]
    biases = references[BIAS, column : column + width]
    gains = references[GAIN, column : column + width]
    sums = references[SUM, column : column + width]
    for i in range(len(out)):
        totals = out[i]
        bias = queries[BIAS, row + i]
        gain = queries[GAIN, row + i]
        for j in range(width):
            totals[j] = product_total(totals[j] - float32(offset) * sums[j], bias, gain, biases[j], gains[j])


@cpu_kernel
def transpose(totals: np.ndarray, out: np.ndarray) -> None:
    """``out[:] = totals.T`` in squares of 8, which must divide both sides. NumPy takes several times as long."""
    height, width = totals.shape
    square = registers(load(totals, 0, 8), 8)
    mixed = registers(load(totals, 0, 8), 8)
    for j in range(0, width, 8):
        for i in range(0, height, 8):
            for row in range(8):
                square[row] = load(totals, (i + row) * width + j, 8)
            for _ in range(3):
                for row in range(4):
                    mixed[2 * row], mixed[2 * row + 1] = interleave(square[row], square[row + 4])
                for row in range(8):
                    square[row] = mixed[row]
            for row in range(8):
                store(out, (j + row) * height + i, square[row])
