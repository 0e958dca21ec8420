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
from metricknn.search.shards.shard import Neighbors


class Side(NamedTuple):
    """Prepared queries or references."""

    rows: Compressed
    own: np.ndarray
    """Each row's sum against a row of zeros. NaN makes its totals prove nothing."""
    least: np.ndarray
    """The same, less the row's noise."""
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
    """One thread's room. All but the last are as long as the references."""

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
    k = goal.k
    errors = queries.errors[i]
    own = queries.own[i]
    apart = goal.apart[i]
    ceiling = goal.ceilings[i]
    largest = limit(ceiling, errors, goal.no_errors, goal.conversion) - own
    size = 0
    among_best = 0
    for j in range(len(scratch.shared)):
        shared = scratch.shared[j]
        if references.least[j] + shared > largest:
            continue
        lower = upper = apart
        if math.isnan(apart) or shared != 0 or math.copysign(1.0, shared) > 0:
            lower, upper = interval(own + references.own[j] + shared, errors, references.errors[j], goal.conversion)
        # A reference at the ceiling would lose the tie to the earlier ones that set it.
        if lower >= ceiling or references.groups[j] == queries.groups[i]:
            continue
        scratch.lower[size] = lower
        scratch.upper[size] = upper
        scratch.rows[size] = j
        size += 1
        scratch.best[among_best] = upper
        among_best += 1
        if among_best == 2 * k:
            select(scratch.best, scratch.best_rows, 0, among_best, k)
            among_best = k
            ceiling = min(ceiling, scratch.best[0])
            largest = limit(ceiling, errors, goal.no_errors, goal.conversion) - own
    if among_best > k:
        select(scratch.best, scratch.best_rows, 0, among_best, k)
        ceiling = min(ceiling, scratch.best[0])
    return _keep_under(ceiling, size, scratch)


@kernel_helper
def _keep_under(ceiling: float, size: int, scratch: Scratch) -> int:
    kept = 0
    for at in range(size):
        lower = scratch.lower[at]
        scratch.lower[kept] = lower
        scratch.upper[kept] = scratch.upper[at]
        scratch.rows[kept] = scratch.rows[at]
        kept += lower <= ceiling
    return kept


@kernel_helper
def _kth_upper_end(size: int, k: int, scratch: Scratch) -> float:
    if size <= k:
        return math.inf
    for at in range(size):
        scratch.best[at] = scratch.upper[at]
    select(scratch.best, scratch.best_rows, 0, size, k)
    return scratch.best[0]
