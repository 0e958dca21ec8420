"""From a query's row of totals to its neighbours. Each kernel gives a block of threads to one query."""

import math
from typing import Any, NamedTuple

from numba import cuda
from numpy import float64, int32

from metricknn.search.compiling.jit import kernel_helper
from metricknn.search.cuda.runtime import MOST_THREADS, kernel
from metricknn.search.precision.bounds import Conversion, estimate, in_doubt, interval, is_likeliest, limit
from metricknn.search.precision.rounding import BIAS, GAIN, product_total
from metricknn.search.reducers.heap import bucket_of, bucket_scale, partial_sort

_SHARE = 8  # buckets for each thread
_MOST_BUCKETS = _SHARE * MOST_THREADS + 1


class Pool(NamedTuple):
    """All queries' candidates end to end: query i has entries ``starts[i] : starts[i + 1]``."""

    starts: Any
    lower: Any
    upper: Any
    rows: Any
    places: Any
    """The first ``pending[i]`` of a query's entries here say which of its candidates await a score."""
    pending: Any


class Pairs(NamedTuple):
    """A slab's totals, with all that turns one into an interval."""

    totals: Any
    query_errors: Any
    reference_errors: Any
    worst: Any
    query_groups: Any
    reference_groups: Any


@cuda.jit(device=True)
def _largest(value: float, partial: Any) -> float:
    """The largest of the threads' values, for every thread. Their number is a power of two."""
    t, half = cuda.threadIdx.x, cuda.blockDim.x // 2
    partial[t] = value
    cuda.syncthreads()
    while half:
        if t < half:
            partial[t] = max(partial[t], partial[t + half])
        half //= 2
        cuda.syncthreads()
    result = partial[0]
    cuda.syncthreads()
    return result


@cuda.jit(device=True)
def _extent(values: Any, partial: Any) -> tuple[float, float]:
    """The least value, and the largest finite one."""
    low, high = math.inf, -math.inf
    for at in range(cuda.threadIdx.x, len(values), cuda.blockDim.x):
        value = float64(values[at])
        low, high = value if value < low else low, value if high < value < math.inf else high
    return -_largest(-low, partial), _largest(high, partial)


@cuda.jit(device=True)
def _bucket_starts(values: Any, low: float, scale: float, most: float, ends: Any, partial: Any) -> None:
    """For values up to ``most``: how many come before each bucket, and after the last bucket how many there are."""
    t, threads = cuda.threadIdx.x, cuda.blockDim.x
    for bucket in range(t, _SHARE * threads, threads):
        ends[bucket] = 0
    cuda.syncthreads()
    for at in range(t, len(values), threads):
        if values[at] <= most:
            cuda.atomic.add(ends, bucket_of(float64(values[at]), low, scale, _SHARE * threads), 1)
    cuda.syncthreads()
    own = 0
    for bucket in range(_SHARE * t, _SHARE * t + _SHARE):
        own += ends[bucket]
    through, reach = float64(own), 1
    while reach < threads:
        partial[t] = through
        cuda.syncthreads()
        through += partial[t - reach] if t >= reach else 0.0
        reach *= 2
        cuda.syncthreads()
    start = int(through) - own
    for bucket in range(_SHARE * t, _SHARE * t + _SHARE):
        ends[bucket], start = start, start + ends[bucket]
    if t == threads - 1:
        ends[_SHARE * threads] = start
    cuda.syncthreads()


@cuda.jit(device=True)
def _above_kth(values: Any, k: int, ends: Any, partial: Any) -> float:
    """A value that at least k reach, and few more: the top of the k-th's bucket. Infinite if fewer are finite."""
    buckets = _SHARE * cuda.blockDim.x
    low, high = _extent(values, partial)
    for _ in range(4):
        scale, top = bucket_scale(low, high, buckets), -math.inf
        _bucket_starts(values, low, scale, high, ends, partial)
        enough = ends[buckets] >= k
        for at in range(cuda.threadIdx.x, len(values), cuda.blockDim.x):
            value = float64(values[at])
            if value <= high and ends[bucket_of(value, low, scale, buckets)] < k:
                top = max(top, value)
        top = _largest(top, partial)
        if not enough:
            return math.inf
        # Where far values have squeezed the near ones into a few buckets, look again without them.
        squeezed, high = 64 * (top - low) < high - low, top
        if not squeezed:
            break
    return high


@kernel_helper
def _candidate(pairs: Pairs, i: int, j: int, bar: float, conversion: Conversion) -> tuple[float, float]:
    """The pair's interval; NaN, which passes no test, if its total is above the bar or its rows share a group."""
    if pairs.totals[i, j] > bar or pairs.query_groups[i] == pairs.reference_groups[j]:
        return math.nan, math.nan
    return interval(float64(pairs.totals[i, j]), pairs.query_errors[i], pairs.reference_errors[j], conversion)


