"""One slab of queries against all references, tile by tile on all threads."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from metricknn.data.rows import spans
from metricknn.search.cpu import pool as pools
from metricknn.search.cpu.integers import BYTE_OFFSET
from metricknn.search.cpu.packing import STRIPE, aligned_zeros
from metricknn.search.cpu.pool import Pool, Scratch, TileSide
from metricknn.search.cpu.scoring import rescore_kernel
from metricknn.search.cpu.tiles import ALIGNMENT, HEIGHTS, finish_products, tile_kernel, transpose
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.definitions import Distance
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import RoundingPlan
from metricknn.search.shards.shard import Neighbors, Packed, Request, TooManyInDoubt, undefined_distance

_TILE_TOTALS = 1 << 18  # about what the second-level cache holds
_TILE_STEPS = 1 << 29  # keeps a kernel call short enough for Ctrl-C; far fewer of a user's own steps
_TASK_STEPS = 1 << 25  # less work than this does not pay for a thread
_SCORED_VALUES = 1 << 22
_BLAS_LOCK = threading.Lock()  # the BLAS thread count belongs to the process

Tile = tuple[slice, slice]


def gathered(k: int, count: int) -> int:
    """How many of a query's totals to see before taking any in, or 0: a small k finds its ceiling soon enough."""
    return -(-min(count, 16 * k) // STRIPE) * STRIPE if k >= 512 else 0


class Sweep:
    """Fills each query's pool from tiles of totals, and then settles its neighbours."""

    def __init__(
        self,
        distance: Distance,
        plan: RoundingPlan,
        sides: tuple[tuple[np.ndarray, Packed], ...],
        request: Request,
        allowance: float,
        workers: Workers,
    ) -> None:
        """``sides`` holds the queries and then the references, each as prepared and as packed rows."""
        (self.query_rows, self.queries), (self.reference_rows, self.references) = sides
        self.plan, self.request, self.allowance, self.workers = plan, request, allowance, workers
        self.distance, self.tile, self.rescore = distance, tile_kernel(plan.format, distance), rescore_kernel(distance)
        self.pool = Pool.empty(len(self.query_rows), request.k)
        if request.ceilings is not None:
            self.pool.ceiling[:] = request.ceilings
        self.locks = [threading.Lock() for _ in range(0, len(self.query_rows), ALIGNMENT)]

    def across(self) -> Neighbors:
        """Every query meets every reference."""
        count, features = len(self.reference_rows), self.plan.features
        slow = self.plan.format is Format.STEPS
        reach = gathered(self.request.k, count)
        threads = self.workers.threads
        gathers = reach and len(self.query_rows) >= threads * ALIGNMENT
        blocks = spans(0, len(self.query_rows), ALIGNMENT if slow or gathers else 2 * STRIPE)
        height = blocks[0].stop
        steps = _TILE_STEPS // (64 if slow else 1) // (features * (height + 8))
        width = max(min(steps, _TILE_TOTALS // max(height, 4)) // STRIPE, 1) * STRIPE
        if gathers:
            tasks = [[(block, columns) for columns in spans(0, count, reach)] for block in blocks]
            return self._run(partial(self._gather, width), tasks)
        # Threads share the references where there are too few blocks of queries to keep all busy to the end.
        worthwhile = count * (features + 32) * (height + 8) // _TASK_STEPS + 1
        shares = min(-(-8 * threads // len(blocks)), worthwhile, max(worthwhile // (8 * threads), 1) * threads)
        share = -(-count // (shares * STRIPE)) * STRIPE
        tasks = [
            [(block, columns) for columns in spans(part.start, part.stop, width)]
            for part in spans(0, count, share)
            for block in blocks
        ]
        return self._run(partial(self._take_in, False), tasks)

    def among_themselves(self, advance: Callable[[float], None]) -> Neighbors:
        """The queries are the references, and the distance is symmetric: each tile serves its columns too."""
        blocks = spans(0, len(self.query_rows), 2 * STRIPE)
        # A task's tiles share their rows, which stay in cache; neighbouring tasks seldom wait for one block's pools.
        tasks = [
            [(blocks[at], columns) for columns in blocks[at + gap :][:8]]
            for gap in range(0, len(blocks), 8)
            for at in range(len(blocks) - gap)
        ]
        share = len(self.query_rows) / len(tasks)
        return self._run(partial(self._take_in, True), tasks, lambda: advance(share))

    def _run(
        self, take_in: Callable[[list[Tile]], None], tasks: list[list[Tile]], done: Callable[[], None] = lambda: None
    ) -> Neighbors:
        with _one_blas_thread() if self.plan.format is Format.BLAS else nullcontext():
            self.workers.run(take_in, tasks, done)
        count, (k, exact_ranks, *_) = len(self.query_rows), self.request
        found = Neighbors(np.empty((count, k)), np.empty((count, k), np.int32))

        def finish(rows: slice) -> None:
            pool, scratch = self.pool.part(rows), Scratch.empty(k)
            pools.thin(pool, k, scratch)
            self._settle(rows, 0, scratch)
            found.distances[rows], found.indices[rows] = pool.lower[:, :k], pool.rows[:, :k]

        self.workers.split(finish, count, exact_ranks * self.plan.features / 32 + 5 * k)
        return found

    def _take_in(self, mirror: bool, tiles: list[Tile]) -> None:
        scratch = Scratch.empty(self.request.k)
        most = max(_padded(rows, HEIGHTS) * _padded(columns, ALIGNMENT) for rows, columns in tiles)
        room, spare = (aligned_zeros((size,), np.dtype(np.float32)) for size in (most, most * mirror))
        for rows, columns in tiles:
            self.workers.check()
            totals = self._totals(rows, columns, room)
            self._offer(totals, rows, columns, scratch)
            if mirror and rows != columns:
                turned = spare[: totals.size].reshape(totals.shape[::-1])
                transpose(totals, turned)
                self._offer(turned, columns, rows, scratch)

    def _gather(self, width: int, tiles: list[Tile]) -> None:
        """Take in wide tiles, which are computed ``width`` columns at a time. No other task has their queries."""
        scratch, rows = Scratch.empty(self.request.k), tiles[0][0]
        room = aligned_zeros((_padded(rows, HEIGHTS) * width,), np.dtype(np.float32))
        totals = np.empty((rows.stop - rows.start, _padded(tiles[0][1], ALIGNMENT)), np.float32)
        for _, columns in tiles:
            for part in spans(columns.start, columns.stop, width):
                self.workers.check()
                computed, at = self._totals(rows, part, room), part.start - columns.start
                totals[:, at : at + computed.shape[1]] = computed
            queries, references = self._ends(rows, columns)
            worst = references.worst[: -(-len(references.groups) // STRIPE)].max(axis=0)
            ceilings, spare = self.pool.ceiling[rows], np.empty_like(totals[0])
            pools.cap(totals, ceilings, queries, references, worst, self.plan.conversion, self.request.k, spare)
            self._offer(totals, rows, columns, scratch)

    def _ends(self, rows: slice, columns: slice) -> tuple[TileSide, TileSide]:
        sides = (
            (self.queries, self.request.query_groups, rows),
            (self.references, self.request.reference_groups, columns),
        )
        queries, references = (
            TileSide(packed.errors[span], groups[span], packed.worst[span.start // STRIPE :], span.start)
            for packed, groups, span in sides
        )
        return queries, references

    def _totals(self, rows: slice, columns: slice, room: np.ndarray) -> np.ndarray:
        queries, references, width = self.queries, self.references, self.queries.values.shape[2]
        count, shape = rows.stop - rows.start, (_padded(rows, HEIGHTS), _padded(columns, ALIGNMENT))
        out = room[: shape[0] * shape[1]].reshape(shape)
        panels = references.values[columns.start // width :][: shape[1] // width]
        self.tile(queries.values[rows.start // width :], count, panels, out)
        if self.plan.format.is_product:
            offset = BYTE_OFFSET * (self.plan.format is Format.BYTES)
            finish_products(out[:count], queries.terms, references.terms, rows.start, columns.start, offset)
        return out[:count]

    def _offer(self, totals: np.ndarray, rows: slice, columns: slice, scratch: Scratch) -> None:
        request, pool, cursors = self.request, self.pool.part(rows), np.zeros(rows.stop - rows.start, int)
        queries, references = self._ends(rows, columns)
        with self.locks[rows.start // ALIGNMENT]:
            while pools.offer(totals, cursors, pool, queries, references, self.plan.conversion, request.k, scratch):
                self._settle(rows, pools.crowded(request.k), scratch)

    def _settle(self, rows: slice, least_size: int, scratch: Scratch) -> None:
        """Score what is in doubt and keep the k nearest, for those queries whose pools have at least that size."""
        pool, (k, exact_ranks, *_) = self.pool.part(rows), self.request
        quota = _SCORED_VALUES // self.plan.features + 1
        for likeliest in (True, False):
            pending = pools.mark(pool, least_size, k, exact_ranks, likeliest, scratch)
            self.allowance -= pending
            if self.allowance < 0:
                raise TooManyInDoubt
            while pending:
                self.workers.check()
                scored = self.rescore(self.query_rows[rows], self.reference_rows, pool, quota)
                if scored < 0:
                    raise undefined_distance(self.distance)
                pending -= scored
        pools.order(pool, least_size, k, scratch)


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    with _BLAS_LOCK, threadpool_limits(1, "blas"):
        yield


def _padded(span: slice, multiple: int) -> int:
    return span.stop - span.start + (span.start - span.stop) % multiple
