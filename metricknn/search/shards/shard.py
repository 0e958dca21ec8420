"""References that fit one device, and the part of a search that both devices share."""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np

from metricknn.data.arrays import on_gpu
from metricknn.data.rows import Rows
from metricknn.search.distances.definitions import Distance, Divergence, Product
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.engine import Engine
from metricknn.search.precision.formats import Format, formats_to_try
from metricknn.search.precision.plan import SAMPLE_ROWS, RoundingPlan, SideRounding, make_plan

FIRST_SLAB = 192
"""Queries in the first slab of a search. It is small, so that a format that rules out too little is dropped early."""


class Neighbors(NamedTuple):
    """Each query's nearest references, nearest first. Both arrays are shaped (queries, k)."""

    distances: np.ndarray
    indices: np.ndarray


class Request(NamedTuple):
    """One search. A query never meets a reference of its own group."""

    k: int
    exact_ranks: int
    query_groups: np.ndarray
    reference_groups: np.ndarray
    ceilings: np.ndarray | None = None
    """For each query, a distance beyond which references may be left out."""

    def of(self, queries: slice | np.ndarray) -> "Request":
        """The same search for some of the queries."""
        ceilings = None if self.ceilings is None else self.ceilings[queries]
        return self._replace(query_groups=self.query_groups[queries], ceilings=ceilings)


Route = Callable[[Any, Request], Neighbors]
"""A way to search one slab of prepared queries."""


class Packed(NamedTuple):
    """Rounded rows in a kernel's layout, with what `rounding` measured and the largest errors of runs of rows."""

    values: Any
    errors: Any
    terms: Any
    worst: Any


@dataclass
class Log:
    """The formats that gave results, and the seconds that each stage took."""

    formats: dict[str, None] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] = self.seconds.get(stage, 0.0) + time.perf_counter() - start


class TooManyInDoubt(Exception):
    """A format left so many candidates to score again that the next one is cheaper."""


def undefined_distance(distance: Distance) -> ValueError:
    """The error for a deciding score that came out as NaN."""
    if isinstance(distance, Divergence):
        return ValueError(
            "a divergence came out negative or NaN: f must be convex and gradient its gradient, "
            "and the features must be within float64's range"
        )
    if isinstance(distance, Product):
        return ValueError("an inner product is beyond float64's range; scale the features down or normalise them")
    return ValueError(
        "the distance of some pair is NaN; scale down features near float64's limit, "
        "and check a step and finish of your own for 0 / 0 and the like"
    )


def exact_dtype(rows: Rows) -> np.dtype:
    """The narrower of float32 and float64 that holds the rows' values."""
    # A PyTorch tensor's own dtype is not one that NumPy knows.
    dtype = cast(Any, rows).__cuda_array_interface__["typestr"] if on_gpu(rows) else rows.dtype
    return np.dtype(np.float32 if np.can_cast(np.dtype(dtype), np.float32) else np.float64)


