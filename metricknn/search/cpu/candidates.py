"""The candidates of a slab of queries, from their admission to their float64 scores and their final order."""

import math
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from metricknn.data.rows import Rows, Selected, frozen
from metricknn.search.compiling.jit import Function
from metricknn.search.cpu import ceilings, pool as pools
from metricknn.search.cpu.admission import AT_ONCE, Listed, TileColumns, TileRows, admit, admit_listed
from metricknn.search.cpu.ordering import Scratch
from metricknn.search.cpu.panels import STRIPE
from metricknn.search.cpu.scoring import Pending, rescore_kernel, stored_rows
from metricknn.search.cpu.unit_rows import UnitRows, divided_rows
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.definitions import Distance, undefined_distance
from metricknn.search.precision.bounds import BLANK
from metricknn.search.precision.plan import Packed, RoundingPlan
from metricknn.search.shards.ladder import TooManyInDoubt
from metricknn.search.slabs import Neighbors, Request

_SCORED_VALUES = 1 << 22  # in one kernel call, which keeps it short enough for Ctrl-C
_MINIMA_COLUMNS = 1 << 11  # after so many, pruning keeps ceilings as low for less


class SweepSide(NamedTuple):
    """The queries or the references, as prepared and as packed."""

    rows: Rows
    packed: Packed


class SweepJob(NamedTuple):
    """One slab of queries against the references, in one format. At most ``allowance`` pairs may be scored."""

    distance: Distance
    plan: RoundingPlan
    queries: SweepSide
    references: SweepSide
    request: Request
    allowance: float
    workers: Workers


class _Block(NamedTuple):
    """The queries that share a row of tiles. One thread at a time admits for them."""

    pool: pools.Pool
    queries: TileRows
    minima: np.ndarray
    lock: threading.Lock


def largest_own_group(request: Request) -> int:
    """No query leaves out more references than this."""
    return int(np.bincount(request.reference_groups).max()) if request.has_groups else 0


def columns_of(references: SweepSide, groups: np.ndarray) -> tuple[Rows, TileColumns]:
    """The rows that candidates' numbers refer to, and the columns. A selection's rows keep their own numbers."""
    rows, packed = references
    if isinstance(rows, Selected):
        numbers = rows.indices
        lowest_numbers = np.minimum.reduceat(numbers, np.arange(0, len(numbers), STRIPE))
        return rows.source, TileColumns(packed.errors, groups[numbers], packed.worst, numbers, lowest_numbers)
    numbers = np.arange(len(packed.errors), dtype=np.int32)
    return rows, TileColumns(packed.errors, groups, packed.worst, numbers, numbers[::STRIPE].copy())


def scored_parts(references: Rows) -> tuple[tuple, Callable[[Function], Function]]:
    """The arrays that hold the references, and what makes a score of two rows read one of them from there."""
    if isinstance(references, UnitRows):
        return (references.source, references.divisors), divided_rows
    return (references,), stored_rows


class Scorer:
    """Gives pending pairs their float64 scores."""

    def __init__(self, distance: Distance, references: Rows, workers: Workers) -> None:
        self._distance = distance
        self._workers = workers
        self._width = references.shape[1]
        self._parts, by_number = scored_parts(references)
        self._kernel = rescore_kernel(distance, by_number)

    def score(self, queries: np.ndarray, pending: Pending) -> None:
        scratch = np.empty(self._width)
        scored = quota = _SCORED_VALUES // self._width + 1
        while scored == quota:
            self._workers.check()
            scored = self._kernel(queries, self._parts, pending, quota, scratch)
        if scored < 0:
            raise undefined_distance(self._distance)


