"""Exact ranks without a sort: each tile of totals is counted against a few *marks* for each query, and then dropped.

A mark is a reference's number with its distance, or a lower one. A reference is scored only if its interval holds the
distance of another's mark.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32

from metricknn.data.rows import Rows, frozen
from metricknn.search.compiling.jit import cpu_kernel, kernel_helper
from metricknn.search.cpu import schedule
from metricknn.search.cpu.admission import AT_ONCE, TileColumns, TileRows, largest_errors
from metricknn.search.cpu.candidates import Scorer, columns_of
from metricknn.search.cpu.device import cpu
from metricknn.search.cpu.lanes import load, not_above, splat
from metricknn.search.cpu.scoring import Pending
from metricknn.search.cpu.sweep_shard import SweepShard
from metricknn.search.cpu.totals import Totals, empty_tile
from metricknn.search.cpu.workers import one_blas_thread
from metricknn.search.index import Index
from metricknn.search.precision.bounds import BLANK, Conversion, interval, limit
from metricknn.search.precision.formats import Format
from metricknn.search.rankings import NONE, Orders, sort_keys
from metricknn.search.shards.ladder import FIRST_SLAB, Attempt, TooManyInDoubt, growing_slabs
from metricknn.search.shards.shard import Log, ReferenceSet
from metricknn.search.slabs import Neighbors, Request

_SLAB_BYTES = 1 << 27
_BYTES_PER_MARK = 128
_IN_DOUBT = -1


def counted_slabs(index: Index, queries: Rows, request: Request, memory: int) -> Iterator[tuple[slice, Orders]]:
    """The `Orders` of each slab of queries. The request's k is the most marks that a query will have."""
    references = ReferenceSet(index.references, index.fitted, index.engine, Log())
    shard = _CountingShard(references, slice(0, index.shape[0]), cpu(index.engine), 0)
    most = min(memory, _SLAB_BYTES) // (_BYTES_PER_MARK * request.k + 16 * index.shape[1]) + 1
    for span in growing_slabs(queries.shape[0], FIRST_SLAB, most):
        yield span, _Counted(shard, shard.load(queries, span, "queries"), request.of(span))


class _CountingShard(SweepShard):
    def formats(self, k: int) -> list[Format]:
        """A mark may lie where references are dense, so bytes would leave too many in doubt."""
        return super().formats(self.count)

    def count_between(self, rows: Rows, marks: Neighbors, request: Request) -> np.ndarray:
        """For each of some rising marks, the references that lie between the mark before it and itself."""
        return self._descend(partial(self._count, rows, marks), request)

    def _count(self, rows: Rows, marks: Neighbors, attempt: Attempt) -> np.ndarray:
        distance, plan, queries, references, request, allowance, workers = self._job(rows, attempt)
        table = Totals(plan.format, distance, queries.packed, references.packed)
        source, columns = columns_of(references, request.reference_groups)
        scorer = Scorer(distance, source, workers)
        counts = np.zeros(marks.indices.shape, np.int64)
        lock = threading.Lock()

        def count_chunk(chunk: schedule.TileChunk) -> None:
            nonlocal allowance
            block = chunk.rows
            asking = TileRows(queries.packed.errors[block], request.query_groups[block])
            exact = frozen(rows[block])
            own = np.zeros_like(counts[block])
            shape = len(own), chunk.columns[0].stop - chunk.columns[0].start
            tile = empty_tile(*shape)
            doubted = Neighbors.none(*shape)
            for part in chunk.columns:
                totals = table.compute(block, part, tile)
                doubts = np.zeros(len(own), np.int64)
                _count_sure(totals, asking, columns.part(part), plan.conversion, marks.of(block), own, doubted, doubts)
                allowance -= doubts.sum()
                if allowance < 0:
                    raise TooManyInDoubt
                scorer.score(exact, Pending(doubts.copy(), doubted.indices, doubted.distances, doubted.distances))
                _count_scored(doubted, doubts, marks.of(block), own)
            with lock:
                counts[block] += own

        with one_blas_thread() if plan.format is Format.BLAS else nullcontext():
            workers.run(count_chunk, schedule.plain_chunks(plan, len(counts), self.count, workers.threads))
        return counts


