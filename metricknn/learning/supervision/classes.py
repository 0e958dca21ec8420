"""Class labels as supervision, validated on held-out rows or on held-out classes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.splits import hold_out
from metricknn.data.validation import check_choice
from metricknn.learning.batches import paired_batches, random_batches, shuffle_classes
from metricknn.learning.supervision.base import Batch, Supervision
from metricknn.learning.validation import (
    MOST_QUERIES,
    Criterion,
    MapAtR,
    NeighborCriterion,
    SoftAccuracy,
    classmates_in_group,
)
from metricknn.search import Engine

SCORES: dict[str, type[NeighborCriterion]] = {"accuracy": SoftAccuracy, "map-at-r": MapAtR}


@dataclass(frozen=True, eq=False)
class Classes(Supervision):
    """Each row's class code and, if there are any, its group and the first row that it is a copy of."""

    codes: np.ndarray
    groups: np.ndarray | None = None
    copies: np.ndarray | None = None
    score: type[NeighborCriterion] = SoftAccuracy
    kind = "classes"

    @property
    def size(self) -> int:
        return len(self.codes)

    @property
    def originals(self) -> np.ndarray:
        """For each row, the first row that equals it."""
        return np.arange(self.size) if self.copies is None else self.copies

    def split(self, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        if not share:
            return self._nothing_held()
        return self._if_learnable(*hold_out(self.codes, share, seed=seed, groups=self.groups, copies=self.copies))

    def select(self, kept: np.ndarray) -> Self:
        return replace(self, codes=self.codes[kept], groups=None, copies=None)

    def validation(self, held: np.ndarray, size: int, engine: Engine, rng: np.random.Generator) -> Criterion:
        codes = self.codes
        queries = self._distinct(held, rng)[: min(size // 2, MOST_QUERIES)]
        order, ranks = shuffle_classes(codes, rng)
        # With thousands of classes a plain sample would leave most queries without a row of their own class.
        asked = queries if len(held) else rng.choice(order, size // 4)
        needed = (ranks < 3) & np.isin(codes[order], codes[asked])
        shuffled = np.argsort(rng.random(len(order)) - needed)
        others = order[shuffled[ranks[shuffled] < self.score.most_of_a_class]]
        rows = np.concatenate([queries, others[~np.isin(others, held)]])[:size]
        return self._scoring(rows, len(queries), engine)

    def batches(self, size: int, rng: np.random.Generator, *, paper: bool) -> Iterator[Batch]:
        batches = random_batches(self.size, size, rng) if paper else paired_batches(self.codes, size, rng)
        return ((rows, self.codes[rows]) for rows in batches)

    def alike_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return draw_pairs(self.codes, count, rng, same=True)

    def unlike_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return draw_pairs(self.codes, count, rng, same=False)

    def chunks(self) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(self.size), self.codes

    def _distinct(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The rows in random order, without their copies, which are no further evidence."""
        _, firsts = np.unique(self.originals[rows], return_index=True)
        return rng.permutation(rows[firsts])

    def _scoring(self, rows: np.ndarray, queries: int, engine: Engine) -> NeighborCriterion:
        groups = self.originals if self.groups is None else self.groups
        return self.score(rows, queries, self.codes[rows], groups[rows], engine)

    def _if_learnable(self, kept: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sizes = np.bincount(self.codes[kept])
        if np.count_nonzero(sizes) > 1 and sizes.max() > 1:
            return kept, held
        return self._nothing_held()

    def _nothing_held(self) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(self.size), np.arange(0)


@dataclass(frozen=True, eq=False)
class UnseenClasses(Classes):
    """Whole classes are held out, and their rows are scored among themselves.

    Attributes:
        families: For each row, a code for the classes that are held out together. None takes each class alone.
        turn: Later turns hold out other classes, as far as there are any.
    """

    families: np.ndarray | None = None
    turn: int = 0

    @property
    def usual_share(self) -> float:
        return 0.25

    @property
    def testable(self) -> np.ndarray:
        """The classes in which a row can find another."""
        distinct = np.unique(self.originals, return_index=True)[1]
        return np.flatnonzero(np.bincount(self.codes[distinct]) > 1)

    def split(self, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        classes = np.random.default_rng(seed).permutation(self.testable)
        if not share or len(classes) < 4:
            return self._nothing_held()
        count = int(np.clip(round(share * len(classes)), 2, len(classes) - 2))
        held = np.isin(self.codes, np.roll(classes, -self.turn * count)[:count])
        if self.families is not None:
            held = np.isin(self.families, self.families[held])
        kept = ~np.isin(self.originals, self.originals[held])
        return self._if_learnable(np.flatnonzero(kept), np.flatnonzero(held))

    def validation(self, held: np.ndarray, size: int, engine: Engine, rng: np.random.Generator) -> Criterion:
        if not len(held):
            return super().validation(held, size, engine, rng)
        rows = self._distinct(held, rng)
        size = min(size, MOST_QUERIES)
        order, ranks = shuffle_classes(self.codes[rows], rng)
        # As many classes as fit, with at least a few rows of each.
        most = np.clip(size // np.count_nonzero(ranks == 0), 8, self.score.most_of_a_class)
        return self._scoring(rng.permutation(rows[order[ranks < most][:size]]), 0, engine)


def class_supervision(
    labels: Labels, groups: np.ndarray | None, copies: np.ndarray | None, validate: str, score: str | None
) -> Classes:
    """Classes are held out if ``validate`` says so, or if the groups leave no other way."""
    codes = labels.codes
    if len(labels.classes) == 1:
        raise ValueError(f"every label is {labels.classes.tolist()[0]!r}, but learning needs at least two classes")
    if len(labels.classes) == len(codes):
        raise ValueError(
            "every row has a label of its own, but learning needs rows that share one; check them, "
            "or learn from numbers with the method mlkr"
        )
    families = groups if groups is not None and _groups_hold_whole_classes(codes, groups) else None
    by_rows = validate == "rows" and families is None
    if score is None:
        score = "accuracy" if by_rows else "map-at-r"
    scoring = SCORES[check_choice("score", score, SCORES)]
    if by_rows:
        return Classes(codes, groups, copies, scoring)
    unseen = UnseenClasses(codes, groups if families is None else None, copies, scoring, families)
    if validate == "classes" and len(unseen.testable) < 4:
        raise ValueError(
            f"holding classes out takes at least 4 classes of two rows or more, but there are {len(unseen.testable)}; "
            'use `validate="rows"`'
        )
    return unseen


def draw_pairs(codes: np.ndarray, count: int, rng: np.random.Generator, *, same: bool) -> np.ndarray:
    """At most ``count`` distinct pairs of row numbers, shaped (pairs, 2), within classes or across them.

    The pairs are numbered without being listed: in class order, a row's partners are one run of later rows.
    """
    order = np.argsort(codes, kind="stable")
    class_ends = np.bincount(codes).cumsum()[codes[order]]
    firsts = np.arange(len(codes)) + 1 if same else class_ends
    stops = class_ends if same else len(codes)
    ends = (stops - firsts).cumsum()
    numbers = rng.choice(ends[-1], min(count, ends[-1]), replace=False)
    rows = np.searchsorted(ends, numbers, side="right")
    return order[np.column_stack([rows, (stops - ends)[rows] + numbers])]


def _groups_hold_whole_classes(codes: np.ndarray, groups: np.ndarray) -> bool:
    """Whether most rows that have classmates have them all in their own group."""
    sizes = np.bincount(codes)[codes]
    whole = classmates_in_group(codes, groups) == sizes
    return bool(whole[sizes > 1].mean() > 0.5)
