"""What every kind of supervision provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from metricknn.data.units import Units
from metricknn.data.validation import check_choice
from metricknn.learning.validation import Trial, Validation, Verdict
from metricknn.search import Engine


class Relations(NamedTuple):
    """A loss's ``labels`` where rows have no classes: two boolean masks shaped (batch, batch)."""

    positives: Any
    negatives: Any


Batch = tuple[np.ndarray, np.ndarray | Relations]
"""Row numbers, and what a loss gets as their ``labels``."""


class Supervision(ABC):
    """What is known about the rows. It gives the ``units`` of a split, a validation, the batches and a verdict."""

    kind: str
    units: Units
    scores: ClassVar[Mapping[str, Any]] = {}
    """What its ``score`` may be, by name."""

    def scored_by(self, name: str) -> "Supervision":
        """This supervision with another of its `scores`."""
        if not self.scores:
            raise ValueError(f"{self.kind} have a score of their own; leave `score` out")
        return replace(self, score=self.scores[check_choice("score", name, self.scores)])  # type: ignore[type-var]

    def for_new_classes(self, labels: Any) -> "Supervision":
        """This supervision with whole classes held out. Any ``labels`` say which rows are of one class."""
        raise ValueError(f"{self.kind} have no classes to hold out; leave `validate` out")

    @property
    @abstractmethod
    def size(self) -> int:
        """The rows in one pass. A row counts once for each pair or triplet that it is in."""

    @property
    def usual_share(self) -> float:
        """The share to hold out: a fifth of a small set, a tenth of a large one, and at most 2,000 rows."""
        return min(0.2, max(0.1, 500 / self.size), 2000 / self.size)

    @property
    def rows_named(self) -> np.ndarray:
        """The numbers of the rows about which anything is known."""
        return np.arange(self.units.count)

    def hold_out(self, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows to learn from and those held out. None are held out if that would leave nothing to learn."""
        if share:
            kept, held = self._deal(share, seed)
            if len(held) and self._can_learn(kept, held):
                return kept, held
        return np.arange(self.units.count), np.arange(0)

    @abstractmethod
    def _deal(self, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows that the `units` keep, and those that they hold out."""

    @abstractmethod
    def _can_learn(self, kept: np.ndarray, held: np.ndarray) -> bool:
        """Whether enough is known about the kept rows to learn from them, and about the held ones to judge by them."""

    @abstractmethod
    def select(self, kept: np.ndarray) -> Self:
        """What is known about these rows alone, with them numbered from 0."""

    @abstractmethod
    def validation(self, held: np.ndarray, size: int, engine: Engine, rng: np.random.Generator) -> Validation:
        """A score of the held-out rows, on a sample of about ``size`` rows. With none held out, a score of all."""

    @abstractmethod
    def batches(self, size: int, rng: np.random.Generator, *, paper: bool) -> Iterator[Batch]:
        """One pass, in batches of one shape and at most ``size`` rows."""

    def verdict(self, trial: Trial, again: Callable[["Supervision"], Trial | None]) -> Verdict:
        """Whether learning helped the held-out rows. ``again`` learns and validates anew under another supervision."""
        validation, plain, learned = trial
        subject = f"{validation.score.title} on {len(plain):,} held-out {validation.noun}{'s' * (len(plain) > 1)}"
        # These rows chose the best of several steps or settings, so two standard errors would be too easily met.
        return Verdict(validation.compare(plain, learned).leads(2.5), subject, plain.mean(), learned.mean())

    def split_notes(self, kept: np.ndarray, held: np.ndarray) -> tuple[str, ...]:
        """What a user should know about this split."""
        return ()

    def readings(self) -> list[Self]:
        """The ways to train on it, between which validation chooses. The usual one is first."""
        return [self]

    @property
    def notes(self) -> tuple[str, ...]:
        """What a user should know about how a loss reads it."""
        return ()

    def alike_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The pairs that were given as alike, or else a draw of ``count``; shaped (pairs, 2)."""
        raise NotImplementedError

    def unlike_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The pairs that were given as unlike, or else a draw of ``count``; shaped (pairs, 2)."""
        raise NotImplementedError

    def chunks(self) -> tuple[np.ndarray, np.ndarray]:
        """Row numbers, and a code for each. Rows that share a code are known to be alike."""
        raise NotImplementedError
