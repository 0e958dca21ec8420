"""The candidates of a slab of queries, from their admission to their float64 scores and their final order."""

from threading import Lock

import numpy as np

from metricknn.search.cpu import pool as pools
from metricknn.search.cpu.scoring import Pending
from metricknn.search.cpu.table import Table, Tile
from metricknn.search.slabs import Neighbors


class Candidates:
    """The pool of each of a table's queries. Any thread may admit, but one at a time for each block of queries."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.pool = pools.Pool.empty(table.request.k, table.request.ceilings)
        self._locks: dict[int, Lock] = {}

    def admit(self, tile: Tile) -> None:
        """Add the candidates of a tile, scoring some early where a pool is crowded."""
        headers = self._table.headers
        cursors = np.full(len(tile.totals), tile.start)
        with self._locks.setdefault(tile.first, Lock()):
            if tile.start == 0:
                pools.seed(tile, self.pool, headers)
            while pools.admit(tile, cursors, self.pool, headers):
                self._decide(slice(tile.first, tile.first + len(cursors)), pools.crowded_size(self.pool.k))

    def admit_listed(self, listed: np.ndarray, rows: slice) -> None:
        """Add the candidates among `LISTED` pairs of a block of queries, scoring some early where a pool is crowded."""
        with self._locks.setdefault(rows.start, Lock()):
            while done := pools.admit_listed(listed, self.pool, self._table.headers):
                self._decide(rows, pools.crowded_size(self.pool.k))
                listed = listed[done:]

    def neighbors(self) -> Neighbors:
        """The answer, once all tiles are admitted."""
        table = self._table
        count = table.shape[0]
        k = self.pool.k
        found = Neighbors(np.empty((count, k)), np.empty((count, k), np.int32))

        def finish(rows: slice) -> None:
            pool = self.pool.part(rows)
            pools.prune(pool)
            self._decide(rows, 0)
            found.put(rows, Neighbors(pool.lower[:, :k], pool.rows[:, :k]))

        nanoseconds_per_query = table.request.exact_ranks * table.plan.features / 8 + 2 * k
        table.workers.split(finish, count, nanoseconds_per_query)
        return found

    def _decide(self, rows: slice, least_size: int) -> None:
        """Score what is in doubt and keep the k nearest, for those queries whose pools have at least that size."""
        table = self._table
        pool = self.pool.part(rows)
        queries = table.queries[rows]
        pending = Pending(np.zeros_like(pool.size), pool.rows, pool.lower, pool.upper)
        for likeliest in (True, False):
            pools.mark(pool, least_size, table.request.exact_ranks, likeliest, pending.counts)
            table.score(queries, pending)
        size = pools.capacity(pool.k)
        pools.order(pool, least_size, (np.empty(size), *np.empty((2, size), np.int32)))
