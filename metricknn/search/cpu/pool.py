"""Each query's candidates: the references that the bounds have not ruled out, with an interval for each distance."""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from metricknn.search.compiling.jit import cpu_kernel, kernel_helper
from metricknn.search.cpu.lanes import load, not_above
from metricknn.search.cpu.ordering import kth_smallest, sort
from metricknn.search.cpu.panels import STRIPE
from metricknn.search.cpu.table import AT_ONCE, Headers, Tile, interval_at, largest_errors
from metricknn.search.precision.bounds import BLANK, estimate, in_doubt, interval, is_likeliest, limit, strict_limit

BYTES_PER_CANDIDATE = 20
LISTED = np.dtype([("query", np.int32), ("column", np.int32), ("total", np.float32)])
"""One of some scattered pairs of a table."""
_SPARE = 32  # up to one candidate too many in so many is not worth ruling out
_ANY_ROW = 2**31


class Pool(NamedTuple):
    """A row for each query, of which the first ``size`` entries are its candidates for k neighbours."""

    k: int
    lower: np.ndarray
    upper: np.ndarray
    rows: np.ndarray
    size: np.ndarray
    due: np.ndarray
    """The size from which the candidates are next pruned. It leaves room for `AT_ONCE` more."""
    ceiling: np.ndarray
    """No neighbour is farther than this."""
    last_row: np.ndarray
    """No neighbour at exactly the ceiling has a higher number than this."""

    @classmethod
    def empty(cls, k: int, ceilings: np.ndarray) -> "Pool":
        queries = len(ceilings)
        shape = queries, capacity(k)
        return cls(
            k,
            lower=np.empty(shape),
            upper=np.empty(shape),
            rows=np.empty(shape, np.int32),
            size=np.zeros(queries, np.int64),
            due=np.full(queries, 2 * k + 16),
            ceiling=ceilings.astype(float),
            last_row=np.full(queries, _ANY_ROW),
        )

    def part(self, span: slice) -> "Pool":
        k, *arrays = self
        return Pool(k, *(array[span] for array in arrays))


@kernel_helper
def capacity(k: int) -> int:
    return 2 * k + 192


@kernel_helper
def crowded_size(k: int) -> int:
    """The size from which pruning has freed too little, and candidates must be scored to free more."""
    return capacity(k) * 3 // 4


@kernel_helper
def _lower_ceiling(pool: Pool, i: int, ceiling: float) -> None:
    if ceiling < pool.ceiling[i]:
        pool.ceiling[i] = ceiling
        pool.last_row[i] = _ANY_ROW


@kernel_helper
def spare_totals(k: int) -> int:
    """How many totals beyond k may be under `total_above_k`, which finds one the sooner for it."""
    return k // _SPARE + 4


@kernel_helper
def total_above_k(totals: np.ndarray, headers: Headers, i: int, k: int) -> float:
    """A total that k or a few more of query i's first totals do not exceed. Those of its own group become infinite."""
    group = headers.query_groups[i]
    for column in range(len(totals)):
        totals[column] = np.float32(math.inf) if headers.groups[column] == group else totals[column]
    return kth_smallest(totals, k, spare_totals(k))


@cpu_kernel
def seed(tile: Tile, pool: Pool, headers: Headers) -> None:
    """Lower the ceilings to what the table's first columns prove, so that few candidates are admitted in vain."""
    count = min(tile.stop, 16 * pool.k + 512)
    worst = largest_errors(headers.worst, 0, count)
    if worst[BLANK]:  # such a reference's total says nothing of its distance
        return
    for at in range(len(tile.totals)):
        i = tile.first + at
        total = total_above_k(tile.totals[at, :count], headers, i, pool.k)
        if total < math.inf:
            _, upper = interval(total, headers.query_errors[i], worst, headers.conversion)
            _lower_ceiling(pool, i, upper)


@kernel_helper
def _add(pool: Pool, headers: Headers, i: int, column: int, total: float) -> None:
    """Make that column a candidate of query i, unless its group or its bound rules it out."""
    if headers.groups[column] == headers.query_groups[i]:
        return
    lower, upper = interval_at(headers, i, column, total)
    size = pool.size[i]
    # Writing first and counting afterwards spares a branch that is hard to predict.
    pool.lower[i, size] = lower
    pool.upper[i, size] = upper
    pool.rows[i, size] = headers.numbers[column]
    pool.size[i] = size + (lower <= pool.ceiling[i])


