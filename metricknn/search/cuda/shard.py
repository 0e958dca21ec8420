"""References in a GPU's memory. Distances stay there between the stages of a search."""

import math
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.rows import Rows, spans
from metricknn.search.cuda import multipliers, packing
from metricknn.search.cuda.card import Card
from metricknn.search.cuda.deciding import OUTSIDE, SCORED, UNDEFINED
from metricknn.search.cuda.faults import PLEA, CardFull, OutsideBounds
from metricknn.search.cuda.found import Found, ResultArray
from metricknn.search.cuda.loading import Source, Transfer, gather, metric_steps, stored_rows
from metricknn.search.cuda.ordering import Results
from metricknn.search.cuda.slab import BYTES_PER_CANDIDATE, SlabSearch, usual_capacity
from metricknn.search.cuda.voting import CardCount
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import SAMPLE_ROWS, RoundingPlan, SideRounding
from metricknn.search.shards.shard import Neighbors, Packed, Request, Shard, TooManyInDoubt, undefined_distance

_FIRST_SLAB = 1024
_LARGEST_SLAB = 16384
_SLAB_BYTES = 1 << 31
_OWN_ROWS = np.zeros(0, np.int64)


class _Context(NamedTuple):
    """What an attempt needs beside the slab's own queries."""

    groups: Any
    source: Source | None
    upcoming: Transfer | None


@cache
def shard_on(card: Card, formats: frozenset[Format]) -> type["CudaShard"]:
    """The kind of shard that lies on that card, and may use those of the integer formats."""
    members = {"card": card, "integer_formats": formats, "count_votes": staticmethod(partial(CardCount, card))}
    return type("CudaShard", (CudaShard,), members)


