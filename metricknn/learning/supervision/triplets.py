"""Triplets of an anchor, a nearer row and a farther one as supervision."""

from typing import Any, Self

import numpy as np

from metricknn.data.units import Units
from metricknn.learning.supervision.base import Relations
from metricknn.learning.supervision.constraints import Constraints, among, check_members
from metricknn.learning.validation import Validation, groups_of
from metricknn.search import Engine


class RowTriplets(Constraints):
    """An anchor, a nearer row and a farther one.

    A row may be the nearer one in one triplet and the farther in another, so each has its own rows in a batch.
    """

    kind = "triplets"
    judged = "triplet"

    @classmethod
    def of(cls, units: Units, triplets: Any) -> Self:
        members = check_members("triplets", triplets, 3, units.count)
        # A triplet that names a row twice is true or false under every metric.
        members = members[(members != np.roll(members, 1, axis=1)).all(axis=1)]
        if not len(members):
            raise ValueError("each of the `triplets` names a row twice, but learning needs three different rows")
        return cls(units, members, np.ones(len(members)), False)

    def validation(self, held: np.ndarray, size: int, engine: Engine, rng: np.random.Generator) -> Validation:
        rows, sample = self._sample(held, size, rng)
        return Validation(rows, "soft accuracy", sample._in_order, groups_of(rows[sample.members[:, 0]], self.units))

    def _in_order(self, embeddings: np.ndarray) -> np.ndarray:
        """``n**16 / (n**16 + p**16)`` of the distances to the nearer and the farther row: close calls count in part."""
        anchors, *others = embeddings[self.members.T]
        near, far = (np.linalg.norm(anchors - rows, axis=1).clip(1e-30) for rows in others)
        return 1 / (1 + (near / far).clip(max=10) ** 16)

    def unlike_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.members[:, [0, 2]]

    def _relations(self, rows: np.ndarray) -> Relations:
        anchors = np.arange(0, len(rows), 3)
        positives, negatives = np.zeros((2, len(rows), len(rows)), bool)
        if self.strangers_unlike:
            negatives[anchors] = ~among(self._alike_graph, rows)[anchors] & (rows[anchors, None] != rows)
        positives[anchors, anchors + 1] = True
        negatives[anchors, anchors + 2] = True
        return Relations(positives, negatives)
