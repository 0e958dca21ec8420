"""What was predicted for some rows at one K."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

MUTUAL_OVERLAP = 1.75
"""Rows that are predicted from each other err together: two that are each other's nearest are both right or both wrong.
In simulations, that made the variance of leave-one-out 1 to 2 times that of independent rows."""


class Counts(NamedTuple):
    """For each class, along the last axis: its rows, those of them that got its label, and all the rows that did."""

    support: np.ndarray
    right: np.ndarray
    predicted: np.ndarray


@dataclass(frozen=True, eq=False)
class Outcome:
    """The ``truth`` and the ``predictions`` of some rows: class codes, numbers, or booleans for several labels.

    Attributes:
        units: A code for each row, shared by rows that are not independent; or None.
        measures: What else was measured for each row, such as its log loss, by name.
        overlap: How many times larger the variance of a score is than the rows show; see `MUTUAL_OVERLAP`.
    """

    truth: np.ndarray
    predictions: np.ndarray
    units: np.ndarray | None = None
    measures: Mapping[str, np.ndarray] = field(default_factory=dict)
    overlap: float = 1.0

    @classmethod
    def measuring(
        cls, truth: np.ndarray, measures: Mapping[str, np.ndarray], units: np.ndarray | None = None
    ) -> "Outcome":
        """An outcome of measures alone. Its predictions have no columns."""
        return cls(truth, np.empty((len(truth), 0)), units, measures)

    @classmethod
    def joined(cls, parts: Sequence["Outcome"]) -> "Outcome":
        """The rows of all the parts, in order."""
        first = parts[0]
        return cls(
            np.concatenate([part.truth for part in parts]),
            np.concatenate([part.predictions for part in parts]),
            None if first.units is None else np.concatenate([np.asarray(part.units) for part in parts]),
            {name: np.concatenate([part.measures[name] for part in parts]) for name in first.measures},
        )

    def select(self, rows: np.ndarray) -> "Outcome":
        """The outcome of some of the rows."""
        measures = {name: values[rows] for name, values in self.measures.items()}
        units = None if self.units is None else self.units[rows]
        return Outcome(self.truth[rows], self.predictions[rows], units, measures, self.overlap)

    def measure(self, name: str) -> np.ndarray:
        """One of the ``measures``, which must have been taken."""
        if name not in self.measures:
            raise ValueError(f'{name} was not measured for one of the results; evaluate both with `score="{name}"`')
        return self.measures[name]

    @property
    def hits(self) -> np.ndarray:
        """Whether each row is predicted wholly rightly."""
        return np.all(as_columns(self.truth == self.predictions), axis=1)

    @property
    def counts_by_row(self) -> tuple[np.ndarray, Counts]:
        """The classes in which each row counts, and what it adds to their counts. All are shaped (rows, m)."""
        if self.truth.ndim == 2:
            classes = np.broadcast_to(np.arange(self.truth.shape[1]), self.truth.shape)
            return classes, Counts(self.truth, self.truth & self.predictions, self.predictions)
        hits = self.hits[:, None]
        is_own = np.broadcast_to([True, False], (len(hits), 2))
        return np.c_[self.truth, self.predictions], Counts(is_own, is_own & hits, is_own == hits)

    @property
    def counts(self) -> Counts:
        """The counts by class, or by label."""
        classes, counts = self.counts_by_row
        return Counts(*(np.bincount(classes.ravel(), added.ravel()).astype(np.int64) for added in counts))

    def confusions(self) -> list[list[int]]:
        """Each kind of mistake among classes as [true class, predicted class, rows], the commonest first."""
        pairs, rows = np.unique(np.c_[self.truth, self.predictions][~self.hits], axis=0, return_counts=True)
        return np.c_[pairs, rows][np.argsort(-rows, kind="stable")].tolist()


def as_columns(targets: np.ndarray) -> np.ndarray:
    """Targets shaped (rows, columns), also where a row has one number."""
    return targets.reshape(len(targets), -1)
