"""Between launches of the tile kernel: lower each query's ceiling and bars, and drop the candidates now above them."""

import math
from functools import cache
from typing import Any, NamedTuple

from numba import cuda

from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.cuda.admission import Lists
from metricknn.search.cuda.block import (
    BUCKETS_PER_THREAD,
    MOST_TEAMS,
    add_atomically,
    natural,
    thread,
    thread_share,
    wait_for_block,
)
from metricknn.search.cuda.casts import float32, float64, int32
from metricknn.search.cuda.instructions import from_on, load2, load4, store
from metricknn.search.cuda.kernels import kernel
from metricknn.search.cuda.kth import KEYS_PER_THREAD, NO_KEY, Workspace, kth_key_finder, ordered
from metricknn.search.cuda.packing import LEVELS, TAG, UNBOUNDED
from metricknn.search.precision.bounds import BLANK, Conversion, interval, limit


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
    bits, tag = load2(words, 2 * at)
    return ordered(bits) if int32(tag & (LEVELS - 1)) <= highest_level else int32(NO_KEY)


_kth_total = kth_key_finder(_key_of_total, 15)


@kernel_helper
def _bar(ceiling: float, errors: tuple, level: int, bounds: Bounds) -> float:
    if level == UNBOUNDED or errors[BLANK]:
        return float32(math.inf)
    return limit(ceiling, errors, bounds.worst[level], bounds.conversion)


@cache
def tighten_kernel(block_threads: int) -> Function:
    """A block takes a query. ``kept`` receives the entries that are left."""
    buckets = BUCKETS_PER_THREAD * block_threads
    keys = KEYS_PER_THREAD * block_threads

    @kernel
    def tighten(lists: Lists, bounds: Bounds, k: int, kept: Any) -> None:
        workspace = Workspace(
            buckets=cuda.shared.array(buckets, int32),
            keys=cuda.shared.array(keys, int32),
            scratch=cuda.shared.array(MOST_TEAMS, int32),
        )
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
        key = _kth_total((entries, highest_level), count, k, workspace)
        wait_for_block()
        for level in thread_share(LEVELS):
            errors = load4(bounds.query_errors, 4 * i)
            if key != NO_KEY:
                total = float64(int32(ordered(key)).view(float32))
                _, upper = interval(total, errors, bounds.worst[highest_level], bounds.conversion)
                ceiling = min(ceiling, upper)
            bars[level] = _bar(ceiling, errors, level, bounds)
            bounds.bars[level, i] = bars[level]
        if thread() == 0:
            bounds.ceilings[i] = ceiling
            taken[0] = 0
        wait_for_block()

        own_kept = from_on(kept, 2 * i * lists.capacity)
        for at in thread_share(count):
            entry = load2(entries, 2 * at)
            if not int32(entry[0]).view(float32) > bars[natural(entry[1] & (LEVELS - 1))]:
                store(own_kept, 2 * natural(add_atomically(taken, 0, 1)), entry)
        wait_for_block()
        if thread() == 0:
            lists.counts[i] = taken[0]

    return tighten
