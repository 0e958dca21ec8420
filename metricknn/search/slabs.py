"""What a search is asked, and the slabs of neighbours in which it answers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from metricknn.search.reducers.doubt import Curve


class Neighbors(NamedTuple):
    """Each query's nearest references, nearest first. Both arrays are shaped (queries, k)."""

    distances: np.ndarray
    indices: np.ndarray

    @classmethod
    def none(cls, queries: int, k: int, dtype: type = np.int32) -> "Neighbors":
        """Lists in which no place is taken yet. Such a place has an infinite distance."""
        return cls(np.full((queries, k), np.inf), np.zeros((queries, k), dtype))

    def of(self, queries: slice | np.ndarray) -> "Neighbors":
        """The lists of some of the queries."""
        return Neighbors(self.distances[queries], self.indices[queries])

    def first(self, k: int) -> "Neighbors":
        """Each query's first k neighbours."""
        return Neighbors(self.distances[:, :k], self.indices[:, :k])

    def put(self, queries: slice | np.ndarray | tuple, lists: "Neighbors") -> None:
        """Replace the lists of some of the queries."""
        self.distances[queries], self.indices[queries] = lists

    @property
    def keys(self) -> np.ndarray:
        """Complex numbers, which NumPy orders as a search does: by distance, and then by row."""
        keys = self.distances.astype(complex)
        keys.imag = self.indices
        return keys

    def nearest(self, k: int) -> "Neighbors":
        """The k nearest of lists that are in any order, in order."""
        keys = self.keys
        if keys.shape[1] > 2 * k:
            keys = np.partition(keys, k - 1)[:, :k]
        keys.sort(kind="stable")  # which merges two sorted lists in one pass
        return Neighbors(keys.real[:, :k].copy(), keys.imag[:, :k].astype(np.int64))


class Request(NamedTuple):
    """One search. Groups are codes, and a query never meets a reference of its own group."""

    k: int
    exact_ranks: int
    """From 1 to k. Later ranks may hold estimates; see `bounds.TOLERANCE`."""
    query_groups: np.ndarray
    reference_groups: np.ndarray
    ceilings: np.ndarray
    """For each query, a distance beyond which references may be left out."""
    curve: Curve | None = None
    """If given, a shard may keep to this in place of ``exact_ranks``. One that ignores it gives exact lists."""
    advance: Callable[[float], None] | None = None
    """Hears what `report` is told."""

    @classmethod
    def exact(cls, k: int, query_groups: np.ndarray, reference_groups: np.ndarray) -> "Request":
        """A search in which every rank is exact, and which has no ceilings."""
        return cls(k, k, query_groups, reference_groups, np.full(len(query_groups), np.inf))

    @property
    def has_groups(self) -> bool:
        """Whether any query may share a group with a reference."""
        return self.query_groups.min() <= self.reference_groups.max()

    def report(self, queries: float) -> None:
        """Say that the work of so many more queries is done, where a slab is long in coming."""
        if self.advance:
            self.advance(queries)

    def of(self, queries: slice | np.ndarray) -> "Request":
        """This search for some of the queries."""
        curve = self.curve and self.curve._replace(truth=self.curve.truth[queries])
        return Request(
            self.k, self.exact_ranks, self.query_groups[queries], self.reference_groups, self.ceilings[queries], curve
        )

    def among(self, reference_groups: np.ndarray) -> "Request":
        """This search in a part of the references, which has these groups and may have fewer than k rows."""
        k = min(self.k, len(reference_groups))
        # No part can tell which of its neighbours will matter to a vote of all.
        curve = self.curve if self.curve and len(self.curve.rule.codes) == len(reference_groups) else None
        return Request(k, min(self.exact_ranks, k), self.query_groups, reference_groups, self.ceilings, curve)


class Slab:
    """The neighbours of the queries ``span``, wherever they lie. They last until the next slab is made."""

    count_votes: Any = None
    """Where they lie on a GPU, this makes a `CardCount`, which votes there."""

    def __init__(self, start: int, neighbors: Any) -> None:
        self.span = slice(start, start + len(neighbors.indices))
        self.neighbors = neighbors

    @property
    def on_host(self) -> Neighbors:
        """The neighbours as NumPy arrays, which are copied from a GPU only once."""
        return self.neighbors

    @property
    def ends(self) -> np.ndarray:
        """Each query's first and last distance, shaped (queries, 2), for which a GPU need not be waited for."""
        return self.on_host.distances[:, [0, -1]]

    def first(self, k: int) -> Neighbors:
        """Each query's first k neighbours as NumPy arrays. No more are copied from a GPU."""
        return self.on_host.first(k)
