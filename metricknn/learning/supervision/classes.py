"""Class labels as supervision. They are validated on held-out rows, or on held-out classes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from metricknn.data.split import FEWEST_CLASSES
from metricknn.data.units import Units, shuffle_classes
from metricknn.learning.batches import paired_batches, random_batches
from metricknn.learning.supervision.base import Batch, Labelled, Supervision, Verdict
from metricknn.learning.validation import CLASS_SCORES, Validation, compare
from metricknn.search import Engine

_MOST_TURNS = 3


class Classes(Labelled):
    """The labels are classes. Some rows of each class are held out."""

    kind = "classes"
    scores = CLASS_SCORES

    @property
    def codes(self) -> np.ndarray:
        return self.labels.targets

    @property
    def usable(self) -> bool:
        """Whether there are two classes, and two rows that share one."""
        return 1 < len(np.unique(self.codes)) < self.size

    def batches(self, size: int, rng: np.random.Generator, paper: bool) -> Iterator[Batch]:
        for rows in random_batches(self.size, size, rng) if paper else paired_batches(self.codes, size, rng):
            yield rows, self.codes[rows]

    def for_new_classes(self, labels: Any) -> Supervision:
        return UnseenClasses.of(self).checked()

    def validation(self, held: np.ndarray, size: int, engine: Engine, rng: np.random.Generator) -> Validation:
        score = CLASS_SCORES[self.score]
        queries = rng.permutation(self.units.distinct(held))[: min(size // 2, score.most_queries)]
        order, ranks = shuffle_classes(self.codes, rng)
        # With thousands of classes a plain sample would leave most queries without a row of their own class.
        asked = queries if len(held) else rng.choice(order, size // 4)
        needed = (ranks < 3) & np.isin(self.codes[order], self.codes[asked])
        shuffled = np.argsort(rng.random(len(order)) - needed)
        others = order[shuffled[ranks[shuffled] < score.most_of_a_class]]
        rows = np.r_[queries, others[~np.isin(others, held)]]
        return score.validation(rows[:size], len(queries), self.labels, self.units, engine)

    @property
    def lie_within_groups(self) -> bool:
        """Whether most rows that have classmates have them all in their own group."""
        if self.units.groups is None:
            return False
        sizes = np.bincount(self.codes)[self.codes]
        cells = np.c_[self.units.groups, self.codes]
        _, places, together = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
        is_whole = together[places.ravel()] == sizes
        return bool(2 * is_whole[sizes > 1].sum() > np.sum(sizes > 1))


@dataclass(frozen=True, eq=False)
class UnseenClasses(Classes):
    """A judge that holds whole classes out, and scores their rows among themselves.

    Attributes:
        families: For each row, a code for the classes that are held out together.
        stated: The pairs or triplets that teach, if the classes only judge.
    """

    families: np.ndarray
    stated: Supervision | None = None

    @classmethod
    def of(cls, classes: Classes) -> Self:
        """Where groups hold whole classes, a group's classes are held out together, and its rows then meet."""
        units = classes.units
        families = classes.codes
        if classes.lie_within_groups:
            families = np.asarray(units.groups)
            units = replace(units, groups=None)
        return cls(units, classes.labels, families, score="map-at-r")

    @property
    def testable(self) -> np.ndarray:
        """The classes in which a row can find another."""
        return np.flatnonzero(np.bincount(self.codes[self.units.distinct(np.arange(self.size))]) > 1)

    @property
    def rows_named(self) -> np.ndarray:
        return np.flatnonzero(np.isin(self.codes, self.testable))

    def checked(self, remedy: str = "") -> Self:
        """Refuse too few classes."""
        if len(self.testable) < FEWEST_CLASSES:
            raise ValueError(
                f"holding classes out takes at least 4 classes of two rows or more, but there are "
                f'{len(self.testable)}; {remedy}use `validate="rows"`'
            )
        return self

    def usual_share(self) -> float:
        return 0.25

    def hold_out(self, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        classes = np.random.default_rng(seed).permutation(self.testable)
        count = np.clip(round(share * len(classes)), 2, len(classes) - 2) if len(classes) >= FEWEST_CLASSES else 0
        held = np.isin(self.codes, np.roll(classes, -self.turn * count)[:count])
        held = np.isin(self.families, self.families[held])
        # A row of another class that copies a held row neither teaches nor judges.
        copies = Units(self.size, copies=self.units.copies).codes
        return np.flatnonzero(~np.isin(copies, copies[held])), np.flatnonzero(held)

    def validation(self, held: np.ndarray, size: int, engine: Engine, rng: np.random.Generator) -> Validation:
        if not len(held):
            survey = self.stated.validation if self.stated else super().validation
            return survey(held, size, engine, rng)
        score = CLASS_SCORES[self.score]
        rows = rng.permutation(self.units.distinct(held))
        size = min(size, score.most_queries)
        order, ranks = shuffle_classes(self.codes[rows], rng)
        # As many classes as fit, with at least a few rows of each.
        most = np.clip(size // np.count_nonzero(ranks == 0), 8, score.most_of_a_class)
        return score.validation(rng.permutation(rows[order[ranks < most][:size]]), 0, self.labels, self.units, engine)

    def verdict(self, turns: list[Validation], plain: np.ndarray, learned: np.ndarray) -> Verdict:
        """What does not clearly help classes that it has not seen is undone.

        A class's rows gain or lose together, so the classes are the sample.
        """
        codes = self.codes[np.concatenate([turn.rows for turn in turns])]
        classes, sizes = np.unique(codes, return_counts=True)
        before, after = (np.bincount(codes, values)[classes] / sizes for values in (plain, learned))
        # A turn's classes are scored against each other, so two of them are one observation.
        helped = compare(before, after).with_size(len(classes) - len(turns)).leads(1.96)
        # Each turn's rows chose its step or setting, which gives all turns a like gain even from noise.
        # Rows that retrieve each other gain together, so their standard error is too small, and they need more.
        helped &= compare(plain, learned, codes).leads(3) if turns[0].roc else compare(plain, learned).leads(4)
        has_more = len(classes) < len(self.testable) and self.turn + 1 < _MOST_TURNS
        is_open = has_more and not helped and after.mean() > before.mean()
        return Verdict(helped, f"among {len(classes):,} held-out classes", not helped, is_open)
