"""What an audit finds without labels: clusters of copies, outliers, and the rows to keep."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from metricknn.data.data import Data
from metricknn.evaluation.chance import count_repeated, equal_by_chance
from metricknn.evaluation.findings import Findings
from metricknn.search import Neighbors

FENCE = 2.5
"""An outlier's isolation is over this many interquartile ranges above the upper quartile."""


@dataclass(frozen=True, eq=False, repr=False)
class RowFindings(Findings):
    """The part of an `Audit` that needs no labels, which describes these fields."""

    training: Data
    neighbors: Neighbors
    duplicates: np.ndarray

    @cached_property
    def originals(self) -> np.ndarray:
        """For each row, the first row of its cluster of copies, shaped (n,). A row without copies is its own."""
        count = len(self.training)
        links = coo_array((np.ones(len(self.duplicates)), tuple(self.duplicates.T)), shape=(count, count))
        _, clusters = connected_components(links, directed=False)
        return np.unique(clusters, return_index=True)[1][clusters]

    @cached_property
    def clusters(self) -> list[np.ndarray]:
        """The rows of each cluster of near or exact copies, the largest cluster first."""
        copied = np.flatnonzero(np.bincount(self.originals)[self.originals] > 1)
        copied = copied[self.originals[copied].argsort(kind="stable")]
        starts = np.unique(self.originals[copied], return_index=True)[1]
        return sorted(np.split(copied, starts)[1:], key=len, reverse=True)

    @cached_property
    def copies_are_chance(self) -> bool:
        """Whether the rows are a table of so few values that different things give equal rows."""
        return equal_by_chance(self.training, count_repeated(self.training), len(self.training))

    @property
    def keep(self) -> np.ndarray:
        """The rows that remain once each cluster is cut to its first; all, if chance explains the copies.

        Outliers stay, since a rare row need not be a bad one.
        """
        return np.arange(len(self.training)) if self.copies_are_chance else np.unique(self.originals)

    @property
    def isolation(self) -> np.ndarray:
        """Each row's distance to the last of its ``neighbors``, shaped (n,)."""
        return self.neighbors.distances[:, -1]

    @cached_property
    def outliers(self) -> np.ndarray:
        """The rows that lie unusually far from all others, the most isolated first."""
        apart = np.flatnonzero(self.isolation > 0)
        if not len(apart):
            return apart
        # In a table's few dimensions, ordinary rows differ in isolation many times over.
        scores = np.log(self.isolation[apart]) if self.training.schema.is_table else self.isolation[apart]
        lower, upper = np.quantile(scores, [0.25, 0.75])
        found = apart[(scores > upper + FENCE * (upper - lower)) & ~np.isclose(scores, upper, rtol=0.05, atol=0)]
        return found[np.argsort(-self.isolation[found], kind="stable")]
