"""What every score is, and what it is read by."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from metricknn.data.rows import block_rows, spans
from metricknn.data.tasks import Task
from metricknn.scoring.intervals import Estimate, log_normal, wilson
from metricknn.scoring.outcome import Outcome
from metricknn.scoring.probabilities import Softmax
from metricknn.scoring.search import Search
from metricknn.scoring.terms import Terms, ratio
from metricknn.search import Neighbors, Reducer, Slab, Vote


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


class Reading(NamedTuple):
    """What some rows' neighbours say under one ballot.

    Attributes:
        totals: Those of each score that depends on K, shaped (K, 2, columns).
        outcome: Each row's answers at the ballot's ``k``. Without one, the predictions have no columns.
    """

    totals: dict["Score", np.ndarray]
    outcome: Outcome

    @classmethod
    def pooled(cls, parts: Sequence["Reading"]) -> "Reading":
        """The reading of all the parts' rows."""
        totals = {score: np.sum([part.totals[score] for part in parts], axis=0) for score in parts[0].totals}
        return cls(totals, Outcome.joined([part.outcome for part in parts]))

    def curve(self, score: "Score") -> np.ndarray:
        """The score at K = 1, 2, ..."""
        return score.curve(self.totals[score])


class Reader(ABC):
    """Turns the neighbours of one search into what some scores need.

    Attributes:
        reducer: What is fed the search, if it needs neighbours. It must get at least ``depth`` for each query.
    """

    reducer: Reducer | None = None

    def __init__(self, search: Search, ballot: Ballot, scores: Sequence[Any]) -> None:
        self.search = search
        self.ballot = ballot
        self.scores = scores
        self.truth = search.truth.targets
        self.vote = search.voting(ballot.vote)
        self.depth = ballot.vote.depth(ballot.k_max, search.most_neighbors)
        self.start()

    def start(self) -> None:  # noqa: B027 (a reader may have nothing to prepare)
        """Make the ``reducer``, and whatever else is needed before the search."""

    @abstractmethod
    def finish(self) -> Reading:
        """The reading, once the reducer has been fed."""

    def _by_k(self, outcomes: Iterable[Outcome], terms: Sequence[Callable[[Outcome], Terms]]) -> Reading:
        """The reading of some rows' outcomes at K = 1, 2, ..., given how each score gets its ``terms``."""
        totals = []
        kept = None
        for k, outcome in enumerate(outcomes, 1):
            totals.append([terms_of(outcome).totals for terms_of in terms])
            if k == self.ballot.k:
                kept = deepcopy(outcome)  # a view might hold on to the answers at every K
        by_score = {score: np.array(curve) for score, *curve in zip(self.scores, *totals, strict=True)}
        return Reading(by_score, kept or Outcome.measuring(outcome.truth, {}))


class BlockReader(Reader):
    """Reads a block of queries at a time on the host. ``width`` is how many values it works with for each query."""

    def start(self) -> None:
        self.reducer = self
        self.width = self.depth
        self._totals: dict[Score, np.ndarray] = {}
        self._outcomes: list[Outcome] = []

    @abstractmethod
    def read(self, found: Neighbors, numbers: np.ndarray) -> Reading:
        """The reading of the queries with these numbers and neighbours."""

    def add(self, slab: Slab) -> None:
        numbers = np.r_[slab.span]
        for span in spans(0, len(numbers), block_rows(self.width)):
            totals, outcome = self.read(slab.on_host.of(span), numbers[span])
            self._totals = {score: self._totals.get(score, 0) + added for score, added in totals.items()}
            self._outcomes.append(outcome)

    def finish(self) -> Reading:
        return Reading(self._totals, Outcome.joined(self._outcomes))


@dataclass(frozen=True)
class Score(ABC):
    """A figure of merit: each row's terms in it, its direction and its interval.

    Attributes:
        name: What ``score=`` calls it, and ``title`` what a sentence does.
    """

    name: str
    title: str

    reader: ClassVar[type[Reader]]
    sign = 1
    """1 if higher is better, and -1 if lower is."""
    unit = "%"
    """``%`` for a share. Any other score is a loss, and this is its unit; empty for the targets' own."""
    needs_calibration = False
    weighs_classes_alike = False
    reads_shares = False
    """Whether it is a score of each class's share or probability, and not only of the winner."""
    counts_wins = False
    """Whether a gain is only the rows won less the rows lost, so that McNemar's exact test applies."""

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

    def merits(self, outcome: Outcome) -> np.ndarray:
        """A figure for each row, higher where better, by which one outcome wins that row from another."""
        return outcome.hits.astype(float)

    def biases(self, outcome: Outcome) -> list[float]:
        """Estimates of what the score on these rows lacks of that on endless rows. This is the jackknife's."""
        return [self.moves(outcome).sum()]

    def sure_size(self, outcome: Outcome) -> float:
        """The most rows that the outcome can be worth, however little they seem to vary."""
        return self.terms(outcome).wholes.sum()

    def estimate(self, outcome: Outcome) -> Estimate:
        """The score with its 95% interval: Wilson's for a share, and for a loss one in the logarithm."""
        outcome = self.counted(outcome)
        value = self.value(outcome)
        moves = self.moves(outcome) * outcome.overlap**0.5
        if self.unit != "%":
            return log_normal(value, moves, outcome.units)
        return wilson(value, moves, outcome.units, self.sure_size(outcome) / outcome.overlap, self.biases(outcome))

    def paired_doubt(
        self, gain: float, variance: float, baseline: Outcome, challenger: Outcome
    ) -> tuple[list[float], float]:
        """The gains whose intervals that of a gain must span, and their variance. Few rows may show too little."""
        return [gain], variance


class Mean(Score):
    """The mean of one of an outcome's measures, which has the score's name. Rows where it is NaN take no part."""

    def by_row(self, outcome: Outcome) -> np.ndarray:
        return outcome.measure(self.name)

    def merits(self, outcome: Outcome) -> np.ndarray:
        return self.sign * self.by_row(outcome)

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
        return Outcome.measuring(values, {self.name: values.astype(float)}, units)
