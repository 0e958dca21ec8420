"""Float64 decides: each candidate's interval, which candidates are in doubt, and their deciding scores."""

import math
from functools import cache
from typing import Any, NamedTuple

from numba import cuda

from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.cuda.block import add_atomically, natural, thread, thread_share, threads
from metricknn.search.cuda.instructions import float32, float64, from_on, int32, int64, load, strides
from metricknn.search.cuda.kernels import LANES, fold, kernel
from metricknn.search.cuda.kth import NO_KEY, kth_key_finder, ordered
from metricknn.search.cuda.packing import LEVEL_BITS, LEVELS, UNBOUNDED
from metricknn.search.cuda.tightening import Bounds, Lists
from metricknn.search.distances.definitions import Distance, scorer
from metricknn.search.precision.bounds import in_doubt, interval, is_likeliest

PENDING, SCORED, UNDEFINED, OUTSIDE = range(4)
"""Columns of a query's tallies: candidates that await a score, all so far, NaN scores, and scores beyond bounds."""


class Candidates(NamedTuple):
    """What is known of each entry of the lists. These arrays are flat too, with the same capacity for each query."""

    lists: Lists
    lower: Any
    upper: Any
    places: Any
    """A query's first `PENDING` places say which of its candidates await a score."""
    tallies: Any


class OwnList(NamedTuple):
    """One query's part of the `Candidates`."""

    length: int
    entries: Any
    lower: Any
    upper: Any
    places: Any


@kernel_helper
def own_list(candidates: Candidates, i: int) -> OwnList:
    """An incomplete list counts as empty, since its query is searched again."""
    lists = candidates.lists
    start = i * lists.capacity
    return OwnList(
        natural(lists.counts[i] if lists.counts[i] <= lists.capacity else 0),
        from_on(lists.entries, 2 * start),
        from_on(candidates.lower, start),
        from_on(candidates.upper, start),
        from_on(candidates.places, start),
    )


@kernel_helper
def row_of(own: OwnList, at: int) -> int:
    return natural(own.entries[2 * at + 1] >> LEVEL_BITS)


@kernel_helper
def _errors_of(tag: int, errors: Any, conversion: Any) -> tuple:
    """A reference's errors. Its length and whether it is blank seldom matter, and are read only then."""
    at = 4 * natural(tag >> LEVEL_BITS)
    if conversion.crossed or tag & (LEVELS - 1) == UNBOUNDED:
        return load(errors, at, 4)
    radius, noise = load(errors, at, 2)
    return radius, noise, 0.0, 0.0


@kernel
def bracket(bounds: Bounds, reference_errors: Any, candidates: Candidates) -> None:
    """Give each candidate its interval, or infinity if that lies above the ceiling. A block takes a query."""
    i = natural(cuda.blockIdx.x)
    own = own_list(candidates, i)
    for column in thread_share(4):
        candidates.tallies[i, column] = 0
    errors = load(bounds.query_errors, 4 * i, 4)
    ceiling = bounds.ceilings[i]
    for at in thread_share(own.length):
        bits, tag = load(own.entries, 2 * at, 2)
        total = float64(int32(bits).view(float32))
        lower, upper = interval(total, errors, _errors_of(tag, reference_errors, bounds.conversion), bounds.conversion)
        own.lower[at] = math.inf if lower > ceiling else lower
        own.upper[at] = math.inf if lower > ceiling else upper


@kernel_helper
def _key_of_upper(upper: Any, at: int) -> int:
    value = float64(upper[at])
    return ordered(int32(value.view(int64) >> 32)) if value < math.inf else int32(NO_KEY)


@kernel_helper
def _largest_with_key(key: int) -> float:
    if key == NO_KEY:
        return math.inf
    trailing_bits = 0xFFFFFFFF if key >= 0 else 0
    return int64(int64(ordered(key)) << 32 | trailing_bits).view(float64)


@cache
def mark_kernel(block_threads: int) -> Function:
    """Lists the candidates to score: the ``likeliest``, whose scores rule out most others, or else all in doubt."""
    kth_upper = kth_key_finder(_key_of_upper, 12, block_threads)

    @kernel
    def mark(candidates: Candidates, k: int, exact_ranks: int, likeliest: bool) -> None:
        pending = cuda.shared.array(1, int32)
        i = natural(cuda.blockIdx.x)
        own = own_list(candidates, i)
        if thread() == 0:
            pending[0] = 0
        cuda.syncthreads()
        exact_ceiling = _largest_with_key(kth_upper(own.upper, own.length, exact_ranks))
        for at in thread_share(own.length):
            if likeliest:
                is_marked = is_likeliest(own.lower[at], own.upper[at], exact_ceiling)
            else:
                is_marked = in_doubt(own.lower[at], own.upper[at], exact_ceiling, k > exact_ranks)
            if is_marked:
                own.places[add_atomically(pending, 0, 1)] = at
        cuda.syncthreads()
        if thread() == 0:
            candidates.tallies[i, PENDING] = pending[0]
            candidates.tallies[i, SCORED] += pending[0]

    return mark


@cache
def score_kernel(distance: Distance) -> Function:
    """Scores the marked candidates, half a warp to each. A column of the grid takes a query."""
    score = scorer(distance, fold)

    @kernel
    def score_marked(queries: Any, references: Any, candidates: Candidates) -> None:
        i = natural(cuda.blockIdx.x)
        own = own_list(candidates, i)
        together = threads() // LANES
        first = cuda.blockIdx.y * together + thread() // LANES
        for turn in strides(first, candidates.tallies[i, PENDING], cuda.gridDim.y * together):
            at = natural(own.places[turn])
            found = score(queries[i], references[row_of(own, at)])
            if thread() % LANES == 0:
                if math.isnan(found):
                    add_atomically(candidates.tallies, (i, UNDEFINED), 1)
                    found = math.inf
                elif not own.lower[at] <= found <= own.upper[at]:
                    add_atomically(candidates.tallies, (i, OUTSIDE), 1)
                own.lower[at] = found
                own.upper[at] = found

    return score_marked
