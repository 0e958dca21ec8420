"""Binary codes against binary codes, by population counts. The counts are exact, so nothing is scored again."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic
from numpy import float32, int64

from metricknn.search.compiling.jit import cpu_kernel, kernel_helper
from metricknn.search.cpu.lanes import convert, load, not_above, splat, store
from metricknn.search.cpu.llvm import call, lowering
from metricknn.search.reducers.heap import partial_sort, select
from metricknn.search.slabs import Neighbors

PANEL = 32
"""References whose words lie side by side."""
_CACHED_WORDS = 1 << 14  # of the references, which all queries of a chunk meet before the next ones are read
_MARGIN = 1 + 2.0**-20  # the float32 rounding of a limit


class Codes(NamedTuple):
    """The references: words shaped (panel, word, `PANEL`), and each row's count of ones, padded alike."""

    words: np.ndarray
    ones: np.ndarray
    groups: np.ndarray


class Queries(NamedTuple):
    """Words shaped (query, word). A feature that is not ``known`` differs from every reference's."""

    words: np.ndarray
    known: np.ndarray
    unknown: np.ndarray
    ones: np.ndarray
    groups: np.ndarray
    ceilings: np.ndarray


class Divisor(NamedTuple):
    """A distance is the count of differing bits over ``fixed + union * (the count of bits that either row has)``."""

    fixed: float
    union: float


class Lists(NamedTuple):
    """Each query's nearest so far, in no order, with places for more than k; and one panel's counts."""

    distances: np.ndarray
    rows: np.ndarray
    sizes: np.ndarray
    counts: np.ndarray

    @classmethod
    def empty(cls, queries: int, k: int) -> "Lists":
        shape = (queries, 2 * k)
        return cls(np.empty(shape), np.empty(shape, np.int32), np.zeros(queries, np.int64), np.empty(PANEL, np.int64))


@intrinsic
def _add_differing(typing: Any, total: Any, query: Any, known: Any, reference: Any) -> Any:
    def emit(builder: Any, total: Any, query: Any, known: Any, reference: Any) -> Any:
        differing = builder.and_(builder.xor(query, reference), known)
        return builder.add(total, call(builder, f"llvm.ctpop.v{PANEL}i64", total.type, differing))

    return total(total, query, known, reference), lowering(emit)


@cpu_kernel
def search(queries: Queries, references: Codes, divisor: Divisor, lists: Lists, found: Neighbors) -> None:
    """Write each query's neighbours to the front of its row. The ceilings are lowered on the way."""
    panels, words, _ = references.words.shape
    k = found.indices.shape[1]
    at_once = _CACHED_WORDS // (words * PANEL) + 1
    for first in range(0, panels, at_once):
        for i in range(len(queries.words)):
            _scan(queries, i, references, first, min(first + at_once, panels), divisor, lists)
    for i in range(len(queries.words)):
        kept = min(lists.sizes[i], k)
        partial_sort(lists.distances[i], lists.rows[i], 0, lists.sizes[i], kept)
        for rank in range(kept):
            found.distances[i, rank] = lists.distances[i, rank]
            found.indices[i, rank] = lists.rows[i, rank]


@kernel_helper
def _scan(queries: Queries, i: int, references: Codes, first: int, last: int, divisor: Divisor, lists: Lists) -> None:
    query = queries.words[i]
    known = queries.known[i]
    unknown = queries.unknown[i]
    offset, slope = _limit(queries.ceilings[i], queries.ones[i], divisor)
    for panel in range(first, last):
        counts = splat(int64(unknown), PANEL)
        for w in range(len(query)):
            words = load(references.words, (panel * len(query) + w) * PANEL, PANEL)
            counts = _add_differing(counts, splat(query[w], PANEL), splat(known[w], PANEL), words)
        limits = splat(offset, PANEL) + splat(slope, PANEL) * load(references.ones, panel * PANEL, PANEL)
        passed = not_above(convert(counts, float32), limits)
        if passed:
            store(lists.counts, 0, counts)
            _admit(passed, panel, queries, i, references, divisor, lists)
            offset, slope = _limit(queries.ceilings[i], queries.ones[i], divisor)


@kernel_helper
def _limit(ceiling: float, ones: float, divisor: Divisor) -> tuple[float32, float32]:
    """A reference under the ceiling differs in at most ``offset + slope * (its count of ones)`` bits."""
    half = divisor.union / 2
    if ceiling == math.inf or ceiling * half >= 1:
        return float32(math.inf), float32(0)
    scale = _MARGIN * ceiling / (1 - ceiling * half)
    return float32(scale * (divisor.fixed + half * ones)), float32(scale * half)


@kernel_helper
def _admit(
    passed: int, panel: int, queries: Queries, i: int, references: Codes, divisor: Divisor, lists: Lists
) -> None:
    distances = lists.distances[i]
    rows = lists.rows[i]
    while passed:
        lane = trailing_zeros(passed)
        passed &= passed - 1
        j = panel * PANEL + lane
        if j >= len(references.groups) or references.groups[j] == queries.groups[i]:
            continue
        differing = lists.counts[lane]
        in_either = (queries.ones[i] + references.ones[j] + differing) / 2
        distance = differing / (divisor.fixed + divisor.union * in_either) if differing else 0.0
        # A reference at the ceiling would lose the tie to the earlier ones that set it.
        if distance < queries.ceilings[i]:
            distances[lists.sizes[i]] = distance
            rows[lists.sizes[i]] = j
            lists.sizes[i] += 1
            if lists.sizes[i] == len(rows):
                lists.sizes[i] //= 2
                select(distances, rows, 0, len(rows), lists.sizes[i])
                queries.ceilings[i] = distances[0]
