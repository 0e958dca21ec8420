"""For a k that is a large share of the references: sorting each query's totals themselves, with no pool.

Where the rows' errors are alike, one bound serves all references. The totals' order is then good enough for all
but a short *head* of each list, which is scored. A query whose head would be long is left to the pools.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32, int32, uint64

from metricknn.data.rows import frozen, spans
from metricknn.search.compiling.arithmetic import raised
from metricknn.search.compiling.jit import cpu_kernel, kernel_helper
from metricknn.search.cpu import schedule
from metricknn.search.cpu.admission import AT_ONCE, TileColumns, TileRows
from metricknn.search.cpu.candidates import Scorer, SweepJob, columns_of
from metricknn.search.cpu.ceilings import total_above_k
from metricknn.search.cpu.lanes import load, not_above, splat
from metricknn.search.cpu.ordering import reorder
from metricknn.search.cpu.panels import ALIGNMENT
from metricknn.search.cpu.scoring import Pending
from metricknn.search.cpu.totals import Totals, empty_tile
from metricknn.search.precision.bounds import BLANK, NOISE, TOLERANCE, Conversion, interval
from metricknn.search.precision.formats import Format
from metricknn.search.slabs import Neighbors

_DIGIT_BITS = 11
_DIGITS = 3  # of a float32's bits
_MOST_VALUES = 1 << 28  # among the references, which keeps one tile of all of them short enough for Ctrl-C
_LEFT = -1


class SortScratch(NamedTuple):
    """One thread's scratch to sort. A key holds a total's bits in its high half, and its column in the low one."""

    keys: np.ndarray
    sorted_keys: np.ndarray
    places: np.ndarray


def suits(job: SweepJob) -> bool:
    """Whether sorting the totals is sound for this job, and likely to be quicker than pools."""
    _, plan, queries, references, request, _, workers = job
    count = references.rows.shape[0]
    conversion = plan.conversion
    is_wide = schedule.wide_tile_columns(request.k, count) >= count and count * plan.features <= _MOST_VALUES
    has_late_ranks = 4 * request.exact_ranks <= request.k <= count and np.isinf(request.ceilings).all()
    is_norm = conversion.floor == 0 and conversion.high_ratio == 1 and not conversion.crossed
    if not (is_wide and has_late_ranks and is_norm and queries.rows.shape[0] >= workers.threads * ALIGNMENT):
        return False
    worst = references.packed.worst
    return plan.format is not Format.BLAS and np.isfinite(worst).all() and not worst[:, BLANK].any()


def search(job: SweepJob) -> tuple[Neighbors, np.ndarray, np.ndarray]:
    """The neighbours, the numbers of the queries whose lists are still to be found, and each list's widest interval."""
    distance, plan, queries, references, request, _, workers = job
    count = queries.rows.shape[0]
    width = references.rows.shape[0]
    table = Totals(plan.format, distance, queries.packed, references.packed)
    source, columns = columns_of(references, request.reference_groups)
    scorer = Scorer(distance, source, workers)
    worst = columns.worst.max(axis=0)
    settings = (worst, plan.conversion, request.exact_ranks, request.has_groups)
    found = Neighbors(np.zeros((count, request.k)), np.zeros((count, request.k), int32))
    heads = np.empty(count, np.int64)
    widths = np.full(count, TOLERANCE)

    def rank_block(rows: slice) -> None:
        totals = table.compute(rows, slice(0, width), empty_tile(ALIGNMENT, width))
        scratch = SortScratch(
            np.empty(width, uint64), np.empty(width, uint64), np.empty((_DIGITS, 1 << _DIGIT_BITS), np.uint32)
        )
        lists = found.of(rows)
        asking = TileRows(queries.packed.errors[rows], request.query_groups[rows])
        _rank(totals, asking, columns, *settings, scratch, lists, heads[rows], widths[rows])
        pending = Pending(heads[rows].clip(0), lists.indices, lists.distances, lists.distances)
        scorer.score(frozen(queries.rows[rows]), pending)
        reorder(lists)

    workers.run(rank_block, spans(0, count, ALIGNMENT))
    return found, np.flatnonzero(heads == _LEFT), widths


