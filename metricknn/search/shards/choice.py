"""Which device takes a search on this machine. Nothing starts CUDA until a search may gain by it."""

import sys
import threading
import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any

from metricknn.data.arrays import on_gpu
from metricknn.data.limits import cores
from metricknn.data.rows import Rows, View
from metricknn.search.cpu.shard import CpuShard, host
from metricknn.search.cuda import probe
from metricknn.search.cuda.faults import CardFault
from metricknn.search.direct import bit_kind, kind_for
from metricknn.search.shards.local import LocalSearch
from metricknn.search.shards.shard import ReferenceSet
from metricknn.search.slabs import Advance, Request, Slab

# Work is counted in pairs times features, for each CPU thread.
_PAIR_COST = 64  # selecting costs a pair about as much as this many more features
_LEAST_WORK = 2e8  # less is over on the CPU before a GPU's kernels have been launched
_STARTING_WORK = 1e10  # of all larger searches so far: less does not pay for starting CUDA
_LEAST_FREE = 1 << 27

_work_so_far = 0.0


class DeviceChoice:
    """A search on the CPU or on a card. Once a card has been used, it holds the references and keeps the work."""

    def __init__(self, references: ReferenceSet) -> None:
        rows, metric, engine, _ = self._references = references
        self._lock = threading.Lock()
        self._card: Any = None
        self._on_card: LocalSearch | None = None
        self._is_required = engine.backend == "cuda"
        if self._is_required and (obstacle := probe.obstacle()):
            raise ValueError(f"the cuda backend cannot run: {obstacle.reason}; use `backend='cpu'`")
        kind = kind_for(references)
        if not (kind or self._is_required or on_gpu(rows)):
            kind = bit_kind(rows, metric.metric.name)
        self._may_use_card = self._is_required or (engine.backend == "auto" and not (kind or probe.SIMULATED))
        # A caller who uses CUDA has chosen a card in this thread, and may search from another.
        if self._may_use_card and ("numba.cuda" in sys.modules or _lies_on_gpu(rows)) and not probe.obstacle():
            self._card = _current_card()
        self._on_host = None if self._is_required else LocalSearch(references, host(engine), kind or CpuShard)

    @property
    def label(self) -> str:
        """The device on which the last search ran."""
        search = self._on_card or self._on_host
        return search.device.label if search else self._card.label

    def slabs(self, queries: Rows | None, request: Request, advance: Advance) -> Iterator[Slab]:
        has_begun = False
        try:
            if on_card := self._card_search(queries, request):
                for slab in on_card.slabs(queries, request, advance):
                    has_begun = True
                    yield slab
                return
        except CardFault as fault:
            if self._is_required or has_begun:
                raise
            self._on_card = None
            self._may_use_card = False
            _say_once(f"{fault.cause}, so the search runs on the CPU")
        assert self._on_host is not None
        yield from self._on_host.slabs(queries, request, advance)

    def _card_search(self, queries: Rows | None, request: Request) -> LocalSearch | None:
        with self._lock:
            if self._on_card is None and self._may_use_card and (self._is_required or self._gains(queries, request)):
                self._on_card = self._start_on_card()
            return self._on_card

    def _gains(self, queries: Rows | None, request: Request) -> bool:
        global _work_so_far
        rows, _, engine, _ = self._references
        if _lies_on_gpu(rows) or _lies_on_gpu(queries):
            return True
        count, features = rows.shape
        work = len(request.query_groups) * count * (features + _PAIR_COST) / (engine.threads or cores())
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
        from metricknn.search.cuda.trust import search_on

        self._card = self._card or _current_card()
        return search_on(self._card, self._references, 0 if self._is_required else _LEAST_FREE)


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
