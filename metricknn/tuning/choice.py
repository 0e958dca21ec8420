"""What is kept of a candidate's search on a fold, and the vote and K that its folds together choose."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from metricknn.scoring import Outcome, Search, paired, score_named
from metricknn.scoring.probabilities import SPREAD_RANK, Evidence, Softmax
from metricknn.scoring.reading import Readers
from metricknn.scoring.score import Ballot, Reading
from metricknn.search import Neighbors, Vote, WeightedNeighbors
from metricknn.tuning.candidates import Candidate
from metricknn.tuning.votes import Rules, in_units_of, peak

_POWERS = (1.0, 1.5, 2.0, 3.0)
_FLOOR = 0.02
"""The share of a vote that is spread over all classes, so that one surprise cannot outweigh every other row."""


class Choice(NamedTuple):
    """The best vote, by its ``place``, and K; the score there, and at every K; and the answers that gave it.

    Attributes:
        loss: A finer measure, lower where better, for candidates that the score cannot tell apart; or infinity.
    """

    place: int
    k: int
    value: float
    curve: np.ndarray
    outcome: Outcome
    loss: float

    @property
    def rows(self) -> int:
        return len(self.outcome.truth)


class Record:
    """A candidate on one fold. Answers for every vote and K would be too large to keep, so the neighbours are kept.

    Attributes:
        unit: The scale of its distances, if the folds must calibrate it; and otherwise 0.
        ballots: One for each vote that is tried.
        by_vote: For each of them, the totals of the score that chooses the vote.
        own: The reading of the score itself, where the vote makes no difference to it.
        losses: For each vote, the sum of the rows' finer losses; infinite where there is none.
    """

    def __init__(self, candidate: Candidate, search: Search, found: Neighbors, rules: Rules, unit: float) -> None:
        self.score = score = rules.score
        self.unit = unit
        votes = rules.votes_of(candidate)
        if candidate.pipeline.vote is None:
            votes = in_units_of(search.searcher, votes)
            if found.distances.min() < 0:  # there is no inverse to weigh by, so the simplest vote stands in, and wins
                votes = [votes[0] if vote.name == "distance" else vote for vote in votes]
        # A vote that needs the rows, which are not kept, has one K. Its answers and its voters are taken now.
        k = candidate.pipeline.k if votes[0].weighting.usual_k else None
        k_max = k or rules.k_max
        softmax = None
        if score.needs_calibration:
            evidence = Evidence.of(found, search.known.targets, search.truth.targets)
            softmax = Softmax.fit(evidence, len(search.known.share_columns))
        self.ballots = [Ballot(vote, k_max, k, softmax) for vote in votes]
        guide = score.by_vote
        self._scores = [score_named("accuracy", search.known), guide, score.by_k]
        readings = [Readers(search, self._scores if k else [guide], ballot).read(found) for ballot in self.ballots]
        self.by_vote = np.array([reading.totals[guide] for reading in readings])
        self.own = readings[0] if guide is score else Readers(search, [score], self.ballots[0]).read(found)
        self._outcomes = {(place, k): reading.outcome for place, reading in enumerate(readings) if k}

        voters = [search.voting(vote).weigh(found, k_max).settled() for vote in votes if rules.finer or (unit and k)]
        self.losses = [_finer_loss(search, vote, voters[at]) if rules.finer else inf for at, vote in enumerate(votes)]
        self._voters = voters if k else []
        distances, indices = found.first(max(k_max, SPREAD_RANK))
        self.found = Neighbors(distances.copy(), indices.astype(np.int32))
        self.search = search.without_rows()

    def outcome(self, place: int, k: int) -> Outcome:
        """Each row's answers under the vote in that place, at that K."""
        if (place, k) not in self._outcomes:
            ballot = self.ballots[place]._replace(k_max=k, k=k)
            self._outcomes[place, k] = Readers(self.search, self._scores, ballot).read(self.found).outcome
        outcome = self._outcomes[place, k]
        return replace(outcome, measures={**self.own.outcome.measures, **outcome.measures})

    def voters(self, place: int, k: int) -> WeightedNeighbors:
        """Each row's first k neighbours, as the vote in that place weighs them."""
        return self._voters[place] if self._voters else self.ballots[place].vote.weigh(self.found, k)


def choose(records: Sequence[Record], votes: Sequence[Vote], k: int | None) -> Choice:
    """The best of the first ``len(votes)`` votes on these folds, and the best K unless ``k`` is given.

    Where there is a finer loss, the vote with the least is taken, unless it is over a standard error behind the best.
    """
    score = records[0].score
    guide = score.by_vote
    curves = guide.curve(np.sum([record.by_vote[: len(votes)] for record in records], axis=0))
    losses = np.sum([record.losses[: len(votes)] for record in records], axis=0)
    own_curve = None
    if score.by_k is not guide:
        own_curve = Reading.pooled([record.own for record in records]).curve(score)
        k = k or int((score.sign * own_curve).argmax()) + 1

    def choice(place: int, k: int) -> Choice:
        outcome = Outcome.joined([record.outcome(place, k) for record in records])
        curve = curves[place] if own_curve is None else own_curve
        return Choice(place, k, score.value(outcome), curve, outcome, float(losses.min()) / len(outcome.truth))

    best = choice(*peak(guide.sign * curves, votes, k))
    if best.loss == inf:
        return best
    surest = choice(int(losses.argmin()), k or curves.shape[1])
    return best if paired(score, surest.outcome, best.outcome).leads(1) else surest


def _finer_loss(search: Search, vote: Vote, voters: WeightedNeighbors) -> float:
    """The log loss of a smooth vote's shares, summed over the rows. Accuracy on few rows is too coarse.

    The shares are raised to the power that suits them, so that a vote is not blamed for being modest.
    """
    if vote.temperature is None or vote.class_weight is not None:
        return inf
    shares = voters.shares(search.known.as_classes())
    own = shares[np.arange(len(shares)), search.truth.targets]
    sharpened = [own**power / (shares**power).sum(axis=1) for power in _POWERS]
    return float(-np.log((1 - _FLOOR) * np.array(sharpened) + _FLOOR / shares.shape[1]).sum(axis=1).max())
