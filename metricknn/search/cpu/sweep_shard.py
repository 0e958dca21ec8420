"""References in the CPU's memory: loading them, packing them, and sweeping them with a slab of queries."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from metricknn.data.limits import cores
from metricknn.data.rows import Rows, frozen, read, read_ahead
from metricknn.search.cpu import integers, pool, processor, ranking, schedule, tiles
from metricknn.search.cpu.candidates import SweepSide
from metricknn.search.cpu.linear import LinearMap
from metricknn.search.cpu.packing import pack
from metricknn.search.cpu.scoring import preparer
from metricknn.search.cpu.sweep import Sweep
from metricknn.search.cpu.unit_rows import NARROWEST, UnitRows
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.definitions import Norm
from metricknn.search.distances.preparing import unit_rows
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import RoundingPlan, SideRounding
from metricknn.search.shards.shard import FIRST_SLAB, Neighbors, Packed, Request, Shard, exact_dtype

_SLAB_BYTES = 3 << 27
_SYMMETRIC_BYTES = 1 << 30
_CACHED_VALUES = 1 << 20


class SweepShard(Shard):
    """Proposes in SIMD register tiles and decides in float64, on all threads."""

    _ranks_by_totals = True
    """Until `ranking` leaves too many queries undone."""

    @staticmethod
    def device(threads: int | None) -> str:
        threads = threads or cores()
        unit = "thread" if threads == 1 else "threads"
        return f"CPU ({processor.INSTRUCTIONS}, {threads} {unit})"

    @staticmethod
    def to_host(array: np.ndarray) -> np.ndarray:
        return array

    @staticmethod
    def column(array: np.ndarray, at: int) -> np.ndarray:
        return array[:, at]

    def search(
        self, queries: Rows | None, span: slice, request: Request, advance: Callable[[float], None]
    ) -> Iterator[tuple[int, Neighbors]]:
        return self._slabs(self._sweep, FIRST_SLAB, queries, span, request, advance)

    def _sweep(self, rows: Rows, request: Request) -> Neighbors:
        """The route by which every query meets every reference."""
        return self._descend(self._attempt, rows, request)

    def _sweep_symmetrically(self, request: Request, advance: Callable[[float], None]) -> Neighbors:
        """The neighbours of all of the shard's own rows, computing each pair once."""
        # A trial on a few rows finds the format, since the symmetric sweep scores nothing until its end.
        trial = np.linspace(0, self.count - 1, FIRST_SLAB // 2).astype(int)
        self._sweep(self.rows[trial], request.of(trial))
        return self._descend(partial(self._attempt_symmetrically, advance), self.rows, request)

    def _symmetry_pays(self, k: int) -> bool:
        """Whether to compute each pair of own rows once. That takes a pool for every row at the same time."""
        fits = self.count * self._bytes_per_query(k, 0) <= min(self.room, _SYMMETRIC_BYTES)
        return isinstance(self.distance, Norm) and self.features >= 64 and self.count >= 8 * FIRST_SLAB and fits

    def _load(self, rows: Rows, span: slice, name: str) -> Rows:
        source = self.metric.on_host(rows)
        is_divided_late = self._divides_late(source, span)
        is_copied_as_given = self._is_used_as_given or is_divided_late
        if is_copied_as_given and _is_ready(source) and not self.metric.domains:
            loaded = frozen(source[span])
        else:
            loaded = frozen(self._copy(rows, span, name, is_copied_as_given))
        return UnitRows.of(loaded, self.engine.threads) if is_divided_late else loaded

    def _divides_late(self, rows: Rows, span: slice) -> bool:
        """Whether to keep `UnitRows`. A float64 copy is quicker only while it fits the cache."""
        is_large = (span.stop - span.start) * rows.shape[1] > _CACHED_VALUES and rows.shape[1] >= NARROWEST
        can_fuse = processor.AVX2 or processor.NEON
        return self.distance.prepare is unit_rows(2.0) and is_large and can_fuse and exact_dtype(rows) == np.float32

    @property
    def _is_used_as_given(self) -> bool:
        return self.distance.prepare is None and self.metric.factor is None

    def _copy(self, rows: Rows, span: slice, name: str, as_given: bool) -> np.ndarray:
        """Checked rows, prepared for the deciding score unless they are wanted as given."""
        metric = self.metric
        source = metric.on_host(rows)
        dtype = exact_dtype(source)
        count = span.stop - span.start
        width = metric.width(rows.shape[1])
        copy = np.empty((count, width), dtype if as_given else np.float64)
        # Python's logarithms raise errors where compiled ones give infinity, so only a norm's rows may do without.
        values = copy.size if isinstance(self.distance, Norm) else math.inf
        prepare_rows = None if as_given else self.distance.prepare and preparer(self.distance.prepare, values)

        def copy_part(part: slice) -> None:
            first = span.start + part.start
            block = read(source, slice(first, span.start + part.stop))
            block = frozen(np.asarray(block, dtype))
            metric.check_range(block, name, first)
            if prepare_rows is not None:
                prepare_rows(block, copy[part], metric.shift, metric.mean)
            elif metric.factor is not None:
                copy[part] = self._whiten(block)
            else:
                copy[part] = block

        # A user's Python functions need not be safe in threads.
        workers = Workers(1 if metric.metric.custom else self.engine.threads)
        workers.split(copy_part, count, width / read_ahead(rows), 96)
        return copy

    @cached_property
    def _whiten(self) -> LinearMap:
        assert self.metric.factor is not None
        return LinearMap(self.metric.factor, self.metric.mean)

    def _sample(self, stride: int) -> np.ndarray:
        return self.rows[::stride]

    def _fast_formats(self) -> frozenset[Format]:
        return fast_formats(self.engine.precision)

    def _roundings(self, format: Format) -> float:
        return tiles.roundings(format, self.features)

    def _pack(self, rows: Rows, plan: RoundingPlan, side: SideRounding) -> Packed:
        return pack(rows, plan, side, Workers(self.engine.threads))

    def _bytes_per_query(self, k: int, width: int) -> int:
        candidates = pool.capacity(k) * pool.BYTES_PER_CANDIDATE
        wide_tile = 4 * schedule.wide_tile_columns(k, self.count)
        return candidates + wide_tile + 32 * k + 16 * width

    def _slab_rows(self, k: int) -> int:
        size = self._bytes_per_query(k, self.rows.shape[1])
        wanted = max(_SLAB_BYTES // size, 192 * (self.engine.threads or cores()))
        rows = max(min(wanted, self.room // size), 1)
        if rows < schedule.BLOCK:
            return rows
        return rows - rows % schedule.BLOCK

    def _attempt(
        self, rows: Rows, plan: RoundingPlan, references: Packed, request: Request, allowance: float
    ) -> Neighbors:
        queries = SweepSide(rows, self._pack(rows, plan, plan.queries))
        own = SweepSide(self.rows, references)
        workers = Workers(self.engine.threads)
        if not (self._ranks_by_totals and ranking.suits(plan, rows.shape[0], own, request, workers.threads)):
            return Sweep(self.distance, plan, queries, own, request, allowance, workers).search()
        found, left = ranking.search(self.distance, plan, queries, own, request, workers)
        if len(left):
            self._ranks_by_totals = 8 * len(left) < rows.shape[0]
            queries = SweepSide(rows[left], self._pack(rows[left], plan, plan.queries))
            rest = Sweep(self.distance, plan, queries, own, request.of(left), allowance, workers).search()
            found.distances[left] = rest.distances
            found.indices[left] = rest.indices
        return found

    def _attempt_symmetrically(
        self,
        advance: Callable[[float], None],
        rows: Rows,
        plan: RoundingPlan,
        packed: Packed,
        request: Request,
        allowance: float,
    ) -> Neighbors:
        side = SweepSide(rows, packed)
        sweep = Sweep(self.distance, plan, side, side, request, allowance, Workers(self.engine.threads))
        return sweep.search_symmetrically(advance)


def fast_formats(precision: str) -> frozenset[Format]:
    """The optional formats that suit this processor, or all those of integers if the user asks for them."""
    gaps = {Format.LEVELS, Format.LARGEST_LEVEL}
    if precision == "integer":
        return frozenset({integers.BYTE_PRODUCTS, Format.WORDS, *gaps})
    # Without AVX2, BLAS may reach matrix units that no tile of ours can.
    formats = set() if processor.AVX2 else {Format.BLAS}
    if precision == "auto":
        if processor.AVX2 or processor.DOT:
            formats.add(integers.BYTE_PRODUCTS)
        if processor.AVX2:
            formats.add(Format.WORDS)
        if processor.AVX2 or processor.NEON:
            formats |= gaps
    return frozenset(formats)


def _is_ready(rows: Rows) -> bool:
    """Whether kernels can read these rows where they lie."""
    return isinstance(rows, np.ndarray) and rows.dtype == exact_dtype(rows) and rows.flags.c_contiguous
