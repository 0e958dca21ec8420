"""A search on one machine: in one resident shard if the references fit, or else through them shard by shard."""

import threading
from collections.abc import Callable, Iterator

import numpy as np

from metricknn.data.memory import budget, format_size
from metricknn.data.rows import Rows, spans
from metricknn.search.direct.shard import DirectShard
from metricknn.search.distances.definitions import Stepwise
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.engine import Engine
from metricknn.search.precision.bounds import TOLERANCE
from metricknn.search.shards.merge import merge
from metricknn.search.shards.shard import Log, Neighbors, Request, Shard, exact_dtype

# Shares of the memory budget: a shard, a slab of queries, and the lists that wait for the later shards.
_SHARD_SHARE, _SLAB_SHARE, _LISTS_SHARE = 0.6, 0.2, 0.15


def bytes_per_reference(references: Rows, metric: FittedMetric, overhead: int = Shard.row_overhead) -> int:
    """What a shard holds for each row: its prepared values, its widest packing, and the overhead."""
    width = metric.width(references.shape[1])
    prepared = metric.distance.prepare or metric.factor is not None or metric.metric.name == "bregman"
    packed = references.shape[1] * (8 if isinstance(metric.distance, Stepwise) else 4)
    return width * (8 if prepared else exact_dtype(references).itemsize) + packed + overhead


def even_spans(count: int, most: int) -> list[slice]:
    """The fewest spans of at most ``most`` rows that cover ``count``, all about as long."""
    return spans(0, count, -(-count // -(-count // most)))


class LocalSearch:
    """Keeps a resident shard between calls, so that its references are prepared and packed once."""

    def __init__(self, references: Rows, metric: FittedMetric, engine: Engine, log: Log, kind: type[Shard]) -> None:
        self.references = references
        self.metric = metric
        self.engine = engine
        self.log = log
        self.kind = kind
        self.device = self.kind.device(engine.threads)
        on_device = self.kind.free_memory()
        self._host = budget(engine.memory)
        self._memory = min(self._host if engine.memory or on_device == np.inf else np.inf, on_device)
        row = bytes_per_reference(references, metric, self.kind.row_overhead)
        if issubclass(kind, DirectShard):
            row = kind.bytes_per_row(references)
        count = references.shape[0]
        fitting = min(int(self._memory * _SHARD_SHARE // row), kind.most_rows)
        if fitting < min(count, 96):
            least = min(count, 96) * row / _SHARD_SHARE
            kind.require_room(least)
            features = references.shape[1]
            raise ValueError(f"rows of {features:,} features need at least {format_size(least)}; raise `memory`")
        self._spans = even_spans(count, fitting)
        self.is_resident = len(self._spans) == 1
        self._resident: Shard | None = None
        self._lock = threading.Lock()

    def search(
        self, queries: Rows | None, request: Request, advance: Callable[[float], None]
    ) -> Iterator[tuple[int, Neighbors]]:
        count = len(request.query_groups)
        if self.is_resident:
            with self._lock:
                self._resident = self._resident or self._shard(self._spans[0])
            yield from self._resident.search(queries, slice(0, count), request, advance)
            return
        for span in even_spans(count, int(self._host * _LISTS_SHARE) // (16 * request.k) + 1):
            yield (
                span.start,
                self._through_shards(self.references if queries is None else queries, span, request, advance),
            )

    def _shard(self, span: slice) -> Shard:
        return self.kind(self.references, span, self.metric, self.engine, int(self._memory * _SLAB_SHARE), self.log)

    def _through_shards(
        self, queries: Rows, span: slice, request: Request, advance: Callable[[float], None]
    ) -> Neighbors:
        shape = (span.stop - span.start, request.k)
        best = Neighbors(np.full(shape, np.inf), np.zeros(shape, np.int64))
        ceilings = np.empty(len(request.query_groups))
        for rows in self._spans:
            # Earlier shards spare this one most of its scoring. A late rank's distance is only an estimate.
            last = best.distances[:, -1]
            ceilings[span] = last * (1 + np.copysign(TOLERANCE, last))
            if request.ceilings is not None:
                ceilings[span] = np.minimum(ceilings[span], request.ceilings[span])
            k, groups = min(request.k, rows.stop - rows.start), request.reference_groups[rows]
            part = request._replace(k=k, reference_groups=groups, ceilings=ceilings)
            for start, found in self._shard(rows).search(
                queries, span, part, lambda done: advance(done / len(self._spans))
            ):
                distances, indices = map(self.kind.to_host, found)
                slab = slice(start - span.start, start - span.start + len(distances))
                earlier = Neighbors(best.distances[slab], best.indices[slab])
                later = Neighbors(distances, indices + np.int64(rows.start))
                best.distances[slab], best.indices[slab] = merge(earlier, later, request.k)
        return best
