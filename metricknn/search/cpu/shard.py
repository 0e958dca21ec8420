"""References on the CPU. NumPy searches them until kernels pay, and only then is Numba imported."""

import threading
from collections.abc import Iterator

from metricknn.data.limits import cores
from metricknn.data.rows import Rows, spans
from metricknn.search.compiling.account import kernels_pay
from metricknn.search.cpu import blas_search
from metricknn.search.cpu.blas_search import BlasSearch
from metricknn.search.cpu.loading import load
from metricknn.search.engine import Engine
from metricknn.search.shards.ladder import LadderShard, TooManyInDoubt
from metricknn.search.shards.shard import Device, ReferenceSet, Shard, shifted
from metricknn.search.slabs import Request, Slab

FEW_QUERIES = 8
_WAITING_NANOSECONDS = 3e7
"""What a further search of few queries counts as losing. Whoever keeps asking an index for those waits on each."""
_BYTES_PER_PAIR = 48  # if every pair is a candidate
_PAIRS_IN_A_BLOCK = 1 << 24
_QUERIES_IN_A_BLOCK = 256
_BLOCKS_PER_THREAD = 8


def host(engine: Engine) -> Device:
    """The CPU, before anything is known of its instructions."""
    threads = engine.threads or cores()
    return Device(f"CPU ({threads} {'thread' if threads == 1 else 'threads'})", frozenset())


class CpuShard(Shard):
    """Holds the references as a `BlasSearch` or in the `Planner` of the kernels. Both give the same answer."""

    bytes_per_row = LadderShard.bytes_per_row

    def _load_references(self, span: slice) -> None:
        self._span = span
        self._blas: BlasSearch | None = None
        self._planner: Shard | None = None
        self._lock = threading.Lock()

    def search(self, queries: Rows | None, span: slice, request: Request) -> Iterator[Slab]:
        if self._planner or self._needs_kernels(span.stop - span.start, request.k):
            return self._with_kernels().search(queries, span, request)
        return self._search_by_numpy(queries, span, request)

    def _needs_kernels(self, queries: int, k: int) -> bool:
        distance = self.metric.distance
        features = self.all_rows.shape[1]
        if self.engine.precision != "auto" or not blas_search.takes(distance, features):
            return True
        loss = blas_search.loss(distance, queries, self.count, features, k) / (self.engine.threads or cores())
        return kernels_pay(loss + (_WAITING_NANOSECONDS if self._blas and queries <= FEW_QUERIES else 0))

    def _with_kernels(self) -> Shard:
        if self._planner is None:
            from metricknn.search.cpu.device import cpu
            from metricknn.search.cpu.planner import Planner

            references = ReferenceSet(self.all_rows, self.metric, self.engine, self.log)
            with self._lock:
                self._blas = None
                self._planner = self._planner or Planner(references, self._span, cpu(self.engine), self.slab_bytes)
        return self._planner

    def _search_by_numpy(self, queries: Rows | None, span: slice, request: Request) -> Iterator[Slab]:
        count = span.stop - span.start
        with self._lock, self.log.timing("prepare"):
            scored = count * request.k
            blas = self._blas or BlasSearch(self.metric, self.all_rows, self._span, scored, self.engine.threads)
            self._blas = blas
        threads = self.engine.threads or cores()
        pairs = min(self.slab_bytes // (threads * _BYTES_PER_PAIR), _PAIRS_IN_A_BLOCK)
        block = min(pairs // self.count + 1, _QUERIES_IN_A_BLOCK)
        for slab in spans(0, count, block * threads * _BLOCKS_PER_THREAD):
            asked = shifted(slab, span.start)
            with self.log.timing("prepare"):
                if queries is None and blas.is_whole:
                    rows = blas.rows[asked]
                else:
                    source = self.all_rows if queries is None else queries
                    rows = load(self.metric, source, asked, "queries", self.engine.threads)
            try:
                with self.log.timing("search"):
                    found = blas.search(rows, request.of(slab), block)
            except TooManyInDoubt:
                del blas
                rest = slice(slab.start, count)
                source = self.all_rows if queries is None else queries
                for later in self._with_kernels().search(source, shifted(rest, span.start), request.of(rest)):
                    yield Slab(slab.start + later.span.start, later.neighbors)
                return
            self.log.routes[blas.label] = None
            yield Slab(slab.start, found)
