"""Comparing sketches tile by tile, and computing the whole totals of only those pairs that they leave open."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32, int32, uint64

from metricknn.search.compiling.jit import Function, copied, cpu_kernel, kernel_helper
from metricknn.search.cpu import integers, tiles
from metricknn.search.cpu.admission import AT_ONCE, Listed, largest_errors
from metricknn.search.cpu.lanes import bits_set, convert, lane_sum, load, not_above, prefetch, splat
from metricknn.search.cpu.panels import ALIGNMENT, STRIPE, SUM, aligned_zeros
from metricknn.search.cpu.processor import REGISTER_BYTES
from metricknn.search.distances.definitions import DISTANCES
from metricknn.search.precision.bounds import Conversion, limit
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import Packed
from metricknn.search.precision.rounding import BIAS, GAIN, product_total

_LANES = REGISTER_BYTES // 4
_WHOLE_OFFSET = integers.offset(Format.BYTES)
_LOW_HALF = 2**32 - 1
ENOUGH_LISTED = 1024

Span = tuple[int, int]


class ScreenScratch(NamedTuple):
    """One thread's scratch for a panel of queries against a tile's references."""

    products: np.ndarray
    pairs: np.ndarray
    """The survivors, each with its query in the high half and its reference in the low one."""
    limits: np.ndarray

    @classmethod
    def empty(cls, height: int, width: int) -> "ScreenScratch":
        pairs = np.empty(height * width + 2, np.int64)
        return cls(aligned_zeros((height, width), float32), pairs, np.empty(height, float32))


class Pairing(NamedTuple):
    """Packed queries and references, and what their totals prove."""

    queries: Packed
    references: Packed
    conversion: Conversion


def roundings(features: int) -> float:
    """`tiles.roundings` for a product of two rows of bytes, whose lanes are added up in at most four more steps."""
    return tiles.roundings(Format.BYTES, features) + 4 * (1 + 2 * math.sqrt(features))


@kernel_helper
def _limit(pairing: Pairing, row: int, ceiling: float, worst: tuple) -> float32:
    return limit(ceiling, pairing.queries.errors[row], worst, pairing.conversion)


@kernel_helper
def _survivors(
    products: np.ndarray,
    sketches: Pairing,
    row: int,
    columns: Span,
    offset: int,
    largest: float32,
    out: np.ndarray,
    count: int,
) -> int:
    """List one query's pairs whose totals are not above the largest, after ``count`` others; return the count."""
    start, stop = columns
    own = sketches.queries.terms
    bias = splat(own[BIAS, row], AT_ONCE)
    gain = splat(own[GAIN, row], AT_ONCE)
    excess = splat(float32(offset) * own[SUM, row], AT_ONCE)
    biases = sketches.references.terms[BIAS]
    gains = sketches.references.terms[GAIN]
    for base in range(start, stop, AT_ONCE):
        product = load(products, base - start, AT_ONCE) - excess
        totals = product_total(product, bias, gain, load(biases, base, AT_ONCE), load(gains, base, AT_ONCE))
        passed = not_above(totals, splat(largest, AT_ONCE))
        end = count + bits_set(passed)
        # Writing two whether or not they passed spares a branch that is hard to predict.
        while True:
            for _ in range(2):
                out[uint64(count)] = (row << 32) + base + trailing_zeros(passed)
                passed &= passed - 1
                count += 1
            if not passed:
                break
        count = end
    while count and out[count - 1] >= (row << 32) + stop:  # padding
        count -= 1
    return count


@kernel_helper
def _whole_total(rows: Pairing, row: int, column: int) -> float32:
    """One total of a query and a reference that are packed by row."""
    words = rows.queries.values.shape[1]
    products = splat(float32(0), _LANES)
    w = 0
    while w < words:
        sums = splat(int32(0), _LANES)
        end_of_run = min(w + tiles.DEPTH, words)
        while w < end_of_run:
            query = load(rows.queries.values, row * words + w, _LANES)
            sums = integers.byte_product_step(sums, query, load(rows.references.values, column * words + w, _LANES))
            w += _LANES
        products = products + convert(sums, float32)
    own = rows.queries.terms
    terms = rows.references.terms
    row_at = uint64(row)
    column_at = uint64(column)
    product = lane_sum(products) - float32(_WHOLE_OFFSET) * own[SUM, row_at]
    return product_total(product, own[BIAS, row_at], own[GAIN, row_at], terms[BIAS, column_at], terms[GAIN, column_at])


@cache
def screen_kernel(format: Format) -> Function:
    """``kernel(block, columns, width, sketches, rows, ceilings, scratch, out)`` lists a block of queries' candidates.

    The sketches are in ``format``, and the whole rows are bytes.
    It takes tiles of that ``width`` until it has listed enough to lower the ceilings, and returns the column reached,
    the number listed, and the number of pairs that survived their sketches. ``out`` has scratch for one more tile.
    """
    multiply = kernel_helper(copied(tiles.tile_kernel(format, DISTANCES["euclidean"])))
    offset = integers.offset(format)

    @kernel_helper
    def screen_tile(
        block: Span,
        columns: Span,
        sketches: Pairing,
        rows: Pairing,
        ceilings: np.ndarray,
        scratch: ScreenScratch,
        out: Listed,
        listed: int,
    ) -> tuple[int, int]:
        start, stop = columns
        stripes = slice(start // STRIPE, (stop - 1) // STRIPE + 1)
        sketches_worst = largest_errors(sketches.references.worst[stripes])
        rows_worst = largest_errors(rows.references.worst[stripes])
        height = len(scratch.products)
        padded = stop + -stop % ALIGNMENT
        panels = sketches.references.values[start // height : padded // height]
        survived = 0
        for first in range(block[0], block[1], height):
            queries = min(height, block[1] - first)
            multiply(sketches.queries.values[first // height :], queries, panels, scratch.products)
            count = 0
            for row in range(first, first + queries):
                largest = _limit(sketches, row, ceilings[row], sketches_worst)
                count = _survivors(
                    scratch.products[row - first], sketches, row, columns, offset, largest, scratch.pairs, count
                )
                scratch.limits[row - first] = _limit(rows, row, ceilings[row], rows_worst)
            survived += count
            for at in range(count):
                row = scratch.pairs[at] >> 32
                column = scratch.pairs[at] & _LOW_HALF
                total = _whole_total(rows, row, column)
                if not total > scratch.limits[row - first]:
                    out.queries[listed] = row - block[0]
                    out.columns[listed] = column
                    out.totals[listed] = total
                    listed += 1
        return listed, survived

    @cpu_kernel
    def screen(
        block: Span,
        columns: Span,
        width: int,
        sketches: Pairing,
        rows: Pairing,
        ceilings: np.ndarray,
        scratch: ScreenScratch,
        out: Listed,
    ) -> tuple[int, int, int]:
        start, stop = columns
        words = rows.references.values.shape[1]
        listed = 0
        survived = 0
        while start < stop and listed < ENOUGH_LISTED:
            end = min(start + width, stop)
            for at in range(start * words, end * words, 16):
                prefetch(rows.references.values, at)
            listed, survivors = screen_tile(block, (start, end), sketches, rows, ceilings, scratch, out, listed)
            survived += survivors
            start = end
        return start, listed, survived

    return screen
