"""References in the CPU's memory: loading them, packing them, and sweeping them with a slab of queries."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from metricknn.data.rows import Rows
from metricknn.search.cpu import integers, pool, processor, ranking, schedule, tiles
from metricknn.search.cpu.curves import score_doubtful
from metricknn.search.cpu.loading import load
from metricknn.search.cpu.packing import pack
from metricknn.search.cpu.scoring import Scorer, UnitRows
from metricknn.search.cpu.sweep import sweep, sweep_symmetrically
from metricknn.search.cpu.table import Table
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.definitions import Norm
from metricknn.search.distances.metric import Metric
from metricknn.search.distances.preparing import unit_rows
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import Packed, RoundingPlan
from metricknn.search.shards.ladder import FIRST_SLAB, Attempt, LadderShard, exact_dtype, growing_slabs
from metricknn.search.shards.shard import Route, shifted
from metricknn.search.slabs import Neighbors, Request, Slab

_SLAB_BYTES = 3 << 27
_SYMMETRIC_BYTES = 1 << 30
_CACHED_VALUES = 1 << 20


class SweepShard(LadderShard):
    """Proposes in SIMD register tiles and decides in float64, on all threads."""

    _ranks_by_totals = True
    """Whether `ranking` is still tried. It is given up once it leaves too many queries undone."""

    @property
    def workers(self) -> Workers:
        return Workers(self.engine.threads)

    def search(self, queries: Rows | None, span: slice, request: Request) -> Iterator[Slab]:
        depth = self._for_curve(request).k
        is_symmetric = queries is None and self._symmetry_pays(depth)
        with self.log.timing("prepare"):
            route, first_slab = self._route(request, is_symmetric)
        if is_symmetric and route == self.sweep:
            yield Slab(0, self._with_curve(self._sweep_symmetrically, self.rows, request))
            return
        for slab in growing_slabs(span.stop - span.start, first_slab, self._slab_rows(depth)):
            with self.log.timing("prepare"):
                rows = self._queries(queries, shifted(slab, span.start))
            yield Slab(slab.start, self._with_curve(route, rows, request.of(slab)))

    def _route(self, request: Request, is_symmetric: bool) -> tuple[Route, int]:
        """The cheapest route for this search, and the size of its first slab of queries."""
        return self.sweep, FIRST_SLAB

    def sweep(self, rows: Rows, request: Request) -> Neighbors:
        """The route by which every query meets every reference."""
        return self.on_table(self._rank_or_sweep, rows, request)

    def on_table(self, work: Callable[[Table], Any], rows: Rows, request: Request) -> Any:
        """Do the work on these queries' table, in one format after another until it leaves few enough in doubt."""
        return self._descend(lambda attempt: work(self._table(rows, attempt)), request)

    def _table(self, rows: Rows, attempt: Attempt) -> Table:
        is_packed = rows is self.rows and not integers.offset(attempt.plan.format)
        packed = attempt.references if is_packed else pack(rows, attempt.plan, self.workers, is_query=True)
        return Table(self.distance, rows, packed, self.rows, attempt, self.workers)

    def _rank_or_sweep(self, table: Table) -> Neighbors:
        chunks = ranking.chunks_for(table)
        if not (chunks and self._ranks_by_totals):
            return sweep(table)
        found, left = ranking.search(table, chunks)
        if len(left):
            self._ranks_by_totals = 8 * len(left) < table.shape[0]
            rest = table.attempt._replace(request=table.request.of(left))
            found.put(left, sweep(self._table(table.queries[left], rest)))
        return found

    def _with_curve(self, route: Route, rows: Rows, request: Request) -> Neighbors:
        """Search a slab by the route. For a curve that gives estimates, of which those that matter are then scored."""
        asked = self._for_curve(request)
        found = route(rows, asked)
        if asked.curve is None:
            return found
        with self.log.timing("search"):
            short = score_doubtful(found, rows, asked.curve, Scorer(self.distance, self.rows, self.workers))
        self._note_short_lists(len(short), rows.shape[0])
        found = found.first(request.k)
        if len(short):
            found.put(short, self.sweep(rows[short], request.of(short)))
        return found

    def _queries(self, queries: Rows | None, span: slice) -> Rows:
        return self.rows[span] if queries is None else self.load(queries, span, "queries")

    def _sweep_symmetrically(self, rows: Rows, request: Request) -> Neighbors:
        """The neighbours of all of the shard's own rows, computing each pair once."""
        # A trial on a few rows finds the format, since the symmetric sweep scores nothing until its end.
        trial = np.linspace(0, self.count - 1, FIRST_SLAB // 2, dtype=int)
        self.sweep(rows[trial], request.of(trial))
        return self.on_table(sweep_symmetrically, rows, request)

    def _symmetry_pays(self, k: int) -> bool:
        """Whether to compute each pair of own rows once. That takes a pool for every row at the same time."""
        fits = self.count * self._bytes_per_query(k) <= min(self.slab_bytes, _SYMMETRIC_BYTES)
        return isinstance(self.distance, Norm) and self.features >= 64 and self.count >= 8 * FIRST_SLAB and fits

    def load(self, rows: Rows, span: slice, name: str) -> Rows:
        threads = self.engine.threads
        # A float64 copy of unit rows is quicker only while it fits the cache.
        is_large = (span.stop - span.start) * rows.shape[1] > _CACHED_VALUES and rows.shape[1] >= 32
        can_fuse = processor.AVX2 or processor.NEON
        if is_large and can_fuse and self.distance.prepare is unit_rows(2.0) and exact_dtype(rows) == np.float32:
            return UnitRows.of(load(Metric("euclidean").fit(rows), rows, span, name, threads), self.workers)
        return load(self.metric, rows, span, name, threads)

    def sample(self, stride: int) -> np.ndarray:
        return self.rows[::stride]

    def _roundings(self, format: Format) -> float:
        return tiles.roundings(format, self.features)

    def _pack_references(self, plan: RoundingPlan) -> Packed:
        return pack(self.rows, plan, self.workers, is_query=False)

    def _bytes_per_query(self, k: int) -> int:
        """The bytes of a query's candidates, its row of a wide tile, and its lists."""
        return pool.capacity(k) * pool.BYTES_PER_CANDIDATE + 4 * schedule.wide_tile_columns(k, self.count) + 32 * k

    def _slab_rows(self, k: int) -> int:
        size = self._bytes_per_query(k) + 16 * self.rows.shape[1]
        wanted = max(_SLAB_BYTES // size, 192 * self.workers.threads)
        rows = max(min(wanted, self.slab_bytes // size), 1)
        return rows if rows < schedule.BLOCK else rows - rows % schedule.BLOCK
