"""One search gives one stream of neighbours, and every answer that is made from them is a reducer of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from metricknn.search.cpu.shard import CpuShard
from metricknn.search.shards.shard import Neighbors, Shard


@dataclass(frozen=True, eq=False)
class Slab:
    """The neighbours of the queries ``span``, as arrays of ``device``. They last until the next slab is made."""

    span: slice
    neighbors: Neighbors
    device: type[Shard]

    @classmethod
    def of(cls, neighbors: Neighbors, start: int = 0) -> "Slab":
        """A slab of NumPy arrays, whose first query has the number ``start``."""
        return cls(slice(start, start + len(neighbors.indices)), neighbors, CpuShard)

    @cached_property
    def on_host(self) -> Neighbors:
        """The same as NumPy arrays, which are copied from a GPU only once."""
        distances, indices = map(self.device.to_host, self.neighbors)
        return Neighbors(distances, indices)


class Reducer(Protocol):
    """Takes each slab of a search in turn, and keeps only what its answer needs. See `Index.reduce`."""

    def add(self, slab: Slab) -> None: ...


class Collector:
    """Keeps each query's first k neighbours."""

    def __init__(self, queries: int, k: int) -> None:
        self.neighbors = Neighbors(np.empty((queries, k)), np.empty((queries, k), np.int64))

    def add(self, slab: Slab) -> None:
        for kept, found in zip(self.neighbors, slab.on_host, strict=True):
            kept[slab.span] = found[:, : kept.shape[1]]


def first_neighbors(neighbors: Neighbors, k: int) -> Neighbors:
    """Each query's k nearest among them."""
    return Neighbors(neighbors.distances[:, :k], neighbors.indices[:, :k])
