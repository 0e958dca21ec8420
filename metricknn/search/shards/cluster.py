"""A search spread over the workers of a Dask cluster."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.memory import budget
from metricknn.data.rows import Rows
from metricknn.data.sparse import values_per_row
from metricknn.search.direct import kind_for
from metricknn.search.reducers.stream import Collector
from metricknn.search.shards.choice import DeviceChoice
from metricknn.search.shards.ladder import LadderShard
from metricknn.search.shards.local import even_spans
from metricknn.search.shards.merge import merge
from metricknn.search.shards.session import Session, connect
from metricknn.search.shards.shard import Log, ReferenceSet
from metricknn.search.slabs import Neighbors, Request, Slab

_PIECE_BYTES = 1 << 26  # of queries or of neighbours in one message
_LARGEST_SHARD = 1 << 30
_WORKER_SHARE = 0.25  # of a worker's memory for one shard; it may hold a second while it fetches a third


def spread(
    function: Callable[..., Any], jobs: Iterable[Any], scheduler: Any, shared: tuple[Any, ...] = ()
) -> Iterator[tuple[Any, Any]]:
    """``(job, function(job, *shared))`` for each job, as the workers finish them. Closing it cancels the rest."""
    with connect(scheduler) as session:
        from distributed import as_completed

        sent = list(map(session.send, shared))
        futures = {session.submit(function, session.send(job), *sent): job for job in jobs}
        finished = as_completed(futures, loop=session.client.loop)
        try:
            for _ in futures:
                future = session.wait_for(finished.__next__)
                yield futures[future], session.wait_for(future.result)
        finally:
            session.client.cancel(list(futures))


class _Found(NamedTuple):
    neighbors: Neighbors
    routes: dict[str, None]
    devices: set[str]


class ClusterSearch:
    """Each Dask task searches a piece of the queries in one shard of the references; the workers merge the lists."""

    label = "Dask cluster"
    ridge_weigher = None

    def __init__(self, references: ReferenceSet) -> None:
        self._references = references
        self._row_bytes = (kind_for(references) or LadderShard).bytes_per_row(references.rows, references.metric)

    def slabs(self, queries: Rows | None, request: Request) -> Iterator[Slab]:
        rows, _, engine, log = self._references
        with connect(engine.scheduler) as session:
            workers = session.client.scheduler_info(n_workers=-1)["workers"].values()
            # A shard must fit the smallest worker while all of its threads search.
            memory = min((worker["memory_limit"] or budget(None)) / worker["nthreads"] for worker in workers)
            if engine.memory is not None:
                memory = min(memory, budget(engine.memory))
            shards = even_spans(rows.shape[0], int(min(_WORKER_SHARE * memory, _LARGEST_SHARD)) // self._row_bytes + 1)
            # Only a few pieces are under way at a time, so that finished lists do not pile up on the workers.
            under_way = 2 * sum(worker["nthreads"] for worker in workers)
            lists = self._submit(session, shards, under_way, rows if queries is None else queries, request)
            pending = deque(islice(lists, under_way))
            devices: set[str] = set()
            try:
                while pending:
                    start, future = pending[0]
                    with log.timing("search"):
                        found = session.wait_for(future.result)
                        pending.popleft()
                        pending.extend(islice(lists, 1))
                    log.routes.update(found.routes)
                    devices |= found.devices
                    self.label = f"Dask cluster of {len(workers)} workers: {', '.join(sorted(devices))}"
                    yield Slab(start, found.neighbors)
            finally:
                session.client.cancel([future for _, future in pending])

    def _submit(
        self, session: Session, shards: list[slice], tasks: int, queries: Rows, request: Request
    ) -> Iterator[tuple[int, Any]]:
        """Start the search of each piece of the queries in turn, and give its first row and its future."""
        rows, metric, engine, _ = self._references
        # Dask runs a task on each of a worker's threads, so a task takes one.
        settings = session.send((metric, replace(engine, scheduler=None, threads=engine.threads or 1)))
        held = [(session.rows(rows, span), span.start, session.send(request.reference_groups[span])) for span in shards]
        count, width = queries.shape
        values_sent = min(2 * math.ceil(values_per_row(queries)), width)  # a sparse value goes with its column
        rows_in_a_message = _PIECE_BYTES // max(16 * request.k, 8 * values_sent)
        for span in even_spans(count, min(rows_in_a_message, count * len(shards) // tasks) + 1):
            asked = session.send(request.of(span)._replace(reference_groups=np.empty(0)))
            search = partial(session.submit, _search, settings, asked, session.rows(queries, span), span.start)
            lists = [search(*shard) for shard in held]
            while len(lists) > 1:
                lists = [*lists[2:], session.submit(_join, request.k, *lists[:2])]
            yield span.start, lists[0]


def _search(
    settings: tuple, request: Request, queries: Rows, first_query: int, rows: Rows, first_row: int, groups: np.ndarray
) -> _Found:
    metric, engine = settings
    # The search checks these too, but would count the rows from the start of the block.
    metric.check_range(rows, "references", first_row)
    metric.check_range(queries, "queries", first_query)
    log = Log()
    local = DeviceChoice(ReferenceSet(rows, metric, engine, log))
    # Arrays arrive read-only, for which the kernels would be compiled again.
    request = deepcopy(request.among(groups))
    collector = Collector(len(request.query_groups), request.k)
    for slab in local.slabs(queries, request):
        collector.add(slab)
    distances, indices = collector.neighbors
    return _Found(Neighbors(distances, indices + first_row), log.routes, {local.label})


def _join(k: int, first: _Found, second: _Found) -> _Found:
    neighbors = merge(first.neighbors, second.neighbors, k)
    return _Found(neighbors, first.routes | second.routes, first.devices | second.devices)
