"""One sparse query against all references. Only the features that two rows share take any work.

A sum over the features is each row's own sum against zeros, plus a correction for every feature that both have.
That total proposes, under a bound on its rounding, and the deciding score settles what is left in doubt.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from metricknn.search.compiling.jit import Function, cpu_kernel, kernel_helper
from metricknn.search.direct.sparse_rows import Compressed, sparse_scorer
from metricknn.search.distances.definitions import Distance
from metricknn.search.precision.bounds import Conversion, estimate, in_doubt, interval, limit
from metricknn.search.reducers.heap import partial_sort, select
from metricknn.search.slabs import Neighbors

_NEAR_TIE = 1e-5  # far within the tolerance of the later ranks


class Side(NamedTuple):
    """Prepared queries or references."""

    rows: Compressed
    own: np.ndarray
    """Each row's sum against a row of zeros. NaN makes its totals prove nothing."""
    least: np.ndarray
    """Each row's own sum, less its noise."""
    errors: np.ndarray
    groups: np.ndarray


class Goal(NamedTuple):
    """What is asked for the queries."""

    k: int
    exact_ranks: int
    conversion: Conversion
    ceilings: np.ndarray
    apart: np.ndarray
    """Each query's exact distance from every reference that shares no feature with it; NaN if that varies."""
    no_errors: np.ndarray


class Scratch(NamedTuple):
    """One thread's working arrays. All but the last are as long as the references."""

    shared: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    rows: np.ndarray
    best: np.ndarray
    best_rows: np.ndarray
    spread: np.ndarray

    @classmethod
    def empty(cls, count: int, spread: np.ndarray) -> "Scratch":
        return cls(
            shared=np.empty(count),
            lower=np.empty(count),
            upper=np.empty(count),
            rows=np.empty(count, np.int32),
            best=np.empty(count),
            best_rows=np.zeros(count, np.int32),
            spread=spread,
        )


@cache
def search_kernel(distance: Distance, step: Function) -> Function:
    """``kernel(queries, start, stop, references, columns, goal, scratch, found)``; False if a distance is NaN."""
    score = sparse_scorer(distance)

    @kernel_helper
    def add_shared_features(queries: Compressed, i: int, columns: Compressed, shared: np.ndarray) -> None:
        # No sum ends as -0.0, which therefore marks a reference that shares no feature.
        for j in range(len(shared)):
            shared[j] = -0.0
        for entry in range(queries.starts[i], queries.starts[i + 1]):
            a = queries.values[entry]
            alone = step(0.0, a, 0.0)
            feature = queries.places[entry]
            rows = columns.places[columns.starts[feature] : columns.starts[feature + 1]]
            values = columns.values[columns.starts[feature] : columns.starts[feature + 1]]
            for at in range(len(rows)):
                b = values[at]
                shared[np.uint32(rows[at])] += (step(0.0, a, b) - alone) - step(0.0, 0.0, b)

    @cpu_kernel
    def search(
        queries: Side,
        start: int,
        stop: int,
        references: Side,
        columns: Compressed,
        goal: Goal,
        scratch: Scratch,
        found: Neighbors,
    ) -> bool:
        distances = scratch.lower
        for i in range(start, stop):
            add_shared_features(queries.rows, i, columns, scratch.shared)
            size = _propose(queries, i, references, goal, scratch)
            exact_ceiling = _kth_upper_end(size, goal.exact_ranks, scratch)
            for at in range(size):
                lower = scratch.lower[at]
                upper = scratch.upper[at]
                if in_doubt(lower, upper, exact_ceiling, goal.k > goal.exact_ranks):
                    distances[at] = score(queries.rows, i, references.rows, scratch.rows[at], scratch.spread)
                else:
                    distances[at] = estimate(lower, upper)
                if math.isnan(distances[at]):
                    return False
            kept = min(size, goal.k)
            partial_sort(distances, scratch.rows, 0, size, kept)
            for rank in range(kept):
                found.distances[i, rank] = distances[rank]
                found.indices[i, rank] = scratch.rows[rank]
        return True

    return search


