"""A search spread over the workers of a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from metricknn.data.extras import import_extra
from metricknn.data.memory import budget
from metricknn.data.rows import Rows
from metricknn.search.engine import Engine
from metricknn.search.local import LocalSearch, bytes_per_reference
from metricknn.search.merge import merge
from metricknn.search.metric import FittedMetric
from metricknn.search.shard import Log, Neighbors, Request
from metricknn.search.shipping import Shipper

_PATIENCE = 5  # seconds to wait for the scheduler, and again for its first worker
_PIECE_BYTES = 1 << 26  # of queries or of neighbours in one message
_WORKER_SHARE = 0.25  # of a worker's memory for one shard; it may hold a second while it fetches a third


@contextmanager
def connect(scheduler: Any) -> Iterator[Any]:
    """The caller's Dask client as it is, or one for the address that is closed afterwards."""
    distributed = import_extra("distributed", "dask", "--scheduler")
    if isinstance(scheduler, distributed.Client):
        _await_workers(scheduler)
        yield scheduler
        return
    if not isinstance(scheduler, str):
        raise TypeError(f"scheduler must be an address or a Dask client, but is {scheduler!r}")
    try:
        client = distributed.Client(scheduler, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"cannot reach a Dask scheduler at {scheduler} ({error}); start one with `dask scheduler`, or check --scheduler"
        ) from None
    with client:
        _await_workers(client)
        yield client


def _await_workers(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=_PATIENCE)
    except TimeoutError:
        raise ValueError("the Dask scheduler has no workers; start some with `dask worker ADDRESS`") from None


def spread(
    function: Callable[..., Any], tasks: Iterable[Any], scheduler: Any, shared: tuple[Any, ...] = ()
) -> Iterator[tuple[Any, Any]]:
    """``(task, function(task, *shared))`` for each task, as the workers finish them. Closing it cancels the rest."""
    with connect(scheduler) as client:
        shipper = Shipper(client)
        parcel = shipper.send(shared)
        futures = {client.submit(_call, function, shipper.send(task), parcel, pure=False): task for task in tasks}
        try:
            for future in import_extra("distributed", "dask", "--scheduler").as_completed(futures, loop=client.loop):
                yield futures[future], future.result()
        finally:
            client.cancel(list(futures))


def _call(function: Callable[..., Any], task: Any, shared: tuple[Any, ...]) -> Any:
    return function(task, *shared)


class ClusterSearch:
    """Each task searches a piece of the queries in one shard of the references; the workers merge the lists.

    All data reaches the workers as tasks, so Dask can make again whatever a lost worker held.
    """

    def __init__(self, references: Rows, metric: FittedMetric, engine: Engine, log: Log) -> None:
        self.references, self.metric, self.engine, self.log = references, metric, engine, log
        self.device = "Dask cluster"

    def search(
        self, queries: Rows | None, request: Request, advance: Callable[[float], None]
    ) -> Iterator[tuple[int, Neighbors]]:
        queries = self.references if queries is None else queries
        with connect(self.engine.scheduler) as client:
            workers = client.scheduler_info(n_workers=-1)["workers"].values()
            slots = sum(worker["nthreads"] for worker in workers)
            shipper, shards = Shipper(client), self._shards(workers)
            # Dask runs a task on each of a worker's threads, so a task takes one.
            engine = replace(self.engine, scheduler=None, threads=self.engine.threads or 1)
            metric = shipper.send(self.metric)
            references = [
                (rows, shipper.rows(self.references, rows), request.reference_groups[rows]) for rows in shards
            ]
            references = [(rows, block, shipper.send(groups)) for rows, block, groups in references]
            size = _PIECE_BYTES // max(16 * request.k, 8 * queries.shape[1]) + 1
            size = min(size, max(-(-queries.shape[0] * len(shards) // (2 * slots)), 1))
            pending: list[tuple[int, Any]] = []
            devices: set[str] = set()
            for start in range(0, queries.shape[0], size):
                span = slice(start, min(start + size, queries.shape[0]))
                piece, part = shipper.rows(queries, span), (request.k, request.exact_ranks, request.query_groups[span])
                lists = [
                    client.submit(_search, piece, part, block, groups, rows.start, metric, engine, pure=False)
                    for rows, block, groups in references
                ]
                while len(lists) > 1:
                    pairs = [lists[at : at + 2] for at in range(0, len(lists), 2)]
                    lists = [client.submit(_join, request.k, *pair, pure=False) for pair in pairs]
                pending.append((start, lists[0]))
                while pending and (len(pending) > 2 * slots or span.stop == queries.shape[0]):
                    first, future = pending.pop(0)
                    with self.log.timing("search"):
                        found, formats, used = future.result()
                    self.log.formats.update(formats)
                    devices |= used
                    self.device = f"Dask cluster of {len(workers)} workers: {', '.join(sorted(devices))}"
                    advance(len(found.indices))
                    yield first, found

    def _shards(self, workers: Iterable[dict[str, Any]]) -> list[slice]:
        """Spans of the references, each of which fits the smallest worker while all of its threads search."""
        room = min((worker["memory_limit"] or budget(None)) / worker["nthreads"] for worker in workers)
        room = _WORKER_SHARE * min(room, np.inf if self.engine.memory is None else budget(self.engine.memory))
        count = self.references.shape[0]
        size = max(int(min(room, 1 << 31)) // bytes_per_reference(self.references, self.metric), 1)
        size = -(-count // -(-count // size))
        return [slice(start, min(start + size, count)) for start in range(0, count, size)]


_Found = tuple[Neighbors, dict[str, None], set[str]]


def _search(
    queries: Rows,
    part: tuple[int, int, np.ndarray],
    references: Rows,
    groups: np.ndarray,
    first: int,
    metric: FittedMetric,
    engine: Engine,
) -> _Found:
    log, (k, exact_ranks, query_groups) = Log(), part
    local = LocalSearch(references, metric, engine, log)
    request = Request(min(k, len(groups)), exact_ranks, np.array(query_groups), np.array(groups))
    to_host = local.kind.to_host if local.is_resident else np.asarray
    slabs = [tuple(map(to_host, found)) for _, found in local.search(queries, request, lambda done: None)]
    distances, indices = map(np.concatenate, zip(*slabs, strict=True))
    return Neighbors(distances, indices + np.int64(first)), log.formats, {local.device}


def _join(k: int, earlier: _Found, later: _Found | None = None) -> _Found:
    if later is None:
        return earlier
    return merge(earlier[0], later[0], k), earlier[1] | later[1], earlier[2] | later[2]
