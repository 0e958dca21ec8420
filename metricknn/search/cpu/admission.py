"""From a tile of totals into the pools: each reference that its bound does not rule out becomes a candidate."""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from metricknn.search.compiling.jit import cpu_kernel, kernel_helper
from metricknn.search.cpu.lanes import load, not_above, splat
from metricknn.search.cpu.ordering import Scratch
from metricknn.search.cpu.panels import STRIPE
from metricknn.search.cpu.pool import Pool, crowded_size, prune_one
from metricknn.search.precision.bounds import BLANK, LENGTH, NOISE, RADIUS, Conversion, interval, limit, strict_limit

AT_ONCE = 32  # totals in one comparison; a tile's width is a multiple of it


class TileRows(NamedTuple):
    """The queries along a tile's side."""

    errors: np.ndarray
    groups: np.ndarray


class TileColumns(NamedTuple):
    """The references along a tile's top. ``worst`` and ``lowest_numbers`` have an entry for each stripe of them."""

    errors: np.ndarray
    groups: np.ndarray
    worst: np.ndarray
    numbers: np.ndarray
    lowest_numbers: np.ndarray

    def part(self, span: slice) -> "TileColumns":
        """Those of a span that starts on a stripe."""
        stripes = slice(span.start // STRIPE, math.ceil(span.stop / STRIPE))
        return TileColumns(
            self.errors[span], self.groups[span], self.worst[stripes], self.numbers[span], self.lowest_numbers[stripes]
        )


class Listed(NamedTuple):
    """Scattered pairs of a tile: the query's place in it, the reference's among all columns, and their total."""

    queries: np.ndarray
    columns: np.ndarray
    totals: np.ndarray

    @classmethod
    def empty(cls, size: int) -> "Listed":
        return cls(np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.float32))


@cpu_kernel
def admit(
    totals: np.ndarray,
    cursors: np.ndarray,
    pool: Pool,
    queries: TileRows,
    references: TileColumns,
    conversion: Conversion,
    k: int,
    scratch: Scratch,
) -> bool:
    """Go through a tile, each query from its cursor on. If some pool is too crowded to go on, return True."""
    count = len(references.groups)
    is_crowded = False
    worst = largest_errors(references.worst)
    for i in range(len(cursors)):
        if cursors[i] == 0 and not _any_within(totals[i], limit(pool.ceiling[i], queries.errors[i], worst, conversion)):
            cursors[i] = count
        while cursors[i] < count or pool.size[i] == pool.due[i]:
            if pool.size[i] == pool.due[i]:
                prune_one(pool, i, k, scratch)
                if pool.size[i] >= crowded_size(k):
                    is_crowded = True
                    break
            if cursors[i] < count:
                cursors[i] = _admit_row(totals[i], cursors[i], pool, i, queries, references, conversion)
    return is_crowded


@kernel_helper
def largest_errors(worst: np.ndarray) -> tuple[float, float, float, float]:
    """The largest errors over several stripes, in the order of `bounds`' columns."""
    radius = noise = length = blank = 0.0
    for errors in worst:
        radius = max(radius, errors[RADIUS])
        noise = max(noise, errors[NOISE])
        length = max(length, errors[LENGTH])
        blank = max(blank, errors[BLANK])
    return radius, noise, length, blank


@kernel_helper
def _any_within(totals: np.ndarray, largest_total: float) -> bool:
    """Among many references most rows of a tile have no candidate, and this finds that out without a branch."""
    passed = 0
    for base in range(0, len(totals), AT_ONCE):
        passed |= not_above(load(totals, base, AT_ONCE), splat(largest_total, AT_ONCE))
    return passed != 0


@kernel_helper
def _admit_row(
    totals: np.ndarray,
    start: int,
    pool: Pool,
    i: int,
    queries: TileRows,
    references: TileColumns,
    conversion: Conversion,
) -> int:
    """Go through one query's totals from column ``start`` on, until its pool is due; return the column reached."""
    count = len(references.groups)
    errors = queries.errors[i]
    group = queries.groups[i]
    lowers = pool.lower[i]
    uppers = pool.upper[i]
    rows = pool.rows[i]
    size = pool.size[i]
    due = pool.due[i]
    ceiling = pool.ceiling[i]
    for stripe in range(start // STRIPE, len(references.worst)):
        worst = references.worst[stripe]
        if references.lowest_numbers[stripe] > pool.last_row[i]:
            largest_total = splat(strict_limit(ceiling, errors, worst, conversion), AT_ONCE)
        else:
            largest_total = splat(limit(ceiling, errors, worst, conversion), AT_ONCE)
        first = max(stripe * STRIPE, start - start % AT_ONCE)
        last = min((stripe + 1) * STRIPE, count)
        for base in range(first, last, AT_ONCE):
            passed = not_above(load(totals, base, AT_ONCE), largest_total)
            while passed:
                j = base + trailing_zeros(passed)
                passed &= passed - 1
                if not start <= j < count or references.groups[j] == group:
                    continue
                lower, upper = interval(np.float64(totals[j]), errors, references.errors[j], conversion)
                # Writing first and counting afterwards spares a branch that is hard to predict.
                lowers[size] = lower
                uppers[size] = upper
                rows[size] = references.numbers[j]
                size += lower <= ceiling
                if size == due:
                    pool.size[i] = size
                    return j + 1
    pool.size[i] = size
    return count


@cpu_kernel
def admit_listed(
    listed: Listed,
    start: int,
    pool: Pool,
    queries: TileRows,
    references: TileColumns,
    conversion: Conversion,
    k: int,
    scratch: Scratch,
) -> int:
    """Go through the pairs from ``start`` on. Return how far that got before a pool was too crowded, or -1."""
    for at in range(start, len(listed.totals)):
        i = listed.queries[at]
        j = listed.columns[at]
        if references.groups[j] == queries.groups[i]:
            continue
        lower, upper = interval(np.float64(listed.totals[at]), queries.errors[i], references.errors[j], conversion)
        size = pool.size[i]
        pool.lower[i, size] = lower
        pool.upper[i, size] = upper
        pool.rows[i, size] = references.numbers[j]
        pool.size[i] += lower <= pool.ceiling[i]
        if pool.size[i] == pool.due[i]:
            prune_one(pool, i, k, scratch)
            if pool.size[i] >= crowded_size(k):
                return at + 1
            # A lower ceiling spares whole totals, so here it pays to prune often.
            pool.due[i] = min(pool.due[i], pool.size[i] * 5 // 4 + 4)
    return -1
