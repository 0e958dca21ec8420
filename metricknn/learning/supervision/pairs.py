"""Pairs of rows that are alike or unlike as supervision."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from metricknn.data.units import Units
from metricknn.learning.supervision.base import Relations, Supervision
from metricknn.learning.supervision.classes import Classes
from metricknn.learning.supervision.constraints import (
    USUAL_SCORE,
    Constraints,
    among,
    check_members,
    check_similar,
    graph_of,
)
from metricknn.learning.validation import MOST_PAIRED_ROWS, Validation, groups_of, of_pairs
from metricknn.scoring.verification import PAIR_SCORES
from metricknn.search import Engine

_FEWEST_CLASSES_AS_PAIRS = 200
_SMALL_CHAIN = 4
"""A chain of up to this many rows is one observation. In a longer one, which is more like a class, each row is."""


class RowPairs(Constraints):
    """Pairs of rows that are alike or unlike."""

    kind = "pairs"
    scores = PAIR_SCORES

    @classmethod
    def of(cls, units: Units, pairs: Any, similar: Any = None) -> Self:
        members = check_members("pairs", pairs, 2, units.count)
        alike = check_similar(similar, len(members))
        given = cls(units, members, alike, True, score=USUAL_SCORE if alike.all() else "pair-auc")
        given = given._subset(members[:, 0] != members[:, 1])
        if not given.usable:
            raise ValueError("learning needs a pair of two rows that are alike, and a third row; add some to `pairs`")
        return given

    def readings(self) -> list[Self]:
        return [self] if self.grades.all() else super().readings()

    def chunks(self) -> tuple[np.ndarray, np.ndarray]:
        """The believed chains, and each other alike pair as a chunk of its own."""
        chained = np.flatnonzero(np.bincount(self.codes)[self.codes] > 1)
        loose = self.alike[~np.isin(self.alike[:, 0], chained)].ravel()
        codes = np.r_[self.codes[chained], self.units.count + np.arange(len(loose)) // 2]
        return np.r_[chained, loose], np.unique(codes, return_inverse=True)[1]

    def validation(self, held: np.ndarray, size: int, engine: Engine, rng: np.random.Generator) -> Validation:
        """Where no unlike pairs are stated, every pair of the sample's rows that is not alike stands in for them."""
        all_alike = bool((self.select(held) if len(held) else self).grades.all())
        rows, sample = self._sample(held, min(size, MOST_PAIRED_ROWS) if all_alike else size, rng)
        places = np.arange(len(rows))
        first, second = np.triu_indices(len(rows), 1) if all_alike else sample.members.T
        alike = sample._relations(places).positives[first, second] if all_alike else sample.grades
        units = groups_of(rows, self.units)
        if units is None:
            units = np.where(np.bincount(sample.codes)[sample.codes] <= _SMALL_CHAIN, sample.codes, -1 - places)
        return of_pairs(PAIR_SCORES[self.score], rows, [(first, second, alike)], units, engine, all_alike)

    def unlike_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if self.grades.all():
            return self._without_alike(super().unlike_pairs(count, rng))
        return self.members[~self.grades]

    @cached_property
    def _unlike_graph(self) -> csr_array:
        return graph_of(self.members[~self.grades], self.units.count)

    def _relations(self, rows: np.ndarray) -> Relations:
        distinct = rows[:, None] != rows
        codes = self.codes[rows]
        positives = among(self._alike_graph, rows) | distinct & (codes[:, None] == codes)
        return Relations(positives, distinct & ~positives if self.strangers_unlike else among(self._unlike_graph, rows))

    def _by_priority(self, rng: np.random.Generator) -> np.ndarray:
        return np.argsort(rng.random(len(self.members)) - self.grades)


class PairedClasses(RowPairs):
    """A judge of many classes of at most two rows, which are pairs in all but name.

    Holding one row of such a class out would leave its partner nothing to learn from, and only it to find.
    """

    usual_share = Supervision.usual_share

    @classmethod
    def of_classes(cls, classes: Classes) -> Self | None:
        """None unless the classes are such."""
        sizes = np.bincount(classes.codes)
        if sizes.max() != 2 or np.sum(sizes == 2) < _FEWEST_CLASSES_AS_PAIRS:
            return None
        order = np.argsort(classes.codes, kind="stable")
        return cls.of(classes.units, order[sizes[classes.codes[order]] == 2].reshape(-1, 2))
