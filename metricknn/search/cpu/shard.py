"""References in the CPU's memory."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from metricknn.data.rows import Rows, read, read_ahead
from metricknn.search.cpu import pool, processor, tiles
from metricknn.search.cpu.linear import LinearMap
from metricknn.search.cpu.packing import pack
from metricknn.search.cpu.scoring import prepare_kernel
from metricknn.search.cpu.sweep import Sweep, gathered
from metricknn.search.cpu.voting import Count
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.definitions import Norm
from metricknn.search.engine import cores
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import RoundingPlan, SideRounding
from metricknn.search.shards.shard import FIRST_SLAB, Neighbors, Packed, Request, Shard, exact_dtype

_SLAB_BYTES = 3 << 27
_MIRROR_BYTES = 1 << 30


class CpuShard(Shard):
    """Proposes in SIMD register tiles and decides in float64, on all threads."""

    count_votes = Count

    @staticmethod
    def device(threads: int | None) -> str:
        threads = threads or cores()
        return f"CPU ({processor.INSTRUCTIONS}, {threads} thread{'s' * (threads > 1)})"

    @staticmethod
    def to_host(array: np.ndarray) -> np.ndarray:
        return array

    @staticmethod
    def column(array: np.ndarray, at: int) -> np.ndarray:
        return array[:, at]

    def search(
        self, queries: Rows | None, span: slice, request: Request, advance: Callable[[float], None]
    ) -> Iterator[tuple[int, Neighbors]]:
        if queries is not None or not self._mirrors(request.k):
            yield from super().search(queries, span, request, advance)
            return
        # A trial on a few rows finds the format, since the mirrored sweep scores nothing until its end.
        trial = np.linspace(0, self.count - 1, FIRST_SLAB // 2).astype(int)
        rows = self.rows[trial]
        rows.flags.writeable = False
        self._descend(self._attempt, rows, request.of(trial))
        yield 0, self._descend(partial(self._attempt_mirrored, advance), self.rows, request)

    def _mirrors(self, k: int) -> bool:
        """Whether to compute each pair of own rows once. That takes a pool for every row at the same time."""
        fits = self.count * self._bytes_per_query(k, 0) <= min(self.room, _MIRROR_BYTES)
        return isinstance(self.distance, Norm) and self.features >= 64 and self.count >= 8 * FIRST_SLAB and fits

    def _load(self, rows: Rows, span: slice, name: str) -> np.ndarray:
        metric, prepare, count = self.metric, self.distance.prepare, span.stop - span.start
        width, source = metric.width(rows.shape[1]), metric.on_host(rows)
        dtype = exact_dtype(source)
        unchanged = prepare is None and metric.factor is None
        if unchanged and isinstance(source, np.ndarray) and source.dtype == dtype and source.flags.c_contiguous:
            loaded = np.require(source[span], requirements=["A"]).view()
        else:
            loaded = np.empty((count, width), dtype if unchanged else np.float64)

            def load_span(part: slice) -> None:
                first = span.start + part.start
                block = np.require(read(source, slice(first, span.start + part.stop)), dtype, ["C", "A"]).view()
                block.flags.writeable = False
                metric.check_range(block, name, first)
                if prepare is None:
                    loaded[part] = block if metric.factor is None else self._whiten(block)
                else:
                    prepare_kernel(prepare)(block, loaded[part], metric.shift, metric.mean)

            # A user's Python functions need not be safe in threads.
            Workers(1 if metric.metric.custom else self.engine.threads).split(
                load_span, count, width / read_ahead(rows), 96
            )
        loaded.flags.writeable = False  # one compiled kernel then serves read-only and writeable input alike
        return loaded

    @cached_property
    def _whiten(self) -> LinearMap:
        assert self.metric.factor is not None
        return LinearMap(self.metric.factor, self.metric.mean)

    def _sample(self, stride: int) -> np.ndarray:
        return self.rows[::stride]

    def _fast_formats(self) -> frozenset[Format]:
        integers = {Format.WORDS, Format.LEVELS}
        if self.engine.precision == "integer" or (self.engine.precision == "auto" and processor.VNNI):
            return frozenset({Format.BYTES, *integers})
        if processor.AVX2:
            return frozenset(integers if self.engine.precision == "auto" else ())
        return frozenset({Format.BLAS})  # it may reach matrix units that no tile of ours can

    def _roundings(self, format: Format) -> float:
        return tiles.roundings(format, self.features)

    def _pack(self, rows: np.ndarray, plan: RoundingPlan, side: SideRounding) -> Packed:
        return pack(rows, plan, side, Workers(self.engine.threads))

    def _bytes_per_query(self, k: int, width: int) -> int:
        return pool.capacity(k) * pool.BYTES_PER_CANDIDATE + 32 * k + 16 * width + 4 * gathered(k, self.count)

    def _slab_rows(self, k: int) -> int:
        size = self._bytes_per_query(k, self.rows.shape[1])
        rows = min(self.room // size, max(_SLAB_BYTES // size, 192 * (self.engine.threads or cores())))
        return rows - rows % 384 or max(rows, 1)

    def _attempt(
        self, rows: np.ndarray, plan: RoundingPlan, references: Packed, request: Request, allowance: float
    ) -> Neighbors:
        sides = (rows, self._pack(rows, plan, plan.queries)), (self.rows, references)
        return Sweep(self.distance, plan, sides, request, allowance, Workers(self.engine.threads)).across()

    def _attempt_mirrored(
        self,
        advance: Callable[[float], None],
        rows: np.ndarray,
        plan: RoundingPlan,
        packed: Packed,
        request: Request,
        allowance: float,
    ) -> Neighbors:
        sweep = Sweep(self.distance, plan, ((rows, packed),) * 2, request, allowance, Workers(self.engine.threads))
        return sweep.among_themselves(advance)
