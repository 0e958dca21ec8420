"""The near and exact copies that one search shows."""

import numpy as np

from metricknn.data.data import Data
from metricknn.search import Metric, Slab
from metricknn.search.reducers.copies import SCALE_RANK, CopyFinder
from metricknn.search.reducers.stream import Collector

_FALSE_COPIES = 0.05
"""How many pairs of unrelated rows chance may bring near enough to be listed."""


class Copies(Collector):
    """A reducer that keeps each query's first ``depth`` neighbours, and tells which of them it copies.

    Args:
        queries: They may be the ``references`` themselves.
        most_neighbors: The references that every query is sure to meet.
    """

    def __init__(self, metric: Metric, queries: Data, references: Data, most_neighbors: int) -> None:
        self.depth = self.exact_ranks = min(SCALE_RANK, most_neighbors)
        super().__init__(len(queries), self.depth)
        self.finder = CopyFinder(metric, len(queries), len(references), self.depth)
        self._queries = queries
        self._references = references

    def add(self, slab: Slab) -> None:
        self.finder.add(slab)
        super().add(slab)

    def pairs(self, at_least_usual: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Each query with each reference that it copies, shaped (m, 2), and their distances. The nearest come first.

        With ``at_least_usual``, no query's radius is under the median one.
        """
        radii = self.finder.radii(_FALSE_COPIES)
        radii = np.maximum(radii, np.median(radii)) if at_least_usual else radii
        distances, indices = self.neighbors
        is_copy = distances <= radii[:, None]
        order = distances[is_copy].argsort(kind="stable")
        near = np.c_[is_copy.nonzero()[0], indices[is_copy]][order]
        equal = self._equal_rows(is_copy.sum(axis=1) == 0)
        return np.concatenate([equal, near]), np.concatenate([np.zeros(len(equal)), distances[is_copy][order]])

    def _equal_rows(self, among: np.ndarray) -> np.ndarray:
        """The pairs of equal rows that the distance does not put at 0, as cosine does not zero rows."""
        queries, references = self._queries, self._references
        if self.finder.nearest.min() < 0 or (queries is references and references.copies is None):
            return np.empty((0, 2), np.int64)
        order = np.argsort(references.fingerprints, kind="stable")
        places = np.searchsorted(references.fingerprints[order], queries.fingerprints)
        originals = order[places.clip(max=len(order) - 1)]
        missed = among & (references.fingerprints[originals] == queries.fingerprints) & (self.finder.nearest > 0)
        if queries is references:
            missed &= originals != np.arange(len(queries))
        if queries.groups and references.groups:
            missed &= queries.groups.codes != references.groups.codes[originals]
        return np.c_[np.flatnonzero(missed), originals[missed]]
