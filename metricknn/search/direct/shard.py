"""What the shards that round no rows share."""

import math
from abc import abstractmethod
from collections.abc import Iterator

from metricknn.data.rows import Rows, block_rows, read_ahead, spans
from metricknn.data.sparse import values_per_row
from metricknn.search.cpu.workers import Workers
from metricknn.search.shards.shard import Shard, shifted
from metricknn.search.slabs import Neighbors, Request, Slab

_CHUNKS_PER_THREAD = 16  # in a slab


class DirectShard(Shard):
    """Holds the references in a form of its own, and has one route through them, on the CPU."""

    label: str
    """The shard's route, as `Index.path` words it."""
    longest_chunk = Shard.most_rows
    """The most queries for a thread to take on at a time."""

    def search(self, queries: Rows | None, span: slice, request: Request) -> Iterator[Slab]:
        rows = self.all_rows if queries is None else queries
        count = len(request.query_groups)
        workers = Workers(self.engine.threads)
        chunk = min(self.longest_chunk, block_rows(int(values_per_row(rows)) + request.k)) * read_ahead(rows)
        chunk = min(chunk, math.ceil(count / workers.threads))
        fitting = self.slab_bytes // (16 * request.k + self.bytes_per_row(rows, self.metric)) + 1

        def fill(part: slice) -> None:
            lists = found.of(shifted(part, -slab.start))
            self._fill(lists, rows, shifted(part, span.start), request.of(part)._replace(curve=None))

        for slab in spans(0, count, min(chunk * workers.threads * _CHUNKS_PER_THREAD, fitting)):
            found = Neighbors.none(slab.stop - slab.start, request.k)
            with self.log.timing("search"):
                workers.run(fill, spans(slab.start, slab.stop, chunk))
            self.log.routes[self.label] = None
            yield Slab(slab.start, found)

    @abstractmethod
    def _fill(self, found: Neighbors, queries: Rows, span: slice, request: Request) -> None:
        """Check the rows ``span`` of the queries, and write their neighbours to lists in which no place is taken."""
