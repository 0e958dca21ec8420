"""What the shards that round no rows share."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from metricknn.data.rows import Rows, spans
from metricknn.search.cpu.workers import Workers
from metricknn.search.shards.shard import Shard, shifted
from metricknn.search.slabs import Advance, Neighbors, Request, Slab

_PAIRS_IN_A_SLAB = 1 << 28  # few enough for progress to be seen
_QUERIES_PER_THREAD = 128


class DirectShard(Shard):
    """Holds the references in a form of its own, and has one route through them, on the CPU."""

    label: str
    """The shard's route, as `Index.path` words it."""

    def search(self, queries: Rows | None, span: slice, request: Request, advance: Advance) -> Iterator[Slab]:
        rows = self.all_rows if queries is None else queries
        fitting = self.slab_bytes // (16 * request.k + self.bytes_per_row(rows, self.metric))
        wanted = max(_PAIRS_IN_A_SLAB // self.count, _QUERIES_PER_THREAD * Workers(self.engine.threads).threads)
        slabs = spans(0, len(request.query_groups), max(min(wanted, fitting), 1))
        return self._by_slabs(
            lambda slab: self._load(rows, shifted(slab, span.start)), self._route, slabs, request, advance
        )

    def _route(self, queries: Any, request: Request) -> Neighbors:
        found = Neighbors.none(len(request.query_groups), request.k)
        # A kernel may drop what is at a ceiling, and a request wants that too.
        request = request._replace(ceilings=np.nextafter(request.ceilings, np.inf))
        with self.log.timing("search"):
            self._fill(found, queries, request, Workers(self.engine.threads))
        self.log.routes[self.label] = None
        return found

    @abstractmethod
    def _load(self, queries: Rows, span: slice) -> Any:
        """Those queries, checked and in the form that `_fill` takes."""

    @abstractmethod
    def _fill(self, found: Neighbors, queries: Any, request: Request, workers: Workers) -> None:
        """Write each query's neighbours that are under its ceiling to the front of its row."""
