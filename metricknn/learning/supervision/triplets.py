"""Triplets of an anchor, a nearer row and a farther one, as supervision."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from metricknn.data.units import Units
from metricknn.learning.supervision.base import Relations
from metricknn.learning.supervision.constraints import Constraints, check_members
from metricknn.learning.supervision.pairs import RowPairs
from metricknn.learning.validation import Validation, of_triplets
from metricknn.search import Engine


@dataclass(frozen=True, eq=False)
class RowTriplets(Constraints):
    """A row may be the nearer one in one triplet and the farther in another, so each has its own rows in a batch."""

    kind = "triplets"

    @classmethod
    def of(cls, triplets: Any, units: Units) -> Self:
        members = check_members("triplets", triplets, 3, units.count)
        # A triplet that names a row twice is true or false under every metric.
        distinct = (members != np.roll(members, 1, axis=1)).all(axis=1)
        if not distinct.any():
            raise ValueError("each of the `triplets` names a row twice, but learning needs three different rows")
        return cls(members[distinct], units, False)

    @property
    def clusters(self) -> np.ndarray:
        return RowPairs.of(self.members[:, :2], None, self.units).clusters

    def readings(self) -> list[Self]:
        return [self, replace(self, strangers_unlike=True)]

    def validation(self, held: np.ndarray, size: int, engine: Engine, rng: np.random.Generator) -> Validation:
        rows, sample = self._scored(held, size, rng)
        return of_triplets(rows, sample.members, sample.units.groups)

    def alike_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.members[:, [0, 1]]

    def unlike_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.members[:, [0, 2]]

    def chunks(self) -> tuple[np.ndarray, np.ndarray]:
        return self.members[:, :2].ravel(), np.arange(2 * len(self.members)) // 2

    @cached_property
    def _nearer(self) -> csr_array:
        return self._graph(self.members[:, :2])

    def _relations(self, rows: np.ndarray) -> Relations:
        anchors = np.arange(0, len(rows), 3)
        positives = np.zeros((len(rows), len(rows)), bool)
        negatives = np.zeros_like(positives)
        if self.strangers_unlike:
            related = self._nearer[rows[anchors]][:, rows].toarray()
            negatives[anchors] = ~related & (rows[anchors, None] != rows)
        positives[anchors, anchors + 1] = True
        negatives[anchors, anchors + 2] = True
        return Relations(positives, negatives)