@kernel_helper
def _prune(pool: Pool, i: int) -> bool:
    """Drop the candidates of query i that are surely beyond the k-th. Returns whether its pool is still crowded."""
    lowers = pool.lower[i]
    uppers = pool.upper[i, : pool.size[i]]
    rows = pool.rows[i]
    _lower_ceiling(pool, i, kth_smallest(uppers, pool.k, pool.k // _SPARE))
    ceiling = pool.ceiling[i]
    kept = 0
    for at in range(len(uppers)):
        lower = lowers[at]
        lowers[kept] = lower
        uppers[kept] = uppers[at]
        rows[kept] = rows[at]
        kept += lower <= ceiling
    pool.size[i] = kept
    pool.due[i] = min(2 * kept + 16, len(rows) - AT_ONCE)
    return kept >= crowded_size(pool.k)


@cpu_kernel
def admit(tile: Tile, cursors: np.ndarray, pool: Pool, headers: Headers) -> bool:
    """Go through a tile, each query from its cursor's column. Returns whether some pool is too crowded to go on."""
    is_crowded = False
    worst = largest_errors(headers.worst, tile.start, tile.stop)
    for at in range(len(cursors)):
        i = tile.first + at
        # Among many references most rows of a tile have no candidate, and this finds that out without a branch.
        bar = limit(pool.ceiling[i], headers.query_errors[i], worst, headers.conversion)
        passed = 0
        for base in range(cursors[at], tile.stop, AT_ONCE):
            passed |= not_above(load(tile.totals[at], base - tile.start, AT_ONCE), bar)
        if not passed:
            cursors[at] = tile.stop
        while cursors[at] < tile.stop:
            cursors[at] = _admit_stripe(tile, i, cursors[at], pool, headers)
            if pool.size[i] >= pool.due[i] and _prune(pool, i):
                is_crowded = True
                break
    return is_crowded


@kernel_helper
def _admit_stripe(tile: Tile, i: int, base: int, pool: Pool, headers: Headers) -> int:
    """Admit query i's columns from ``base`` on, until their stripe ends or its pool is due. Returns the next column."""
    totals = tile.totals[i - tile.first]
    stripe = base // STRIPE
    bounds = pool.ceiling[i], headers.query_errors[i], headers.worst[stripe], headers.conversion
    bar = strict_limit(*bounds) if headers.lowest_numbers[stripe] > pool.last_row[i] else limit(*bounds)
    stop = min((stripe + 1) * STRIPE, tile.stop)
    while base < stop and pool.size[i] < pool.due[i]:
        passed = not_above(load(totals, base - tile.start, AT_ONCE), bar)
        while passed:
            column = base + trailing_zeros(passed)
            passed &= passed - 1
            if column < stop:
                _add(pool, headers, i, column, totals[column - tile.start])
        base += AT_ONCE
    return base


@cpu_kernel
def admit_listed(listed: np.ndarray, pool: Pool, headers: Headers) -> int:
    """Go through some `LISTED` pairs. Returns how many that were if a pool became too crowded to go on, or else 0."""
    for done, pair in enumerate(listed, 1):
        i = pair.query
        _add(pool, headers, i, pair.column, pair.total)
        if pool.size[i] >= pool.due[i]:
            if _prune(pool, i):
                return done
            # A lower ceiling spares whole totals, so here it pays to prune often.
            pool.due[i] = min(pool.due[i], pool.size[i] * 5 // 4 + 4)
    return 0


@cpu_kernel
def prune(pool: Pool) -> None:
    for i, size in enumerate(pool.size):
        if size > pool.k + pool.k // _SPARE:
            _prune(pool, i)


@cpu_kernel
def mark(pool: Pool, least_size: int, exact_ranks: int, likeliest: bool, counts: np.ndarray) -> None:
    """In pools of at least that size, move the candidates to be scored to the front, and write their ``counts``.

    The ``likeliest`` go first. Their scores lower the ceiling, which rules out most of the others in doubt.
    """
    for i, size in enumerate(pool.size):
        if size < least_size:
            continue
        lowers = pool.lower[i]
        uppers = pool.upper[i]
        rows = pool.rows[i]
        exact_ceiling = kth_smallest(uppers[:size], exact_ranks, 0)
        marked = 0
        for at in range(size):
            if likeliest:
                needs_score = is_likeliest(lowers[at], uppers[at], exact_ceiling)
            else:
                needs_score = in_doubt(lowers[at], uppers[at], exact_ceiling, pool.k > exact_ranks)
            if needs_score:
                lowers[at], lowers[marked] = lowers[marked], lowers[at]
                uppers[at], uppers[marked] = uppers[marked], uppers[at]
                rows[at], rows[marked] = rows[marked], rows[at]
                marked += 1
        counts[i] = marked


@cpu_kernel
def order(pool: Pool, least_size: int, scratch: tuple) -> None:
    """In pools of at least that size, keep the k nearest, in order, each with one distance as both of its ends."""
    k = pool.k
    for i, size in enumerate(pool.size):
        if size < least_size:
            continue
        distances = pool.lower[i]
        uppers = pool.upper[i]
        rows = pool.rows[i]
        for at in range(size):
            distances[at] = estimate(distances[at], uppers[at])
        kept = min(size, k)
        sort(distances[:size], rows, kept, scratch)
        distances[kept:k].fill(math.inf)
        rows[kept:k].fill(0)
        for at in range(k):
            uppers[at] = distances[at]
        pool.size[i] = kept
        if kept == k and distances[k - 1] <= pool.ceiling[i]:
            pool.ceiling[i] = distances[k - 1]
            pool.last_row[i] = rows[k - 1]
        pool.due[i] = 2 * k + 16
