"""Selecting and sorting one query's candidates."""

import math

import numpy as np
from numpy import int32

from metricknn.search.compiling.arithmetic import max_in_any_order
from metricknn.search.compiling.jit import cpu_kernel, kernel_helper
from metricknn.search.reducers.heap import bucket_of, bucket_scale, partial_sort, precedes
from metricknn.search.slabs import Neighbors


@kernel_helper
def kth_smallest(values: np.ndarray, k: int, spare: int) -> float:
    """The k-th smallest value or one of the ``spare`` after it; infinite if there are fewer than k. NaN counts as none.

    It counts the rank of each value that may still be that one, which has no branches and runs in SIMD lanes.
    """
    too_small = -math.inf
    kth = math.inf
    for stride in (4096, 256, 16, 1):  # even among sorted values, few are then counted
        for at in range(0, len(values), stride):
            value = values[at]
            if (too_small < value) & (value < kth):
                rank = int32(0)
                for other in range(len(values)):
                    rank = int32(rank + (values[other] <= value))
                if k <= rank <= k + spare:
                    return value
                kth = value if rank >= k else kth
                too_small = too_small if rank >= k else value
    return kth


@kernel_helper
def sort(values: np.ndarray, rows: np.ndarray, kept: int, scratch: tuple) -> None:
    """Order the first ``kept``: by a radix sort of buckets so fine that few are shared, and then within each.

    The ``scratch`` has room for as many values, rows and counts.
    """
    size = len(values)
    bits = 0
    while 4 << bits <= size and bits < 15:
        bits += 1
    digits = 1 << bits
    buckets = digits * digits
    negated_low = high = -math.inf
    for at in range(size):
        negated_low = max_in_any_order(negated_low, -values[at])
        high = max_in_any_order(high, values[at] if values[at] < math.inf else -math.inf)
    low = -negated_low
    scale = bucket_scale(low, high, buckets)

    other_values, other_rows, counts = scratch
    places = counts[:digits]
    for shift in (0, bits):  # each of a bucket's two digits copies the entries stably, there and back
        places.fill(0)
        for at in range(size):
            places[bucket_of(values[at], low, scale, buckets) >> shift & digits - 1] += 1
        start = 0
        for digit, count in enumerate(places):
            places[digit] = start
            start += count
        for at in range(size):
            digit = bucket_of(values[at], low, scale, buckets) >> shift & digits - 1
            place = places[digit]
            other_values[place] = values[at]
            other_rows[place] = rows[at]
            places[digit] = place + 1
        values, other_values = other_values, values
        rows, other_rows = other_rows, rows

    start = 0
    last_bucket = -1
    for at in range(size + 1):
        bucket = bucket_of(values[at], low, scale, buckets) if at < size else -1
        if bucket != last_bucket:
            if at > start + 1 and start < kept:
                partial_sort(values[start:at], rows[start:at], min(at, kept) - start)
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
