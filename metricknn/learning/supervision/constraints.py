"""What pairs and triplets share: their checks, their split and their batches."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from metricknn.data.readers import constraint_members
from metricknn.data.tasks import read_targets
from metricknn.data.units import Units
from metricknn.learning.batches import random_batches
from metricknn.learning.supervision.base import Batch, Relations, Supervision
from metricknn.learning.supervision.classes import UnseenClasses
from metricknn.learning.validation import BY_PAIRS, Validation
from metricknn.search import Engine

USUAL_SCORE = BY_PAIRS["pair-log-auc"]
"""Among all pairs of some rows nearly every unlike pair is easy, and the plain AUC is near 1 under any metric."""


@dataclass(frozen=True, eq=False)
class Constraints(Supervision):
    """Statements about two or three rows each.

    Attributes:
        members: The row numbers of each, shaped (constraints, 2 or 3).
        strangers_unlike: Whether rows of a batch about which nothing was said count as unlike.
    """

    members: np.ndarray
    units: Units
    strangers_unlike: bool

    @property
    def size(self) -> int:
        return self.members.size

    @property
    def usual_share(self) -> float:
        return min(0.2, max(0.1, 300 / len(self.members)))

    @property
    def notes(self) -> tuple[str, ...]:
        if self.strangers_unlike:
            return ("Rows that nothing relates counted as unlike.",)
        return (f"Only the stated {self.kind} counted.",)

    @property
    def rows_named(self) -> np.ndarray:
        return np.unique(self.members)

    @property
    @abstractmethod
    def clusters(self) -> np.ndarray:
        """A code for each row, shared by those that are believed to be alike."""

    def for_new_classes(self, labels: Any) -> "NewIdentities":
        remedy = "give labels that say which rows are of one identity, or " if labels is None else ""
        task = read_targets(self.clusters if labels is None else labels, None, rows=self.units.count)
        classes = task.require_classes('`validate="classes"`')
        return NewIdentities.of(classes, self.units, USUAL_SCORE, stated=self, kind=self.kind).checked(remedy)

    def _deal(self, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The constraints that cross the split are lost, so linked rows go together."""
        rng = np.random.default_rng(seed)
        return self.units.hold_out_linked(self.members[self._by_priority(rng)], share, rng)

    def _can_learn(self, kept: np.ndarray, held: np.ndarray) -> bool:
        return self.select(kept).usable and self.select(held).usable

    def split_notes(self, kept: np.ndarray, held: np.ndarray) -> tuple[str, ...]:
        crossing = np.sum(~self._within(kept) & ~self._within(held))
        if not crossing:
            return ()
        lost = f"Dropped {crossing:,} of the {len(self.members):,} {self.kind} for crossing into the held-out rows"
        return (f"{lost}; `holdout=0` learns from all, but cannot validate.",)

    @property
    def usable(self) -> bool:
        """Whether there is anything to learn from, or to score."""
        return len(self.members) > 0

    def select(self, kept: np.ndarray) -> Self:
        some = self._subset(self._within(kept))
        return replace(some, members=np.searchsorted(kept, some.members), units=Units(len(kept)))

    def batches(self, size: int, rng: np.random.Generator, *, paper: bool) -> Iterator[Batch]:
        for chosen in random_batches(len(self.members), size // self.members.shape[1], rng):
            rows = self.members[chosen].ravel()
            yield rows, self._relations(rows)

    def _scored(self, held: np.ndarray, size: int, rng: np.random.Generator) -> tuple[np.ndarray, Self]:
        """At most ``size`` rows in random order, and a sample of the held-out constraints, which is on those rows."""
        inside = self._within(held if len(held) else self.members)
        order = self._by_priority(rng)
        order = order[inside[order]]
        # Evenly along that order, so that each sort of constraint keeps its share.
        count = min(len(order), size // self.members.shape[1])
        sample = self._subset(order[np.arange(count) * len(order) // count])
        named, places = np.unique(sample.members, return_inverse=True)
        shuffled = rng.permutation(len(named))
        rows = named[shuffled]
        members = np.argsort(shuffled)[places].reshape(sample.members.shape)
        groups = None if self.units.groups is None else self.units.codes[rows]
        return rows, replace(sample, members=members, units=Units(len(rows), groups))

    def _within(self, rows: np.ndarray) -> np.ndarray:
        """Whether each constraint names only these rows."""
        return np.asarray(np.isin(self.members, rows).all(axis=1))

    def _by_priority(self, rng: np.random.Generator) -> np.ndarray:
        """The constraints' numbers, with those that should stay whole first."""
        return rng.permutation(len(self.members))

    def _subset(self, chosen: np.ndarray) -> Self:
        return replace(self, members=self.members[chosen])

    def _graph(self, pairs: np.ndarray) -> csr_array:
        """Which rows these pairs join, both ways round."""
        ends = np.concatenate([pairs, pairs[:, ::-1]]).T
        return csr_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(self.units.count,) * 2)

    @abstractmethod
    def _relations(self, rows: np.ndarray) -> Relations:
        """The masks of a batch that holds each constraint's rows in turn."""


@dataclass(frozen=True, eq=False, kw_only=True)
class NewIdentities(UnseenClasses):
    """The ``stated`` pairs or triplets teach, and every pair of rows among the held-out identities judges."""

    stated: Constraints
    kind: str = field()

    @property
    def rows_named(self) -> np.ndarray:
        return np.union1d(self.stated.rows_named, np.flatnonzero(np.isin(self.codes, self.testable)))

    def select(self, kept: np.ndarray) -> Any:
        return self.stated.select(kept)

    def split_notes(self, kept: np.ndarray, held: np.ndarray) -> tuple[str, ...]:
        return self.stated.split_notes(kept, held)

    def validation(self, held: np.ndarray, size: int, engine: Engine, rng: np.random.Generator) -> Validation:
        validation = super().validation if len(held) else self.stated.validation
        return validation(held, size, engine, rng)

    def _can_learn(self, kept: np.ndarray, held: np.ndarray) -> bool:
        return self.stated.select(kept).usable


def check_members(name: str, given: Any, arity: int, count: int) -> np.ndarray:
    """Row numbers shaped (constraints, arity)."""
    members = constraint_members(given, arity)
    if members.ndim != 2 or members.shape[1] != arity or not len(members):
        raise ValueError(f"`{name}` must be row numbers shaped (m, {arity}), but has shape {members.shape}")
    if members.dtype.kind not in "iuf" or (members != np.round(members)).any():
        raise TypeError(f"`{name}` must hold whole row numbers, counted from 0, but has dtype {members.dtype}")
    outside = (members < 0) | (members >= count)
    if outside.any():
        raise ValueError(
            f"`{name}` names row {members[outside][0]:.0f}, but the rows are numbered 0 to {count - 1}; count from 0"
        )
    return members.astype(np.int64)
