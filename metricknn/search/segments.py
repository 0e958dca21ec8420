"""References in segments, each transformed and packed once, so that an update leaves the old rows alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from metricknn.data.rows import Rows, Selected, block_rows, spans
from metricknn.data.schema import Schema
from metricknn.data.stacked import copy_like, stack
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.engine import Engine
from metricknn.search.index import Index
from metricknn.search.reducers.ridge import Neighborhoods
from metricknn.search.searcher import Searcher
from metricknn.search.shards.merge import NearestSoFar
from metricknn.search.shards.shard import Log, ReferenceSet
from metricknn.search.slabs import Neighbors, Request, Slab


@dataclass(frozen=True, eq=False)
class Segment:
    """Raw rows, of which those marked in ``removed`` no longer count, and their index under the engine last used."""

    rows: Rows
    removed: np.ndarray | None = None
    indexes: dict[Engine, Index] = field(default_factory=dict)

    @cached_property
    def kept(self) -> np.ndarray:
        """The numbers of the rows that count."""
        return np.arange(self.rows.shape[0]) if self.removed is None else np.flatnonzero(~self.removed)

    @property
    def kept_rows(self) -> Rows:
        return self.rows if self.removed is None else Selected(self.rows, self.kept)


@dataclass(eq=False)
class Segments:
    """One list of references, numbered in the order of its ``parts``. Updates share the parts that they keep.

    Attributes:
        view: Takes raw rows to where the metric is taken. A searcher's queries must have been through it.
    """

    parts: tuple[Segment, ...]
    view: Callable[[Rows], Rows]
    metric: FittedMetric
    neighborhoods: dict[Engine, Neighborhoods] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, rows: Rows, view: Callable[[Rows], Rows], metric: FittedMetric) -> "Segments":
        """Raw rows as one segment."""
        return cls((Segment(rows),), view, metric)

    @cached_property
    def rows(self) -> Rows:
        """All the raw rows that count."""
        return stack([part.kept_rows for part in self.parts])

    def with_rows(self, rows: Rows) -> "Segments":
        """New segments that end in a copy of these rows. Additions of like size are joined, so there are never many."""
        parts = [*self.parts, Segment(copy_like(rows, self.parts[0].rows))]
        while len(parts) > 2 and len(parts[-2].kept) <= 2 * len(parts[-1].kept):
            parts[-2:] = [Segment(stack([part.kept_rows for part in parts[-2:]]))]
        return replace(self, parts=tuple(parts))

    def without(self, gone: np.ndarray) -> "Segments":
        """New segments without the marked rows, of those that count. A segment that is mostly gone is made anew."""
        parts = []
        ends = np.cumsum([len(part.kept) for part in self.parts])
        for part, marks in zip(self.parts, np.split(gone, ends[:-1]), strict=True):
            if marks.all():
                continue
            if marks.any():
                removed = np.ones(part.rows.shape[0], bool)
                removed[part.kept[~marks]] = False
                part = replace(part, removed=removed)
                if removed.mean() > 0.5:
                    part = Segment(stack([part.kept_rows]))
            parts.append(part)
        return replace(self, parts=tuple(parts))

    def searcher(self, engine: Engine) -> Searcher:
        """What searches all the rows that count. Segments are kept apart only where that spares packing the first."""
        if self._is_whole or engine not in self.parts[0].indexes:
            return self.whole(engine)
        return _SegmentSearcher(self, engine)

    def whole(self, engine: Engine) -> Index:
        """One index of all the rows that count. From then on they are one segment."""
        if not self._is_whole:
            self.parts = (Segment(self.rows),)
        return self.index_of(self.parts[0], engine)

    def index_of(self, part: Segment, engine: Engine) -> Index:
        """An index of all of one segment's rows, removed or not."""
        if (index := part.indexes.get(engine)) is None:
            part.indexes.clear()
            index = part.indexes[engine] = Index(self.view(part.rows), self.metric, engine)
        return index

    @property
    def _is_whole(self) -> bool:
        return len(self.parts) == 1 and self.parts[0].removed is None


class _SegmentSearcher(Searcher):
    """Searches one segment after another, and merges their lists."""

    def __init__(self, segments: Segments, engine: Engine) -> None:
        rows = segments.view(segments.rows)
        super().__init__(ReferenceSet(rows, segments.metric, engine, Log()), Schema(rows.shape[1]))
        self.neighborhoods = segments.neighborhoods.setdefault(engine, self.neighborhoods)
        self._segments = segments

    def slabs(self, queries: Rows | None, request: Request) -> Iterator[Slab]:
        # Removed rows are left out by means of groups, so a search that has groups of its own needs one index.
        if queries is None or request.has_groups:
            yield from self._segments.whole(self.engine).slabs(queries, request)
            return
        for span in spans(0, queries.shape[0], block_rows(max(request.k, queries.shape[1] // 8))):
            yield Slab(span.start, self._nearest(Selected(queries, np.r_[span]), request.of(span)))

    def _nearest(self, queries: Rows, request: Request) -> Neighbors:
        # Every query joins group 1, that of the removed rows.
        nearest = NearestSoFar(request._replace(query_groups=np.ones_like(request.query_groups), curve=None))
        first = 0
        for part in self._segments.parts:
            groups = np.zeros(len(part.kept), np.int64) if part.removed is None else part.removed.astype(np.int64)
            index = self._segments.index_of(part, self.engine)
            for slab in index.slabs(queries, nearest.request.among(groups)):
                distances, indices = slab.on_host
                nearest.add(np.r_[slab.span], Neighbors(distances, first + np.searchsorted(part.kept, indices)))
            first += len(part.kept)
        return nearest.lists
