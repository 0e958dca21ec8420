"""What the searches of sparse rows and of binary codes share."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from metricknn.data.rows import Rows, spans
from metricknn.search.cpu.shard import CpuShard
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.engine import Engine
from metricknn.search.shards.shard import Log, Neighbors, Request

_PAIRS_IN_A_SLAB = 1 << 28  # few enough for progress to be seen
_QUERIES_PER_THREAD = 128


class DirectShard(CpuShard):
    """Holds the references in a form of its own, and has one way to search it. The CPU's votes take its answers."""

    path: str
    """How it finds candidates, in words."""

    def __init__(self, references: Rows, span: slice, metric: FittedMetric, engine: Engine, room: int, log: Log):
        self.references = references
        self.metric = metric
        self.engine = engine
        self.room = room
        self.log = log
        self.count = span.stop - span.start
        with log.timing("prepare"):
            self._keep(span)

    def search(
        self, queries: Rows | None, span: slice, request: Request, advance: Callable[[float], None]
    ) -> Iterator[tuple[int, Neighbors]]:
        queries = self.references if queries is None else queries
        workers = Workers(self.engine.threads)
        fitting = self.room // (16 * request.k + self.bytes_per_row(queries))
        wanted = max(_PAIRS_IN_A_SLAB // self.count, _QUERIES_PER_THREAD * workers.threads)
        for slab in spans(span.start, span.stop, max(min(wanted, fitting), 1)):
            count = slab.stop - slab.start
            part = request.of(slab)
            # A kernel may drop what is at a ceiling, and a request wants that too.
            ceilings = np.full(count, np.inf) if part.ceilings is None else np.nextafter(part.ceilings, np.inf)
            found = Neighbors(np.full((count, part.k), np.inf), np.zeros((count, part.k), np.int32))
            with self.log.timing("prepare"):
                rows = self._read(queries, slab)
            with self.log.timing("search"):
                self._fill(found, rows, part._replace(ceilings=ceilings), workers)
            self.log.formats[self.path] = None
            yield slab.start, found
            advance(count)

    @staticmethod
    @abstractmethod
    def bytes_per_row(rows: Rows) -> int:
        """The memory to allow for one reference or query."""

    @abstractmethod
    def _keep(self, span: slice) -> None:
        """Check and hold those references."""

    @abstractmethod
    def _read(self, queries: Rows, span: slice) -> Any:
        """Those queries, checked and in the form that `_fill` takes."""

    @abstractmethod
    def _fill(self, found: Neighbors, queries: Any, request: Request, workers: Workers) -> None:
        """Write each query's neighbours that are under its ceiling to the front of its row."""
