"""Multiplying tile after tile in one compiled call, which lists only the pairs that may be candidates.

The tiles are of sketches, and the pairs that those leave open are then multiplied whole; or they are of the whole rows.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32, int32, uint64

from metricknn.search.compiling.jit import Function, copied, cpu_kernel, kernel_helper
from metricknn.search.cpu import integers, schedule, tiles
from metricknn.search.cpu.admission import AT_ONCE, Listed, largest_errors
from metricknn.search.cpu.candidates import Candidates
from metricknn.search.cpu.lanes import bits_set, convert, lane_sum, load, not_above, prefetch, splat
from metricknn.search.cpu.panels import ALIGNMENT, STRIPE, SUM, aligned_zeros, rounded_up
from metricknn.search.cpu.processor import REGISTER_BYTES
from metricknn.search.cpu.schedule import TileChunk
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.definitions import DISTANCES
from metricknn.search.precision.bounds import Conversion, limit
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import Packed, RoundingPlan
from metricknn.search.precision.rounding import BIAS, GAIN, product_total

_LANES = REGISTER_BYTES // 4
_WHOLE_OFFSET = integers.offset(Format.BYTES)
_LOW_HALF = 2**32 - 1
_ENOUGH_LISTED = 1024
_TILE_BYTES = 1 << 18  # of whole references, which stay in the cache while a block of queries picks among them
_TILES_PER_CALL = 16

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

    @classmethod
    def of(cls, queries: Packed, references: Packed, plan: RoundingPlan) -> "Pairing":
        return cls(integers.as_queries(queries, plan.format), references, plan.conversion)


def roundings(features: int) -> float:
    """`tiles.roundings` for a product of two rows of bytes, whose lanes are added up in at most four more steps."""
    return tiles.roundings(Format.BYTES, features) + 4 * (1 + 2 * math.sqrt(features))


@kernel_helper
def _limit(pairing: Pairing, row: int, ceiling: float, worst: tuple) -> float32:
    return limit(ceiling, pairing.queries.errors[row], worst, pairing.conversion)


@kernel_helper
def lanes_of_totals(products: Any, bias: float32, gain: float32, terms: np.ndarray, base: int, offset: int) -> Any:
    """The totals of a query's products with `AT_ONCE` references from ``base`` on, given both sides' terms."""
    products = products - splat(float32(offset), AT_ONCE) * load(terms[SUM], base, AT_ONCE)
    biases = load(terms[BIAS], base, AT_ONCE)
    gains = load(terms[GAIN], base, AT_ONCE)
    return product_total(products, splat(bias, AT_ONCE), splat(gain, AT_ONCE), biases, gains)


@kernel_helper
def list_bits(bits: int, first: int, out: np.ndarray, count: int) -> int:
    """List ``first`` plus the place of each set bit, after ``count`` others; return the count."""
    end = count + bits_set(bits)
    # Writing two whether or not they are set spares a branch that is hard to predict.
    while True:
        for _ in range(2):
            out[uint64(count)] = first + trailing_zeros(bits)
            bits &= bits - 1
            count += 1
        if not bits:
            return end


@kernel_helper
def whole_total(rows: Pairing, row: int, column: int) -> float32:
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
    return _total(lane_sum(products), rows, row, column, _WHOLE_OFFSET)


@kernel_helper
def _total(product: float32, rows: Pairing, row: int, column: int, offset: int) -> float32:
    own = rows.queries.terms
    terms = rows.references.terms
    row_at = uint64(row)
    column_at = uint64(column)
    product -= float32(offset) * terms[SUM, column_at]
    return product_total(product, own[BIAS, row_at], own[GAIN, row_at], terms[BIAS, column_at], terms[GAIN, column_at])


@cache
def _screen_kernel(format: Format, is_sketched: bool) -> Function:
    """``kernel(block, columns, width, sketches, rows, ceilings, scratch, out)`` lists a block of queries' candidates.

    The sketches are in ``format``, and the whole rows are bytes. Unless it ``is_sketched``, they are one and the same.
    It takes tiles of that ``width`` until it has listed enough to lower the ceilings, and returns the column reached,
    the number listed, and the number of pairs that survived their sketches. ``out`` has scratch for one more tile.
    """
    multiply = kernel_helper(copied(tiles.tile_kernel(format, DISTANCES["euclidean"])))
    offset = integers.offset(format)

    @kernel_helper
    def list_survivors(
        products: np.ndarray, sketches: Pairing, row: int, columns: Span, largest: float32, out: np.ndarray, count: int
    ) -> int:
        """List one query's pairs whose totals are not above the largest, after ``count`` others; return the count."""
        start, stop = columns
        bias = sketches.queries.terms[BIAS, row]
        gain = sketches.queries.terms[GAIN, row]
        terms = sketches.references.terms
        for base in range(start, stop, AT_ONCE):
            totals = lanes_of_totals(load(products, base - start, AT_ONCE), bias, gain, terms, base, offset)
            passed = not_above(totals, splat(largest, AT_ONCE))
            if is_sketched or passed:
                count = list_bits(passed, (row << 32) + base, out, count)
        while count and out[count - 1] >= (row << 32) + stop:  # padding
            count -= 1
        return count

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
                count = list_survivors(
                    scratch.products[row - first], sketches, row, columns, largest, scratch.pairs, count
                )
                scratch.limits[row - first] = _limit(rows, row, ceilings[row], rows_worst) if is_sketched else largest
            survived += count
            for at in range(count):
                row = scratch.pairs[at] >> 32
                column = scratch.pairs[at] & _LOW_HALF
                if is_sketched:
                    total = whole_total(rows, row, column)
                else:
                    total = _total(scratch.products[row - first, column - start], rows, row, column, offset)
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
        while start < stop and listed < _ENOUGH_LISTED:
            end = min(start + width, stop)
            if is_sketched:
                for at in range(start * words, end * words, 16):
                    prefetch(rows.references.values, at)
            listed, survivors = screen_tile(block, (start, end), sketches, rows, ceilings, scratch, out, listed)
            survived += survivors
            start = end
        return start, listed, survived

    return screen


def screen_chunk(
    chunk: TileChunk,
    format: Format,
    sketches: Pairing,
    rows: Pairing,
    candidates: Candidates,
    workers: Workers,
) -> int:
    """Screen and admit a chunk of tiles, and count the survivors. The ``sketches`` may be the ``rows`` themselves."""
    screen = _screen_kernel(format, sketches is not rows)
    scratch = candidates.scratch()
    block = chunk.rows.start, chunk.rows.stop
    row_bytes = rows.references.values[0, :, 0].nbytes
    widest = min(rounded_up(_TILE_BYTES // row_bytes + 1, STRIPE), 8 * STRIPE)
    own_scratch = ScreenScratch.empty(sketches.references.values.shape[2], widest)
    out = Listed.empty(_ENOUGH_LISTED + schedule.BLOCK * widest)
    first = start = chunk.columns[0].start
    survived = 0
    while start < chunk.columns[-1].stop:
        workers.check()
        columns = start, min(start + _TILES_PER_CALL * widest, chunk.columns[-1].stop)
        # Little is ruled out until the first tiles have given a ceiling, so they are narrow.
        width = min(max(start - first, STRIPE), widest)
        start, listed, survivors = screen(block, columns, width, sketches, rows, candidates.ceilings, own_scratch, out)
        candidates.admit_listed(Listed(*(array[:listed] for array in out)), chunk.rows, scratch)
        survived += survivors
    return survived
