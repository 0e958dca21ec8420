"""What is kept of a candidate's search on a fold, and the vote and K that its folds together choose."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple

import numpy as np

from metricknn.scoring import Outcome, Score, Search, paired, read_neighbors, score_named
from metricknn.scoring.probabilities import SPREAD_RANK, Evidence, Softmax
from metricknn.scoring.score import Ballot
from metricknn.search import Neighbors, Vote
from metricknn.search.reducers.stream import first_neighbors
from metricknn.tuning.votes import peak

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
    """

    score: Score
    search: Search
    found: Neighbors
    ballots: list[Ballot]
    by_vote: np.ndarray
    own: np.ndarray
    measures: dict[str, np.ndarray]
    losses: np.ndarray
    outcomes: dict[tuple[int, int], Outcome] = field(default_factory=dict)

    @classmethod
    def of(
        cls, score: Score, search: Search, found: Neighbors, votes: Sequence[Vote], k_max: int, *, finer: bool
    ) -> "Record":
        """From the neighbours that the search ``found``. With ``finer``, the softmax votes get a finer loss."""
        softmax = None
        if score.needs_calibration:
            evidence = Evidence.of(found, search.known.targets, search.truth.targets)
            softmax = Softmax.fit(evidence, len(search.known.share_columns))
        ballots = [Ballot(vote, k_max, None, softmax) for vote in votes]
        nearest = first_neighbors(found, k_max)
        guide = score.by_vote
        by_vote = np.array([read_neighbors(search, nearest, [guide], ballot).totals[guide] for ballot in ballots])
        own = None if guide is score else read_neighbors(search, found, [score], ballots[0])
        losses = np.array([_finer_loss(search, nearest, vote) if finer else inf for vote in votes])
        distances, indices = first_neighbors(found, max(k_max, SPREAD_RANK))
        kept = Neighbors(distances.copy(), indices.astype(np.int32))
        measures = dict(own.outcome.measures) if own else {}
        return cls(
            score,
            search.without_rows(),
            kept,
            ballots,
            by_vote,
            own.totals[score] if own else by_vote[0],
            measures,
            losses,
        )

    def outcome(self, vote: int, k: int) -> Outcome:
        """Each row's answers under that vote, at that K."""
        if (vote, k) not in self.outcomes:
            scores = [self.score.by_vote, self.score.by_k, score_named("accuracy", self.search.known)]
            outcome = read_neighbors(self.search, self.found, scores, self.ballots[vote]._replace(k_max=k, k=k)).outcome
            self.outcomes[vote, k] = replace(outcome, measures={**self.measures, **outcome.measures})
        return self.outcomes[vote, k]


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


def _finer_loss(search: Search, found: Neighbors, vote: Vote) -> float:
    """The log loss of a softmax vote's shares, summed over the rows. Accuracy on few rows is too coarse."""
    if vote.name != "softmax" or vote.class_weight is not None:
        return inf
    hits = search.known.targets[found.indices] == search.truth.targets[:, None]
    weights = vote.weigh(found).weights
    shares = (weights * hits).sum(axis=1) / weights.sum(axis=1)
    return float(-np.log((1 - _FLOOR) * shares + _FLOOR / len(search.known.share_columns)).sum())
