"""Near copies: references that lie far nearer to a query than its other neighbours do, and than chance allows."""

import numpy as np

from metricknn.search.distances.metric import Metric
from metricknn.search.slabs import Slab

SCALE_RANK = 10
"""The neighbour whose distance sets the scale around a row. A row with this many near copies seems to have none."""

_NEARNESS = 0.05
_SQUARED = ("sqeuclidean", "cosine", "correlation", "kl", "itakura-saito", "bregman")


class CopyFinder:
    """Keeps three distances of each query, so a GPU need not hand over its lists.

    Args:
        depth: How many neighbours the search gives. With one, only equal rows are copies.

    Attributes:
        nearness: A copy is at most this share of the scale away.
        nearest: Each query's least distance.
    """

    def __init__(self, metric: Metric, queries: int, references: int, depth: int) -> None:
        self.rank = max(1, min(SCALE_RANK, depth, references // 3))
        self.exact_ranks = self.rank
        self.nearness = _NEARNESS**2 if metric.name in _SQUARED else _NEARNESS
        self._inner_rank = self.rank // 2 + 1 if self.rank > 2 else 1
        self._kept = np.empty((3, queries))
        self.nearest, self._inner, self._scale = self._kept

    def add(self, slab: Slab) -> None:
        self._kept[:, slab.span] = slab.first(self.rank).distances.T[[0, self._inner_rank - 1, -1]]

    def radii(self, false_alarms: float) -> np.ndarray:
        """For each query, the distance within which a reference is a copy of it.

        In few dimensions, unrelated rows come very near. There the radii shrink, until chance would put only
        ``false_alarms`` references within all of them together.
        """
        if self.nearest.min() < 0:  # a similarity, under which a row need not be nearest to itself
            return np.full(len(self.nearest), -np.inf)
        apart = self._inner > 0
        if self.rank == 1 or not apart.any():
            return np.zeros(len(self.nearest))
        # The rows within a distance r grow as r ** dimension.
        growth = np.median(np.log(self._scale[apart]) - np.log(self._inner[apart]))
        inverse_dimension = growth / np.log((self.rank - 0.5) / (self._inner_rank - 0.5))
        by_chance = (false_alarms / self.rank / len(self.nearest)) ** inverse_dimension
        return min(self.nearness, by_chance) * self._scale
