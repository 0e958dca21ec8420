"""Between launches of the tile kernel: lower each query's ceiling and bars, and drop the candidates now above them."""

import math
from functools import cache
from typing import Any, NamedTuple

from numba import cuda

from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.cuda.block import add_atomically, natural, thread, thread_share
from metricknn.search.cuda.instructions import float32, float64, from_on, int32, load, store
from metricknn.search.cuda.kernels import kernel
from metricknn.search.cuda.kth import NO_KEY, kth_key_finder, ordered
from metricknn.search.cuda.packing import LEVELS, TAG, UNBOUNDED
from metricknn.search.precision.bounds import BLANK, Conversion, interval, limit


class Lists(NamedTuple):
    """Each query's candidates, in no order. A count above the capacity means that the list is incomplete."""

    entries: Any
    """Flat, with ``capacity`` entries for each query. An entry is two words: a float32 total, and a reference's tag."""
    counts: Any
    capacity: int


class Bounds(NamedTuple):
    """How near a reference must be to count, for each query, and all that is needed to tell."""

    ceilings: Any
    """A distance beyond which no neighbour lies."""
    bars: Any
    """For each error level and query, the total above which a reference is no candidate."""
    query_errors: Any
    query_terms: Any
    worst: Any
    conversion: Conversion


@kernel_helper
def _key_of_total(entries: tuple, at: int) -> int:
    words, highest_level = entries
    bits, tag = load(words, 2 * at, 2)
    return ordered(bits) if int32(tag & (LEVELS - 1)) <= highest_level else int32(NO_KEY)


@cache
def tighten_kernel(block_threads: int) -> Function:
    """A block takes a query. ``kept`` receives the entries that are left."""
    kth_total = kth_key_finder(_key_of_total, 15, block_threads)

    @kernel
    def tighten(lists: Lists, bounds: Bounds, k: int, kept: Any) -> None:
        bars = cuda.shared.array(LEVELS, float32)
        taken = cuda.shared.array(1, int32)
        i = natural(cuda.blockIdx.x)
        count = lists.counts[i]
        if count > lists.capacity:
            for level in thread_share(LEVELS):
                bounds.bars[level, i] = -math.inf
            return

        # A query's neighbours mostly have errors like its own. Rougher references do not set its ceiling.
        highest_level = int32(min(max(bounds.query_terms[4 * i + TAG] & (LEVELS - 1), 1), UNBOUNDED - 1))
        entries = from_on(lists.entries, 2 * i * lists.capacity)
        ceiling = bounds.ceilings[i]
        key = kth_total((entries, highest_level), count, k)
        cuda.syncthreads()
        for level in thread_share(LEVELS):
            errors = load(bounds.query_errors, 4 * i, 4)
            if key != NO_KEY:
                total = float64(int32(ordered(key)).view(float32))
                _, upper = interval(total, errors, bounds.worst[highest_level], bounds.conversion)
                ceiling = min(ceiling, upper)
            bars[level] = math.inf
            if level != UNBOUNDED and not errors[BLANK]:
                bars[level] = limit(ceiling, errors, bounds.worst[level], bounds.conversion)
            bounds.bars[level, i] = bars[level]
        if thread() == 0:
            bounds.ceilings[i] = ceiling
            taken[0] = 0
        cuda.syncthreads()

        own_kept = from_on(kept, 2 * i * lists.capacity)
        for at in thread_share(count):
            entry = load(entries, 2 * at, 2)
            if not int32(entry[0]).view(float32) > bars[natural(entry[1] & (LEVELS - 1))]:
                store(own_kept, 2 * add_atomically(taken, 0, 1), entry)
        cuda.syncthreads()
        if thread() == 0:
            lists.counts[i] = taken[0]

    return tighten
