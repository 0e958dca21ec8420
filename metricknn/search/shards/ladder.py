"""A shard that rounds its rows, and goes down a ladder of ever more precise formats until one rules out enough."""

import math
import threading
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.arrays import on_gpu
from metricknn.data.rows import Rows, spans
from metricknn.search.distances.definitions import Divergence, Stepwise
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.precision.formats import Format, formats_to_try
from metricknn.search.precision.plan import SAMPLE_ROWS, Packed, RoundingPlan, make_plan
from metricknn.search.reducers.doubt import BLOCK
from metricknn.search.shards.shard import Shard
from metricknn.search.slabs import Request

FIRST_SLAB = 192
"""Queries in the CPU's first slab. It is small, so that a format that rules out too little is dropped early."""
CURVE_RANKS = 128
CURVE_FEATURES = 24
"""The least k and features at which finding the doubts of a curve is cheaper than scoring whole lists."""
_CURVE_HEAD = 2 * BLOCK  # so many neighbours are nearly always in doubt


class TooManyInDoubt(Exception):
    """A route or a format left so many candidates to score that the next one is cheaper."""


class Attempt(NamedTuple):
    """One slab's search in one format. It raises `TooManyInDoubt` rather than score over ``allowance`` pairs."""

    plan: RoundingPlan
    references: Packed
    request: Request
    allowance: float


def exact_dtype(rows: Any) -> np.dtype:
    """The narrower of float32 and float64 that holds the rows' values."""
    # A PyTorch tensor's own dtype is not one that NumPy knows.
    dtype = rows.__cuda_array_interface__["typestr"] if on_gpu(rows) else rows.dtype
    return np.dtype(np.float32 if np.can_cast(np.dtype(dtype), np.float32) else np.float64)


def growing_slabs(count: int, first: int, most: int) -> list[slice]:
    """Spans of ``count`` queries. They grow fourfold from ``first`` queries, up to ``most``."""
    slabs = []
    start = 0
    while first < most and start + first < count:
        slabs.append(slice(start, start + first))
        start += first
        first *= 4
    return slabs + spans(start, count, most)


class LadderShard(Shard):
    """Holds ``rows`` as the deciding score reads them, and packs them in each format when that is first tried."""

    row_overhead = 64
    """The bytes to allow for each reference beside its values."""
    only_format: Format | None = None
    """The self-test sets this, so that no other format can hide a fault."""
    _curve_margin = 1 / 16
    """How much deeper than k the lists of a curve go, as a share of k."""

    @classmethod
    def bytes_per_row(cls, rows: Rows, metric: FittedMetric) -> int:
        """The bytes of a row's prepared values, its widest packing, and the overhead."""
        is_prepared = metric.distance.prepare or metric.factor is not None or metric.metric.name == "bregman"
        prepared = metric.width(rows.shape[1]) * (8 if is_prepared else exact_dtype(rows).itemsize)
        return prepared + rows.shape[1] * (8 if isinstance(metric.distance, Stepwise) else 4) + cls.row_overhead

    def _load_references(self, span: slice) -> None:
        self.distance = self.metric.distance
        self.fast_formats = self.device.fast_formats
        self._hold(self.load(self.all_rows, span, "references"))

    def _hold(self, rows: Any) -> None:
        self.rows = rows
        self.count, width = rows.shape
        self.features = width // 2 if isinstance(self.distance, Divergence) else width
        self._packed: dict[Format, tuple[RoundingPlan, Packed]] = {}
        self._dropped: set[tuple[Format, int, int]] = set()
        self._lock = threading.Lock()

    def formats(self, k: int) -> list[Format]:
        """The ladder for a search of k neighbours, quickest first."""
        if self.only_format:
            return [self.only_format]
        return formats_to_try(self.distance, self.features, self.count, k, self.fast_formats)

    def packed_in(self, format: Format) -> tuple[RoundingPlan, Packed]:
        """How the references are rounded in that format, and the result."""
        with self._lock, self.log.timing("prepare"):
            if format not in self._packed:
                if self.engine.memory is not None:
                    self._packed.clear()
                sample = self.sample(math.ceil(self.count / SAMPLE_ROWS))
                plan = make_plan(format, self.distance, sample, self._roundings(format))
                self._packed[format] = plan, self._pack_references(plan)
            return self._packed[format]

    def _for_curve(self, request: Request) -> Request:
        """The request for deeper lists of estimates if it has a curve and that pays, or else for exact lists."""
        curve = request.curve
        if curve is None:
            return request
        is_large = request.k >= CURVE_RANKS and self.features >= CURVE_FEATURES and self._curve_margin < 1
        if not is_large or 2 * curve.exact_ranks > request.k or self.formats(request.k)[0].is_coarse:
            return request._replace(curve=None)
        exact_ranks = min(max(curve.exact_ranks, _CURVE_HEAD), request.k)
        # One more place than there are references shows that a list is whole.
        depth = min(request.k + int(self._curve_margin * request.k) + 32, self.count + 1)
        curve = curve._replace(exact_ranks=exact_ranks)
        return request._replace(k=depth + -depth % BLOCK, exact_ranks=exact_ranks, curve=curve)

    def _note_short_lists(self, short: int, queries: int) -> None:
        """Where near ties reach beyond many lists of a curve, go deeper from now on, or in the end score them all."""
        if 16 * short > queries:
            self._curve_margin *= 4

    def _descend(self, search: Callable[[Attempt], Any], request: Request) -> Any:
        """Search a slab in one format after another until an attempt succeeds. The last has no limit, so one does."""
        formats = self.formats(request.k)
        for format in formats:
            key = (format, request.k, request.exact_ranks)
            if key in self._dropped or not self._may_run(format, request.k):
                continue
            asked, allowance = self._request_in(format, request)
            attempt = Attempt(*self.packed_in(format), asked, math.inf if format is formats[-1] else allowance)
            try:
                with self.log.timing("search"):
                    found = search(attempt)
            except TooManyInDoubt:
                self._dropped.add(key)
                self._packed.pop(format, None)
                del attempt  # frees the packed rows before the next are made
            else:
                self.log.routes[format.label] = None
                return found
        raise AssertionError("the last format is never dropped")

    def _may_run(self, format: Format, k: int) -> bool:
        """Whether the device's kernels for that format are to be trusted. The last format's are, or it is an error."""
        return True

    def _request_in(self, format: Format, request: Request) -> tuple[Request, float]:
        """The request with all the ranks that this format must score, and the most pairs that it may score."""
        queries = len(request.query_groups)
        exact_ranks = request.k if format.is_coarse else request.exact_ranks
        # Packing the references again costs about as much as scoring all of them for a query or two.
        # A full first slab is a trial for the larger ones, in which giving up would lose far more.
        repacking = 0 if queries == FIRST_SLAB else self.count * max(queries / FIRST_SLAB / 4, 1)
        allowance = queries * (exact_ranks + 16 + format.patience(self.features) * self.count) + repacking
        return request._replace(exact_ranks=exact_ranks), allowance

    @abstractmethod
    def load(self, rows: Rows, span: slice, name: str) -> Any:
        """A span of the rows on the device, checked and prepared for the deciding score."""

    @abstractmethod
    def sample(self, stride: int) -> np.ndarray:
        """Every so-manyth prepared reference, on the host."""

    @abstractmethod
    def _roundings(self, format: Format) -> float:
        """How many float32 roundings one term of a total can meet in the format's kernel."""

    @abstractmethod
    def _pack_references(self, plan: RoundingPlan) -> Packed:
        """The references, rounded and laid out for the plan's kernel."""
