"""From candidates to neighbours: a block deals a query's into ordered buckets, and sorts each."""

import math
from functools import cache
from typing import Any, NamedTuple

from numba import cuda

from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.cuda.block import (
    BUCKETS_PER_THREAD,
    MOST_TEAMS,
    add_atomically,
    block_max,
    clear_buckets,
    count_buckets,
    natural,
    thread,
    thread_share,
    threads,
)
from metricknn.search.cuda.deciding import Candidates, OwnList, own_list, row_of
from metricknn.search.cuda.instructions import float64, int32, strides
from metricknn.search.cuda.kernels import kernel
from metricknn.search.precision.bounds import estimate
from metricknn.search.reducers.heap import bucket_of, bucket_scale, partial_sort, precedes

_MOST_COUNTED = 32
_ENTRIES_PER_THREAD = 12  # in shared memory: with the buckets, that is 45 KB for 256 threads


class Results(NamedTuple):
    """A slab's neighbours on the card."""

    distances: Any
    indices: Any
    ends: Any
    """Each query's first and k-th distance, which is all that the host needs to check them."""
    widths: Any
    """Each query's widest interval that was left unscored, relative to its lower end."""
    k: int
    """The ranks that were asked for. The lists of a curve are deeper."""


class _Buckets(NamedTuple):
    """How many candidates come before each bucket, and what gives a value's bucket. The first and last stay empty."""

    starts: Any
    low: float
    scale: float


@kernel_helper
def _bucket(buckets: _Buckets, value: float) -> int:
    return natural(bucket_of(value, buckets.low, buckets.scale, len(buckets.starts) - 2) + 1)


@kernel_helper
def _estimate_all(own: OwnList, ceiling: float) -> tuple[float, float, float]:
    """Replace each lower end by the distance to report.

    Gives the least, the largest finite one that may count, and the widest interval relative to its lower end.
    """
    scratch = cuda.shared.array(MOST_TEAMS, float64)
    low = math.inf
    high = -math.inf
    width = 0.0
    for at in thread_share(own.length):
        lower = own.lower[at]
        upper = own.upper[at]
        if upper - lower > width * abs(lower):
            width = (upper - lower) / abs(lower)
        value = estimate(lower, upper)
        own.lower[at] = value
        if abs(value) < math.inf:
            low = min(low, value)
            high = max(high, value)
    return -block_max(-low, scratch), min(block_max(high, scratch), ceiling), block_max(width, scratch)


@kernel_helper
def _find_starts(own: OwnList, buckets: _Buckets) -> None:
    starts = buckets.starts
    clear_buckets(starts)
    for at in thread_share(own.length):
        if own.lower[at] < math.inf:
            add_atomically(starts, _bucket(buckets, own.lower[at]), 1)
    start, _ = count_buckets(starts)
    for offset in range(BUCKETS_PER_THREAD):
        bucket = BUCKETS_PER_THREAD * thread() + offset
        count = starts[bucket]
        starts[bucket] = start
        start = int32(start + count)
    cuda.syncthreads()


@kernel_helper
def _end_of_batch(starts: Any, first: int, most: int) -> int:
    """The bucket after the longest run from ``first`` that ends at or before the place ``most``; one at least."""
    low = first + 1
    high = len(starts) - 1
    if starts[high] <= most:
        return high
    while low < high:
        middle = natural(low + high + 1) >> 1
        if starts[middle] <= most:
            low = middle
        else:
            high = middle - 1
    return low


@kernel_helper
def _span_of(ends: Any, bucket: int, done: int) -> tuple[int, int]:
    """Where a bucket lies within its batch, once that has been dealt."""
    return natural(ends[natural(bucket - 1)] - done), natural(ends[bucket] - done)


@kernel_helper
def _sort_batch(own: OwnList, buckets: _Buckets, batch: tuple, values: Any, rows: Any, out: tuple) -> None:
    """Sort a run of buckets in ``values`` and ``rows``, and write out their ranks. Each one's start becomes its end.

    ``batch`` holds the first bucket, the one after the last, and the number of candidates before them.
    """
    first, after, done = batch
    distances, indices = out
    starts = buckets.starts
    for at in thread_share(own.length):
        value = own.lower[at]
        bucket = _bucket(buckets, value)
        if value < math.inf and first <= bucket < after:
            place = natural(add_atomically(starts, bucket, 1) - done)
            values[place] = value
            rows[place] = row_of(own, at)
    cuda.syncthreads()
    wanted = min(starts[after - 1], len(distances)) - done
    # A long list has many small buckets. Counting ranks keeps all lanes busy there, so only large ones get a heap.
    for bucket in strides(first + thread(), after, threads()):
        begin, end = _span_of(starts, bucket, done)
        if begin < wanted and end - begin > _MOST_COUNTED:
            partial_sort(values[begin:end], rows[begin:end], min(end, wanted) - begin)
    cuda.syncthreads()
    for place in thread_share(min(starts[after - 1] - done, wanted + _MOST_COUNTED)):
        value = values[place]
        row = rows[place]
        begin, end = _span_of(starts, _bucket(buckets, value), done)
        rank = int32(place)
        if end - begin <= _MOST_COUNTED:
            rank = int32(begin)
            for other in strides(begin, end, 1):
                rank = int32(rank + precedes(values[other], rows[other], value, row))
        if rank < wanted:
            distances[natural(done + rank)] = value
            indices[natural(done + rank)] = row
    cuda.syncthreads()


@cache
def order_kernel(block_threads: int) -> Function:
    """A block takes a query, and fills its row of the results: the row ``targets[i]``, or i if there are none.

    A query whose target is negative is passed over.
    """
    bucket_count = BUCKETS_PER_THREAD * block_threads
    batch_size = _ENTRIES_PER_THREAD * block_threads

    @kernel
    def order(candidates: Candidates, ceilings: Any, targets: Any, results: Results) -> None:
        starts = cuda.shared.array(bucket_count, int32)
        near_values = cuda.shared.array(batch_size, float64)
        near_rows = cuda.shared.array(batch_size, int32)
        i = natural(cuda.blockIdx.x)
        target = targets[i] if len(targets) else i
        if target < 0:
            return
        own = own_list(candidates, i)
        low, high, width = _estimate_all(own, ceilings[i])
        buckets = _Buckets(starts, low, bucket_scale(low, high, bucket_count - 2))
        _find_starts(own, buckets)

        out = distances, indices = results.distances[target], results.indices[target]
        listed = min(starts[bucket_count - 1], len(distances))
        first = 1
        done = 0
        while done < listed:
            after = _end_of_batch(starts, first, done + batch_size)
            through = natural(starts[after])
            batch = first, after, done
            cuda.syncthreads()
            if through - done <= batch_size:
                _sort_batch(own, buckets, batch, near_values, near_rows, out)
            else:  # one bucket holds more than shared memory does, as when many candidates tie
                _sort_batch(own, buckets, batch, own.upper, own.places, out)
            first = after
            done = through

        for rank in strides(listed + thread(), len(distances), threads()):
            distances[rank] = math.inf
            indices[rank] = 0
        cuda.syncthreads()
        if thread() == 0:
            results.widths[target] = width
            results.ends[target, 0] = distances[0]
            results.ends[target, 1] = distances[results.k - 1]

    return order
