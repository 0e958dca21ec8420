"""Votes on the CPU."""

import math

import numpy as np

from metricknn.data.labels import Labels
from metricknn.search.compiling.interpreting import quicker_form
from metricknn.search.compiling.jit import cpu_kernel, kernel_helper
from metricknn.search.cpu.workers import Workers
from metricknn.search.reducers.vote import NO_WINNER, Vote, VoteRule, cast_votes, clear_votes, flip_counter
from metricknn.search.shards.shard import Neighbors

_VOTE_NANOSECONDS = 3000  # for one neighbour, in Python
_FLIP_NANOSECONDS = 200


@kernel_helper
def _add(array: np.ndarray, index: tuple[int, ...], amount: int) -> None:
    array[index] += amount


_count = flip_counter(_add)


@cpu_kernel
def _vote(
    found: Neighbors, rule: VoteRule, truth: np.ndarray, votes: np.ndarray, out: np.ndarray, places: np.ndarray
) -> None:
    for i in range(len(out)):
        cast_votes(found.distances[i], found.indices[i], rule, votes, out[i])
        if len(places):
            places[i] = clear_votes(found.indices[i], rule, votes, out[i], truth[i])
        else:
            for code in range(len(votes)):
                votes[code] = 0.0


@cpu_kernel
def _weigh(found: Neighbors, rule: VoteRule, votes: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        cast_votes(found.distances[i], found.indices[i], rule, votes[i], out[i])


@cpu_kernel
def _count_flips(winners: np.ndarray, truth: np.ndarray, flips: np.ndarray) -> None:
    for i in range(len(winners)):
        last = NO_WINNER
        for rank in range(winners.shape[1]):
            _count(last, winners[i, rank], rank, truth[i], flips)
            last = winners[i, rank]


class Count:
    """Running totals of a vote at every K, fed one slab of neighbours at a time."""

    def __init__(self, rule: VoteRule, shape: tuple[int, int, int], threads: int | None) -> None:
        self._rule = rule
        self._flips = np.zeros(shape, np.int64)
        self._threads = threads

    def add(self, found: Neighbors, truth: np.ndarray) -> None:
        elected, _ = _elect(found, self._rule, truth, found.indices.shape[1], self._threads, with_places=False)
        # A job that was worth compiling the vote for is worth this kernel too, however it is cut into slabs.
        nanoseconds = math.inf if _vote.overloads else _FLIP_NANOSECONDS * elected.size
        quicker_form(_count_flips, nanoseconds)(elected, truth, self._flips)

    def verdicts(self, found: Neighbors, truth: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Each query's winner at K = k, and the place of its true class."""
        elected, places = _elect(found, self._rule, truth, k, self._threads)
        return elected[:, -1].copy(), places

    def flips(self) -> np.ndarray:
        return self._flips


def winners(neighbors: Neighbors, labels: Labels, vote: Vote) -> np.ndarray:
    """The code of the class that each query's first K neighbours elect, shaped (queries, k)."""
    count, k = neighbors.indices.shape
    no_truth = np.zeros(count, np.int32)
    elected, _ = _elect(_checked(neighbors, labels, vote), vote.rule(labels), no_truth, k, None)
    return elected


def shares(neighbors: Neighbors, labels: Labels, vote: Vote) -> np.ndarray:
    """Each class's share of all k neighbours' votes, shaped (queries, classes).

    A winner that ties is raised by one unit in the last place, so that the largest share is always the winner's.
    """
    count = len(neighbors.indices)
    votes = np.zeros((count, len(labels.classes)))
    elected = np.empty(neighbors.indices.shape, np.int32)
    rule = vote.rule(labels)
    weigh = quicker_form(_weigh, _VOTE_NANOSECONDS * elected.size)
    weigh(_checked(neighbors, labels, vote), rule, votes, elected)
    votes /= rule.divisors
    votes /= votes.sum(axis=1, keepdims=True)
    most = votes.max(axis=1, keepdims=True)
    is_leader = votes == most
    if np.count_nonzero(is_leader) > count:
        tied = np.flatnonzero(is_leader.sum(axis=1) > 1)
        votes[tied, elected[tied, -1]] = np.nextafter(most[tied, 0], 2)
    return votes


def _checked(neighbors: Neighbors, labels: Labels, vote: Vote) -> Neighbors:
    vote.check(neighbors.distances[:, 0])
    if neighbors.indices.size and not 0 <= neighbors.indices.min() <= neighbors.indices.max() < len(labels.codes):
        raise ValueError(f"the neighbours' indices go beyond the {len(labels.codes)} labels")
    distances = np.require(neighbors.distances, np.float64, ["C", "W"])
    indices = np.require(neighbors.indices, np.int32, ["C", "W"])
    return Neighbors(distances, indices)


def _elect(
    found: Neighbors, rule: VoteRule, truth: np.ndarray, k: int, threads: int | None, with_places: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    elected = np.empty((len(truth), k), np.int32)
    # Finding a place also clears the votes, which is the quicker way to do that among very many classes.
    places = np.empty(len(truth) if with_places or len(rule.priority) > 16 * k else 0, np.int32)
    vote = quicker_form(_vote, _VOTE_NANOSECONDS * elected.size)

    def elect_span(span: slice) -> None:
        part = Neighbors(found.distances[span], found.indices[span])
        vote(part, rule, truth[span], np.zeros(len(rule.priority)), elected[span], places[span])

    Workers(threads).split(elect_span, len(truth), k)
    return elected, places