class Candidates:
    """Every query's pool. Any thread may admit a tile."""

    def __init__(self, job: SweepJob) -> None:
        distance, self._plan, self._queries, references, request, self._allowance, self._workers = job
        self._request = request
        rows, self._columns = columns_of(references, request.reference_groups)
        self._scorer = Scorer(distance, rows, self._workers)
        self._pool = pools.Pool.empty(len(request.query_groups), request.k)
        self._pool.ceiling[:] = request.ceilings
        self._blocks: dict[int, _Block] = {}
        self._worst = self._columns.worst.max(axis=0)
        # A query's own group may hold the least totals.
        self._minima_rank = request.k + largest_own_group(request)
        self._uses_minima = self._minima_rank <= ceilings.MOST_MINIMA and not self._worst[BLANK]

    def scratch(self) -> Scratch:
        """The scratch that one thread needs."""
        return Scratch.empty(pools.capacity(self._request.k))

    def lower_ceilings(self, totals: np.ndarray, rows: slice, columns: slice) -> None:
        """Lower the queries' ceilings to what a wide tile proves."""
        references = self._columns.part(columns)
        scratch = np.empty_like(totals[0])
        pool = self._pool.part(rows)
        conversion = self._plan.conversion
        worst = references.worst.max(axis=0)
        if not worst[BLANK]:  # such a reference's total says nothing of its distance
            ceilings.by_bisection(
                totals, pool, self._tile_rows(rows), references, worst, conversion, self._request.k, scratch
            )

    def admit(self, totals: np.ndarray, rows: slice, columns: slice, scratch: Scratch) -> None:
        """Add the candidates of a tile, scoring some early where a pool is crowded."""
        k = self._request.k
        conversion = self._plan.conversion
        pool, queries, minima, lock = self._block(rows)
        references = self._columns.part(columns)
        cursors = np.zeros(len(totals), np.int64)
        with lock:
            if self._uses_minima and columns.start < _MINIMA_COLUMNS:
                count = len(references.numbers)
                ceilings.by_minima(
                    totals, count, minima, pool, queries.errors, self._worst, conversion, self._minima_rank
                )
            while admit(totals, cursors, pool, queries, references, conversion, k, scratch):
                self._decide(rows, pools.crowded_size(k), scratch)

    def admit_listed(self, listed: Listed, rows: slice, scratch: Scratch) -> None:
        """Add the candidates among scattered pairs of those queries, scoring some early where a pool is crowded."""
        k = self._request.k
        pool, queries, _, lock = self._block(rows)
        at = 0
        with lock:
            while (at := admit_listed(listed, at, pool, queries, self._columns, self._plan.conversion, k, scratch)) > 0:
                self._decide(rows, pools.crowded_size(k), scratch)

    @property
    def ceilings(self) -> np.ndarray:
        """No neighbour of a query is farther than its own."""
        return self._pool.ceiling

    def neighbors(self) -> Neighbors:
        """The answer, once all tiles are admitted."""
        count = self._queries.rows.shape[0]
        k = self._request.k
        found = Neighbors(np.empty((count, k)), np.empty((count, k), np.int32))

        def finish(rows: slice) -> None:
            pool = self._pool.part(rows)
            scratch = self.scratch()
            pools.prune(pool, k, scratch)
            self._decide(rows, 0, scratch)
            found.put(rows, Neighbors(pool.lower[:, :k], pool.rows[:, :k]))

        nanoseconds_per_query = self._request.exact_ranks * self._plan.features / 8 + 2 * k
        self._workers.split(finish, count, nanoseconds_per_query)
        return found

    def _block(self, rows: slice) -> _Block:
        """Tiles that begin on the same query end on the same one."""
        if rows.start not in self._blocks:
            minima = np.full((rows.stop - rows.start, AT_ONCE + 1), math.inf, np.float32)
            block = _Block(self._pool.part(rows), self._tile_rows(rows), minima, threading.Lock())
            self._blocks.setdefault(rows.start, block)  # another thread may have been quicker
        return self._blocks[rows.start]

    def _tile_rows(self, rows: slice) -> TileRows:
        return TileRows(self._queries.packed.errors[rows], self._request.query_groups[rows])

    def _decide(self, rows: slice, least_size: int, scratch: Scratch) -> None:
        """Score what is in doubt and keep the k nearest, for those queries whose pools have at least that size."""
        pool = self._pool.part(rows)
        k = self._request.k
        queries = frozen(self._queries.rows[rows])
        for likeliest in (True, False):
            pending = pools.mark(pool, least_size, k, self._request.exact_ranks, likeliest, scratch)
            self._allowance -= pending
            if self._allowance < 0:
                raise TooManyInDoubt
            if pending:
                self._scorer.score(queries, Pending(pool.pending, pool.rows, pool.lower, pool.upper))
        pools.order(pool, least_size, k, scratch)
