"""Class labels as supervision, validated on held-out rows or on held-out classes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from metricknn.data.split import FEWEST_CLASSES
from metricknn.data.tasks import Classification
from metricknn.data.units import Units
from metricknn.learning.batches import paired_batches, random_batches, shuffle_classes
from metricknn.learning.supervision.base import Batch, Supervision
from metricknn.learning.validation import (
    BY_PAIRS,
    BY_RANKS,
    MAP_AT_R,
    SOFT_ACCURACY,
    ByNeighbors,
    ByPairs,
    Trial,
    Validation,
    Verdict,
)
from metricknn.scoring import Score
from metricknn.search import Engine

SCORES = {"accuracy": SOFT_ACCURACY, **BY_RANKS, **BY_PAIRS}
_MOST_TURNS = 3


@dataclass(frozen=True, eq=False)
class Classes(Supervision):
    """A class for each row. Some rows of each class are held out."""

    labels: Classification
    units: Units
    score: ByNeighbors | ByPairs = SOFT_ACCURACY

    kind = "classes"
    scores = SCORES

    def for_new_classes(self, labels: Any) -> "UnseenClasses":
        return UnseenClasses.of(self.labels, self.units).checked()

    @property
    def codes(self) -> np.ndarray:
        return self.labels.codes

    @property
    def size(self) -> int:
        return len(self.codes)

    def select(self, kept: np.ndarray) -> Self:
        return replace(self, labels=self.labels.select(kept), units=Units(len(kept)))

    def validation(self, held: np.ndarray, size: int, engine: Engine, rng: np.random.Generator) -> Validation:
        codes = self.codes
        queries = rng.permutation(self.units.distinct(held))[: min(size // 2, self.score.most_queries)]
        order, ranks = shuffle_classes(codes, rng)
        # With thousands of classes a plain sample would leave most queries without a row of their own class.
        asked = queries if len(held) else rng.choice(order, size // 4)
        needed = (ranks < 3) & np.isin(codes[order], codes[asked])
        shuffled = np.argsort(rng.random(len(order)) - needed)
        others = order[shuffled[ranks[shuffled] < self.score.most_of_a_class]]
        rows = np.concatenate([queries, others[~np.isin(others, held)]])[:size]
        return self.score.validation(rows, len(queries), self.labels, self.units, engine)

    def batches(self, size: int, rng: np.random.Generator, *, paper: bool) -> Iterator[Batch]:
        batches = random_batches(self.size, size, rng) if paper else paired_batches(self.codes, size, rng)
        return ((rows, self.codes[rows]) for rows in batches)

    def alike_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return draw_pairs(self.codes, count, rng, same=True)

    def unlike_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return draw_pairs(self.codes, count, rng, same=False)

    def chunks(self) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(self.size), self.codes

    def _deal(self, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        return self.units.hold_out(self.codes, share, seed)

    def _can_learn(self, kept: np.ndarray, held: np.ndarray) -> bool:
        sizes = np.bincount(self.codes[kept])
        return bool(np.count_nonzero(sizes) > 1 and sizes.max() > 1)


@dataclass(frozen=True, eq=False)
class UnseenClasses(Classes):
    """Whole classes are held out, and their rows are scored among themselves.

    Attributes:
        families: For each row, a code for the classes that are held out together. None takes each class alone.
        turn: Later turns hold out other classes, as far as there are any.
    """

    families: np.ndarray | None = None
    turn: int = 0

    @classmethod
    def of(cls, labels: Classification, units: Units, score: ByNeighbors | ByPairs = MAP_AT_R, **more: Any) -> Self:
        """Where groups hold whole classes, a group's classes are held out together."""
        families = units.groups if _groups_hold_whole_classes(labels.codes, units.groups) else None
        return cls(labels, units if families is None else replace(units, groups=None), score, families, **more)

    def for_new_classes(self, labels: Any) -> Self:
        return self.checked()

    def checked(self, remedy: str = "") -> Self:
        """Refuse too few classes."""
        if len(self.testable) < FEWEST_CLASSES:
            raise ValueError(
                f"holding classes out takes at least 4 classes of two rows or more, but there are "
                f'{len(self.testable)}; {remedy}use `validate="rows"`'
            )
        return self

    @property
    def usual_share(self) -> float:
        return 0.25

    @property
    def testable(self) -> np.ndarray:
        """The classes in which a row can find another."""
        return np.flatnonzero(np.bincount(self.codes[self.units.distinct(np.arange(self.size))]) > 1)

    def _deal(self, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        classes = np.random.default_rng(seed).permutation(self.testable)
        count = int(np.clip(round(share * len(classes)), 2, len(classes) - 2)) if len(classes) >= FEWEST_CLASSES else 0
        held = np.isin(self.codes, np.roll(classes, -self.turn * count)[:count])
        if self.families is not None:
            held = np.isin(self.families, self.families[held])
        # A row of another class that copies a held row neither teaches nor judges.
        copies = Units(self.size, copies=self.units.copies).codes
        return np.flatnonzero(~np.isin(copies, copies[held])), np.flatnonzero(held)

    def validation(self, held: np.ndarray, size: int, engine: Engine, rng: np.random.Generator) -> Validation:
        if not len(held):
            return super().validation(held, size, engine, rng)
        rows = rng.permutation(self.units.distinct(held))
        size = min(size, self.score.most_queries)
        order, ranks = shuffle_classes(self.codes[rows], rng)
        # As many classes as fit, with at least a few rows of each.
        most = np.clip(size // np.count_nonzero(ranks == 0), 8, self.score.most_of_a_class)
        return self.score.validation(
            rng.permutation(rows[order[ranks < most][:size]]), 0, self.labels, self.units, engine
        )

    def verdict(self, trial: Trial, again: Callable[[Supervision], Trial | None]) -> Verdict:
        """What does not clearly help classes that it has not seen is undone.

        A class's rows gain or lose together, so the classes are the sample. While they leave the answer open, the
        learning is repeated with other classes held out.
        """
        trials = [trial]
        for turn in range(1, _MOST_TURNS + 1):
            codes = self.codes[np.concatenate([one.validation.rows for one in trials])]
            plain, learned = np.concatenate([one[1:] for one in trials], axis=1)
            classes, sizes = np.unique(codes, return_counts=True)
            before, after = (np.bincount(codes, values)[classes] / sizes for values in (plain, learned))
            by_class = replace(trial.validation, units=None)
            # A turn's classes are scored against each other, so two of them are one observation.
            helped = by_class.compare(before, after).with_size(len(classes) - turn).leads(1.96)
            # Each turn's rows chose its step or setting, which gives all turns a like gain even from noise.
            helped &= replace(by_class, units=trial.validation.roc and codes).compare(plain, learned).leads(3)
            if helped or after.mean() <= before.mean() or len(classes) >= len(self.testable) or turn == _MOST_TURNS:
                break
            trials += filter(None, [again(replace(self, turn=turn))])
        subject = f"{by_class.score.title} among {len(classes):,} held-out classes"
        return Verdict(helped, subject, plain.mean(), learned.mean(), undone=not helped)


def score_for(goal: Score) -> str | None:
    """The ``score`` of `learn` that serves a pipeline which is chosen by ``goal``; None for the usual one."""
    return goal.name if goal.name in SCORES and goal.by_k is not goal else None


def class_supervision(labels: Classification, units: Units) -> Classes:
    """Rows are held out, unless the groups leave no other way than to hold out classes."""
    if len(labels.classes) == 1:
        raise ValueError(f"every label is {labels.classes.tolist()[0]!r}, but learning needs at least two classes")
    if len(labels.classes) == units.count:
        raise ValueError(
            "every row has a label of its own, but learning needs rows that share one; check them, "
            "or learn from numbers with the method mlkr"
        )
    return (UnseenClasses.of if _groups_hold_whole_classes(labels.codes, units.groups) else Classes)(labels, units)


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


def _groups_hold_whole_classes(codes: np.ndarray, groups: np.ndarray | None) -> bool:
    """Whether most rows that have classmates have them all in their own group."""
    if groups is None:
        return False
    sizes = np.bincount(codes)[codes]
    _, kinds, together = np.unique(np.c_[groups, codes], axis=0, return_inverse=True, return_counts=True)
    whole = together[kinds.ravel()] == sizes
    return bool(2 * whole[sizes > 1].sum() > np.sum(sizes > 1))
