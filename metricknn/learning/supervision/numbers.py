"""Numbers to predict as supervision."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from metricknn.data.tasks import Regression, Task
from metricknn.data.units import Units
from metricknn.learning.batches import random_batches
from metricknn.learning.supervision.base import Batch, Labelled
from metricknn.learning.validation import R_SQUARED, Validation
from metricknn.search import Engine


class Numbers(Labelled):
    """The labels are shaped (rows, outputs), and each column has mean 0 and variance 1."""

    kind = "numbers"

    @classmethod
    def of(cls, units: Units, labels: Task) -> Self:
        table = labels.as_numbers()
        table = table[:, np.ptp(table, axis=0) > 0]
        if not table.size:
            raise ValueError("every row has the same value, but learning needs values that differ")
        return cls(units, Regression((table - table.mean(axis=0)) / table.std(axis=0)))

    def batches(self, size: int, rng: np.random.Generator, paper: bool) -> Iterator[Batch]:
        for rows in random_batches(self.size, size, rng):
            yield rows, self.labels.targets[rows].astype(np.float32)

    def validation(self, held: np.ndarray, size: int, engine: Engine, rng: np.random.Generator) -> Validation:
        queries = rng.permutation(held)[: min(size // 2, R_SQUARED.most_queries)]
        others = rng.permutation(np.delete(self.rows_named, held))
        return R_SQUARED.validation(np.r_[queries, others][:size], len(queries), self.labels, self.units, engine)
