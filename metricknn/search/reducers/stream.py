"""One search gives one stream of neighbours, and every answer that is made from them is a reducer of it."""

from typing import Protocol

import numpy as np

from metricknn.search.slabs import Neighbors, Slab


class Reducer(Protocol):
    """Takes each slab of a search in turn, and keeps only what its answer needs. See `Searcher.reduce`.

    It is given exact lists. One that reads only the first ranks may say how many in an attribute ``exact_ranks``.
    """

    def add(self, slab: Slab) -> None: ...


class Collector:
    """Keeps each query's first k neighbours."""

    def __init__(self, queries: int, k: int) -> None:
        self.neighbors = Neighbors(np.empty((queries, k)), np.empty((queries, k), np.int64))

    def add(self, slab: Slab) -> None:
        self.neighbors.put(slab.span, slab.first(self.neighbors.indices.shape[1]))
