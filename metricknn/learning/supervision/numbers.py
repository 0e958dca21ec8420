"""Numbers as supervision: one or several for each row."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from metricknn.data.tasks import Regression, Task
from metricknn.data.units import Units
from metricknn.learning.batches import random_batches
from metricknn.learning.supervision.base import Batch, Supervision
from metricknn.learning.validation import MOST_QUERIES, R_SQUARED, Validation
from metricknn.search import Engine


@dataclass(frozen=True, eq=False)
class Numbers(Supervision):
    """Values shaped (rows, outputs), each column with mean 0 and variance 1."""

    values: np.ndarray
    units: Units

    kind = "numbers"

    @classmethod
    def of(cls, targets: Task, units: Units) -> Self:
        table = targets.as_numbers()
        table = table[:, np.ptp(table, axis=0) > 0]
        if not table.size:
            raise ValueError("every row has the same value, but learning needs values that differ")
        return cls((table - table.mean(axis=0)) / table.std(axis=0), units)

    @property
    def size(self) -> int:
        return len(self.values)

    def select(self, kept: np.ndarray) -> Self:
        return type(self)(self.values[kept], Units(len(kept)))

    def validation(self, held: np.ndarray, size: int, engine: Engine, rng: np.random.Generator) -> Validation:
        queries = rng.permutation(held)[: min(size // 2, MOST_QUERIES)]
        others = rng.permutation(np.delete(np.arange(self.size), held))
        rows = np.concatenate([queries, others])[:size]
        return R_SQUARED.validation(rows, len(queries), Regression(self.values), self.units, engine)

    def batches(self, size: int, rng: np.random.Generator, *, paper: bool) -> Iterator[Batch]:
        return ((rows, self.values[rows].astype(np.float32)) for rows in random_batches(self.size, size, rng))

    def _deal(self, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        return self.units.hold_out(np.zeros(self.size, np.int32), share, seed)

    def _can_learn(self, kept: np.ndarray, held: np.ndarray) -> bool:
        return len(kept) > 1
