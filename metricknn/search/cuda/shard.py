"""References in a GPU's memory. Distances stay there between the stages of a search."""

import math
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from metricknn.data.rows import Rows, spans
from metricknn.search.cuda import multipliers, packing, ridge
from metricknn.search.cuda.card import Card, Gpu
from metricknn.search.cuda.deciding import OUTSIDE, SCORED, UNDEFINED
from metricknn.search.cuda.faults import PLEA, CardFault, OutsideBounds, say_once
from metricknn.search.cuda.loading import Source, gather, metric_step, stored_rows
from metricknn.search.cuda.ordering import Results
from metricknn.search.cuda.slab import BYTES_PER_CANDIDATE, SlabSearch, usual_capacity
from metricknn.search.cuda.trust import passes
from metricknn.search.cuda.voting import TOO_SHORT, CardCount, uploaded
from metricknn.search.distances.definitions import undefined_distance
from metricknn.search.engine import Engine
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import SAMPLE_ROWS, Packed, RoundingPlan
from metricknn.search.selftest.verdict import Check
from metricknn.search.shards.ladder import Attempt, LadderShard, TooManyInDoubt, growing_slabs
from metricknn.search.shards.shard import shifted
from metricknn.search.slabs import Neighbors, Request, Slab

_FIRST_SLAB = 1024
_LARGEST_SLAB = 16384
_SLAB_BYTES = 1 << 31
_VOTES = Check("votes")
_OWN_ROWS = np.zeros(0, np.int64)


def gpu(card: Card, engine: Engine) -> Gpu:
    """The card as a device, with the formats that it and the engine's precision allow."""
    formats = frozenset() if engine.precision == "float32" else multipliers.fast_formats(card.capability)
    return Gpu(card.label, formats, card)


class CardSlab(Slab):
    """Neighbours on a card, which the host copies only if a reducer asks for them. It has each list's two ``ends``."""

    def __init__(self, start: int, results: Results, ends: np.ndarray, card: Card) -> None:
        super().__init__(start, Neighbors(results.distances, results.indices))
        self._k = results.k
        self._ends = ends
        self._card = card

    @property
    def count_votes(self) -> Any:
        return passes(self._card, _VOTES) and partial(CardCount, self._card)

    @cached_property
    def on_host(self) -> Neighbors:
        return self.first(self._k)

    @property
    def ends(self) -> np.ndarray:
        return self._ends

    def first(self, k: int) -> Neighbors:
        parts = self.neighbors
        if k < parts.indices.shape[1]:
            with self._card.active():
                parts = [gather(self._card, part[:, :k], np.arange(len(part)), part.dtype) for part in parts]
        return Neighbors(*self._card.download(*parts))


