"""What is kept of a candidate's search on a fold, and the vote and K that its folds together choose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

import numpy as np

from metricknn.scoring import Outcome, Score, Search, paired, read_neighbors, score_named
from metricknn.scoring.probabilities import SPREAD_RANK, Evidence, Softmax
from metricknn.scoring.score import Ballot
from metricknn.search import Neighbors, Vote, WeightedNeighbors
from metricknn.search.reducers.stream import first_neighbors
from metricknn.tuning.votes import peak

_POWERS = (1.0, 1.5, 2.0, 3.0)
_FLOOR = 0.02
"""The share of a vote that is spread over all classes, so that one surprise cannot outweigh every other row."""


class Choice(NamedTuple):
    """The best vote, by its place, and K; the score there, and at every K; and the answers that gave it.

    Attributes:
        loss: A finer measure, lower where better, for candidates that the score cannot tell apart; or infinity.
    """

    vote: int
    k: int
    value: float
    curve: np.ndarray
    outcome: Outcome
    loss: float = inf


@dataclass(frozen=True, eq=False)
class Record:
    """A candidate on one fold. Answers for every vote and K would be too large to keep, so the neighbours are kept.

    Attributes:
        ballots: One for each vote that is tried.
        by_vote: For each of them, the totals of the score that chooses the vote.
        own: The totals and the measures of the score itself, where the vote makes no difference to it.
        losses: For each vote, the sum of the rows' finer losses; infinite where there is none.
        outcomes: Those that have been read so far, by vote and K.
        weighed: The voters of each vote that needs the rows, which are not kept. Such a vote has one K.
    """

    score: Score
    search: Search
    found: Neighbors
    ballots: list[Ballot]
    by_vote: np.ndarray
    own: np.ndarray
    measures: dict[str, np.ndarray]
    losses: np.ndarray
    outcomes: dict[tuple[int, int], Outcome]
    weighed: dict[int, WeightedNeighbors]

    @classmethod
    def of(
        cls, score: Score, search: Search, found: Neighbors, ballots: list[Ballot], *, finer: bool, calibrates: bool
    ) -> "Record":
        """From the neighbours that the search ``found``, under ballots that differ only in their votes.

        With ``finer``, the votes get a finer loss. If it ``calibrates``, `voters` will be asked for.
        """
        _, k_max, k, _ = ballots[0]
        if score.needs_calibration:
            evidence = Evidence.of(found, search.known.targets, search.truth.targets)
            softmax = Softmax.fit(evidence, len(search.known.share_columns))
            ballots = [ballot._replace(softmax=softmax) for ballot in ballots]
        guide = score.by_vote
        scores = _for_outcomes(score, search) if k else [guide]
        readings = [read_neighbors(search, found, scores, ballot) for ballot in ballots]
        by_vote = np.array([reading.totals[guide] for reading in readings])
        own = None if guide is score else read_neighbors(search, found, [score], ballots[0])
        votes = dict(enumerate(search.voting(ballot.vote) for ballot in ballots))
        wanted = finer or (calibrates and k is not None)
        voters = {place: vote.weigh(found, k_max).settled() for place, vote in votes.items() if wanted}
        losses = [_finer_loss(search, vote, voters[place]) if finer else inf for place, vote in votes.items()]
        distances, indices = first_neighbors(found, max(k_max, SPREAD_RANK))
        return cls(
            score,
            search.without_rows(),
            Neighbors(distances.copy(), indices.astype(np.int32)),
            ballots,
            by_vote,
            own.totals[score] if own else by_vote[0],
            dict(own.outcome.measures) if own else {},
            np.array(losses),
            {(place, k): reading.outcome for place, reading in enumerate(readings) if k},
            voters if k else {},
        )

    def outcome(self, vote: int, k: int) -> Outcome:
        """Each row's answers under that vote, at that K."""
        if (vote, k) not in self.outcomes:
            ballot = self.ballots[vote]._replace(k_max=k, k=k)
            scores = _for_outcomes(self.score, self.search)
            self.outcomes[vote, k] = read_neighbors(self.search, self.found, scores, ballot).outcome
        outcome = self.outcomes[vote, k]
        return replace(outcome, measures={**self.measures, **outcome.measures})

    def voters(self, vote: int, k: int) -> WeightedNeighbors:
        """Each row's first k neighbours, as that vote weighs them."""
        return self.weighed.get(vote) or self.ballots[vote].vote.weigh(self.found, k)


def _for_outcomes(score: Score, search: Search) -> list[Score]:
    return [score.by_vote, score.by_k, score_named("accuracy", search.known)]


def choose(records: Sequence[Record], votes: Sequence[Vote], k: int | None) -> Choice:
    """The best of the first ``len(votes)`` votes on these folds, and the best K unless ``k`` is given.

    Where there is a finer loss, the vote with the least is taken, unless it is over a standard error behind the best.
    """
    score = records[0].score
    guide = score.by_vote
    curves = guide.curve(np.sum([record.by_vote[: len(votes)] for record in records], axis=0))
    own_curve = None
    if score.by_k is not guide:
        own_curve = score.curve(np.sum([record.own for record in records], axis=0))
        k = k or int((score.sign * own_curve).argmax()) + 1

    def choice(vote: int, k: int) -> Choice:
        outcome = Outcome.joined([record.outcome(vote, k) for record in records])
        return Choice(vote, k, score.value(outcome), curves[vote] if own_curve is None else own_curve, outcome)

    best = choice(*peak(guide.sign * curves, votes, k))
    losses = np.sum([record.losses[: len(votes)] for record in records], axis=0) / len(best.outcome.truth)
    if losses.min() == inf:
        return best
    surest = choice(int(losses.argmin()), k or curves.shape[1])
    chosen = best if paired(score, surest.outcome, best.outcome).leads(1) else surest
    return chosen._replace(loss=float(losses.min()))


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