class CudaShard(Shard):
    """Proposes in the tile kernel and decides in float64, without an array of all pairs. See `shard_on`."""

    card: Card
    integer_formats: frozenset[Format]
    most_rows = packing.MOST_ROWS
    # A slab gets a third of a shard's room, which must hold one query that has every reference as a candidate.
    row_overhead = Shard.row_overhead + packing.STAGE_BYTES + 3 * BYTES_PER_CANDIDATE

    @classmethod
    def device(cls, threads: int | None) -> str:
        return cls.card.label

    @staticmethod
    def to_host(array: ResultArray) -> np.ndarray:
        return array.to_host()

    @staticmethod
    def column(array: ResultArray, at: int) -> np.ndarray:
        return array.column(at)

    @classmethod
    def free_memory(cls) -> float:
        return cls.card.free_memory()

    @classmethod
    def require_room(cls, size: float) -> None:
        if cls.free_memory() < size:
            raise CardFull(cls.card.name)

    def search(
        self, queries: Rows | None, span: slice, request: Request, advance: Callable[[float], None]
    ) -> Iterator[tuple[int, Neighbors]]:
        slabs = self._slab_spans(span, request.k)
        with self.card.active(), self.log.timing("prepare"):
            groups = self.card.upload(_groups_that_matter(request))
            source = None if queries is None else Source(self.card, queries, "queries", self.metric, self._steps)
            upcoming = source and Transfer(source, slabs[0])
        for slab, after in zip(slabs, [*slabs[1:], None], strict=True):
            # The card is not left active across a yield, since the caller may use another in between.
            with self.card.active():
                with self.log.timing("prepare"):
                    rows = upcoming.ready() if upcoming else self.rows[slab]
                    upcoming = source and after and Transfer(source, after)
                found = self._within_bounds(_Context(groups, source, upcoming or None), rows, request.of(slab))
            yield slab.start, found
            advance(slab.stop - slab.start)

    def _slab_spans(self, span: slice, k: int) -> list[slice]:
        """The first of many slabs is small, so that a format that rules out too little is dropped early."""
        most = self._slab_rows(k)
        if span.stop - span.start <= 2 * _FIRST_SLAB or most <= _FIRST_SLAB:
            return spans(span.start, span.stop, most)
        second = span.start + _FIRST_SLAB
        third = min(second + min(4 * _FIRST_SLAB, most), span.stop)
        return [slice(span.start, second), slice(second, third), *spans(third, span.stop, most)]

    def _within_bounds(self, context: _Context, rows: Any, request: Request) -> Neighbors:
        """Search a slab. If an integer kernel breaks its bound, do so again, and from then on, without them."""
        attempt = partial(self._attempt, context)
        try:
            return self._descend(attempt, rows, request)
        except OutsideBounds as fault:
            if fault.format not in self._fast_formats():
                raise
            warnings.warn(f"{fault.cause}, so the plain float32 kernel takes its place; {PLEA}", stacklevel=2)
            self.integer_formats = frozenset()
            return self._descend(attempt, rows, request)

    def _load(self, rows: Rows, span: slice, name: str) -> Any:
        with self.card.active():
            self._given_width = stored_rows(rows)[0].shape[1]
            self._steps = metric_steps(self.card, self.metric, rows.shape[1])
            return Source(self.card, rows, name, self.metric, self._steps).all_of(span)

    def _sample(self, stride: int) -> np.ndarray:
        return self.card.download(gather(self.card, self.rows, np.arange(0, self.count, stride)))[0]

    def _fast_formats(self) -> frozenset[Format]:
        return frozenset() if self.engine.precision == "float32" else self.integer_formats

    def _roundings(self, format: Format) -> float:
        return multipliers.roundings(format, self.features)

    def _pack(self, rows: Any, plan: RoundingPlan, side: SideRounding) -> Packed:
        """Only references are packed here. Their error levels come from packing a sample first."""
        card = self.card
        side = side._replace(scaling=card.upload(side.scaling))
        sample = gather(card, rows, np.arange(0, len(rows), math.ceil(len(rows) / SAMPLE_ROWS)))
        no_levels = card.zeros((packing.UNBOUNDED, 4), np.float64)
        sample_errors = card.download(packing.pack(card, sample, plan, side, no_levels).errors)[0]
        return packing.pack(card, rows, plan, side, card.upload(packing.worst_errors(sample_errors)), spread=True)

    def _slab_rows(self, k: int) -> int:
        formats = self._formats(k)
        capacity = usual_capacity(self.count, k, any(format.is_coarse for format in formats))
        rows = min(self._queries_that_fit(k, capacity), _LARGEST_SLAB)
        return rows - rows % 128 or rows

    def _queries_that_fit(self, k: int, capacity: int) -> int:
        row_bytes = 40 * max(self.rows.shape[1], self._given_width)  # as uploaded twice, mapped, prepared and packed
        return max(min(self.room, _SLAB_BYTES) // (BYTES_PER_CANDIDATE * capacity + 24 * k + row_bytes), 1)

    def _attempt(
        self, context: _Context, rows: Any, plan: RoundingPlan, references: Packed, request: Request, allowance: float
    ) -> Neighbors:
        card = self.card
        count = len(rows)
        k = request.k
        plan = plan._replace(queries=plan.queries._replace(scaling=card.upload(plan.queries.scaling)))
        search = SlabSearch(card, self.distance, plan, self.rows, references, context.groups)
        shape = (count, k)
        results = Results(
            card.empty(shape, np.float64), card.empty(shape, np.int32), card.empty((count, 2), np.float64)
        )
        capacity = usual_capacity(self.count, k, plan.format.is_coarse)
        report = search.launch(rows, request, capacity, _OWN_ROWS, results)
        if context.upcoming:
            context.upcoming.send()
        faults = [context.source.fault] if context.source else []
        counts, tallies, ends, *faults = card.download(*report, results.ends, *faults)
        if context.source:
            context.source.refuse_fault(*faults)
        self._check(tallies, plan.format)

        # These queries had more candidates than room, as when many references tie. They get room for all.
        crowded = np.flatnonzero(counts > capacity)
        if tallies[:, SCORED].sum() + len(crowded) * self.count / 4 > allowance:
            raise TooManyInDoubt
        for part in spans(0, len(crowded), self._queries_that_fit(k, self.count)):
            targets = crowded[part]
            _, on_card = search.launch(gather(card, rows, targets), request.of(targets), self.count, targets, results)
            tallies, ends = card.download(on_card, results.ends)
            self._check(tallies, plan.format)
        found = Found(type(self), results, ends)
        return Neighbors(ResultArray(found, is_distances=True), ResultArray(found, is_distances=False))  # type: ignore[arg-type]

    def _check(self, tallies: np.ndarray, format: Format) -> None:
        if tallies[:, UNDEFINED].any():
            raise undefined_distance(self.distance)
        # The compiler may fuse the products of a step differently in two kernels, so its rounding has no bound.
        if tallies[:, OUTSIDE].any() and format is not Format.STEPS:
            raise OutsideBounds(self.card.name, format)


def _groups_that_matter(request: Request) -> np.ndarray:
    """The references' groups, or none if no query can share one."""
    are_apart = request.query_groups.min() > request.reference_groups.max()
    return np.zeros(0, np.int32) if are_apart else request.reference_groups.astype(np.int32)
