"""A model's references in segments, each projected and packed once, so that an update leaves the old rows alone."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows, Selected, View, block_rows, read, spans
from metricknn.data.sparse import SparseRows, is_sparse, read_sparse
from metricknn.data.validation import check_count
from metricknn.progress import Progress, silent
from metricknn.search import Engine, Index, Neighbors
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.shards.merge import merge
from metricknn.transforms.projection import Projection

_MOST_COPIED = 1 << 23
"""Rows of up to this many values are joined into one array. More stay where they are, behind a view."""


@dataclass(frozen=True, eq=False)
class Stacked(View):
    """The rows of ``source``, and under them those of each of ``others``, in a type that holds them all."""

    others: tuple[Rows, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape[0] + sum(part.shape[0] for part in self.others), self.source.shape[1]

    @cached_property
    def dtype(self) -> np.dtype:
        return np.result_type(*(read(part, slice(0, 0)) for part in (self.source, *self.others)))

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        numbers = np.arange(*index.indices(len(self))) if isinstance(index, slice) else np.asarray(index)
        taken = np.empty((len(numbers), self.shape[1]), self.dtype)
        for part in (self.source, *self.others):
            inside = (numbers >= 0) & (numbers < part.shape[0])
            if inside.any():
                taken[inside] = read(part, numbers[inside])
            numbers = numbers - part.shape[0]
        return taken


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


@dataclass(eq=False)
class Segments:
    """Searches its ``parts`` as one list of references, numbered in order. Updates share the parts that they keep."""

    parts: tuple[Segment, ...]
    projection: Projection
    metric: FittedMetric

    def rows(self) -> Rows:
        """All the raw rows that count."""
        return _joined(self.parts)

    def with_rows(self, rows: Rows) -> "Segments":
        """The same and a copy of these. Additions of like size are joined, so that there are never many segments."""
        if is_sparse(self.parts[0].rows):
            rows = SparseRows(read_sparse(rows).copy())
        elif isinstance(rows, np.ndarray):
            rows = rows.copy()
        parts = [*self.parts, Segment(rows)]
        while len(parts) > 2 and len(parts[-2].kept) <= 2 * len(parts[-1].kept):
            parts[-2:] = [Segment(_joined(tuple(parts[-2:])))]
        return replace(self, parts=tuple(parts))

    def without(self, gone: np.ndarray) -> "Segments":
        """The same less the rows that are marked, of those that count. A segment that is mostly gone is made anew."""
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
                    part = Segment(_joined((part,)))
            parts.append(part)
        return replace(self, parts=tuple(parts))

    def whole(self, engine: Engine) -> Index:
        """One index of all the rows that count. From then on they are one segment."""
        if not self._is_whole:
            self.parts = (Segment(self.rows()),)
        return self._index(self.parts[0], engine)

    def nearest(self, queries: Rows | None, k: int, exact_ranks: int, engine: Engine) -> Neighbors:
        """What `Index.nearest` would give for these projected queries on the `whole` index."""
        references = sum(len(part.kept) for part in self.parts)
        if queries is None or self._is_whole or check_count("k", k) > references:
            return self.whole(engine).nearest(queries, k=k, exact_ranks=exact_ranks)
        what = f"a result of {queries.shape[0]:,} queries by {k:,} neighbours"
        require_memory(32 * queries.shape[0] * k, what, "lower `k`", engine.memory)
        return _concatenated(self.stream(queries, k, exact_ranks, engine, silent))

    def stream(
        self, queries: Rows, k: int, exact_ranks: int, engine: Engine, progress: Progress
    ) -> Iterator[tuple[int, Neighbors]]:
        """What `Index.stream` would give for these projected queries on the `whole` index."""
        parts = self.parts
        if self._is_whole or engine not in parts[0].indexes:
            yield from self.whole(engine).stream(queries, k=k, exact_ranks=exact_ranks, progress=progress)
            return
        firsts = np.cumsum([0, *(len(part.kept) for part in parts)])
        count = queries.shape[0]
        for span in spans(0, count, block_rows(max(k, queries.shape[1] // 8))):
            run = Selected(queries, np.arange(span.start, span.stop))
            lists = [self._search(part, firsts[at], run, k, exact_ranks, engine) for at, part in enumerate(parts)]
            progress("searching", span.stop, count)
            yield span.start, reduce(lambda earlier, later: merge(earlier, later, k), lists)

    @property
    def _is_whole(self) -> bool:
        return len(self.parts) == 1 and self.parts[0].removed is None

    def _search(self, part: Segment, first: int, queries: Rows, k: int, exact_ranks: int, engine: Engine) -> Neighbors:
        # No query meets a reference of its own group, so every query joins the group of the removed rows.
        query_groups = None if part.removed is None else np.ones(queries.shape[0], bool)
        slabs = self._index(part, engine).stream(
            queries, k=min(k, len(part.kept)), exact_ranks=exact_ranks, groups=part.removed, query_groups=query_groups
        )
        distances, indices = _concatenated(slabs)
        return Neighbors(distances, first + np.searchsorted(part.kept, indices))

    def _index(self, part: Segment, engine: Engine) -> Index:
        if (index := part.indexes.get(engine)) is None:
            part.indexes.clear()
            index = Index(self.projection.view(part.rows), self.metric, engine)
            part.indexes[engine] = index
        return index


def _concatenated(slabs: Iterator[tuple[int, Neighbors]]) -> Neighbors:
    return Neighbors(*map(np.concatenate, zip(*(slab for _, slab in slabs), strict=True)))


def _joined(parts: tuple[Segment, ...]) -> Rows:
    first, *others = (part.rows if part.removed is None else Selected(part.rows, part.kept) for part in parts)
    if is_sparse(first):
        from scipy.sparse import vstack

        matrices = [read_sparse(part) for part in (first, *others)]
        return SparseRows(vstack(matrices, format="csr") if others else matrices[0])
    if isinstance(first, Stacked):
        others = [*first.others, *others]
        first = first.source
    rows = Stacked(first, tuple(others)) if others else first
    in_memory = all(isinstance(part.rows, np.ndarray) for part in parts)
    return read(rows) if in_memory and rows.shape[0] * rows.shape[1] <= _MOST_COPIED else rows
