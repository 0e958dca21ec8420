"""What every score is, and what it is read by."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from metricknn.data.tasks import Task
from metricknn.scoring.intervals import Estimate, wilson
from metricknn.scoring.outcome import Outcome
from metricknn.scoring.probabilities import Softmax
from metricknn.scoring.search import Search
from metricknn.scoring.terms import Terms, ratio
from metricknn.search import Reducer, Vote


class Ballot(NamedTuple):
    """How neighbours are to be read.

    Attributes:
        k_max: Every K up to this is scored, and each row's own answers are kept at ``k`` if that is given.
        softmax: What turns neighbours into probabilities, for a score that needs them.
    """

    vote: Vote
    k_max: int
    k: int | None = None
    softmax: Softmax | None = None


def check_vote(vote: Vote, task: Task) -> None:
    """Refuse class weights and a rule for tied classes where a row has no one class."""
    if vote.class_weight is not None:
        task.require_classes("`class_weight`")
    if vote.ties != "first":
        task.require_classes("`ties`")


class Reader(ABC):
    """Turns the neighbours of one search into what some scores need.

    Attributes:
        reducer: What is fed the search, which must give it at least ``depth`` neighbours.
        measures: Once it has been fed, what it has for each row at the ballot's ``k``, by name.
    """

    reducer: Reducer

    def __init__(self, search: Search, ballot: Ballot, scores: Sequence["Score"]) -> None:
        self.search = search
        self.ballot = ballot._replace(vote=search.voting(ballot.vote))
        self.scores = scores
        self.depth = ballot.vote.depth(ballot.k_max, search.most_neighbors)
        self.measures: dict[str, np.ndarray] = {}

    @abstractmethod
    def finish(self) -> list[np.ndarray]:
        """Complete the ``measures``, and give each score's totals at every K, shaped (K, 2, columns)."""


@dataclass(frozen=True)
class Score(ABC):
    """A figure of merit: each row's terms in it, its direction and its interval.

    Attributes:
        name: What ``score=`` calls it, and ``title`` what a sentence does.
    """

    name: str
    title: str

    reader: ClassVar[type[Reader]]
    sign: ClassVar[int] = 1
    """1 if higher is better, and -1 if lower is."""
    unit: ClassVar[str] = "%"
    """``%`` for a share, and otherwise its unit; empty for the targets' own."""
    needs_calibration: ClassVar[bool] = False
    weighs_classes_alike: ClassVar[bool] = False

    @property
    def by_vote(self) -> "Score":
        """The score that chooses the vote: this one, unless the vote makes no difference to it."""
        return self

    @property
    def by_k(self) -> "Score":
        """The score that chooses K and gives the curves: this one, unless K makes no difference to it."""
        return self

    @abstractmethod
    def terms(self, outcome: Outcome) -> Terms:
        """Each row's terms."""

    def curve(self, totals: np.ndarray) -> np.ndarray:
        """The score of totals shaped (..., 2, columns)."""
        return ratio(totals)

    def value(self, outcome: Outcome) -> float:
        return float(self.curve(self.terms(outcome).totals))

    def counted(self, outcome: Outcome) -> Outcome:
        """The outcome of the rows that take part in the score."""
        return outcome

    def moves(self, outcome: Outcome) -> np.ndarray:
        """How much each row moves the score. The squares sum to its variance."""
        return self.terms(outcome).moves

    def doubts(self, outcome: Outcome) -> np.ndarray:
        """The `moves`, enlarged for rows that are not independent."""
        return self.moves(outcome) * outcome.overlap**0.5

    def merits(self, outcome: Outcome) -> np.ndarray:
        """A figure for each row, higher where better, by which one outcome wins that row from another."""
        return outcome.hits.astype(float)

    def biases(self, outcome: Outcome) -> tuple[float, ...]:
        """Estimates of what the score on these rows lacks of that on endless rows."""
        return ()

    def sure_size(self, outcome: Outcome) -> float:
        """The most rows that the outcome can be worth, however little they seem to vary."""
        return len(outcome.truth)

    def estimate(self, outcome: Outcome) -> Estimate:
        """The score with its 95% interval."""
        outcome = self.counted(outcome)
        most = self.sure_size(outcome) / outcome.overlap
        return wilson(self.value(outcome), self.doubts(outcome), outcome.units, most, self.biases(outcome))

    def paired_variance(self, variance: float, baseline: Outcome, challenger: Outcome) -> float:
        """The variance of a gain, from the one that the rows show. Few rows may show too little."""
        return variance

    def paired_centres(self, gain: float, baseline: Outcome, challenger: Outcome) -> list[float]:
        """The gains whose intervals the interval of this gain must span."""
        return [gain]

    def exact_test(self, wins: int, losses: int) -> float | None:
        """An exact p-value from independent rows that were won and lost, if the score has one."""
        return None


class Mean(Score):
    """The mean of one of an outcome's measures, which has the score's name. Rows where it is NaN take no part."""

    def merits(self, outcome: Outcome) -> np.ndarray:
        return self.sign * self.by_row(outcome)

    def by_row(self, outcome: Outcome) -> np.ndarray:
        return outcome.measure(self.name)

    def counted(self, outcome: Outcome) -> Outcome:
        return outcome.select(~np.isnan(self.by_row(outcome)))

    def terms(self, outcome: Outcome) -> Terms:
        values = self.by_row(outcome)
        return Terms.of(np.nan_to_num(values), ~np.isnan(values))

    def moves(self, outcome: Outcome) -> np.ndarray:
        values = self.by_row(outcome)
        return (values - values.mean()) / len(values)

    def sure_size(self, outcome: Outcome) -> float:
        values = self.by_row(outcome)
        return len(values) if np.isin(values, (0, 1)).all() else np.inf

    def outcome_of(self, values: np.ndarray, units: np.ndarray | None = None) -> Outcome:
        """An outcome that holds only these values of the measure."""
        return Outcome(values, values, units, {self.name: np.asarray(values, np.float64)})
