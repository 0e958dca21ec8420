"""Which device takes a search on this machine. Nothing starts CUDA until a search may gain by it."""

import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from metricknn.data.arrays import on_gpu
from metricknn.data.limits import cores
from metricknn.data.rows import Rows, innermost
from metricknn.search.cpu.shard import CpuShard, host
from metricknn.search.cuda import probe
from metricknn.search.cuda.faults import CardFault, say_once
from metricknn.search.direct import bit_kind, kind_for
from metricknn.search.distances.definitions import Norm
from metricknn.search.precision.formats import Format, formats_to_try
from metricknn.search.shards.local import LocalSearch
from metricknn.search.shards.shard import ReferenceSet
from metricknn.search.slabs import Request, Slab

_NANOSECONDS = {1: 0.01, 2: 0.02, 4: 0.05, 8: 0.35}
"""What one feature of one pair takes a CPU thread, by the bytes of a value in the search's first format."""
_PAIR_COST = 64  # selecting costs a pair about as much as this many more features
_TREE_COST = 64  # a k-d tree meets about so many references for each neighbour, doubled for each feature
_LEAST_SECONDS = 0.002  # a shorter search is over on the CPU before a GPU's kernels have been launched
_STARTING_SECONDS = 3  # to start CUDA and load kernels
_FIRST_SECONDS = 25  # to compile and test them too
_LEAST_FREE = 1 << 27
_ALL_FORMATS = frozenset(Format)

_seconds_so_far: dict[str, float] = defaultdict(float)
"""For each metric, what the CPU would have taken for all of this process's searches that a card could shorten."""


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
        self._may_use_card = self._is_required or (engine.backend == "auto" and not kind)
        # A caller who uses CUDA has chosen a card in this thread, and may search from another.
        if self._may_use_card and ("numba.cuda" in sys.modules or on_gpu(innermost(rows))) and not probe.obstacle():
            self._card = _current_card()
        self._on_host = None if self._is_required else LocalSearch(references, host(engine), kind or CpuShard)

    @property
    def label(self) -> str:
        """The device on which the last search ran."""
        search = self._on_card or self._on_host
        return search.device.label if search else self._card.label

    def ridge_weigher(self) -> Any:
        """That of a card which holds all the references, or None; see `Shard.ridge_weigher`."""
        return self._on_card and self._on_card.resident and self._on_card.resident.ridge_weigher()

    def slabs(self, queries: Rows | None, request: Request) -> Iterator[Slab]:
        has_begun = False
        try:
            if on_card := self._card_search(queries, request):
                for slab in on_card.slabs(queries, request):
                    has_begun = True
                    yield slab
                return
        except CardFault as fault:
            if self._is_required or has_begun:
                raise
            self._on_card = None
            self._may_use_card = False
            say_once(f"{fault.cause}, so the search runs on the CPU")
        assert self._on_host is not None
        yield from self._on_host.slabs(queries, request)

    def _card_search(self, queries: Rows | None, request: Request) -> LocalSearch | None:
        with self._lock:
            if self._on_card is None and self._may_use_card and (self._is_required or self._gains(queries, request)):
                self._on_card = self._start_on_card()
            return self._on_card

    def _gains(self, queries: Rows | None, request: Request) -> bool:
        """Whether the CPU would by now have taken longer than it takes to start on the card."""
        metric = self._references.metric.metric
        seconds = _cpu_seconds(self._references, request)
        is_there = on_gpu(innermost(self._references.rows)) or on_gpu(innermost(queries))
        if seconds < _LEAST_SECONDS and not is_there:
            return False
        _seconds_so_far[metric.label] += seconds
        spent = _seconds_so_far[metric.label]
        if (spent < _STARTING_SECONDS and not is_there) or not probe.is_installed():
            return False
        from metricknn.search.selftest.verdict import has_passed

        return spent >= _FIRST_SECONDS or has_passed(metric)

    def _start_on_card(self) -> LocalSearch | None:
        if obstacle := probe.obstacle():
            if obstacle.has_card:
                raise CardFault(obstacle.reason)
            self._may_use_card = False
            return None
        from metricknn.search.cuda.shard import CudaShard, gpu

        self._card = self._card or _current_card()
        device = gpu(self._card, self._references.engine)
        device.free_memory(0 if self._is_required else _LEAST_FREE)
        return LocalSearch(self._references, device, CudaShard)


def _cpu_seconds(references: ReferenceSet, request: Request) -> float:
    """About how long the CPU takes for a search."""
    rows, metric, engine, _ = references
    count, features = rows.shape
    format = formats_to_try(metric.distance, features, count, request.k, _ALL_FORMATS)[0]
    if isinstance(metric.distance, Norm):
        count = min(count, _TREE_COST * request.k << min(features, 32))
    work = len(request.query_groups) * count * (features + _PAIR_COST)
    return 1e-9 * _NANOSECONDS[format.dtype.itemsize] * work / (engine.threads or cores())


def _current_card() -> Any:
    from metricknn.search.cuda.card import current_card

    return current_card()
