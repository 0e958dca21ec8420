"""The one heap. Entries are ordered by distance, and equal distances by row."""

import math

import numpy as np
from numpy import float64, int32

from metricknn.search.compiling.jit import kernel_helper


@kernel_helper
def precedes(value: float, row: int, other_value: float, other_row: int) -> bool:
    return value < other_value or (value == other_value and row < other_row)


@kernel_helper
def _sift_down(values: np.ndarray, rows: np.ndarray, size: int, at: int, value: float, row: int) -> None:
    """Put an entry in the hole ``at`` of the max-heap that takes the first ``size`` places."""
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and precedes(values[child], rows[child], values[child + 1], rows[child + 1]):
            child += 1
        if not precedes(value, row, values[child], rows[child]):
            break
        values[at] = values[child]
        rows[at] = rows[child]
        at = child
    values[at] = value
    rows[at] = row


@kernel_helper
def offer(values: np.ndarray, rows: np.ndarray, value: float, row: int) -> None:
    """Let an entry take the place of the last in a full max-heap, if it precedes that one."""
    if precedes(value, row, values[0], rows[0]):
        _sift_down(values, rows, len(values), 0, value, row)


@kernel_helper
def select(values: np.ndarray, rows: np.ndarray, k: int) -> None:
    """Leave the k first entries at the front as a max-heap. The rest are lost."""
    for at in range(k // 2 - 1, -1, -1):
        _sift_down(values, rows, k, at, values[at], rows[at])
    for at in range(k, len(values)):
        offer(values[:k], rows[:k], values[at], rows[at])


@kernel_helper
def partial_sort(values: np.ndarray, rows: np.ndarray, k: int) -> None:
    """Leave the k first entries at the front, in order. The rest are lost."""
    select(values, rows, k)
    for size in range(k - 1, 0, -1):
        value = values[size]
        row = rows[size]
        values[size] = values[0]
        rows[size] = rows[0]
        _sift_down(values, rows, size, 0, value, row)


@kernel_helper
def bucket_scale(low: float, high: float, buckets: int) -> float:
    """The factor that spreads values from ``low`` to ``high`` over the buckets, or 0 if none can."""
    return (buckets - 1) / (high - low) if 1e-300 < high - low < math.inf else 0.0


@kernel_helper
def bucket_of(value: float, low: float, scale: float, buckets: int) -> int32:
    """A value's bucket. A larger value never gets an earlier one, so buckets can be sorted each on its own."""
    place = (value - low) * scale if value > low else 0.0
    return int32(place if place < buckets - 1 else float64(buckets - 1))
