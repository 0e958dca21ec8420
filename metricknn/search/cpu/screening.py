"""Multiplying tile after tile of bytes in one compiled call, which lists only the pairs that may be candidates.

The tiles are of sketches, and the pairs that those leave open are then multiplied whole; or they are of the whole rows.
"""

import math
from functools import cache

import numpy as np
from numpy import float32, int32, uint64

from metricknn.search.compiling.jit import Function, cpu_kernel, kernel_helper
from metricknn.search.cpu import tiles
from metricknn.search.cpu.candidates import Candidates
from metricknn.search.cpu.integers import BYTE_PRODUCTS, byte_product_step
from metricknn.search.cpu.lanes import by_halves, convert, load, not_above, prefetch, splat
from metricknn.search.cpu.panels import EXCESS, STRIPE, aligned_zeros, panel_rows, rounded_up
from metricknn.search.cpu.pool import LISTED
from metricknn.search.cpu.processor import REGISTER_BYTES
from metricknn.search.cpu.schedule import BLOCK, Chunk
from metricknn.search.cpu.table import AT_ONCE, Pairing, Table, lanes_of_totals, largest_errors, list_bits
from metricknn.search.distances.steps import PRODUCT_RUN, add
from metricknn.search.precision.bounds import limit
from metricknn.search.precision.formats import Format
from metricknn.search.precision.rounding import BIAS, GAIN, product_total
from metricknn.search.slabs import Neighbors

_LANES = REGISTER_BYTES // 4
_HEIGHT = panel_rows(BYTE_PRODUCTS)
_ENOUGH_LISTED = 1024
_TILE_BYTES = 1 << 18  # of whole references, which stay in the cache while a block of queries picks among them
_TILES_PER_CALL = 16
_multiply = tiles.tile_kernel(BYTE_PRODUCTS)


def screen(table: Table, sketches: Pairing, chunks: list[Chunk]) -> tuple[Neighbors, float]:
    """The neighbours, and the share of the pairs that survive their ``sketches``, which may be the table's own rows."""
    rows = table.pairing
    kernel = _screen_kernel(sketches is not rows)
    candidates = Candidates(table)
    widest = min(rounded_up(_TILE_BYTES // rows.references.values[0, :, 0].nbytes + 1, STRIPE), 8 * STRIPE)
    survivors = []

    def screen_chunk(chunk: Chunk) -> None:
        block = chunk.rows.start, chunk.rows.stop
        out = np.empty(_ENOUGH_LISTED + BLOCK * widest, LISTED)
        scratch = aligned_zeros((_HEIGHT, widest), float32), np.empty(widest + 2, int32), out
        start = chunk.columns.start
        while start < chunk.columns.stop:
            table.workers.check()
            columns = start, min(start + _TILES_PER_CALL * widest, chunk.columns.stop)
            # Little is ruled out until the first tiles have given a ceiling, so they are narrow.
            width = min(max(start - chunk.columns.start, STRIPE), widest)
            start, listed, survived = kernel(block, columns, width, sketches, rows, candidates.pool.ceiling, scratch)
            candidates.admit_listed(out[:listed], chunk.rows)
            survivors.append(survived)

    table.run(screen_chunk, chunks)
    return candidates.neighbors(), sum(survivors) / math.prod(table.shape)


def roundings(features: int) -> float:
    """`tiles.roundings` for a `whole_product`, whose lanes are added up in at most four more steps."""
    return tiles.roundings(Format.BYTES, features) + 4 * (1 + 2 * math.sqrt(features))


@kernel_helper
def whole_product(rows: Pairing, row: int, column: int) -> float32:
    """The product of a query and a reference that are packed by row, as bytes."""
    words = rows.queries.values.shape[1]
    products = splat(float32(0), _LANES)
    w = 0
    while w < words:
        sums = splat(int32(0), _LANES)
        end_of_run = min(w + PRODUCT_RUN, words)
        while w < end_of_run:
            query = load(rows.queries.values, row * words + w, _LANES)
            sums = byte_product_step(sums, query, load(rows.references.values, column * words + w, _LANES))
            w += _LANES
        products = products + convert(sums, float32)
    return by_halves(add, products)


@kernel_helper
def total_of(product: float32, rows: Pairing, row: int, column: int) -> float32:
    """One pair's total, from its product."""
    own = rows.queries.terms[:, uint64(row)]
    terms = rows.references.terms[:, uint64(column)]
    return product_total(product - terms[EXCESS], own[BIAS], own[GAIN], terms[BIAS], terms[GAIN])


@cache
def _screen_kernel(is_sketched: bool) -> Function:
    @cpu_kernel
    def screen_tiles(
        block: tuple[int, int],
        columns: tuple[int, int],
        width: int,
        sketches: Pairing,
        rows: Pairing,
        ceilings: np.ndarray,
        scratch: tuple,
    ) -> tuple[int, int, int]:
        """List a block of queries' candidates, in tiles of that ``width``, until they are enough to lower the ceilings.

        Returns the column reached, the number listed, and the number of pairs that survived their sketches.
        """
        products, survivors, out = scratch
        start, end = columns
        words = rows.references.values.shape[1]
        listed = survived = 0
        while start < end and listed < _ENOUGH_LISTED:
            stop = min(start + width, end)
            if is_sketched:
                for at in range(start * words, stop * words, 16):
                    prefetch(rows.references.values, at)
            sketches_worst = largest_errors(sketches.references.worst, start, stop)
            rows_worst = largest_errors(rows.references.worst, start, stop)
            panels = sketches.references.values[start // _HEIGHT : (stop - 1) // _HEIGHT + 1]
            for row in range(*block):
                if row % _HEIGHT == 0:
                    _multiply(sketches.queries.values[row // _HEIGHT :], min(_HEIGHT, block[1] - row), panels, products)
                line = products[row % _HEIGHT]
                own = sketches.queries.terms[:, row]
                bar = limit(ceilings[row], sketches.queries.errors[row], sketches_worst, sketches.conversion)
                count = 0
                for base in range(start, stop, AT_ONCE):
                    totals = lanes_of_totals(load(line, base - start, AT_ONCE), own, sketches.references.terms, base)
                    passed = not_above(totals, bar)
                    if is_sketched or passed:
                        count = list_bits(passed, base, survivors, count)
                if is_sketched:
                    bar = limit(ceilings[row], rows.queries.errors[row], rows_worst, rows.conversion)
                for column in survivors[:count]:
                    if column >= stop:  # padding
                        break
                    survived += 1
                    product = whole_product(rows, row, column) if is_sketched else line[column - start]
                    total = total_of(product, rows, row, column)
                    if not total > bar:
                        pair = out[listed]
                        pair.query, pair.column, pair.total = row, column, total
                        listed += 1
            start = stop
        return start, listed, survived

    return screen_tiles
