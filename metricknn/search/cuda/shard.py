"""References in a GPU's memory. Distances stay there between the stages of a search."""

import math
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.rows import Rows, spans
from metricknn.search.cuda import multipliers, packing, ridge, rows as by_row
from metricknn.search.cuda.card import Card, Gpu
from metricknn.search.cuda.curves import TOO_SHORT
from metricknn.search.cuda.deciding import OUTSIDE, SCORED, UNDEFINED
from metricknn.search.cuda.faults import PLEA, CardFault, OutsideBounds, say_once
from metricknn.search.cuda.loading import Source, Transfer, gather, metric_steps, stored_rows
from metricknn.search.cuda.ordering import Results
from metricknn.search.cuda.slab import BYTES_PER_CANDIDATE, SlabSearch, usual_capacity
from metricknn.search.cuda.trust import passes
from metricknn.search.cuda.voting import CardCount, uploaded
from metricknn.search.distances.definitions import undefined_distance
from metricknn.search.engine import Engine
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import SAMPLE_ROWS, Packed, RoundingPlan
from metricknn.search.selftest.verdict import Check
from metricknn.search.shards.ladder import Attempt, LadderShard, TooManyInDoubt, growing_slabs
from metricknn.search.shards.shard import shifted
from metricknn.search.slabs import Advance, Neighbors, Request, Slab

_FIRST_SLAB = 1024
_LARGEST_SLAB = 16384
_SLAB_BYTES = 1 << 31
_VOTES = Check("votes")
_OWN_ROWS = np.zeros(0, np.int64)


def gpu(card: Card, engine: Engine) -> Gpu:
    """The card as a device, with the formats that it and the engine's precision allow."""
    formats = frozenset() if engine.precision == "float32" else multipliers.fast_formats(card.capability)
    return Gpu(card.label, formats, card)


class _Context(NamedTuple):
    """What an attempt needs beside the slab's own queries."""

    groups: Any
    source: Source | None
    upcoming: Transfer | None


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
        card = self._card
        count, depth = self.neighbors.indices.shape
        parts = self.neighbors
        if k < depth:
            with card.active():
                parts = [card.empty((count, k), part.dtype) for part in parts]
                for whole, part in zip(self.neighbors, parts, strict=True):
                    card.launch_teams(by_row.gather, count, whole, card.upload(np.arange(count)), part)
        return Neighbors(*card.download(*parts))


