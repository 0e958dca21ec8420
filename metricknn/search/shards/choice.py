"""Which device takes a search on this machine. Nothing starts CUDA until a search may gain by it."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from metricknn.data.arrays import on_gpu
from metricknn.data.limits import cores
from metricknn.data.rows import Rows, View
from metricknn.search import direct
from metricknn.search.cpu.shard import CpuShard
from metricknn.search.cuda import probe
from metricknn.search.cuda.faults import CardFault, CardFull
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.engine import Engine
from metricknn.search.shards.local import LocalSearch
from metricknn.search.shards.shard import Log, Neighbors, Request, Shard

# Work is counted in pairs times features, for each CPU thread.
_PAIR_COST = 64  # selecting costs a pair about as much as this many more features
_LEAST_WORK = 2e8  # less is over on the CPU before a GPU's kernels have been launched
_STARTING_WORK = 1e10  # of all larger searches so far: less does not pay for starting CUDA
_LEAST_FREE = 1 << 27

_work_so_far = 0.0


def device_of(found: Neighbors) -> type[Shard]:
    """The kind of shard on whose device a slab of neighbours lies."""
    distances: Any = found.distances
    return CpuShard if isinstance(distances, np.ndarray) else distances.found.kind


class DeviceChoice:
    """A search on the CPU or on a card. Once a card has been used, it holds the references and keeps the work."""

    def __init__(self, references: Rows, metric: FittedMetric, engine: Engine, log: Log) -> None:
        self._references = references
        self._metric = metric
        self._engine = engine
        self._search_on = partial(LocalSearch, references, metric, engine, log)
        self._lock = threading.Lock()
        self._card: Any = None
        self._on_card: LocalSearch | None = None
        direct_kind = direct.kind_for(references, metric, engine)
        self._is_required = engine.backend == "cuda"
        self._may_use_card = self._is_required or (engine.backend == "auto" and not (direct_kind or probe.SIMULATED))
        if self._is_required and (obstacle := probe.obstacle()):
            raise ValueError(f"the cuda backend cannot run: {obstacle.reason}; use `backend='cpu'`")
        # A caller who uses CUDA has chosen a card in this thread, and may search from another.
        if self._may_use_card and ("numba.cuda" in sys.modules or _lies_on_gpu(references)) and not probe.obstacle():
            self._card = _current_card()
        self.on_host = None if self._is_required else self._search_on(direct_kind or CpuShard)

    @property
    def device(self) -> str:
        """Where the last search ran."""
        search = self._on_card or self.on_host
        return search.device if search else self._card.label

    def search(
        self, queries: Rows | None, request: Request, advance: Callable[[float], None]
    ) -> Iterator[tuple[int, Neighbors]]:
        has_begun = False
        try:
            if on_card := self._card_search(queries, request):
                for slab in on_card.search(queries, request, advance):
                    has_begun = True
                    yield slab
                return
        except CardFault as fault:
            if self._is_required or has_begun:
                raise
            self._on_card = None
            self._may_use_card = False
            _say_once(f"{fault.cause}, so the search runs on the CPU")
        assert self.on_host is not None
        yield from self.on_host.search(queries, request, advance)

    def _card_search(self, queries: Rows | None, request: Request) -> LocalSearch | None:
        with self._lock:
            if self._on_card is None and self._may_use_card and (self._is_required or self._gains(queries, request)):
                self._on_card = self._start_on_card()
            return self._on_card

    def _gains(self, queries: Rows | None, request: Request) -> bool:
        global _work_so_far
        if _lies_on_gpu(self._references) or _lies_on_gpu(queries):
            return True
        count, features = self._references.shape
        work = len(request.query_groups) * count * (features + _PAIR_COST) / (self._engine.threads or cores())
        if work < _LEAST_WORK:
            return False
        _work_so_far += work
        return _work_so_far >= _STARTING_WORK

    def _start_on_card(self) -> LocalSearch | None:
        if obstacle := probe.obstacle():
            if obstacle.has_card:
                raise CardFault(obstacle.reason)
            self._may_use_card = False
            return None
        from metricknn.search.cuda.trust import trusted_shard

        card = self._card = self._card or _current_card()
        if not self._is_required and card.free_memory() < _LEAST_FREE:
            raise CardFull(card.name)
        return self._search_on(trusted_shard(card, self._metric.metric))


def _current_card() -> Any:
    from metricknn.search.cuda.card import current_card

    return current_card()


def _lies_on_gpu(rows: Rows | None) -> bool:
    while isinstance(rows, View):
        rows = rows.source
    return on_gpu(rows)


@cache
def _say_once(message: str) -> None:
    warnings.warn(message, stacklevel=2)
