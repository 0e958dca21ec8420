"""What all statements about two or three rows share: their checks, their graph and their split."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csgraph, csr_array

from metricknn.data.arrays import to_numpy
from metricknn.data.readers.constraints import constraint_members
from metricknn.data.tasks import read_targets
from metricknn.data.units import Units
from metricknn.learning.batches import random_batches
from metricknn.learning.supervision.base import Batch, Relations, Supervision
from metricknn.learning.supervision.classes import Classes, UnseenClasses

USUAL_SCORE = "pair-log-auc"
"""Among all pairs of some rows nearly every unlike pair is easy, and the plain AUC is near 1 under any metric."""


@dataclass(frozen=True, eq=False)
class Links(Supervision):
    """Statements about two or three rows each.

    Attributes:
        members: The row numbers of each, shaped (statements, 2 or 3).
        grades: For each, a value that is above 0 if its first two rows are alike.
    """

    members: np.ndarray
    grades: np.ndarray

    @cached_property
    def alike(self) -> np.ndarray:
        """The pairs that are stated to be alike."""
        return self.members[self.grades > 0, :2]

    @property
    def usable(self) -> bool:
        return len(self.alike) > 0 and self.units.count > 2

    def select(self, rows: np.ndarray) -> Self:
        places = np.full(self.units.count, -1)
        places[rows] = np.arange(len(rows))
        members = places[self.members]
        return replace(self, members=members, units=Units(len(rows)))._subset((members >= 0).all(axis=1))

    def alike_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.alike

    def chunks(self) -> tuple[np.ndarray, np.ndarray]:
        return self.alike.ravel(), np.arange(self.alike.size) // 2

    @cached_property
    def _alike_graph(self) -> csr_array:
        return graph_of(self.alike, self.units.count)

    def _without_alike(self, drawn: np.ndarray) -> np.ndarray:
        """The pairs among these that are not stated to be alike, or all if that would leave none."""
        unrelated = ~self._alike_graph[drawn[:, 0], drawn[:, 1]]
        return drawn[unrelated] if unrelated.any() else drawn

    def _subset(self, chosen: np.ndarray) -> Self:
        return replace(self, members=self.members[chosen], grades=self.grades[chosen])


@dataclass(frozen=True, eq=False)
class Constraints(Links):
    """What pairs and triplets share: their chains, their split and their batches.

    Attributes:
        strangers_unlike: Whether rows of a batch about which nothing was said count as unlike.
    """

    strangers_unlike: bool

    @cached_property
    def codes(self) -> np.ndarray:
        """A code for each row, shared by those that a chain of alike pairs joins.

        A few wrong or loose pairs chain everything together. So a chain is not believed if it holds an unlike pair
        or most of the rows, and its rows then keep codes of their own.
        """
        count = self.units.count
        chains = chains_of(self.alike, count)
        ends = chains[self.members[self.grades == 0]]
        doubted = np.bincount(chains) > 0.6 * len(np.unique(self.members[:, :2]))
        doubted[ends[ends[:, 0] == ends[:, 1], 0]] = True
        codes = np.where(doubted[chains], count + np.arange(count), chains)
        return np.unique(codes, return_inverse=True)[1]

    @property
    def size(self) -> int:
        return self.members.size

    @property
    def rows_named(self) -> np.ndarray:
        return np.unique(self.members)

    def batches(self, size: int, rng: np.random.Generator, paper: bool) -> Iterator[Batch]:
        for chosen in random_batches(len(self.members), size // self.members.shape[1], rng):
            rows = self.members[chosen].ravel()
            yield rows, self._relations(rows)

    def readings(self) -> list[Self]:
        return [self, replace(self, strangers_unlike=not self.strangers_unlike)]

    @property
    def notes(self) -> tuple[str, ...]:
        if self.strangers_unlike:
            return ("Rows that nothing relates counted as unlike.",)
        return (f"Only the stated {self.kind} counted.",)

    def split_notes(self, kept: np.ndarray, held: np.ndarray) -> tuple[str, ...]:
        total = len(self.members)
        crossing = total - sum(len(self.select(side).members) for side in (kept, held))
        if not crossing:
            return ()
        return (
            f"Dropped {crossing:,} of the {total:,} {self.kind} for crossing into the held-out rows; "
            "`holdout=0` learns from all, but cannot validate.",
        )

    def for_new_classes(self, labels: Any) -> Supervision:
        remedy = "give labels that say which rows are of one identity, or " if labels is None else ""
        task = read_targets(self.codes if labels is None else labels, None, rows=self.units.count)
        identities = UnseenClasses.of(Classes(self.units, task.require_classes('`validate="classes"`')))
        return replace(identities, stated=self, score=USUAL_SCORE).checked(remedy)

    def usual_share(self) -> float:
        return min(0.2, max(0.1, 300 / len(self.members)))

    def hold_out(self, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The constraints that cross the split are lost, so linked rows go together."""
        rng = np.random.default_rng(seed)
        kept, held = self.units.hold_out_linked(self.members[self._by_priority(rng)], share, rng)
        return kept, held if self.select(held).usable else held[:0]

    def _sample(self, held: np.ndarray, size: int, rng: np.random.Generator) -> tuple[np.ndarray, Self]:
        """At most ``size`` rows in random order, and a sample of the held-out constraints, which is on those rows."""
        order = self._by_priority(rng)
        if len(held):
            order = order[np.isin(self.members[order], held).all(axis=1)]
        # Evenly along that order, so that each sort of constraint keeps its share.
        count = min(len(order), size // self.members.shape[1])
        sample = self._subset(order[np.arange(count) * len(order) // count])
        rows = rng.permutation(sample.rows_named)
        return rows, sample.select(rows)

    def _by_priority(self, rng: np.random.Generator) -> np.ndarray:
        """The constraints' numbers, with those that should stay whole first."""
        return rng.permutation(len(self.members))

    @abstractmethod
    def _relations(self, rows: np.ndarray) -> Relations:
        """The masks of a batch that holds each constraint's rows in turn."""


def check_members(name: str, given: Any, arity: int, count: int) -> np.ndarray:
    """Row numbers shaped (constraints, arity)."""
    members = constraint_members(given, arity)
    if members.shape[1:] != (arity,) or not len(members):
        raise ValueError(f"`{name}` must be row numbers shaped (m, {arity}), but has shape {members.shape}")
    if members.dtype.kind not in "iuf" or (members != np.round(members)).any():
        raise TypeError(f"`{name}` must hold whole row numbers, counted from 0, but has dtype {members.dtype}")
    outside = members[(members < 0) | (members >= count)]
    if len(outside):
        raise ValueError(
            f"`{name}` names row {outside[0]:.0f}, but the rows are numbered 0 to {count - 1}; count from 0"
        )
    return members.astype(np.int64)


def check_similar(similar: Any, count: int) -> np.ndarray:
    """Whether each of ``count`` pairs is alike. By default all are."""
    values = np.ones(count) if similar is None else to_numpy(similar)
    if values.shape != (count,):
        raise ValueError(f"`similar` must hold one value for each of the {count} pairs, but has shape {values.shape}")
    known = np.isin(values, (1, 0, -1))
    if not known.all():
        raise ValueError(f"`similar` must hold True or 1, and False, 0 or -1, but holds {values[~known].tolist()[0]!r}")
    return values == 1


def chains_of(pairs: np.ndarray, count: int) -> np.ndarray:
    """A code for each of ``count`` rows, shared by those that a chain of the pairs joins."""
    return csgraph.connected_components(graph_of(pairs, count))[1]


def among(graph: csr_array, rows: np.ndarray) -> np.ndarray:
    """Whether the graph joins each two of these rows, shaped (rows, rows)."""
    return graph[rows][:, rows].toarray()


def graph_of(pairs: np.ndarray, count: int) -> csr_array:
    """Which of ``count`` rows these pairs join, both ways round."""
    one_way = csr_array((np.ones(len(pairs), bool), pairs.T), shape=(count, count))
    return one_way + one_way.T