class CudaShard(LadderShard):
    """Proposes in the tile kernel and decides in float64, without an array of all pairs. Its device is a `Gpu`."""

    most_rows = packing.MOST_ROWS
    # A slab gets a third of a shard's bytes, which must hold one query that has every reference as a candidate.
    row_overhead = LadderShard.row_overhead + packing.STAGE_BYTES + 3 * BYTES_PER_CANDIDATE
    _curve_margin = 1 / 64  # each list's own widest interval is known here, and is seldom near the tolerance

    @property
    def card(self) -> Card:
        return self.device.card

    def search(self, queries: Rows | None, span: slice, request: Request, advance: Advance) -> Iterator[Slab]:
        if request.curve and not passes(self.card, _VOTES):
            request = request._replace(curve=None)
        count = len(request.query_groups)
        slabs = growing_slabs(
            count, _FIRST_SLAB if count > 2 * _FIRST_SLAB else count, self._slab_rows(self._for_curve(request).k)
        )
        with self.card.active(), self.log.timing("prepare"):
            groups = self.card.upload(np.array(request.reference_groups if request.has_groups else [], np.int32))
            if request.curve:
                request = request._replace(curve=request.curve._replace(rule=uploaded(self.card, request.curve.rule)))
            source = None if queries is None else Source(self.card, queries, "queries", self.metric, self._steps)
            upcoming = source and Transfer(source, shifted(slabs[0], span.start))
        for slab, after in zip(slabs, [*slabs[1:], None], strict=True):
            # The card is not left active across a yield, since the caller may use another in between.
            with self.card.active():
                with self.log.timing("prepare"):
                    rows = upcoming.ready() if upcoming else self.rows[slab]
                    upcoming = source and after and Transfer(source, shifted(after, span.start))
                found = self._within_bounds(
                    _Context(groups, source, upcoming or None), rows, self._for_curve(request.of(slab))
                )
            yield CardSlab(slab.start, *found, self.card)
            advance(slab.stop - slab.start)

    def _within_bounds(self, context: _Context, rows: Any, request: Request) -> tuple[Results, np.ndarray]:
        """Search a slab. If an integer kernel breaks its bound, do so again, and from then on, without them."""
        attempt = partial(self._attempt, context, rows)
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
            self._steps = metric_steps(self.card, self.metric, rows.shape[1])
            return Source(self.card, rows, name, self.metric, self._steps).all_of(span)

    def sample(self, stride: int) -> np.ndarray:
        return self.card.download(gather(self.card, self.rows, np.arange(0, self.count, stride)))[0]

    def _roundings(self, format: Format) -> float:
        return multipliers.roundings(format, self.features)

    def _pack_references(self, plan: RoundingPlan) -> Packed:
        """Pack the references. The sizes of their error levels come from packing a sample first."""
        card = self.card
        side = plan.references._replace(scaling=card.upload(plan.references.scaling))
        sample = gather(card, self.rows, np.arange(0, self.count, math.ceil(self.count / SAMPLE_ROWS)))
        no_levels = card.zeros((packing.UNBOUNDED, 4), np.float64)
        sample_errors = card.download(packing.pack(card, sample, plan, side, no_levels).errors)[0]
        return packing.pack(card, self.rows, plan, side, card.upload(packing.worst_errors(sample_errors)), spread=True)

    def _slab_rows(self, k: int) -> int:
        formats = self.formats(k)
        capacity = usual_capacity(self.count, k, any(format.is_coarse for format in formats))
        rows = min(self._queries_that_fit(k, capacity), _LARGEST_SLAB)
        return rows - rows % 128 or rows

    def _queries_that_fit(self, k: int, capacity: int) -> int:
        row_bytes = 40 * max(self.rows.shape[1], self._given_width)  # as uploaded twice, mapped, prepared and packed
        return max(min(self.slab_bytes, _SLAB_BYTES) // (BYTES_PER_CANDIDATE * capacity + 24 * k + row_bytes), 1)

    def _attempt(self, context: _Context, rows: Any, attempt: Attempt) -> tuple[Results, np.ndarray]:
        """The slab's results, and on the host the two ends of each list."""
        plan, references, request, allowance = attempt
        card = self.card
        count = len(rows)
        k = request.k
        plan = plan._replace(queries=plan.queries._replace(scaling=card.upload(plan.queries.scaling)))
        search = SlabSearch(card, self.distance, plan, self.rows, references, context.groups)
        shape = (count, k)
        asked = request.curve.k if request.curve else k
        lists = card.empty(shape, np.float64), card.empty(shape, np.int32)
        results = Results(*lists, card.empty((count, 2), np.float64), card.empty(count, np.float64), asked)
        capacity = usual_capacity(self.count, k, plan.format.is_coarse)
        report = search.launch(rows, request, capacity, _OWN_ROWS, results)
        if context.upcoming:
            context.upcoming.send()
        faults = [context.source.fault] if context.source else []
        counts, tallies, outcomes, ends, *faults = card.download(*report, results.ends, *faults)
        if context.source:
            context.source.refuse_fault(*faults)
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
            _, on_card, _ = search.launch(
                gather(card, rows, targets), request.of(targets), self.count, targets, results
            )
            tallies, ends = card.download(on_card, results.ends)
            self._check(tallies, plan.format)
        return results, ends

    def _check(self, tallies: np.ndarray, format: Format) -> None:
        if tallies[:, UNDEFINED].any():
            raise undefined_distance(self.distance)
        # The compiler may fuse the products of a step differently in two kernels, so its rounding has no bound.
        if tallies[:, OUTSIDE].any() and format is not Format.STEPS:
            raise OutsideBounds(self.card.name, format)
