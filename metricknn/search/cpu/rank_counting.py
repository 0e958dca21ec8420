"""Exact ranks without a sort: each tile of totals is counted against a few *marks* for each query, and then dropped.

A mark is a reference's number with its distance, or a lower one. A reference is scored only if its interval holds the
distance of another's mark.
"""

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from metricknn.data.rows import Rows
from metricknn.search.compiling.jit import cpu_kernel, kernel_helper
from metricknn.search.cpu.device import cpu
from metricknn.search.cpu.schedule import Chunk, plain_chunks
from metricknn.search.cpu.scoring import Pending, Scorer
from metricknn.search.cpu.sweep_shard import SweepShard
from metricknn.search.cpu.table import Headers, Table, Tile, interval_at, largest_errors, list_within
from metricknn.search.index import Index
from metricknn.search.precision.bounds import BLANK, limit
from metricknn.search.rankings import NONE, Orders
from metricknn.search.reducers.heap import precedes
from metricknn.search.shards.ladder import FIRST_SLAB, growing_slabs
from metricknn.search.shards.shard import Log, ReferenceSet
from metricknn.search.slabs import Neighbors, Request

_SLAB_BYTES = 1 << 27
_BYTES_PER_MARK = 128


def counted_slabs(index: Index, queries: Rows, request: Request, memory: int) -> Iterator[tuple[slice, Orders]]:
    """The `Orders` of each slab of queries. The request's k is the most marks that a query will have."""
    count, features = index.shape
    references = ReferenceSet(index.references, index.fitted, index.engine, Log())
    shard = SweepShard(references, slice(0, count), cpu(index.engine), 0)
    most = min(memory, _SLAB_BYTES) // (_BYTES_PER_MARK * request.k + 16 * features) + 1
    # A mark may lie where references are dense, so the formats are those of a search for all of them.
    request = request._replace(k=count)
    for span in growing_slabs(queries.shape[0], FIRST_SLAB, most):
        yield span, _Counted(shard, shard.load(queries, span, "queries"), request.of(span))


@dataclass
class _Counted:
    """The `Orders` of some prepared queries."""

    shard: SweepShard
    rows: Rows
    request: Request

    def distances(self, references: np.ndarray) -> np.ndarray:
        scorer = Scorer(self.shard.distance, self.shard.rows, self.shard.workers)
        is_listed = references != NONE
        found = np.full(references.shape, np.inf)

        def score(span: slice) -> None:
            pending = Pending(is_listed[span].sum(axis=1), references[span], found[span], found[span])
            scorer.score(self.rows[span], pending)

        scorer.workers.split(score, len(found), references.shape[1] * self.rows.shape[1] / 16)
        if np.isinf(found[is_listed]).any():
            raise ValueError("a distance is beyond float64's range; scale the features down or normalise them")
        return found

    def count_before(self, marks: Neighbors) -> np.ndarray:
        order = marks.keys.argsort(axis=1)
        rising = Neighbors(*(np.take_along_axis(part, order, axis=1) for part in marks))
        counts = self.shard.on_table(partial(_count_between, rising), self.rows, self.request)
        np.put_along_axis(counts, order, counts.cumsum(axis=1), axis=1)
        return counts


def _count_between(marks: Neighbors, table: Table) -> np.ndarray:
    """For each of some rising marks, the references that lie between the mark before it and itself."""
    counts = np.zeros(marks.indices.shape, np.int64)
    lock = threading.Lock()

    def count_chunk(chunk: Chunk) -> None:
        queries = table.queries[chunk.rows]
        own_marks = marks.of(chunk.rows)
        own = np.zeros_like(counts[chunk.rows])
        doubted = Neighbors.none(len(own), chunk.width + 2)
        for tile in table.tiles(chunk):
            doubts = np.zeros(len(own), np.int64)
            _count_sure(tile, table.headers, own_marks, own, doubted.indices, doubts)
            table.score(queries, Pending(doubts.copy(), doubted.indices, doubted.distances, doubted.distances))
            _count_scored(doubted, doubts, own_marks, own)
        with lock:
            counts[chunk.rows] += own

    table.run(count_chunk, plain_chunks(table.plan, *table.shape, table.workers.threads))
    return counts


@kernel_helper
def _first_after(distances: np.ndarray, numbers: np.ndarray, distance: float, number: int) -> int:
    """The place of the first of some rising marks that comes after this distance and number."""
    low = 0
    high = len(distances)
    while low < high:
        middle = (low + high) // 2
        is_after = precedes(distance, number, distances[middle], numbers[middle])
        low = low if is_after else middle + 1
        high = middle if is_after else high
    return low


@cpu_kernel
def _count_sure(
    tile: Tile, headers: Headers, marks: Neighbors, counts: np.ndarray, doubted: np.ndarray, doubts: np.ndarray
) -> None:
    """Count each reference whose interval lies between two marks. List the others, and count them in ``doubts``."""
    worst = largest_errors(headers.worst, tile.start, tile.stop)
    for at in range(len(doubts)):
        totals = tile.totals[at]
        i = tile.first + at
        errors = headers.query_errors[i]
        numbers = marks.indices[at]
        length = _first_after(marks.distances[at], numbers, math.inf, NONE - 1)
        if not length:
            continue
        distances = marks.distances[at, :length]
        last = max(distances[-1], headers.conversion.floor)
        bar = math.inf if errors[BLANK] + worst[BLANK] else limit(last, errors, worst, headers.conversion)
        listed = doubted[at]  # those in doubt take the places of those that have been read
        for j in listed[: list_within(totals, 0, tile.stop - tile.start, bar, listed)]:
            column = tile.start + j
            if headers.groups[column] == headers.query_groups[i]:
                continue
            number = headers.numbers[column]
            lower, upper = interval_at(headers, i, column, totals[j])
            place = _first_after(distances, numbers, lower, number if lower == upper else NONE)
            if place < length and numbers[place] == number:  # no reference comes before its own mark
                place += 1
            if place == length:
                continue
            if lower < upper and distances[place] <= upper:
                listed[doubts[at]] = number
                doubts[at] += 1
            else:
                counts[at, place] += 1


@cpu_kernel
def _count_scored(scored: Neighbors, lengths: np.ndarray, marks: Neighbors, counts: np.ndarray) -> None:
    for i, length in enumerate(lengths):
        for j in range(length):
            place = _first_after(marks.distances[i], marks.indices[i], scored.distances[i, j], scored.indices[i, j])
            if place < counts.shape[1]:
                counts[i, place] += 1
