"""A search spread over the workers of a Dask cluster."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.extras import import_extra
from metricknn.data.memory import budget
from metricknn.data.rows import Rows
from metricknn.data.sparse import values_per_row
from metricknn.search.direct import kind_for
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.engine import Engine
from metricknn.search.reducers.stream import Collector
from metricknn.search.shards.choice import DeviceChoice
from metricknn.search.shards.ladder import LadderShard
from metricknn.search.shards.local import even_spans
from metricknn.search.shards.merge import merge
from metricknn.search.shards.shard import Log, ReferenceSet
from metricknn.search.shards.shipping import Shipper
from metricknn.search.slabs import Advance, Neighbors, Request, Slab

_WAIT_SECONDS = 5  # for the scheduler, and again for its first worker
PATIENCE_SECONDS = 60
"""How long a search waits for a new worker once all have gone. A worker that is restarted is back sooner."""
_PIECE_BYTES = 1 << 26  # of queries or of neighbours in one message
_LARGEST_SHARD = 1 << 30
_WORKER_SHARE = 0.25  # of a worker's memory for one shard; it may hold a second while it fetches a third


@contextmanager
def connect(scheduler: Any) -> Iterator[Any]:
    """The caller's Dask client as it is, or one for the address that is closed afterwards."""
    distributed = import_extra("distributed", "distributed", "`scheduler`")
    if isinstance(scheduler, distributed.Client):
        _await_workers(scheduler, _WAIT_SECONDS, "has no workers")
        yield scheduler
        return
    if not isinstance(scheduler, str):
        raise TypeError(f"`scheduler` must be an address or a Dask client, but is {scheduler!r}")
    try:
        client = distributed.Client(scheduler, timeout=_WAIT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"cannot reach a Dask scheduler at {scheduler} ({error}); "
            'start one with the command "dask scheduler", or check `scheduler`'
        ) from None
    with client:
        _await_workers(client, _WAIT_SECONDS, "has no workers")
        yield client


def _await_workers(client: Any, seconds: float, trouble: str) -> None:
    try:
        client.wait_for_workers(1, timeout=seconds)
    except TimeoutError:
        raise ValueError(f'the Dask scheduler {trouble}; start some with "dask worker ADDRESS"') from None


def _while_workers_last(client: Any, blocking: Callable[[], Any]) -> Any:
    """The result of a call that waits for the workers, or an error once all have gone and none has come in time.

    After that error, the caller must cancel what the call waits for.
    """
    waiter = ThreadPoolExecutor(1)
    outcome = waiter.submit(blocking)
    waiter.shutdown(wait=False)
    while not wait([outcome], timeout=1).done:
        _await_workers(client, PATIENCE_SECONDS, f"lost all its workers, and none came in {PATIENCE_SECONDS:g} s")
    return outcome.result()


def spread(
    function: Callable[..., Any], jobs: Iterable[Any], scheduler: Any, shared: tuple[Any, ...] = ()
) -> Iterator[tuple[Any, Any]]:
    """``(job, function(job, *shared))`` for each job, as the workers finish them. Closing it cancels the rest."""
    with connect(scheduler) as client:
        shipper = Shipper(client)
        sent = shipper.send(shared)
        futures = {client.submit(_call, function, shipper.send(job), sent, pure=False): job for job in jobs}
        distributed = import_extra("distributed", "distributed", "`scheduler`")
        finished = distributed.as_completed(futures, loop=client.loop)
        try:
            for _ in futures:
                future = _while_workers_last(client, finished.__next__)
                yield futures[future], _while_workers_last(client, future.result)
        finally:
            client.cancel(list(futures))


def _call(function: Callable[..., Any], job: Any, shared: tuple[Any, ...]) -> Any:
    return function(job, *shared)


class _Block(NamedTuple):
    """Some queries or references on a worker, and the number of the first among all."""

    rows: Rows
    first: int


class _Found(NamedTuple):
    neighbors: Neighbors
    routes: dict[str, None]
    devices: set[str]


