"""Each query's candidates: the references that the bounds have not ruled out, with an interval for each distance."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from metricknn.search.compiling.arithmetic import max_in_any_order
from metricknn.search.compiling.jit import cpu_kernel, kernel_helper
from metricknn.search.cpu.lanes import bits_set, load, not_above, splat
from metricknn.search.cpu.packing import STRIPE
from metricknn.search.precision.bounds import BLANK, Conversion, estimate, in_doubt, interval, is_likeliest, limit
from metricknn.search.reducers.heap import bucket_of, bucket_scale, partial_sort, select

_GROUP = 32  # totals compared at once; a tile's width is a multiple of it
_SPARE = 32  # up to one candidate too many in so many is not worth ruling out
BYTES_PER_CANDIDATE = 20


class Pool(NamedTuple):
    """A row for each query. The first ``size`` entries are its candidates, and the first ``pending`` await a score."""

    lower: np.ndarray
    upper: np.ndarray
    rows: np.ndarray
    size: np.ndarray
    pending: np.ndarray
    due: np.ndarray
    """The size at which the candidates are next thinned."""
    ceiling: np.ndarray
    """No neighbour is farther than this."""

    @classmethod
    def empty(cls, queries: int, k: int) -> "Pool":
        shape = (queries, capacity(k))
        size, pending, due = np.zeros(queries, int), np.zeros(queries, int), np.full(queries, 2 * k + 16)
        return cls(np.empty(shape), np.empty(shape), np.empty(shape, np.int32), size, pending, due, size + math.inf)

    def part(self, span: slice) -> "Pool":
        return Pool(*(array[span] for array in self))


class Scratch(NamedTuple):
    """One thread's room to order one query's candidates."""

    values: np.ndarray
    rows: np.ndarray
    ends: np.ndarray

    @classmethod
    def empty(cls, k: int) -> "Scratch":
        return cls(np.empty(capacity(k)), np.empty(capacity(k), np.int32), np.empty(capacity(k), np.int32))


class TileSide(NamedTuple):
    """The errors and groups of the rows along one side of a tile, and the number of the first."""

    errors: np.ndarray
    groups: np.ndarray
    worst: np.ndarray
    first: int


@kernel_helper
def capacity(k: int) -> int:
    return 2 * k + 384


@kernel_helper
def crowded(k: int) -> int:
    """The size from which thinning has freed too little, and candidates must be scored to make room."""
    return capacity(k) * 3 // 4


@kernel_helper
def _spread(values: np.ndarray, size: int, buckets: int) -> tuple[float, float]:
    """The origin and scale of equal, ordered buckets that span the finite values."""
    negated_low, high = -math.inf, -math.inf
    for at in range(size):
        value = values[at]
        negated_low, high = (
            max_in_any_order(negated_low, -value),
            max_in_any_order(high, value if value < math.inf else -math.inf),
        )
    return -negated_low, bucket_scale(-negated_low, high, buckets)


@kernel_helper
def _kth_smallest(values: np.ndarray, size: int, k: int, scratch: Scratch) -> float:
    """Infinite if there are fewer than k values. Unless k is small, only its bucket goes through the heap."""
    if size < k:
        return math.inf
    count = 0
    if 32 * k < size:
        for at in range(size):
            scratch.values[at], scratch.rows[at] = values[at], 0
        count = size
    else:
        buckets, bucket = size // 4 + 1, 0
        low, scale = _spread(values, size, buckets)
        for at in range(buckets):
            scratch.ends[at] = 0
        for at in range(size):
            scratch.ends[bucket_of(values[at], low, scale, buckets)] += 1
        while scratch.ends[bucket] < k:
            k -= scratch.ends[bucket]
            bucket += 1
        for at in range(size):
            if bucket_of(values[at], low, scale, buckets) == bucket:
                scratch.values[count], scratch.rows[count] = values[at], 0
                count += 1
    select(scratch.values, scratch.rows, 0, count, k)
    return scratch.values[0]


@kernel_helper
def _thin(pool: Pool, i: int, k: int, scratch: Scratch) -> None:
    """Drop the candidates that are surely beyond the k-th."""
    lower, upper, rows = pool.lower[i], pool.upper[i], pool.rows[i]
    ceiling, kept = min(_kth_smallest(upper, pool.size[i], k, scratch), pool.ceiling[i]), 0
    for at in range(pool.size[i]):
        least = lower[at]
        lower[kept], upper[kept], rows[kept] = least, upper[at], rows[at]
        kept += least <= ceiling
    pool.size[i], pool.ceiling[i], pool.due[i] = kept, ceiling, min(2 * kept + 16, len(rows))


@kernel_helper
def _offer_row(
    totals: np.ndarray, start: int, pool: Pool, i: int, queries: TileSide, references: TileSide, conversion: Conversion
) -> int:
    """Take in one query's totals from column ``start`` on, until its pool is due; return the column reached."""
    count, errors, group = len(references.groups), queries.errors[i], queries.groups[i]
    lowers, uppers, rows = pool.lower[i], pool.upper[i], pool.rows[i]
    size, due, ceiling = pool.size[i], pool.due[i], pool.ceiling[i]
    for stripe in range(start // STRIPE, (count - 1) // STRIPE + 1):
        bar = splat(limit(ceiling, errors, references.worst[stripe], conversion), _GROUP)
        for base in range(max(stripe * STRIPE, start - start % _GROUP), min((stripe + 1) * STRIPE, count), _GROUP):
            near = not_above(load(totals, base, _GROUP), bar)
            while near:
                j = base + trailing_zeros(near)
                near &= near - 1
                if start <= j < count and references.groups[j] != group:
                    lower, upper = interval(np.float64(totals[j]), errors, references.errors[j], conversion)
                    lowers[size], uppers[size], rows[size] = lower, upper, references.first + j
                    size += lower <= ceiling
                    if size == due:
                        pool.size[i] = size
                        return j + 1
    pool.size[i] = size
    return count


@kernel_helper
def _enough(totals: np.ndarray, k: int) -> float:
    """A total that k or a few more do not exceed, found by bisection; infinite if there is none. None may be NaN."""
    low, high, found = 2.0**-126, 2.0**127, math.inf
    for _ in range(24):
        middle, count = np.float32(math.sqrt(low * high)), 0
        bar = splat(middle, _GROUP)
        for base in range(0, len(totals), _GROUP):
            count += bits_set(not_above(load(totals, base, _GROUP), bar))
        if count < k:
            low = float(middle)
            continue
        high = found = float(middle)
        if count <= k + k // (2 * _SPARE):
            break
    return found


@cpu_kernel
def cap(
    totals: np.ndarray,
    ceilings: np.ndarray,
    queries: TileSide,
    references: TileSide,
    worst: np.ndarray,
    conversion: Conversion,
    k: int,
    room: np.ndarray,
) -> None:
    """Lower each ceiling to what k of a tile's totals prove, so that little else is taken in.

    No reference's errors exceed ``worst``. ``room`` is as long as a row of totals.
    """
    if worst[BLANK]:  # such a reference's total says nothing of its distance
        return
    count = len(references.groups)
    for i in range(len(ceilings)):
        row, group = totals[i], queries.groups[i]
        for j in range(count):
            room[j] = row[j] if (references.groups[j] != group) & (row[j] == row[j]) else np.float32(math.inf)
        for j in range(count, len(room)):
            room[j] = math.inf
        total = _enough(room, k)
        if total < math.inf:
            ceilings[i] = min(ceilings[i], interval(total, queries.errors[i], worst, conversion)[1])


@cpu_kernel
def offer(
    totals: np.ndarray,
    cursors: np.ndarray,
    pool: Pool,
    queries: TileSide,
    references: TileSide,
    conversion: Conversion,
    k: int,
    scratch: Scratch,
) -> bool:
    """Take in a tile of totals, each query from its cursor on. If some pool is too crowded to go on, return True."""
    count, full, stuck = len(references.groups), crowded(k), False
    for i in range(len(cursors)):
        while cursors[i] < count or pool.size[i] == pool.due[i]:
            if pool.size[i] == pool.due[i]:
                _thin(pool, i, k, scratch)
                if pool.size[i] >= full:
                    stuck = True
                    break
            if cursors[i] < count:
                cursors[i] = _offer_row(totals[i], cursors[i], pool, i, queries, references, conversion)
    return stuck


@cpu_kernel
def mark(pool: Pool, least_size: int, k: int, exact_ranks: int, likeliest: bool, scratch: Scratch) -> int:
    """In pools of at least that size, move the candidates to be scored to the front; return how many there are.

    The ``likeliest`` go first. Their scores lower the ceiling, which rules out most of the others in doubt.
    """
    for i in range(len(pool.size)):
        if pool.size[i] < least_size:
            continue
        lower, upper, rows, marked = pool.lower[i], pool.upper[i], pool.rows[i], 0
        near = _kth_smallest(upper, pool.size[i], exact_ranks, scratch)
        for at in range(pool.size[i]):
            least, most = lower[at], upper[at]
            if is_likeliest(least, most, near) if likeliest else in_doubt(least, most, near, k > exact_ranks):
                lower[at], lower[marked] = lower[marked], lower[at]
                upper[at], upper[marked] = upper[marked], upper[at]
                rows[at], rows[marked] = rows[marked], rows[at]
                marked += 1
        pool.pending[i] = marked
    return pool.pending.sum()


@cpu_kernel
def thin(pool: Pool, k: int, scratch: Scratch) -> None:
    for i in range(len(pool.size)):
        if pool.size[i] > k + k // _SPARE:
            _thin(pool, i, k, scratch)


@kernel_helper
def _deal(source: Any, target: Any, size: int, origin: tuple[float, float], bits: int, shift: int, ends: Any) -> None:
    """Copy (values, rows) stably, in the order of one of the two digits of each value's bucket."""
    (values, rows), (low, scale), last = source, origin, (1 << bits) - 1
    for digit in range(last + 1):
        ends[digit] = 0
    for at in range(size):
        ends[bucket_of(values[at], low, scale, 1 << 2 * bits) >> shift & last] += 1
    start = 0
    for digit in range(last + 1):
        ends[digit], start = start, start + ends[digit]
    for at in range(size):
        digit = bucket_of(values[at], low, scale, 1 << 2 * bits) >> shift & last
        place = ends[digit]
        target[0][place], target[1][place], ends[digit] = values[at], rows[at], place + 1


@kernel_helper
def _sort(values: np.ndarray, rows: np.ndarray, size: int, kept: int, scratch: Scratch) -> None:
    """Order the first ``kept``. Buckets so fine that few are shared spare the heap nearly all of its work."""
    bits = 0
    while 4 << bits <= size and bits < 15:
        bits += 1
    low, scale = _spread(values, size, 1 << 2 * bits)
    own, spare = (values, rows), (scratch.values, scratch.rows)
    _deal(own, spare, size, (low, scale), bits, 0, scratch.ends)
    _deal(spare, own, size, (low, scale), bits, bits, scratch.ends)
    start, last = 0, -1
    for at in range(size + 1):
        bucket = bucket_of(values[at], low, scale, 1 << 2 * bits) if at < size else -1
        if bucket != last:
            if at > start + 1 and start < kept:
                partial_sort(values, rows, start, at, min(at, kept) - start)
            start, last = at, bucket


@cpu_kernel
def order(pool: Pool, least_size: int, k: int, scratch: Scratch) -> None:
    """In pools of at least that size, keep the k nearest, in order and as settled distances."""
    for i in range(len(pool.size)):
        lower, upper, rows, size = pool.lower[i], pool.upper[i], pool.rows[i], pool.size[i]
        if size < least_size:
            continue
        for at in range(size):
            lower[at] = estimate(lower[at], upper[at])
        kept = min(size, k)
        _sort(lower, rows, size, kept, scratch)
        for at in range(kept, k):
            lower[at], rows[at] = math.inf, 0
        for at in range(k):
            upper[at] = lower[at]
        pool.size[i], pool.ceiling[i], pool.due[i] = kept, min(lower[k - 1], pool.ceiling[i]), 2 * k + 16