class _Counted:
    """The `Orders` of some prepared queries."""

    def __init__(self, shard: _CountingShard, rows: Rows, request: Request) -> None:
        self._shard = shard
        self._rows = rows
        self._request = request

    def distances(self, references: np.ndarray) -> np.ndarray:
        workers = self._shard.workers
        scorer = Scorer(self._shard.distance, self._shard.rows, workers)
        lengths = np.sum(references != NONE, axis=1)
        found = np.full(references.shape, np.inf)

        def score(span: slice) -> None:
            pending = Pending(lengths[span].copy(), references[span], found[span], found[span])
            scorer.score(frozen(self._rows[span]), pending)

        workers.split(score, len(found), references.shape[1] * self._rows.shape[1] / 16)
        if (np.isfinite(found).sum(axis=1) < lengths).any():
            raise ValueError("a distance is beyond float64's range; scale the features down or normalise them")
        return found

    def count_before(self, marks: Neighbors) -> np.ndarray:
        order = sort_keys(marks).argsort(axis=1)
        rising = Neighbors(*(np.take_along_axis(part, order, axis=1) for part in marks))
        counts = self._shard.count_between(self._rows, rising, self._request)
        np.put_along_axis(counts, order, counts.cumsum(axis=1), axis=1)
        return counts


@kernel_helper
def _first_after(distances: np.ndarray, numbers: np.ndarray, distance: float, number: int) -> int:
    """The place of the first of some rising marks that comes after this distance and number."""
    low = 0
    high = len(distances)
    while low < high:
        middle = (low + high) // 2
        is_after = distances[middle] > distance or (distances[middle] == distance and numbers[middle] > number)
        low = low if is_after else middle + 1
        high = middle if is_after else high
    return low


@kernel_helper
def _sure_place(distances: np.ndarray, numbers: np.ndarray, lower: float, upper: float, number: int) -> int:
    """`_first_after` for a reference whose distance has these bounds, or `_IN_DOUBT`."""
    if lower == upper:
        return _first_after(distances, numbers, lower, number)
    at = _first_after(distances, numbers, lower, NONE)
    if at < len(numbers) and numbers[at] == number:  # no reference comes before its own mark
        at += 1
    return _IN_DOUBT if at < len(numbers) and distances[at] <= upper else at


@cpu_kernel
def _count_sure(
    totals: np.ndarray,
    queries: TileRows,
    references: TileColumns,
    conversion: Conversion,
    marks: Neighbors,
    counts: np.ndarray,
    doubted: Neighbors,
    doubts: np.ndarray,
) -> None:
    """Count each reference whose interval lies between two marks. List the others, and count them in ``doubts``."""
    worst = largest_errors(references.worst)
    for i in range(len(totals)):
        errors = queries.errors[i]
        length = _first_after(marks.distances[i], marks.indices[i], math.inf, NONE - 1)
        if not length:
            continue
        distances = marks.distances[i, :length]
        numbers = marks.indices[i, :length]
        last = max(distances[-1], conversion.floor)
        bar = math.inf if errors[BLANK] + worst[BLANK] else limit(last, errors, worst, conversion)
        for base in range(0, len(references.numbers), AT_ONCE):
            passed = not_above(load(totals[i], base, AT_ONCE), splat(float32(bar), AT_ONCE))
            while passed:
                j = base + trailing_zeros(passed)
                passed &= passed - 1
                if j >= len(references.numbers) or references.groups[j] == queries.groups[i]:
                    continue
                lower, upper = interval(totals[i, j], errors, references.errors[j], conversion)
                at = _sure_place(distances, numbers, lower, upper, references.numbers[j])
                if at == _IN_DOUBT:
                    doubted.indices[i, doubts[i]] = references.numbers[j]
                    doubts[i] += 1
                elif at < length:
                    counts[i, at] += 1


@cpu_kernel
def _count_scored(scored: Neighbors, lengths: np.ndarray, marks: Neighbors, counts: np.ndarray) -> None:
    for i in range(len(lengths)):
        for j in range(lengths[i]):
            at = _first_after(marks.distances[i], marks.indices[i], scored.distances[i, j], scored.indices[i, j])
            if at < counts.shape[1]:
                counts[i, at] += 1
