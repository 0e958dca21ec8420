"""Pairs of rows that are alike or unlike, as supervision."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from scipy.sparse import csgraph, csr_array

from metricknn.data.arrays import to_numpy
from metricknn.data.units import Units
from metricknn.learning.supervision.base import Relations, Supervision
from metricknn.learning.supervision.classes import Classes, draw_pairs
from metricknn.learning.supervision.constraints import USUAL_SCORE, Constraints, check_members
from metricknn.learning.validation import BY_PAIRS, MOST_PAIRED_ROWS, ByPairs, Validation
from metricknn.search import Engine

_FEWEST_CLASSES_AS_PAIRS = 200
_SMALL_CHAIN = 4
"""A chain of up to this many rows is one observation. In a longer one, which is more like a class, each row is."""


@dataclass(frozen=True, eq=False)
class RowPairs(Constraints):
    """``similar`` says of each pair whether it is alike."""

    similar: np.ndarray
    score: ByPairs

    kind = "pairs"
    scores = BY_PAIRS

    @classmethod
    def of(cls, pairs: Any, similar: Any, units: Units) -> Self:
        members = check_members("pairs", pairs, 2, units.count)
        alike = check_similar(similar, len(members))
        score = USUAL_SCORE if alike.all() else BY_PAIRS["pair-auc"]
        given = cls(members, units, True, alike, score)._subset(members[:, 0] != members[:, 1])
        if not given.usable:
            raise ValueError("learning needs a pair of two rows that are alike, and a third row; add some to `pairs`")
        return given

    @property
    def usable(self) -> bool:
        return bool(self.similar.any()) and self.units.count > 2

    @cached_property
    def clusters(self) -> np.ndarray:
        """A code for each row, shared by those that a chain of alike pairs joins.

        A few wrong or loose pairs chain everything together. So a chain is not believed if it holds an unlike pair
        or most of the rows, and its rows then keep codes of their own.
        """
        count = self.units.count
        chains = chains_of(self.members[self.similar], count)
        ends = chains[self.members[~self.similar]]
        doubted = np.bincount(chains) > 0.6 * len(np.unique(self.members))
        doubted[ends[ends[:, 0] == ends[:, 1], 0]] = True
        codes = np.where(doubted[chains], count + np.arange(count), chains)
        return np.unique(codes, return_inverse=True)[1]

    def readings(self) -> list[Self]:
        return [self] if self.similar.all() else [self, replace(self, strangers_unlike=False)]

    def validation(self, held: np.ndarray, size: int, engine: Engine, rng: np.random.Generator) -> Validation:
        """Where no unlike pairs are stated, every pair of the sample's rows that is not alike stands in for them."""
        stated = not self._subset(self._within(held if len(held) else self.members)).similar.all()
        rows, sample = self._scored(held, size if stated else min(size, MOST_PAIRED_ROWS), rng)
        first, second = sample.members.T if stated else np.triu_indices(len(rows), 1)
        alike = sample.similar if stated else sample._relations(np.arange(len(rows))).positives[first, second]
        clusters = sample.clusters
        small = np.where(np.bincount(clusters)[clusters] <= _SMALL_CHAIN, clusters, -1 - np.arange(len(rows)))
        units = small if sample.units.groups is None else sample.units.groups
        return self.score.of(rows, [(first, second, alike)], units, engine, near_misses=not stated)

    def alike_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.members[self.similar]

    def unlike_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if not self.similar.all():
            return self.members[~self.similar]
        drawn = draw_pairs(self.clusters, count, rng, same=False)
        unrelated = ~self._alike[drawn[:, 0], drawn[:, 1]]
        return drawn[unrelated] if unrelated.any() else drawn

    def chunks(self) -> tuple[np.ndarray, np.ndarray]:
        """The believed chains, and each other alike pair as a chunk of its own."""
        chained = np.flatnonzero(np.bincount(self.clusters)[self.clusters] > 1)
        loose = self.members[self.similar & ~np.isin(self.members[:, 0], chained)]
        codes = np.concatenate([self.clusters[chained], len(self.clusters) + np.arange(loose.size) // 2])
        return np.concatenate([chained, loose.ravel()]), np.unique(codes, return_inverse=True)[1]

    @cached_property
    def _alike(self) -> csr_array:
        return self._graph(self.members[self.similar])

    @cached_property
    def _unlike(self) -> csr_array:
        return self._graph(self.members[~self.similar])

    def _relations(self, rows: np.ndarray) -> Relations:
        distinct = rows[:, None] != rows
        clusters = self.clusters[rows]
        positives = self._alike[rows][:, rows].toarray()
        positives |= distinct & (clusters[:, None] == clusters)
        if self.strangers_unlike:
            return Relations(positives, distinct & ~positives)
        return Relations(positives, self._unlike[rows][:, rows].toarray())

    def _by_priority(self, rng: np.random.Generator) -> np.ndarray:
        return np.argsort(rng.random(len(self.members)) - self.similar)

    def _subset(self, chosen: np.ndarray) -> Self:
        return replace(self, members=self.members[chosen], similar=self.similar[chosen])


class TwoRowClasses(Classes):
    """Many classes of at most two rows are pairs in all but name, so they are held out and scored as pairs.

    Holding one row of such a class out would leave its partner nothing to learn from, and only it to find.
    """

    def scored_by(self, name: str) -> Supervision:
        return super().scored_by(name) if name in BY_PAIRS else Classes(self.labels, self.units).scored_by(name)

    @staticmethod
    def suit(codes: np.ndarray) -> bool:
        sizes = np.bincount(codes)
        return bool(sizes.max() == 2 and np.sum(sizes == 2) >= _FEWEST_CLASSES_AS_PAIRS)

    def hold_out(self, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        return self._pairs.hold_out(share, seed)

    def validation(self, held: np.ndarray, size: int, engine: Engine, rng: np.random.Generator) -> Validation:
        return self._pairs.validation(held, size, engine, rng)

    @cached_property
    def _pairs(self) -> RowPairs:
        order = np.argsort(self.codes, kind="stable")
        paired = order[np.bincount(self.codes)[self.codes[order]] == 2]
        return replace(RowPairs.of(paired.reshape(-1, 2), None, self.units), score=cast(ByPairs, self.score))


def chains_of(pairs: np.ndarray, count: int) -> np.ndarray:
    """A code for each of ``count`` rows, shared by those that a chain of the pairs joins."""
    return csgraph.connected_components(csr_array((np.ones(len(pairs)), pairs.T), shape=(count, count)))[1]


def check_similar(similar: Any, count: int) -> np.ndarray:
    """Whether each of ``count`` pairs is alike. By default all are."""
    values = np.ones(count) if similar is None else to_numpy(similar)
    if values.shape != (count,):
        raise ValueError(f"`similar` must hold one value for each of the {count} pairs, but has shape {values.shape}")
    known = np.isin(values, (1, 0, -1))
    if not known.all():
        raise ValueError(f"`similar` must hold True or 1, and False, 0 or -1, but holds {values[~known].tolist()[0]!r}")
    return values == 1