@cpu_kernel
def _rank(
    table: np.ndarray,
    queries: TileRows,
    references: TileColumns,
    worst: np.ndarray,
    conversion: Conversion,
    exact_ranks: int,
    has_groups: bool,
    scratch: SortScratch,
    found: Neighbors,
    heads: np.ndarray,
    widths: np.ndarray,
) -> None:
    """List each query's k least totals as distances, and note the length of the list's head."""
    count = len(references.numbers)
    k = found.indices.shape[1]
    largest = math.inf
    for i in range(len(table)):
        totals = table[i]
        group = queries.groups[i]
        for j in range(count if has_groups else 0):
            totals[j] = float32(math.inf) if references.groups[j] == group else totals[j]
        for j in range(count, len(totals)):
            totals[j] = math.inf
        heads[i] = _LEFT
        largest = total_above_k(totals, k, largest)
        if largest == math.inf or queries.errors[i, BLANK] or queries.errors[i, NOISE] == math.inf:
            continue
        _sort(scratch, _keys_up_to(totals, float32(largest), scratch.keys))
        distances = found.distances[i]
        rows = found.indices[i]
        for at in range(k):
            key = scratch.sorted_keys[at]
            distances[at] = np.uint32(key >> uint64(32)).view(float32)
            rows[at] = references.numbers[np.uint32(key)]
        heads[i], widths[i] = head_length(distances, queries.errors[i], worst, conversion, exact_ranks)
        _to_distances(distances, conversion)


@kernel_helper
def distance_of(total: float, conversion: Conversion) -> float:
    """The distance that a total would stand for if nothing had been rounded."""
    norm = raised(total, conversion.root) * conversion.unit
    return min(conversion.factor * raised(norm, conversion.exponent), conversion.cap)


@kernel_helper
def _to_distances(totals: np.ndarray, conversion: Conversion) -> None:
    if conversion.root == 0.5 and conversion.exponent == 1:  # with its powers known, this loop runs in SIMD lanes
        for at in range(len(totals)):
            totals[at] = min(conversion.factor * (math.sqrt(totals[at]) * conversion.unit), conversion.cap)
    else:
        for at in range(len(totals)):
            totals[at] = distance_of(totals[at], conversion)


@kernel_helper
def head_length(
    totals: np.ndarray, query: np.ndarray, worst: np.ndarray, conversion: Conversion, exact_ranks: int
) -> tuple[int, float]:
    """How many of some rising totals must be scored, or `_LEFT` if too many must; and the next one's relative width.

    The next can hold no exact rank, and is close enough to its distance. So are all later ones, all the more.
    """
    _, exact_ceiling = interval(totals[exact_ranks - 1], query, worst, conversion)
    for at in range(exact_ranks, min(2 * exact_ranks + 64, len(totals))):
        lower, upper = interval(totals[at], query, worst, conversion)
        distance = distance_of(totals[at], conversion)
        width = 2 * max(upper - distance, distance - lower)
        if lower > exact_ceiling and width <= TOLERANCE * lower:
            return at, width / lower
    return _LEFT, TOLERANCE


@kernel_helper
def _keys_up_to(totals: np.ndarray, largest: float32, keys: np.ndarray) -> int:
    """Write the keys of the totals that are not above the largest, and return how many there are."""
    count = 0
    for base in range(0, len(totals), AT_ONCE):
        passed = not_above(load(totals, base, AT_ONCE), splat(largest, AT_ONCE))
        while passed:
            column = uint64(base + trailing_zeros(passed))
            passed &= passed - 1
            # From zero up, the bits of floats are in the order of their values.
            bits = max(float32(totals[column]).view(int32), int32(0))
            keys[uint64(count)] = uint64(bits) << uint64(32) | column
            count += 1
    return count


@kernel_helper
def _digit(key: uint64, digit: int) -> uint64:
    return key >> uint64(32 + digit * _DIGIT_BITS) & uint64((1 << _DIGIT_BITS) - 1)


@kernel_helper
def _sort(scratch: SortScratch, count: int) -> None:
    """A radix sort of the keys by their totals, into ``sorted_keys``."""
    places = scratch.places
    for digit in range(_DIGITS):
        for value in range(1 << _DIGIT_BITS):
            places[digit, value] = 0
    for at in range(count):
        for digit in range(_DIGITS):
            places[digit, _digit(scratch.keys[at], digit)] += 1
    for digit in range(_DIGITS):
        start = 0
        for value in range(1 << _DIGIT_BITS):
            size = places[digit, value]
            places[digit, value] = start
            start += size
        source = scratch.sorted_keys if digit % 2 else scratch.keys
        target = scratch.keys if digit % 2 else scratch.sorted_keys
        for at in range(count):
            key = source[at]
            place = places[digit, _digit(key, digit)]
            places[digit, _digit(key, digit)] = place + 1
            target[place] = key
