"""Each query's candidates: the references that the bounds have not ruled out, with an interval for each distance."""

import math
from typing import NamedTuple

import numpy as np

from metricknn.search.compiling.jit import cpu_kernel, kernel_helper
from metricknn.search.cpu.ordering import Scratch, kth_smallest, sort
from metricknn.search.precision.bounds import estimate, in_doubt, is_likeliest

BYTES_PER_CANDIDATE = 20
SPARE = 32
"""Up to one candidate too many in so many is not worth ruling out."""
_ANY_ROW = 2**31


class Pool(NamedTuple):
    """A row for each query. The first ``size`` entries are its candidates, and the first ``pending`` await a score."""

    lower: np.ndarray
    upper: np.ndarray
    rows: np.ndarray
    size: np.ndarray
    pending: np.ndarray
    due: np.ndarray
    """The size at which the candidates are next pruned."""
    ceiling: np.ndarray
    """No neighbour is farther than this."""
    last_row: np.ndarray
    """No neighbour at exactly the ceiling has a higher number than this."""

    @classmethod
    def empty(cls, queries: int, k: int) -> "Pool":
        shape = (queries, capacity(k))
        return cls(
            lower=np.empty(shape),
            upper=np.empty(shape),
            rows=np.empty(shape, np.int32),
            size=np.zeros(queries, np.int64),
            pending=np.zeros(queries, np.int64),
            due=np.full(queries, 2 * k + 16),
            ceiling=np.full(queries, math.inf),
            last_row=np.full(queries, _ANY_ROW),
        )

    def part(self, span: slice) -> "Pool":
        return Pool(*(array[span] for array in self))


@kernel_helper
def capacity(k: int) -> int:
    return 2 * k + 192


@kernel_helper
def crowded_size(k: int) -> int:
    """The size from which pruning has freed too little, and candidates must be scored to free more."""
    return capacity(k) * 3 // 4


@kernel_helper
def lower_ceiling(pool: Pool, i: int, ceiling: float) -> None:
    if ceiling < pool.ceiling[i]:
        pool.ceiling[i] = ceiling
        pool.last_row[i] = _ANY_ROW


@kernel_helper
def prune_one(pool: Pool, i: int, k: int, scratch: Scratch) -> None:
    """Drop the candidates of query i that are surely beyond the k-th."""
    lowers = pool.lower[i]
    uppers = pool.upper[i]
    rows = pool.rows[i]
    ceiling = min(kth_smallest(uppers, pool.size[i], k, scratch), pool.ceiling[i])
    kept = 0
    for at in range(pool.size[i]):
        lower = lowers[at]
        lowers[kept] = lower
        uppers[kept] = uppers[at]
        rows[kept] = rows[at]
        kept += lower <= ceiling
    pool.size[i] = kept
    lower_ceiling(pool, i, ceiling)
    pool.due[i] = min(2 * kept + 16, len(rows))


@cpu_kernel
def prune(pool: Pool, k: int, scratch: Scratch) -> None:
    for i in range(len(pool.size)):
        if pool.size[i] > k + k // SPARE:
            prune_one(pool, i, k, scratch)


@cpu_kernel
def mark(pool: Pool, least_size: int, k: int, exact_ranks: int, likeliest: bool, scratch: Scratch) -> int:
    """In pools of at least that size, move the candidates to be scored to the front; return how many there are.

    The ``likeliest`` go first. Their scores lower the ceiling, which rules out most of the others in doubt.
    """
    total = 0
    for i in range(len(pool.size)):
        if pool.size[i] < least_size:
            continue
        lowers = pool.lower[i]
        uppers = pool.upper[i]
        rows = pool.rows[i]
        exact_ceiling = kth_smallest(uppers, pool.size[i], exact_ranks, scratch)
        marked = 0
        for at in range(pool.size[i]):
            if likeliest:
                needs_score = is_likeliest(lowers[at], uppers[at], exact_ceiling)
            else:
                needs_score = in_doubt(lowers[at], uppers[at], exact_ceiling, k > exact_ranks)
            if needs_score:
                lowers[at], lowers[marked] = lowers[marked], lowers[at]
                uppers[at], uppers[marked] = uppers[marked], uppers[at]
                rows[at], rows[marked] = rows[marked], rows[at]
                marked += 1
        pool.pending[i] = marked
        total += marked
    return total


@cpu_kernel
def order(pool: Pool, least_size: int, k: int, scratch: Scratch) -> None:
    """In pools of at least that size, keep the k nearest, in order, each with one distance as both of its ends."""
    for i in range(len(pool.size)):
        size = pool.size[i]
        if size < least_size:
            continue
        distances = pool.lower[i]
        uppers = pool.upper[i]
        rows = pool.rows[i]
        for at in range(size):
            distances[at] = estimate(distances[at], uppers[at])
        kept = min(size, k)
        sort(distances, rows, size, kept, scratch)
        for at in range(kept, k):
            distances[at] = math.inf
            rows[at] = 0
        for at in range(k):
            uppers[at] = distances[at]
        pool.size[i] = kept
        if kept == k and distances[k - 1] <= pool.ceiling[i]:
            pool.ceiling[i] = distances[k - 1]
            pool.last_row[i] = rows[k - 1]
        pool.due[i] = 2 * k + 16
