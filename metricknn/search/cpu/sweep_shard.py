"""References in the CPU's memory: loading them, packing them, and sweeping them with a slab of queries."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from metricknn.data.rows import Rows
from metricknn.search.cpu import pool, processor, ranking, schedule, tiles
from metricknn.search.cpu.candidates import Scorer, SweepJob, SweepSide
from metricknn.search.cpu.curves import score_doubtful
from metricknn.search.cpu.loading import load
from metricknn.search.cpu.packing import pack
from metricknn.search.cpu.sweep import Sweep
from metricknn.search.cpu.unit_rows import NARROWEST, UnitRows
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.definitions import Norm
from metricknn.search.distances.metric import Metric
from metricknn.search.distances.preparing import unit_rows
from metricknn.search.precision.bounds import TOLERANCE
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import Packed, RoundingPlan
from metricknn.search.shards.ladder import FIRST_SLAB, Attempt, LadderShard, exact_dtype, growing_slabs
from metricknn.search.shards.shard import Route, shifted
from metricknn.search.slabs import Advance, Neighbors, Request, Slab, first_neighbors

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

    def search(self, queries: Rows | None, span: slice, request: Request, advance: Advance) -> Iterator[Slab]:
        return self._search_by(self.sweep, FIRST_SLAB, queries, span, request, advance)

    def sweep(self, rows: Rows, request: Request) -> Neighbors:
        """The route by which every query meets every reference."""
        return self._descend(partial(self._attempt, rows), request)

    def _search_by(
        self, route: Route, first_slab: int, queries: Rows | None, span: slice, request: Request, advance: Advance
    ) -> Iterator[Slab]:
        slabs = growing_slabs(len(request.query_groups), first_slab, self._slab_rows(self._for_curve(request).k))
        return self._by_slabs(
            lambda slab: self._queries(queries, shifted(slab, span.start)),
            partial(self._with_curve, route),
            slabs,
            request,
            advance,
        )

    def _with_curve(self, route: Route, rows: Rows, request: Request) -> Neighbors:
        """Search a slab by the route. For a curve that gives estimates, of which those that matter are then scored."""
        asked = self._for_curve(request)
        if asked.curve is None:
            return route(rows, asked)
        widths = np.full(rows.shape[0], TOLERANCE)
        found = route(rows, asked._replace(widths=widths))
        workers = self.workers
        with self.log.timing("search"):
            short = score_doubtful(found, widths, rows, asked.curve, Scorer(self.distance, self.rows, workers), workers)
        self._note_short_lists(len(short), rows.shape[0])
        found = first_neighbors(found, request.k)
        if len(short):
            found.put(short, self.sweep(rows[short], request.of(short)))
        return found

    def _queries(self, queries: Rows | None, span: slice) -> Rows:
        return self.rows[span] if queries is None else self.load(queries, span, "queries")

    def _sweep_symmetrically(self, advance: Advance, rows: Rows, request: Request) -> Neighbors:
        """The neighbours of all of the shard's own rows, computing each pair once."""
        # A trial on a few rows finds the format, since the symmetric sweep scores nothing until its end.
        trial = np.linspace(0, self.count - 1, FIRST_SLAB // 2).astype(int)
        self.sweep(rows[trial], request.of(trial))
        return self._descend(lambda attempt: Sweep(self._job(None, attempt)).search_symmetrically(advance), request)

    def _symmetry_pays(self, k: int) -> bool:
        """Whether to compute each pair of own rows once. That takes a pool for every row at the same time."""
        fits = self.count * self._bytes_per_query(k, 0) <= min(self.slab_bytes, _SYMMETRIC_BYTES)
        return isinstance(self.distance, Norm) and self.features >= 64 and self.count >= 8 * FIRST_SLAB and fits

    def load(self, rows: Rows, span: slice, name: str) -> Rows:
        threads = self.engine.threads
        if self._divides_late(rows, span):
            return UnitRows.of(load(Metric("euclidean").fit(rows), rows, span, name, threads), threads)
        return load(self.metric, rows, span, name, threads)

    def _divides_late(self, rows: Rows, span: slice) -> bool:
        """Whether to keep `UnitRows`. A float64 copy is quicker only while it fits the cache."""
        is_large = (span.stop - span.start) * rows.shape[1] > _CACHED_VALUES and rows.shape[1] >= NARROWEST
        can_fuse = processor.AVX2 or processor.NEON
        return is_large and can_fuse and self.distance.prepare is unit_rows(2.0) and exact_dtype(rows) == np.float32

    def sample(self, stride: int) -> np.ndarray:
        return self.rows[::stride]

    def _roundings(self, format: Format) -> float:
        return tiles.roundings(format, self.features)

    def _pack_references(self, plan: RoundingPlan) -> Packed:
        return pack(self.rows, plan, plan.references, self.workers)

    def _bytes_per_query(self, k: int, width: int) -> int:
        candidates = pool.capacity(k) * pool.BYTES_PER_CANDIDATE
        wide_tile = 4 * schedule.wide_tile_columns(k, self.count)
        return candidates + wide_tile + 32 * k + 16 * width

    def _slab_rows(self, k: int) -> int:
        size = self._bytes_per_query(k, self.rows.shape[1])
        wanted = max(_SLAB_BYTES // size, 192 * self.workers.threads)
        rows = max(min(wanted, self.slab_bytes // size), 1)
        if rows < schedule.BLOCK:
            return rows
        return rows - rows % schedule.BLOCK

    def _job(self, rows: Rows | None, attempt: Attempt) -> SweepJob:
        """The attempt for these queries, or for the references among themselves."""
        plan, packed, request, allowance = attempt
        references = SweepSide(self.rows, packed)
        workers = self.workers
        queries = references if rows is None else SweepSide(rows, pack(rows, plan, plan.queries, workers))
        return SweepJob(self.distance, plan, queries, references, request, allowance, workers)

    def _attempt(self, rows: Rows, attempt: Attempt) -> Neighbors:
        job = self._job(rows, attempt)
        if not (self._ranks_by_totals and ranking.suits(job)):
            return Sweep(job).search()
        found, left, widths = ranking.search(job)
        if len(left):
            self._ranks_by_totals = 8 * len(left) < rows.shape[0]
            rest = attempt._replace(request=attempt.request.of(left))
            found.put(left, Sweep(self._job(rows[left], rest)).search())
        if attempt.request.widths is not None:
            attempt.request.widths[:] = widths
        return found
