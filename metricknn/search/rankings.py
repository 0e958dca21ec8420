"""The exact rank of chosen references in each query's order of all the references, however far down they are."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from metricknn.data.memory import budget
from metricknn.data.rows import Rows, Selected, block_rows, spans
from metricknn.data.sparse import SparseMatrix, stays_sparse
from metricknn.search.index import Index
from metricknn.search.shards.ladder import LadderShard
from metricknn.search.slabs import Neighbors, Request

NONE = -1
"""What fills a list of references' numbers up to the length of the longest."""
_MOST_SORTED_VALUES = 1 << 28  # pairs times features; sorting so few takes less time than loading kernels


class Orders(Protocol):
    """How a slab of queries orders the references: by distance, and then by number. Arrays have a line a query."""

    def distances(self, references: np.ndarray) -> np.ndarray:
        """The distance to each of the listed references; infinite for `NONE`."""

    def count_before(self, marks: Neighbors) -> np.ndarray:
        """For each mark, how many of the references that its query may meet come before it.

        A mark is a reference's number, with its distance or a lower one.
        """


@dataclass(frozen=True, eq=False)
class Rankings:
    """Each query's order of all the references but those of its own group.

    Attributes:
        queries: Checked rows, or None for the references among themselves.
        groups: A code for each reference, and ``query_groups`` for each query.
    """

    index: Index
    queries: Rows | None
    groups: np.ndarray
    query_groups: np.ndarray

    @classmethod
    def of(
        cls,
        index: Index,
        queries: Rows | None,
        groups: np.ndarray | None = None,
        query_groups: np.ndarray | None = None,
    ) -> "Rankings":
        """The rankings of these queries. Groups are as `Searcher.nearest` takes them, but as codes."""
        if groups is None:
            groups = np.arange(index.shape[0])
            query_groups = None if queries is None else np.full(queries.shape[0], len(groups))
        return cls(index, queries, groups, groups if query_groups is None else query_groups)

    @property
    def query_rows(self) -> Rows:
        return self.index.references if self.queries is None else self.queries

    def has_groups_of(self, other: "Rankings") -> bool:
        return np.array_equal(self.groups, other.groups) and np.array_equal(self.query_groups, other.query_groups)

    def top(self, k: int) -> np.ndarray:
        """The numbers of each query's first k references."""
        return self.index.nearest(self.query_rows, k=k, groups=self.groups, query_groups=self.query_groups).indices

    def ranks(
        self, asked: np.ndarray, chosen: Callable[[np.ndarray], SparseMatrix], most: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Rank the references that are ``chosen`` for the queries numbered ``asked``, a slab of queries at a time.

        ``chosen`` takes queries' numbers, and stores a value for at most so many references of each. A slab is those
        numbers, the ranks from 1, and the values. A line ends in values of 0, whose ranks mean nothing.
        """
        for span, orders in self._slabs(asked, most):
            numbers = asked[span]
            references, values = self._lists(numbers, chosen(numbers))
            yield numbers, 1 + self._count_before(numbers, orders, references), values

    def _count_before(self, numbers: np.ndarray, orders: Orders, references: np.ndarray) -> np.ndarray:
        return orders.count_before(Neighbors(orders.distances(references), references))

    def _lists(self, numbers: np.ndarray, table: SparseMatrix) -> tuple[np.ndarray, np.ndarray]:
        """The references and values that a table stores for these queries, but for those that a query may not meet."""
        lines = np.repeat(np.arange(len(numbers)), np.diff(table.indptr))
        may_meet = self.groups[table.indices] != self.query_groups[numbers][lines]
        lengths = np.bincount(lines[may_meet], minlength=len(numbers))
        is_taken = np.arange(lengths.max(initial=1)) < lengths[:, None]
        references = np.full(is_taken.shape, NONE, np.int32)
        values = np.zeros(is_taken.shape)
        references[is_taken] = table.indices[may_meet]
        values[is_taken] = table.data[may_meet]
        return references, values

    def _slabs(self, asked: np.ndarray, most: int) -> Iterator[tuple[slice, Orders]]:
        """Counting needs dense references in this machine's memory. Any search can give whole lists in its place."""
        index = self.index
        engine = index.engine
        count, features = index.shape
        queries = Selected(self.query_rows, asked)
        groups = self.query_groups[asked].astype(np.int64)
        request = Request.exact(most, groups, self.groups.astype(np.int64))
        is_here = engine.backend != "cuda" and engine.scheduler is None and not stays_sparse(index.references)
        memory = budget(engine.memory)
        fits = count * LadderShard.bytes_per_row(index.references, index.fitted) < memory / 2
        if is_here and fits and len(asked) * count * features > _MOST_SORTED_VALUES:
            from metricknn.search.cpu.rank_counting import counted_slabs

            yield from counted_slabs(index, queries, request, memory // 4)
            return
        for start, found in index.stream(queries, k=count, exact_ranks=count):
            for part in spans(0, len(found.indices), block_rows(count)):
                span = slice(start + part.start, start + part.stop)
                yield span, _WholeLists(found.of(part), request.of(span))


@dataclass(frozen=True, eq=False)
class _WholeLists:
    """The `Orders` of queries whose lists hold every reference."""

    found: Neighbors
    request: Request

    def distances(self, references: np.ndarray) -> np.ndarray:
        table = np.full(np.add(self.found.indices.shape, (0, 1)), np.inf)
        np.put_along_axis(table, self.found.indices, self.found.distances, axis=1)
        return np.take_along_axis(table, references, axis=1)

    def count_before(self, marks: Neighbors) -> np.ndarray:
        distances, indices = self.found
        is_own = self.request.reference_groups[indices] == self.request.query_groups[:, None]
        return count_before(Neighbors(np.where(is_own, np.inf, distances), indices), marks)


def count_before(listed: Neighbors, marks: Neighbors) -> np.ndarray:
    """For each mark, how many entries of its query's list come before it. The lists may be in any order."""
    keys = np.sort(listed.keys, axis=1, kind="stable")
    return np.array([line.searchsorted(wanted) for line, wanted in zip(keys, marks.keys, strict=True)])
