"""Selecting and sorting one query's candidates. Buckets spare the heap most of its work."""

import math
from typing import NamedTuple

import numpy as np

from metricknn.search.compiling.arithmetic import max_in_any_order
from metricknn.search.compiling.jit import cpu_kernel, kernel_helper
from metricknn.search.reducers.heap import bucket_of, bucket_scale, partial_sort, precedes, select
from metricknn.search.slabs import Neighbors

_FEW = 256


class Scratch(NamedTuple):
    """One thread's scratch to order one query's candidates."""

    values: np.ndarray
    rows: np.ndarray
    counts: np.ndarray

    @classmethod
    def empty(cls, size: int) -> "Scratch":
        return cls(np.empty(size), np.empty(size, np.int32), np.empty(size, np.int32))


@kernel_helper
def _spread(values: np.ndarray, size: int, buckets: int) -> tuple[float, float]:
    """The origin and scale of equal, ordered buckets that span the finite values."""
    negated_low = -math.inf
    high = -math.inf
    for at in range(size):
        value = values[at]
        negated_low = max_in_any_order(negated_low, -value)
        high = max_in_any_order(high, value if value < math.inf else -math.inf)
    return -negated_low, bucket_scale(-negated_low, high, buckets)


@kernel_helper
def _kth_of_few(values: np.ndarray, size: int, k: int) -> float:
    """Counts the rank of each value that may still be the k-th. Counting has no branches, and runs in SIMD lanes."""
    too_small = -math.inf
    kth = math.inf
    for at in range(size):
        value = values[at]
        if (too_small < value) & (value < kth):
            rank = 0
            for other in range(size):
                rank += values[other] <= value
            kth = value if rank >= k else kth
            too_small = too_small if rank >= k else value
    return kth


@kernel_helper
def kth_smallest(values: np.ndarray, size: int, k: int, scratch: Scratch) -> float:
    """The k-th smallest value, or infinity if there are fewer. Of many, only its bucket goes through the heap."""
    if size < k:
        return math.inf
    if size <= _FEW:
        return _kth_of_few(values, size, k)
    buckets = size // 4 + 1
    low, scale = _spread(values, size, buckets)
    for at in range(buckets):
        scratch.counts[at] = 0
    for at in range(size):
        scratch.counts[bucket_of(values[at], low, scale, buckets)] += 1
    bucket = 0
    while scratch.counts[bucket] < k:
        k -= scratch.counts[bucket]
        bucket += 1
    count = 0
    for at in range(size):
        if bucket_of(values[at], low, scale, buckets) == bucket:
            scratch.values[count] = values[at]
            count += 1
    for at in range(count):
        scratch.rows[at] = 0
    select(scratch.values, scratch.rows, 0, count, k)
    return scratch.values[0]


@kernel_helper
def _copy_by_digit(
    source: Scratch, target: Scratch, size: int, low: float, scale: float, bits: int, shift: int
) -> None:
    """Copy the entries stably, in the order of one of the two digits of each value's bucket."""
    buckets = 1 << 2 * bits
    last_digit = (1 << bits) - 1
    places = target.counts
    for digit in range(last_digit + 1):
        places[digit] = 0
    for at in range(size):
        digit = bucket_of(source.values[at], low, scale, buckets) >> shift & last_digit
        places[digit] += 1
    start = 0
    for digit in range(last_digit + 1):
        count = places[digit]
        places[digit] = start
        start += count
    for at in range(size):
        digit = bucket_of(source.values[at], low, scale, buckets) >> shift & last_digit
        place = places[digit]
        target.values[place] = source.values[at]
        target.rows[place] = source.rows[at]
        places[digit] = place + 1


@kernel_helper
def sort(values: np.ndarray, rows: np.ndarray, size: int, kept: int, scratch: Scratch) -> None:
    """Order the first ``kept``: by a radix sort of buckets so fine that few are shared, and then within each."""
    bits = 0
    while 4 << bits <= size and bits < 15:
        bits += 1
    buckets = 1 << 2 * bits
    low, scale = _spread(values, size, buckets)
    own = Scratch(values, rows, scratch.counts)
    _copy_by_digit(own, scratch, size, low, scale, bits, 0)
    _copy_by_digit(scratch, own, size, low, scale, bits, bits)
    start = 0
    last_bucket = -1
    for at in range(size + 1):
        bucket = bucket_of(values[at], low, scale, buckets) if at < size else -1
        if bucket != last_bucket:
            if at > start + 1 and start < kept:
                partial_sort(values, rows, start, at, min(at, kept) - start)
            start = at
            last_bucket = bucket


@cpu_kernel
def reorder(found: Neighbors) -> None:
    """Sort lists in which some estimates have given way to scores. Those seldom move far, so insertion is quickest."""
    for i in range(len(found.indices)):
        distances = found.distances[i]
        rows = found.indices[i]
        for start in range(1, len(rows)):
            distance = distances[start]
            row = rows[start]
            at = start
            while at and precedes(distance, row, distances[at - 1], rows[at - 1]):
                distances[at] = distances[at - 1]
                rows[at] = rows[at - 1]
                at -= 1
                distances[at] = distance
                rows[at] = row