class Shard(ABC):
    """Searches slab after slab of queries, each in the quickest format that rules out enough references."""

    count_votes: Any = None
    """Makes the device's own `Count`, which takes the neighbours where they lie, if it has one."""
    most_rows = 2**31 - 2**10
    """A shard numbers its rows in 32 bits."""
    row_overhead = 64
    """The bytes to allow for each reference beside its values."""

    def __init__(self, references: Rows, span: slice, metric: FittedMetric, engine: Engine, room: int, log: Log):
        """Load the rows ``span`` of the references. ``room`` is the bytes that a slab of queries may use."""
        self.metric = metric
        self.distance = metric.distance
        self.engine = engine
        self.room = room
        self.log = log
        with log.timing("prepare"):
            self._hold(self._load(references, span, "references"))

    def _hold(self, rows: Any) -> None:
        """Take these prepared rows as the references."""
        self.rows = rows
        self.count, width = self.rows.shape
        self.features = width // 2 if isinstance(self.distance, Divergence) else width
        self._packed: dict[Format, tuple[RoundingPlan, Packed]] = {}
        self._dropped: set[tuple[Format, int, int]] = set()
        self._lock = threading.Lock()

    @abstractmethod
    def search(
        self, queries: Rows | None, span: slice, request: Request, advance: Callable[[float], None]
    ) -> Iterator[tuple[int, Neighbors]]:
        """The neighbours of the rows ``span`` of the queries, or of the shard's own rows, as arrays on the device.

        Where a query has fewer than k references to list, its list ends in infinite distances.
        ``advance`` is told of each number of queries done.
        """

    def _slabs(
        self,
        route: Route,
        size: int,
        queries: Rows | None,
        span: slice,
        request: Request,
        advance: Callable[[float], None],
    ) -> Iterator[tuple[int, Neighbors]]:
        """`search` by that route, in slabs that grow from ``size`` queries."""
        start = span.start
        while start < span.stop:
            size = min(size, self._slab_rows(request.k))
            slab = slice(start, min(start + size, span.stop))
            with self.log.timing("prepare"):
                rows = self.rows[slab] if queries is None else self._load(queries, slab, "queries")
            yield start, route(rows, request.of(slab))
            advance(slab.stop - start)
            start = slab.stop
            size *= 4

    def _descend(self, attempt: Callable[..., Neighbors], rows: Any, request: Request) -> Neighbors:
        """Try one format after another until an attempt succeeds. The last format has no limit, so one does.

        ``attempt(rows, plan, references, request, allowance)`` searches the slab, or raises `TooManyInDoubt` rather
        than score more than ``allowance`` pairs in float64.
        """
        formats = self._formats(request.k)
        for format in formats:
            key = (format, request.k, request.exact_ranks)
            if key in self._dropped:
                continue
            exact_ranks, allowance = self._terms(format, len(rows), request)
            if format is formats[-1]:
                allowance = np.inf
            plan, packed = self._references_in(format)
            try:
                with self.log.timing("search"):
                    found = attempt(rows, plan, packed, request._replace(exact_ranks=exact_ranks), allowance)
            except TooManyInDoubt:
                self._dropped.add(key)
                self._packed.pop(format, None)
                del packed
            else:
                self.log.formats[format.label] = None
                return found
        raise AssertionError("the last format is never dropped")

    def _terms(self, format: Format, queries: int, request: Request) -> tuple[int, float]:
        """The ranks that an attempt in that format must score, and the most pairs that it may score."""
        exact_ranks = request.k if format.is_coarse else min(max(request.exact_ranks, 1), request.k)
        # Packing the references again costs about as much as scoring all of them for a query or two.
        # A full first slab is a trial for the larger ones, in which giving up would lose far more.
        repacking = 0 if queries == FIRST_SLAB else self.count * max(queries / FIRST_SLAB / 4, 1)
        return exact_ranks, queries * (exact_ranks + 16 + format.patience(self.features) * self.count) + repacking

    def _formats(self, k: int) -> list[Format]:
        return formats_to_try(self.distance, self.features, self.count, k, self._fast_formats())

    def _references_in(self, format: Format) -> tuple[RoundingPlan, Packed]:
        with self._lock, self.log.timing("prepare"):
            ready = self._packed.get(format)
            if ready is None:
                if self.engine.memory is not None:
                    self._packed.clear()
                sample = self._sample(math.ceil(self.count / SAMPLE_ROWS))
                plan = make_plan(format, self.distance, sample, self._roundings(format))
                ready = plan, self._pack(self.rows, plan, plan.references)
                self._packed[format] = ready
            return ready

    @staticmethod
    @abstractmethod
    def device(threads: int | None) -> str:
        """The device, in words."""

    @staticmethod
    @abstractmethod
    def to_host(array: Any) -> np.ndarray:
        """An array of the device as a NumPy array."""

    @staticmethod
    @abstractmethod
    def column(array: Any, at: int) -> np.ndarray:
        """One column of an array of the device, on the host."""

    @classmethod
    def require_room(cls, size: float) -> None:
        """Raise an error if the device has memory of its own, and fewer bytes of it are free."""
        return

    @staticmethod
    def free_memory() -> float:
        """The bytes that are free on the device, if it has memory of its own."""
        return np.inf

    @abstractmethod
    def _load(self, rows: Rows, span: slice, name: str) -> Any:
        """Those rows on the device, checked and prepared for the deciding score."""

    @abstractmethod
    def _sample(self, stride: int) -> np.ndarray:
        """Every so-manyth prepared reference, on the host."""

    @abstractmethod
    def _fast_formats(self) -> frozenset[Format]:
        """The optional formats to use on this device."""

    @abstractmethod
    def _roundings(self, format: Format) -> float:
        """How many float32 roundings one term of a total can meet in the format's kernel."""

    @abstractmethod
    def _pack(self, rows: Any, plan: RoundingPlan, side: SideRounding) -> Packed:
        """Prepared rows, rounded and laid out for the plan's kernel."""

    @abstractmethod
    def _slab_rows(self, k: int) -> int:
        """The most queries to search at once."""