class ClusterSearch:
    """Each Dask task searches a piece of the queries in one shard of the references; the workers merge the lists.

    All data reaches the workers as tasks, so Dask can make again whatever a lost worker held.
    """

    def __init__(self, references: ReferenceSet) -> None:
        self._rows, self._metric, self._engine, self._log = references
        self._row_bytes = (kind_for(references) or LadderShard).bytes_per_row(self._rows, self._metric)
        self.label = "Dask cluster"

    def ridge_weigher(self) -> None:
        """The caller's own CPU weighs the neighbours."""

    def slabs(self, queries: Rows | None, request: Request, advance: Advance) -> Iterator[Slab]:
        with connect(self._engine.scheduler) as client:
            workers = list(client.scheduler_info(n_workers=-1)["workers"].values())
            lists = self._submit(client, workers, self._rows if queries is None else queries, request)
            # Only a few pieces are under way at a time, so that finished lists do not pile up on the workers.
            pending = deque(islice(lists, 2 * _slots(workers)))
            devices: set[str] = set()
            try:
                while pending:
                    start, future = pending[0]
                    with self._log.timing("search"):
                        found = _while_workers_last(client, future.result)
                        pending.popleft()
                        pending.extend(islice(lists, 1))
                    self._log.routes.update(found.routes)
                    devices |= found.devices
                    self.label = f"Dask cluster of {len(workers)} workers: {', '.join(sorted(devices))}"
                    advance(len(found.neighbors.indices))
                    yield Slab(start, found.neighbors)
            finally:
                client.cancel([future for _, future in pending])

    def _submit(self, client: Any, workers: list[dict], queries: Rows, request: Request) -> Iterator[tuple[int, Any]]:
        """Start the search of each piece of the queries in turn, and give its first row and its future."""
        shipper = Shipper(client)
        submit = partial(client.submit, pure=False)
        # Dask runs a task on each of a worker's threads, so a task takes one.
        engine = replace(self._engine, scheduler=None, threads=self._engine.threads or 1)
        settings = shipper.send((self._metric, engine))
        shards = [
            (submit(_Block, shipper.rows(self._rows, span), span.start), shipper.send(request.reference_groups[span]))
            for span in self._shards(workers)
        ]
        count, width = queries.shape
        values_sent = min(2 * math.ceil(values_per_row(queries)), width)  # a sparse value goes with its column
        rows_in_a_message = _PIECE_BYTES // max(16 * request.k, 8 * values_sent) + 1
        rows_that_keep_all_busy = count * len(shards) // (2 * _slots(workers)) + 1
        for span in even_spans(count, min(rows_in_a_message, rows_that_keep_all_busy)):
            piece = submit(_Block, shipper.rows(queries, span), span.start)
            asked = shipper.send(request.of(span)._replace(reference_groups=np.empty(0)))
            lists = [submit(_search, piece, asked, *shard, settings) for shard in shards]
            while len(lists) > 1:
                lists = [submit(_join, request.k, *lists[at : at + 2]) for at in range(0, len(lists), 2)]
            yield span.start, lists[0]

    def _shards(self, workers: list[dict]) -> list[slice]:
        """Spans of the references, each of which fits the smallest worker while all of its threads search."""
        memory = min((worker["memory_limit"] or budget(None)) / worker["nthreads"] for worker in workers)
        if self._engine.memory is not None:
            memory = min(memory, budget(self._engine.memory))
        shard_bytes = int(min(_WORKER_SHARE * memory, _LARGEST_SHARD))
        return even_spans(self._rows.shape[0], shard_bytes // self._row_bytes + 1)


def _slots(workers: list[dict]) -> int:
    return sum(worker["nthreads"] for worker in workers)


def _search(
    queries: _Block, request: Request, references: _Block, groups: np.ndarray, settings: tuple[FittedMetric, Engine]
) -> _Found:
    metric, engine = settings
    log = Log()
    # The search checks these too, but would count the rows from the start of the block.
    metric.check_range(references.rows, "references", references.first)
    metric.check_range(queries.rows, "queries", queries.first)
    local = DeviceChoice(ReferenceSet(references.rows, metric, engine, log))
    # Arrays arrive read-only, for which the kernels would be compiled again.
    request = deepcopy(request.among(groups))
    collector = Collector(len(request.query_groups), request.k)
    for slab in local.slabs(queries.rows, request, lambda done: None):
        collector.add(slab)
    distances, indices = collector.neighbors
    return _Found(Neighbors(distances, indices + references.first), log.routes, {local.label})


def _join(k: int, earlier: _Found, later: _Found | None = None) -> _Found:
    if later is None:
        return earlier
    neighbors = merge(earlier.neighbors, later.neighbors, k)
    return _Found(neighbors, earlier.routes | later.routes, earlier.devices | later.devices)