@kernel
def bound(
    pairs: Pairs, terms: tuple, are_products: bool, conversion: Conversion, k: int, ceilings: Any, sizes: Any
) -> None:
    """Finish the totals. Find a distance that k references are sure to be within, and count those that may be."""
    ends = cuda.shared.array(_MOST_BUCKETS, int32)
    partial = cuda.shared.array(MOST_THREADS, float64)
    i, t, threads, count = cuda.blockIdx.x, cuda.threadIdx.x, cuda.blockDim.x, len(pairs.reference_groups)
    totals, own, theirs = pairs.totals[i, :count], terms[0], terms[1]
    for j in range(t, count, threads):
        if pairs.query_groups[i] == pairs.reference_groups[j]:
            totals[j] = math.inf
        elif are_products:
            totals[j] = product_total(totals[j], own[BIAS, i], own[GAIN, i], theirs[BIAS, j], theirs[GAIN, j])
    if t == 0:
        sizes[i] = 0
    cuda.syncthreads()
    bar = _above_kth(totals, k, ends, partial)
    ceiling = bar if bar == math.inf else -math.inf
    for j in range(t, count, threads):
        upper = _candidate(pairs, i, j, bar, conversion)[1]
        ceiling = upper if upper > ceiling else ceiling
    ceiling = _largest(ceiling, partial)
    bar, size = float64(limit(ceiling, pairs.query_errors[i], pairs.worst, conversion)), 0
    # `gather` may round the same bounds a little differently, so leave it room for more than it can find.
    roomy = ceiling + abs(ceiling) * 2.0**-20 + 1e-300
    for j in range(t, count, threads):
        size += 1 if _candidate(pairs, i, j, bar, conversion)[0] <= roomy else 0
    cuda.atomic.add(sizes, i, size)
    if t == 0:
        ceilings[i, 0], ceilings[i, 1] = ceiling, bar


@kernel
def gather(pairs: Pairs, conversion: Conversion, ceilings: Any, pool: Pool) -> None:
    """Copy the candidates that `bound` counted into the pool. Entries left over stay at infinity."""
    taken, i = cuda.shared.array(1, int32), cuda.blockIdx.x
    start, stop = pool.starts[i], pool.starts[i + 1]
    for at in range(start + cuda.threadIdx.x, stop, cuda.blockDim.x):
        pool.lower[at], pool.upper[at], pool.rows[at] = math.inf, math.inf, 0
    if cuda.threadIdx.x == 0:
        taken[0] = 0
    cuda.syncthreads()
    ceiling, bar = ceilings[i, 0], ceilings[i, 1]
    for j in range(cuda.threadIdx.x, len(pairs.reference_groups), cuda.blockDim.x):
        lower, upper = _candidate(pairs, i, j, bar, conversion)
        if lower <= ceiling:
            at = start + cuda.atomic.add(taken, 0, 1)
            if at < stop:
                pool.lower[at], pool.upper[at], pool.rows[at] = lower, upper, j


@kernel
def mark(pool: Pool, k: int, exact_ranks: int, likeliest: bool) -> None:
    """List the candidates to be scored: first the ``likeliest``, whose scores rule out most others, then the rest."""
    ends = cuda.shared.array(_MOST_BUCKETS, int32)
    partial = cuda.shared.array(MOST_THREADS, float64)
    i = cuda.blockIdx.x
    start, stop = pool.starts[i], pool.starts[i + 1]
    if cuda.threadIdx.x == 0:
        pool.pending[i] = 0
    near = _above_kth(pool.upper[start:stop], exact_ranks, ends, partial)
    for at in range(start + cuda.threadIdx.x, stop, cuda.blockDim.x):
        lower, upper = pool.lower[at], pool.upper[at]
        if is_likeliest(lower, upper, near) if likeliest else in_doubt(lower, upper, near, k > exact_ranks):
            pool.places[start + cuda.atomic.add(pool.pending, i, 1)] = at - start


@kernel
def order(pool: Pool, distances: Any, indices: Any) -> None:
    """Deal the candidates into ordered buckets, heap-sort each on its own thread, and write the k nearest."""
    ends = cuda.shared.array(_MOST_BUCKETS, int32)
    partial = cuda.shared.array(MOST_THREADS, float64)
    i, t, threads, k = cuda.blockIdx.x, cuda.threadIdx.x, cuda.blockDim.x, distances.shape[1]
    start, stop, buckets = pool.starts[i], pool.starts[i + 1], _SHARE * threads
    given, values, rows = pool.lower[start:stop], pool.upper[start:stop], pool.places[start:stop]
    for at in range(t, len(given), threads):
        given[at] = estimate(given[at], values[at])
    low, high = _extent(given, partial)
    scale = bucket_scale(low, high, buckets)
    _bucket_starts(given, low, scale, math.inf, ends, partial)
    for at in range(t, len(given), threads):
        place = cuda.atomic.add(ends, bucket_of(given[at], low, scale, buckets), 1)
        values[place], rows[place] = given[at], pool.rows[start + at]
    cuda.syncthreads()
    for bucket in range(t, buckets, threads):
        first = ends[bucket - 1] if bucket else 0
        if first < min(ends[bucket], k):
            partial_sort(values, rows, first, ends[bucket], min(ends[bucket], k) - first)
    cuda.syncthreads()
    for rank in range(t, k, threads):
        distances[i, rank] = values[rank] if rank < len(given) else math.inf
        indices[i, rank] = rows[rank] if rank < len(given) else 0