@kernel_helper
def _propose(queries: Side, i: int, references: Side, goal: Goal, scratch: Scratch) -> int:
    """List the references that may be among the k nearest, with their intervals, and return how many there are."""
    ceiling, largest = _ceiling(queries, i, references, goal, scratch)
    size = 0
    apart = 0
    for j in range(len(scratch.shared)):
        if references.least[j] + scratch.shared[j] > largest or references.groups[j] == queries.groups[i]:
            continue
        if _is_apart(goal.apart[i], scratch.shared[j]):
            apart += 1
            if apart > goal.k:  # it would lose the tie to the earlier ones
                continue
        lower, upper = _interval(queries, i, references, j, goal, scratch)
        scratch.lower[size] = lower
        scratch.upper[size] = upper
        scratch.rows[size] = j
        size += lower <= ceiling
    return size


@kernel_helper
def _ceiling(queries: Side, i: int, references: Side, goal: Goal, scratch: Scratch) -> tuple[float, float]:
    """A distance that no neighbour exceeds, and the largest ``least + shared`` of a reference that must be listed."""
    errors = queries.errors[i]
    ceiling = goal.ceilings[i]
    largest = limit(ceiling, errors, goal.no_errors, goal.conversion) - queries.own[i]
    if not _find_smallest_totals(queries.groups[i], references, goal.k, largest, scratch):
        return ceiling, largest
    kth_total = scratch.best[0]
    for at in range(goal.k):
        _, scratch.upper[at] = _interval(queries, i, references, scratch.best_rows[at], goal, scratch)
    ceiling = min(ceiling, _kth_upper_end(goal.k, goal.k, scratch))
    needed = ceiling
    if math.isnan(goal.apart[i]) and ceiling < math.inf:
        # Unit rows with no feature in common all but tie. Beyond the exact ranks, any k of them will do.
        needed = max(
            ceiling - _NEAR_TIE * abs(ceiling), min(ceiling, _kth_upper_end(goal.k, goal.exact_ranks, scratch))
        )
    return ceiling, max(kth_total, limit(needed, errors, goal.no_errors, goal.conversion) - queries.own[i])


@kernel_helper
def _find_smallest_totals(group: int, references: Side, k: int, bar: float, scratch: Scratch) -> bool:
    """Whether k totals are under ``bar``. If so, the smallest are left at the front of ``best``, the k-th first."""
    size = 0
    for j in range(len(scratch.shared)):
        total = references.least[j] + scratch.shared[j]
        if total < bar and references.groups[j] != group:
            scratch.best[size] = total
            scratch.best_rows[size] = j
            size += 1
            if size == 2 * k:
                select(scratch.best, scratch.best_rows, 0, size, k)
                size = k
                bar = scratch.best[0]
    if size >= k:
        select(scratch.best, scratch.best_rows, 0, size, k)
    return size >= k


@kernel_helper
def _is_apart(distance: float, shared: float) -> bool:
    """Whether a pair shares no feature, and is therefore known to be at that distance."""
    return shared == 0 and math.copysign(1.0, shared) < 0 and not math.isnan(distance)


@kernel_helper
def _interval(queries: Side, i: int, references: Side, j: int, goal: Goal, scratch: Scratch) -> tuple[float, float]:
    if _is_apart(goal.apart[i], scratch.shared[j]):
        return goal.apart[i], goal.apart[i]
    total = queries.own[i] + references.own[j] + scratch.shared[j]
    return interval(total, queries.errors[i], references.errors[j], goal.conversion)


@kernel_helper
def _kth_upper_end(size: int, k: int, scratch: Scratch) -> float:
    if size < k:
        return math.inf
    for at in range(size):
        scratch.best[at] = scratch.upper[at]
    select(scratch.best, scratch.best_rows, 0, size, k)
    return scratch.best[0]
