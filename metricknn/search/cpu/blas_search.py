"""A search without any kernel: a float32 product by BLAS proposes, and NumPy decides. docs/exactness.md has the bound.

A norm that is not Euclidean has no such product, so every pair is scored.
"""

import math
from contextlib import nullcontext

import numpy as np

from metricknn.data.rows import Mapped, Rows, Selected, block_rows, spans
from metricknn.search.compiling.account import kernels_pay
from metricknn.search.cpu import uncompiled
from metricknn.search.cpu.loading import load
from metricknn.search.cpu.workers import Workers, one_blas_thread
from metricknn.search.distances.definitions import Distance, Norm, Product, undefined_distance
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.distances.preparing import unit_rows
from metricknn.search.precision.bounds import TINY
from metricknn.search.precision.rounding import EPSILON
from metricknn.search.row_maps import UnitNorm, read_roughly
from metricknn.search.shards.ladder import TooManyInDoubt
from metricknn.search.shards.shard import shifted
from metricknn.search.slabs import Neighbors, Request

_WIDEST = 1 << 20  # features, within which the bound holds
_SCORED_PAIRS = 1 << 13  # at a time, and no more than hold so many values
_SCORED_VALUES = 1 << 20
_FARTHEST = 2.0**80  # a squared length beyond this could overflow float32
_LARGEST = np.finfo(np.float32).max


def takes(distance: Distance, features: int) -> bool:
    """Whether NumPy can give the deciding score's bits. Its `pow` and `log` are not the kernels'."""
    is_plain_norm = type(distance) is Norm and distance.p in (1, 2, math.inf)
    return (is_plain_norm or isinstance(distance, Product)) and features <= _WIDEST


def _has_product(distance: Distance) -> bool:
    return not isinstance(distance, Norm) or distance.p == 2


def loss(distance: Distance, queries: int, references: int, features: int, k: int) -> float:
    """About how many more nanoseconds a search takes one thread than it takes the kernels."""
    if not _has_product(distance):
        return _scoring_loss(queries * references, features)
    return queries * references * (0.015 * features + 1) + _scoring_loss(queries * k, features)


def _scoring_loss(pairs: int, features: int) -> float:
    return 2.0 * pairs * (features + 32)


