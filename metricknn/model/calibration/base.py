"""What every calibration is: something fitted, and the split conformal scores of some rows under it."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from metricknn.data.rows import Rows, block_rows, spans
from metricknn.data.tasks import Task
from metricknn.scoring.probabilities import Evidence
from metricknn.search import Engine, Neighbors, WeightedNeighbors

if TYPE_CHECKING:
    from metricknn.model.model import Model, Predictions

_STALE_SHARE = 0.1
_ROUNDING = 1e-9
_NOVELTY_RANKS = 4

Assessor = Callable[[Rows, Evidence, "Predictions"], Any]
"""From some projected queries, their evidence and the vote's predictions, their assessment."""


class Assessment(NamedTuple):
    """How sure a model is of each of n queries. Columns are in the order of `Model.classes`.

    Attributes:
        labels: The likeliest label, or labels, and ``confidence`` the probability that this answer is right.
        probabilities: Shaped (n, classes). None is 0.
        sets: Booleans shaped (n, classes). They hold ``labels``, and the truth at the coverage asked for.
        familiarity: In (0, 1]: the share of calibrating rows that were at least as novel to the references.
        neighbors: The K references that voted, and ``weights`` each one's part in the vote.
    """

    labels: np.ndarray
    confidence: np.ndarray
    probabilities: np.ndarray
    sets: np.ndarray
    familiarity: np.ndarray
    neighbors: Neighbors
    weights: np.ndarray


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Calibration(ABC):
    """What `Model.assess` needs.

    Attributes:
        depth: How many neighbours it reads.
        conformity: How well each calibrating row's truth fitted its prediction, in rising order.
        novelty: How far each of those rows lay from the references, in rising order.
        source: Which rows they were, as it reads in a sentence.
        changes: How many references have been added or removed since.
        follows_vote: Whether its likeliest answer is always the vote's, so that it also gives `Model.predict_proba`.
        by_size: Whether it allows for small classes. That of a version 2 file does so from its first update.
    """

    depth: int
    conformity: np.ndarray = field(default_factory=lambda: np.zeros(1))
    novelty: np.ndarray = field(default_factory=lambda: np.zeros(1))
    source: str = ""
    changes: int = 0
    follows_vote: bool = False
    by_size: bool = True

    deepest: ClassVar[int] = 32
    """The most neighbours that it may read."""
    needs_vote: ClassVar[bool] = True
    """Whether it is fitted to the vote even if it need not follow it."""

    def __post_init__(self) -> None:
        for scores in (self.conformity, self.novelty):
            if not (scores.size and np.isfinite(scores).all() and (np.diff(scores, axis=0) >= 0).all()):
                raise ValueError("a calibration's scores must be finite and in rising order")
        if not isinstance(self.depth, int) or self.depth < 1:
            raise ValueError("a calibration needs a depth of at least 1")

    def __repr__(self) -> str:
        return f"Calibration({self.source}; {self.depth} neighbours)"

    @classmethod
    @abstractmethod
    def evidence(cls, found: Neighbors, voters: WeightedNeighbors | None, known: Any, truth: np.ndarray) -> Evidence:
        """What it reads of some rows' neighbours among references with the ``known`` targets, and of their vote."""

    @classmethod
    def fit(
        cls,
        evidence: Evidence,
        known: Task,
        source: str,
        *,
        importance: np.ndarray | None = None,
        scored: Iterable[Evidence] | None = None,
    ) -> Self:
        """Fit it to the evidence, and then measure the ``scored`` rows: by default, the same.

        Coverage is guaranteed only if the scored rows took no part in the fit.
        """
        columns = len(known.share_columns)
        fitted = cls._fitted(evidence, columns, np.ones(len(evidence.truth)) if importance is None else importance)
        blocks = (
            part.select(span).first(fitted.depth)
            for part in ([evidence] if scored is None else scored)
            for span in spans(0, len(part.truth), block_rows(columns or 1))
        )
        measured = [(fitted._conformity(block, columns), fitted._novelty(block)) for block in blocks]
        conformity, novelty = (np.sort(np.concatenate(parts), axis=0) for parts in zip(*measured, strict=True))
        return replace(fitted, conformity=conformity, novelty=novelty, source=source)

    @classmethod
    @abstractmethod
    def _fitted(cls, evidence: Evidence, columns: int, importance: np.ndarray) -> Self:
        """Its own numbers, for a task with so many classes or labels. Each row counts by its ``importance``."""

    @abstractmethod
    def _conformity(self, evidence: Evidence, columns: int) -> np.ndarray:
        """A score for each row, which is low where the truth was a surprise."""

    def _novelty(self, evidence: Evidence) -> np.ndarray:
        return remoteness(evidence)

    @abstractmethod
    def assessor(self, model: "Model", coverage: float | None, engine: Engine) -> Assessor:
        """What assesses the model's queries. Without a coverage, sets and intervals hold only the answer."""

    def least_conformity(self, coverage: float | None) -> Any:
        """The score that an answer needs to be in a set or an interval: the split conformal quantile."""
        if coverage is None:
            return np.inf
        if isinstance(coverage, bool) or not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise ValueError(f"`coverage` must be a share between 0 and 1, such as 0.95, but is {coverage!r}")
        rows = len(self.conformity)
        if misses := allowed_misses(rows, coverage):
            return self.conformity[misses - 1]
        warnings.warn(
            f"{rows:,} calibrating rows are too few for a coverage of {coverage:g}, so no answer is ruled out; "
            f"lower `coverage`, or calibrate on at least {rows_needed(1 - coverage):,} fresh rows",
            stacklevel=5,
        )
        return -np.inf

    def with_novelty_of(self, evidence: Evidence) -> Self:
        """This calibration with other rows as the measure of `familiarity`, for which no truth is needed."""
        return replace(self, novelty=np.sort(self._novelty(evidence)))

    def familiarity(self, evidence: Evidence) -> np.ndarray:
        """The conformal p-value of each row's novelty."""
        count = len(self.novelty)
        return (count - np.searchsorted(self.novelty, self._novelty(evidence)) + 1) / (count + 1)

    def warn_if_stale(self, references: int) -> None:
        """Say so if updates have changed much of a model that now has this many references."""
        if self.changes > _STALE_SHARE * references:
            warnings.warn(
                f"{self.changes:,} references have been added or removed since the model was calibrated, and it now "
                f"has {references:,}; calibrate it again, or its confidence may be off",
                stacklevel=4,
            )


def remoteness(evidence: Evidence) -> np.ndarray:
    """Each row's mean distance to its few nearest references."""
    return evidence.distances[:, :_NOVELTY_RANKS].mean(axis=1)


def allowed_misses(rows: int, coverage: float) -> int:
    """How many of so many calibrating rows, and one query, may go uncovered."""
    return min(math.floor((rows + 1) * (1 - coverage) + _ROUNDING), rows)


def rows_needed(rarest: float) -> int:
    """Fresh rows enough to measure an event this rare, given that a third of them are used for fitting."""
    return math.ceil(1.5 / rarest * (1 - _ROUNDING))
