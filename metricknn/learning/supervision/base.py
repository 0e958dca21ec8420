"""What every kind of supervision provides."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from metricknn.data.tasks import Task
from metricknn.data.units import Units
from metricknn.learning.batches import draw_pairs
from metricknn.learning.validation import Validation, compare
from metricknn.search import Engine


class Relations(NamedTuple):
    """A loss's ``labels`` where rows have no classes: two boolean masks shaped (batch, batch)."""

    positives: Any
    negatives: Any


Batch = tuple[np.ndarray, np.ndarray | Relations]
"""Row numbers, and what a loss gets as their ``labels``."""


class Verdict(NamedTuple):
    """What held-out rows say of the learning.

    Attributes:
        helped: Whether it clearly helped.
        sample: What it was judged on, as a sentence says it.
        undone: Whether it must give way to the plain metric.
        is_open: Whether another turn, with other rows held out, could change the answer.
    """

    helped: bool
    sample: str
    undone: bool = False
    is_open: bool = False


@dataclass(frozen=True, eq=False)
class Supervision(ABC):
    """What is known about the rows.

    As a *teacher* it gives a loss its batches, and a solver its pairs or chunks. As a *judge* it holds rows out, scores
    them and gives the verdict. Mostly one supervision is both.

    Attributes:
        units: The rows that no split may part.
        score: The name of the one of its ``scores`` that it judges by.
        turn: Where the verdict asks for more turns, each holds other rows out.
    """

    units: Units
    _: KW_ONLY
    score: str = "accuracy"
    turn: int = 0

    kind: ClassVar[str]
    scores: ClassVar[Collection[str]] = ()
    judged: ClassVar[str] = "training row"

    @property
    def codes(self) -> np.ndarray:
        """Each row's class, as far as that is known. By default all rows are of one."""
        return np.zeros(self.units.count, np.int32)

    @property
    def size(self) -> int:
        """The rows in one pass. A row counts once for each pair or triplet that it is in."""
        return self.units.count

    @property
    def usable(self) -> bool:
        """Whether there is anything to learn from."""
        return self.size > 1

    @property
    def rows_named(self) -> np.ndarray:
        """The numbers of the rows about which anything is known."""
        return np.arange(self.units.count)

    @abstractmethod
    def select(self, rows: np.ndarray) -> Self:
        """What is known about these rows alone, with them numbered from 0."""

    @abstractmethod
    def batches(self, size: int, rng: np.random.Generator, paper: bool) -> Iterator[Batch]:
        """One pass, in batches of one shape and at most ``size`` rows."""

    def readings(self) -> list[Self]:
        """The ways to train on it, between which validation chooses. The usual one is first."""
        return [self]

    @property
    def notes(self) -> tuple[str, ...]:
        """What a user should know about how a loss reads it."""
        return ()

    def split_notes(self, kept: np.ndarray, held: np.ndarray) -> tuple[str, ...]:
        """What a user should know about what this split costs it."""
        return ()

    def alike_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The pairs that were given as alike, or else a draw of ``count``; shaped (pairs, 2)."""
        return draw_pairs(self.codes, count, rng, same=True)

    def unlike_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The pairs that were given as unlike, or else a draw of ``count``; shaped (pairs, 2)."""
        return draw_pairs(self.codes, count, rng, same=False)

    def chunks(self) -> tuple[np.ndarray, np.ndarray]:
        """Row numbers, and a code for each. Rows that share a code are known to be alike."""
        return self.rows_named, self.codes

    def for_new_classes(self, labels: Any) -> "Supervision":
        """A judge that holds whole classes out. Any ``labels`` say which rows are of one class."""
        raise ValueError(f"{self.kind} have no classes to hold out; leave `validate` out")

    def usual_share(self) -> float:
        """The share to hold out: a fifth of a small set, a tenth of a large one, and at most 2,000 rows."""
        count = self.units.count
        return min(0.2, max(0.1, 500 / count), 2000 / count)

    def hold_out(self, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the rows to learn from, and of those to judge by."""
        return self.units.hold_out(self.codes, share, seed)

    @abstractmethod
    def validation(self, held: np.ndarray, size: int, engine: Engine, rng: np.random.Generator) -> Validation:
        """A score of the held-out rows, on a sample of about ``size`` rows. With none held out, a score of all."""

    def verdict(self, turns: list[Validation], plain: np.ndarray, learned: np.ndarray) -> Verdict:
        """Whether learning helped, from all that the turns so far measured under the plain and the learned metric."""
        # These rows chose the best of several steps or settings, so two standard errors would be too easily met.
        helped = compare(plain, learned, turns[0].units).leads(2.5)
        return Verdict(helped, f"on {len(plain):,} held-out {self.judged}{'s' * (len(plain) > 1)}")


@dataclass(frozen=True, eq=False)
class Labelled(Supervision):
    """A label for each row."""

    labels: Task

    def select(self, rows: np.ndarray) -> Self:
        return replace(self, labels=self.labels.select(rows), units=Units(len(rows)))
