"""Numbers as supervision: one or several for each row."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from metricknn.data.splits import hold_out
from metricknn.data.targets import Targets
from metricknn.learning.batches import random_batches
from metricknn.learning.supervision.base import Batch, Supervision
from metricknn.learning.validation import MOST_QUERIES, RSquared
from metricknn.search import Engine


@dataclass(frozen=True, eq=False)
class Numbers(Supervision):
    """Values shaped (rows, outputs), each column with mean 0 and variance 1; and the rows' groups and copies."""

    values: np.ndarray
    groups: np.ndarray | None = None
    copies: np.ndarray | None = None
    kind = "numbers"

    @classmethod
    def of(cls, targets: Targets, groups: np.ndarray | None, copies: np.ndarray | None) -> Self:
        table = targets.values.reshape(len(targets.codes), -1).astype(np.float64)
        table = table[:, np.ptp(table, axis=0) > 0]
        if not table.size:
            raise ValueError("every row has the same value, but learning needs values that differ")
        return cls((table - table.mean(axis=0)) / table.std(axis=0), groups, copies)

    @property
    def size(self) -> int:
        return len(self.values)

    def split(self, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        if share:
            one_class = np.zeros(self.size, np.int32)
            kept, held = hold_out(one_class, share, seed=seed, groups=self.groups, copies=self.copies)
            if len(kept) > 1:
                return kept, held
        return np.arange(self.size), np.arange(0)

    def select(self, kept: np.ndarray) -> Self:
        return type(self)(self.values[kept])

    def validation(self, held: np.ndarray, size: int, engine: Engine, rng: np.random.Generator) -> RSquared:
        queries = rng.permutation(held)[: min(size // 2, MOST_QUERIES)]
        others = rng.permutation(np.delete(np.arange(self.size), held))
        rows = np.concatenate([queries, others])[:size]
        originals = np.arange(self.size) if self.copies is None else self.copies
        groups = originals if self.groups is None else self.groups
        return RSquared(rows, len(queries), self.values[rows], groups[rows], engine)

    def batches(self, size: int, rng: np.random.Generator, *, paper: bool) -> Iterator[Batch]:
        return ((rows, self.values[rows].astype(np.float32)) for rows in random_batches(self.size, size, rng))
