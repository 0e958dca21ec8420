"""A search on one device: in one resident shard if the references fit, or else through them shard by shard."""

import threading
from collections.abc import Iterator

import numpy as np

from metricknn.data.memory import budget, format_size
from metricknn.data.rows import Rows, spans
from metricknn.search.shards.merge import NearestSoFar
from metricknn.search.shards.shard import Device, ReferenceSet, Shard
from metricknn.search.slabs import Neighbors, Request, Slab

# Shares of the memory budget: a shard, a slab of queries, and the lists that wait for the later shards.
_SHARD_SHARE, _SLAB_SHARE, _LISTS_SHARE = 0.6, 0.2, 0.15
_FEWEST_ROWS = 96  # in a shard


def even_spans(count: int, most: int) -> list[slice]:
    """The fewest spans of at most ``most`` rows that cover ``count``, all about as long."""
    return spans(0, count, -(-count // -(-count // most)))


class LocalSearch:
    """Keeps a resident shard between calls, so that its references are prepared and packed once."""

    def __init__(self, references: ReferenceSet, device: Device, kind: type[Shard]) -> None:
        rows, metric, engine, log = references
        count, features = rows.shape
        row_bytes = kind.bytes_per_row(rows, metric) / _SHARD_SHARE
        least = min(count, _FEWEST_ROWS) * row_bytes
        memory = device.free_memory(least)
        self._host_bytes = budget(engine.memory)
        if engine.memory or memory == np.inf:
            memory = min(memory, self._host_bytes)
        if memory < least:
            raise ValueError(f"rows of {features:,} features need at least {format_size(least)}; raise `memory`")
        self.device = device
        self._rows = rows
        self._load_shard = lambda span: kind(references, span, device, int(memory * _SLAB_SHARE))
        self._spans = even_spans(count, min(int(memory // row_bytes), kind.most_rows))
        self._log = log
        self.resident: Shard | None = None
        self._lock = threading.Lock()

    def slabs(self, queries: Rows | None, request: Request) -> Iterator[Slab]:
        count = len(request.query_groups)
        if len(self._spans) == 1:
            with self._lock:
                self.resident = self.resident or self._load_shard(self._spans[0])
            yield from self.resident.search(queries, slice(0, count), request)
            return
        self._log.routes[f"{len(self._spans)} shards"] = None
        queries = self._rows if queries is None else queries
        for span in even_spans(count, int(self._host_bytes * _LISTS_SHARE) // (16 * request.k) + 1):
            nearest = NearestSoFar(request.of(span))
            for rows in self._spans:
                part = nearest.request.among(request.reference_groups[rows])
                for slab in self._load_shard(rows).search(queries, span, part):
                    distances, indices = slab.on_host
                    nearest.add(np.r_[slab.span], Neighbors(distances, indices + np.int64(rows.start)))
                    request.report(len(indices) / len(self._spans))
            yield Slab(span.start, nearest.lists)
