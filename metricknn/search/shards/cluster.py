"""A search spread over the workers of a Dask cluster."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.extras import import_extra
from metricknn.data.memory import budget
from metricknn.data.rows import Rows
from metricknn.data.sparse import stays_sparse, values_per_row
from metricknn.search.direct import SparseShard, is_searched_sparse
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.engine import Engine
from metricknn.search.shards.choice import DeviceChoice, device_of
from metricknn.search.shards.local import bytes_per_reference, even_spans
from metricknn.search.shards.merge import merge
from metricknn.search.shards.shard import Log, Neighbors, Request
from metricknn.search.shards.shipping import Shipper

_WAIT_SECONDS = 5  # for the scheduler, and again for its first worker
_PIECE_BYTES = 1 << 26  # of queries or of neighbours in one message
_LARGEST_SHARD = 1 << 30
_WORKER_SHARE = 0.25  # of a worker's memory for one shard; it may hold a second while it fetches a third


@contextmanager
def connect(scheduler: Any) -> Iterator[Any]:
    """The caller's Dask client as it is, or one for the address that is closed afterwards."""
    distributed = import_extra("distributed", "dask", "`scheduler`")
    if isinstance(scheduler, distributed.Client):
        _await_workers(scheduler)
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
        _await_workers(client)
        yield client


def _await_workers(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=_WAIT_SECONDS)
    except TimeoutError:
        raise ValueError('the Dask scheduler has no workers; start some with "dask worker ADDRESS"') from None


def spread(
    function: Callable[..., Any], tasks: Iterable[Any], scheduler: Any, shared: tuple[Any, ...] = ()
) -> Iterator[tuple[Any, Any]]:
    """``(task, function(task, *shared))`` for each task, as the workers finish them. Closing it cancels the rest."""
    with connect(scheduler) as client:
        shipper = Shipper(client)
        sent = shipper.send(shared)
        futures = {client.submit(_call, function, shipper.send(task), sent, pure=False): task for task in tasks}
        distributed = import_extra("distributed", "dask", "`scheduler`")
        try:
            for future in distributed.as_completed(futures, loop=client.loop):
                yield futures[future], future.result()
        finally:
            client.cancel(list(futures))


def _call(function: Callable[..., Any], task: Any, shared: tuple[Any, ...]) -> Any:
    return function(task, *shared)


class _Block(NamedTuple):
    """Some queries or references on a worker, and the number of the first among all."""

    rows: np.ndarray
    groups: np.ndarray
    first: int


class _Found(NamedTuple):
    neighbors: Neighbors
    formats: dict[str, None]
    devices: set[str]


class ClusterSearch:
    """Each task searches a piece of the queries in one shard of the references; the workers merge the lists.

    All data reaches the workers as tasks, so Dask can make again whatever a lost worker held.
    """

    def __init__(self, references: Rows, metric: FittedMetric, engine: Engine, log: Log) -> None:
        self.references = references
        self.metric = metric
        self.engine = engine
        self.log = log
        self.device = "Dask cluster"

    def search(
        self, queries: Rows | None, request: Request, advance: Callable[[float], None]
    ) -> Iterator[tuple[int, Neighbors]]:
        with connect(self.engine.scheduler) as client:
            workers = list(client.scheduler_info(n_workers=-1)["workers"].values())
            lists = self._submit(client, workers, self.references if queries is None else queries, request)
            # Only a few pieces are under way at a time, so that finished lists do not pile up on the workers.
            pending = deque(islice(lists, 2 * _slots(workers)))
            devices: set[str] = set()
            while pending:
                start, future = pending.popleft()
                with self.log.timing("search"):
                    found = future.result()
                    pending.extend(islice(lists, 1))
                self.log.formats.update(found.formats)
                devices |= found.devices
                self.device = f"Dask cluster of {len(workers)} workers: {', '.join(sorted(devices))}"
                advance(len(found.neighbors.indices))
                yield start, found.neighbors

    def _submit(self, client: Any, workers: list[dict], queries: Rows, request: Request) -> Iterator[tuple[int, Any]]:
        """Start the search of each piece of the queries in turn, and give its first row and its future."""
        shipper = Shipper(client)
        submit = partial(client.submit, pure=False)
        # Dask runs a task on each of a worker's threads, so a task takes one.
        engine = replace(self.engine, scheduler=None, threads=self.engine.threads or 1)
        settings = shipper.send((self.metric, engine, request.k, request.exact_ranks))

        def block(rows: Rows, groups: np.ndarray, span: slice) -> Any:
            return submit(_Block, shipper.rows(rows, span), shipper.send(groups[span]), span.start)

        shards = [block(self.references, request.reference_groups, span) for span in self._shards(workers)]
        count = queries.shape[0]
        rows_in_a_message = _PIECE_BYTES // max(16 * request.k, 8 * _values_sent(queries)) + 1
        rows_that_keep_all_busy = count * len(shards) // (2 * _slots(workers)) + 1
        for span in even_spans(count, min(rows_in_a_message, rows_that_keep_all_busy)):
            piece = block(queries, request.query_groups, span)
            lists = [submit(_search, piece, shard, settings) for shard in shards]
            while len(lists) > 1:
                lists = [submit(_join, request.k, *lists[at : at + 2]) for at in range(0, len(lists), 2)]
            yield span.start, lists[0]

    def _shards(self, workers: list[dict]) -> list[slice]:
        """Spans of the references, each of which fits the smallest worker while all of its threads search."""
        room = min((worker["memory_limit"] or budget(None)) / worker["nthreads"] for worker in workers)
        if self.engine.memory is not None:
            room = min(room, budget(self.engine.memory))
        shard_bytes = int(min(_WORKER_SHARE * room, _LARGEST_SHARD))
        row = bytes_per_reference(self.references, self.metric)
        if is_searched_sparse(self.references, self.metric.metric, self.engine):
            row = SparseShard.bytes_per_row(self.references)
        most = shard_bytes // row + 1
        return even_spans(self.references.shape[0], most)


def _values_sent(rows: Rows) -> int:
    return 2 * math.ceil(values_per_row(rows)) if stays_sparse(rows) else rows.shape[1]


def _slots(workers: list[dict]) -> int:
    return sum(worker["nthreads"] for worker in workers)


def _search(queries: _Block, references: _Block, settings: tuple[FittedMetric, Engine, int, int]) -> _Found:
    metric, engine, k, exact_ranks = settings
    log = Log()
    # The search checks these too, but would count the rows from the start of the block.
    metric.check_range(references.rows, "references", references.first)
    metric.check_range(queries.rows, "queries", queries.first)
    local = DeviceChoice(references.rows, metric, engine, log)
    request = Request(min(k, len(references.rows)), exact_ranks, np.array(queries.groups), np.array(references.groups))
    distances = []
    indices = []
    for _, found in local.search(queries.rows, request, lambda done: None):
        distances.append(device_of(found).to_host(found.distances))
        indices.append(device_of(found).to_host(found.indices) + np.int64(references.first))
    neighbors = Neighbors(np.concatenate(distances), np.concatenate(indices))
    return _Found(neighbors, log.formats, {local.device})


def _join(k: int, earlier: _Found, later: _Found | None = None) -> _Found:
    if later is None:
        return earlier
    neighbors = merge(earlier.neighbors, later.neighbors, k)
    return _Found(neighbors, earlier.formats | later.formats, earlier.devices | later.devices)