class BlasSearch:
    """The rows ``span`` of some references.

    Attributes:
        rows: The prepared references. Where only a few will be scored, each is computed when it is first needed.
    """

    def __init__(self, metric: FittedMetric, rows: Rows, span: slice, scored: int, threads: int | None) -> None:
        self._metric = metric
        self._source = Selected(rows, np.r_[span])
        self._threads = threads
        count = span.stop - span.start
        distance = metric.distance
        assert isinstance(distance, Norm | Product)
        self._distance = distance
        self._is_angular = isinstance(distance, Norm) and distance.angular
        self.label = (
            "float32 products by BLAS, with no kernel" if _has_product(distance) else "every pair, with no kernel"
        )
        self._is_missing = np.zeros(count, bool)
        is_plain = distance.prepare in (None, unit_rows(2.0)) and metric.factor is None and _has_product(distance)
        if is_plain and isinstance(rows, Mapped) and 2 * scored < count:
            prepared = Mapped(rows, UnitNorm(2.0), rows.shape[1]) if distance.prepare else rows
            if self._round_references(prepared, span):
                self.rows = np.empty((count, rows.shape[1]))
                self._is_missing[:] = True
                return
        self.rows = load(metric, rows, span, "references", threads)
        if _has_product(distance):
            self._round_references(self.rows, slice(0, count))

    @property
    def is_whole(self) -> bool:
        """Whether all of `rows` have been computed."""
        return not self._is_missing.any()

    def search(self, queries: np.ndarray, request: Request, block: int) -> Neighbors:
        """The neighbours of prepared queries, of which a thread takes a ``block`` at a time."""
        found = Neighbors.none(len(queries), request.k)
        workers = Workers(self._threads)

        def search_block(span: slice) -> None:
            rows = queries[span].astype(np.float64)
            asking, numbers = np.divmod(np.flatnonzero(self._candidates(rows, request.of(span))), len(self.rows))
            surplus = len(numbers) - len(rows) * request.k if _has_product(self._distance) else 0
            if kernels_pay(_scoring_loss(max(surplus, 0), rows.shape[1]) / workers.threads):
                raise TooManyInDoubt
            places = np.arange(len(asking)) - asking.searchsorted(np.arange(len(rows)))[asking]
            listed = Neighbors.none(len(rows), max(places.max(initial=0) + 1, request.k))
            listed.put((asking, places), Neighbors(self._scores(rows, asking, numbers, workers), numbers))
            found.put(span, listed.nearest(request.k))

        blocks = spans(0, len(queries), block)
        with one_blas_thread() if len(blocks) > 1 or self._threads else nullcontext():
            workers.run(search_block, blocks)
        return found

    @np.errstate(all="ignore")
    def _round_references(self, rows: Rows, span: slice) -> bool:
        """Hold the references in float32, each followed by its squared length. Returns whether the bound is finite."""
        count = span.stop - span.start
        width = rows.shape[1]
        sample, _ = read_roughly(rows, slice(span.start, span.stop, count // 16 + 1))
        sample = np.sort(sample.astype(np.float64), axis=0)
        self._centre = sample[len(sample) // 2] * isinstance(self._distance, Norm)
        _, exponent = math.frexp(np.sort(np.abs(sample - self._centre).max(axis=1))[len(sample) // 2])
        self._scale = 2.0 ** -min(max(exponent, -480), 480)
        self._rounded = np.empty((count, width + 1), np.float32)
        radius = 0.0
        for part in spans(0, count, block_rows(width)):
            block, moved = read_roughly(rows, shifted(part, span.start))
            radius = np.maximum(radius, moved)
            squares = self._round(block, self._rounded[part])
            if self._is_angular:  # a blank row is as far from all others as if it had a direction of its own
                squares[~block.any(axis=1)] += self._scale**2
            self._rounded[part, -1] = squares
        lengths = self._rounded[:, -1]
        if isinstance(self._distance, Product):  # among rows of one length, the nearest has the largest product
            lengths[:] = lengths.max()
        self._floor = width * 2.0**-120 + TINY * self._scale**2 + 4 * (radius * self._scale) ** 2 / EPSILON
        if not (lengths.max() < _FARTHEST and self._floor < math.inf):
            self._rounded[:] = 0
            self._floor = math.inf
        return self._floor < math.inf

    def _round(self, rows: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Write the rows, centred and scaled, to all but the last column. Returns their squared lengths."""
        centred = rows - self._centre
        centred *= self._scale
        out[:, :-1] = centred
        return np.vecdot(centred, centred)

    @np.errstate(all="ignore")
    def _candidates(self, queries: np.ndarray, request: Request) -> np.ndarray:
        """Marks of the references that may be among each query's k nearest."""
        is_own = request.query_groups[:, None] == request.reference_groups if request.has_groups else None
        if not _has_product(self._distance):
            return np.ones((len(queries), len(self.rows)), bool) if is_own is None else ~is_own
        rounded = np.ones((len(queries), queries.shape[1] + 1), np.float32)
        squares = self._round(queries, rounded)
        rounded[:, :-1] *= -2
        is_unbounded = ~(squares < _FARTHEST) | (self._is_angular & ~queries.any(axis=1))
        rounded[is_unbounded] = 0
        totals = rounded @ self._rounded.T
        if is_own is not None:
            np.putmask(totals, is_own, math.inf)
        # The least totals of k different groups of references are those of k different references.
        groups = min(len(self.rows), 16 * request.k + 256)
        least = totals[:, : len(self.rows) // groups * groups].reshape(len(totals), -1, groups).min(axis=1)
        least.partition(request.k - 1, axis=1)
        bars = bar(least[:, request.k - 1], squares, self._floor, queries.shape[1])
        bars[is_unbounded] = math.inf
        return totals <= np.fmin(bars, _LARGEST).astype(np.float32)[:, None]

    def _scores(self, queries: np.ndarray, asking: np.ndarray, numbers: np.ndarray, workers: Workers) -> np.ndarray:
        """The deciding score of each of the queries ``asking`` and the reference in its place among the ``numbers``."""
        if missing := sorted(set(numbers[self._is_missing[numbers]].tolist())):
            wanted = Selected(self._source, np.array(missing))
            self.rows[missing] = load(self._metric, wanted, slice(0, len(missing)), "references", self._threads)
            self._is_missing[missing] = False
        scores = np.empty(len(numbers))
        for part in spans(0, len(numbers), min(_SCORED_PAIRS, _SCORED_VALUES // queries.shape[1] + 1)):
            workers.check()
            pairs = uncompiled.Pairs(queries, self.rows, asking[part], numbers[part])
            scores[part] = uncompiled.scores(self._distance, pairs)
        if np.isnan(scores).any():
            raise undefined_distance(self._distance)
        return scores


def bar(kth: np.ndarray, squares: np.ndarray, floor: float, features: int) -> np.ndarray:
    """The total above which a reference is farther than k whose totals are at most ``kth``.

    A total is a squared distance less the query's squared length, which ``squares`` holds.
    """
    share = 2 * (features + 16) * EPSILON
    noise = 3 * share * squares + floor
    ceiling = (kth + squares + noise) / (1 - 2 * share)
    return ceiling * (1 + 2 * share) + noise - squares