class CudaShard(LadderShard):
    """Proposes in the tile kernel and decides in float64, without an array of all pairs. Its device is a `Gpu`."""

    most_rows = packing.MOST_ROWS
    # A slab gets a third of a shard's bytes, which must hold one query that has every reference as a candidate.
    row_overhead = LadderShard.row_overhead + packing.STAGE_BYTES + 3 * BYTES_PER_CANDIDATE
    _curve_margin = 1 / 64  # each list's own widest interval is known here, and is seldom near the tolerance

    @property
    def card(self) -> Card:
        return self.device.card

    def search(self, queries: Rows | None, span: slice, request: Request) -> Iterator[Slab]:
        card = self.card
        with card.active(), self.log.timing("prepare"):
            if curve := request.curve:
                curve = curve._replace(rule=uploaded(card, curve.rule)) if passes(card, _VOTES) else None
                request = request._replace(curve=curve)
            count = len(request.query_groups)
            first = _FIRST_SLAB if count > 2 * _FIRST_SLAB else count
            slabs = growing_slabs(count, first, self._slab_rows(self._for_curve(request).k))
            groups = card.upload(np.array(request.reference_groups if request.has_groups else [], np.int32))
            search = SlabSearch(card, self.distance, self.rows, groups)
            source = None
            if queries is not None:
                source = Source(card, queries, "queries", self.metric, self._preparation)
                source.expect([shifted(slab, span.start) for slab in slabs])
        for slab in slabs:
            # The card is not left active across a yield, since the caller may use another in between.
            with card.active():
                with self.log.timing("prepare"):
                    rows = source.take() if source else self.rows[slab]
                attempt = partial(self._attempt, search, (source or card).download, rows)
                found = self._within_bounds(attempt, self._for_curve(request.of(slab)))
            yield CardSlab(slab.start, *found, card)

    def _within_bounds(self, attempt: Callable, request: Request) -> tuple[Results, np.ndarray]:
        """Search a slab. If an integer kernel breaks its bound, do so again, and from then on, without them."""
        try:
            return self._descend(attempt, request)
        except OutsideBounds as fault:
            if fault.format not in self.fast_formats:
                raise
            warnings.warn(f"{fault.cause}, so the plain float32 kernel takes its place; {PLEA}", stacklevel=2)
            self.fast_formats = frozenset()
            return self._descend(attempt, request)

    def ridge_weigher(self) -> Callable[..., bool] | None:
        return self._weigh_ridge if passes(self.card, Check.of("ridge", self.metric.metric)) else None

    def _weigh_ridge(self, *arguments: Any) -> bool:
        try:
            ridge.weigh(self.card, self.distance, self.rows, self.slab_bytes, *arguments)
        except CardFault as fault:
            say_once(f"{fault.cause}, so the CPU works out the ridge vote")
            return False
        return True

    def _may_run(self, format: Format, k: int) -> bool:
        check = Check.of(format.label, self.metric.metric, k)
        return passes(self.card, check, is_plain=format not in self.fast_formats)

    def load(self, rows: Rows, span: slice, name: str) -> Any:
        with self.card.active():
            self._given_width = stored_rows(rows)[0].shape[1]
            self._preparation = metric_step(self.card, self.metric, rows.shape[1])
            return Source(self.card, rows, name, self.metric, self._preparation).all_of(span)

    def sample(self, stride: int) -> np.ndarray:
        return self.card.download(gather(self.card, self.rows, np.arange(0, self.count, stride)))[0]

    def _roundings(self, format: Format) -> float:
        return multipliers.roundings(format, self.features)

    def _pack_references(self, plan: RoundingPlan) -> Packed:
        """Pack the references. The sizes of their error levels come from packing a sample first."""
        card = self.card
        sample = gather(card, self.rows, np.arange(0, self.count, math.ceil(self.count / SAMPLE_ROWS)))
        no_levels = card.zeros((packing.UNBOUNDED, 4), np.float64)
        [errors] = card.download(packing.pack(card, sample, plan, plan.references, no_levels).errors)
        worst = card.upload(packing.worst_errors(errors))
        return packing.pack(card, self.rows, plan, plan.references, worst, spread=True)

    def _slab_rows(self, k: int) -> int:
        formats = self.formats(k)
        capacity = usual_capacity(self.count, k, any(format.is_coarse for format in formats))
        rows = min(self._queries_that_fit(k, capacity), _LARGEST_SLAB)
        return rows - rows % 128 or rows

    def _queries_that_fit(self, k: int, capacity: int) -> int:
        row_bytes = 40 * max(self.rows.shape[1], self._given_width)  # as uploaded twice, mapped, prepared and packed
        return max(min(self.slab_bytes, _SLAB_BYTES) // (BYTES_PER_CANDIDATE * capacity + 24 * k + row_bytes), 1)

    def _attempt(self, search: SlabSearch, download: Callable, rows: Any, attempt: Attempt) -> tuple:
        """The slab's results, and on the host the two ends of each list."""
        plan, _, request, allowance = attempt
        card = self.card
        count = len(rows)
        k = request.k
        asked = request.curve.k if request.curve else k
        lists = card.empty((count, k), np.float64), card.empty((count, k), np.int32)
        results = Results(*lists, card.empty((count, 2), np.float64), card.empty(count, np.float64), asked)
        capacity = usual_capacity(self.count, k, plan.format.is_coarse)
        report = search.launch(rows, attempt, capacity, _OWN_ROWS, results)
        counts, tallies, outcomes, ends = download(*report, results.ends)
        self._check(tallies, plan.format)

        # These queries had more candidates than their lists hold, as when many references tie. They get longer lists.
        crowded = np.flatnonzero(counts > capacity)
        if tallies[:, SCORED].sum() + len(crowded) * self.count / 4 > allowance:
            raise TooManyInDoubt
        if request.curve:  # their lists, and those that are too short, are then exact
            short = np.flatnonzero((outcomes == TOO_SHORT) & (counts <= capacity))
            self._note_short_lists(len(short), count)
            crowded = np.union1d(crowded, short)
            request = request._replace(k=asked, exact_ranks=asked, curve=None)
        for part in spans(0, len(crowded), self._queries_that_fit(k, self.count)):
            targets = crowded[part]
            again = attempt._replace(request=request.of(targets))
            _, on_card, _ = search.launch(gather(card, rows, targets), again, self.count, targets, results)
            tallies, ends = card.download(on_card, results.ends)
            self._check(tallies, plan.format)
        return results, ends

    def _check(self, tallies: np.ndarray, format: Format) -> None:
        if tallies[:, UNDEFINED].any():
            raise undefined_distance(self.distance)
        # The compiler may fuse the products of a step differently in two kernels, so its rounding has no bound.
        if tallies[:, OUTSIDE].any() and format is not Format.STEPS:
            raise OutsideBounds(self.card.label, format)
