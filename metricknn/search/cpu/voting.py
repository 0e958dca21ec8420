"""Votes on the CPU."""

import numpy as np

from metricknn.data.labels import Labels
from metricknn.search.compiling.jit import cpu_kernel, kernel_helper
from metricknn.search.cpu.workers import Workers
from metricknn.search.reducers.vote import Vote, VoteRule, cast_votes, clear_votes, flip_counter
from metricknn.search.shards.shard import Neighbors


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
        places[i] = clear_votes(found.indices[i], rule, votes, out[i], truth[i])


@cpu_kernel
def _weigh(found: Neighbors, rule: VoteRule, votes: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        cast_votes(found.distances[i], found.indices[i], rule, votes[i], out[i])


@cpu_kernel
def _count_flips(winners: np.ndarray, truth: np.ndarray, flips: np.ndarray) -> None:
    for i in range(len(winners)):
        _count(winners[i], truth[i], flips)


class Count:
    """Running totals of a vote at every K, fed one slab of neighbours at a time."""

    def __init__(self, rule: VoteRule, shape: tuple[int, int, int], threads: int | None) -> None:
        self._rule, self._flips, self._threads = rule, np.zeros(shape, np.int64), threads

    def add(self, found: Neighbors, truth: np.ndarray) -> None:
        _count_flips(_elect(found, self._rule, truth, found.indices.shape[1], self._threads)[0], truth, self._flips)

    def verdicts(self, found: Neighbors, truth: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Each query's winner at K = k, and the place of its true class."""
        elected, places = _elect(found, self._rule, truth, k, self._threads)
        return elected[:, -1].copy(), places

    def flips(self) -> np.ndarray:
        return self._flips


def winners(neighbors: Neighbors, labels: Labels, vote: Vote) -> np.ndarray:
    """The code of the class that each query's first K neighbours elect, shaped (queries, k)."""
    count, k = neighbors.indices.shape
    return _elect(_checked(neighbors, labels, vote), vote.rule(labels), np.zeros(count, np.int32), k, None)[0]


def shares(neighbors: Neighbors, labels: Labels, vote: Vote) -> np.ndarray:
    """Each class's share of all k neighbours' votes, shaped (queries, classes).

    A winner that ties is raised by one unit in the last place, so that the largest share is always the winner's.
    """
    count = len(neighbors.indices)
    votes, elected = np.zeros((count, len(labels.classes))), np.empty(neighbors.indices.shape, np.int32)
    _weigh(_checked(neighbors, labels, vote), vote.rule(labels), votes, elected)
    votes /= votes.sum(axis=1, keepdims=True)
    most = votes.max(axis=1)
    tied = np.flatnonzero((votes == most[:, None]).sum(axis=1) > 1)
    votes[tied, elected[tied, -1]] = np.nextafter(most[tied], 2)
    return votes


def _checked(neighbors: Neighbors, labels: Labels, vote: Vote) -> Neighbors:
    vote.check(neighbors.distances[:, 0])
    if neighbors.indices.size and not 0 <= neighbors.indices.min() <= neighbors.indices.max() < len(labels.codes):
        raise ValueError(f"the neighbours' indices go beyond the {len(labels.codes)} labels")
    return Neighbors(
        np.require(neighbors.distances, np.float64, ["C", "W"]), np.require(neighbors.indices, np.int32, ["C", "W"])
    )


def _elect(
    found: Neighbors, rule: VoteRule, truth: np.ndarray, k: int, threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    elected, places = np.empty((len(truth), k), np.int32), np.empty(len(truth), np.int32)

    def elect_span(span: slice) -> None:
        part = Neighbors(found.distances[span], found.indices[span])
        _vote(part, rule, truth[span], np.zeros(len(rule.priority)), elected[span], places[span])

    Workers(threads).split(elect_span, len(truth), k)
    return elected, places
