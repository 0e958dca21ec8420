"""Weighted neighbours, and all that is accumulated from them: winners and shares of classes, and means of values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from metricknn.data.labels import Labels
from metricknn.search.cpu import voting
from metricknn.search.reducers.vote_rule import ClassRule
from metricknn.search.slabs import Neighbors


@dataclass(eq=False)
class WeightedNeighbors:
    """What `Vote.weigh` returns. No method takes time in proportion to the number of references.

    Attributes:
        weights: What each neighbour counts, shaped (queries, k).
        class_rule: The vote's class weights and tie rule for given labels.
    """

    neighbors: Neighbors
    weights: np.ndarray
    class_rule: Callable[[Labels], ClassRule]

    def winners(self, labels: Labels) -> np.ndarray:
        """The code of the class that each query's first K neighbours elect, shaped (queries, k)."""
        return voting.elect(self.weights, self._codes(labels), self.class_rule(labels))

    def verdicts(self, labels: Labels, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each query's winner among all k neighbours, and the place in that vote of its class in ``truth``."""
        return voting.verdicts(self._votes(labels), self._codes(labels), self.class_rule(labels), truth)

    def shares(self, labels: Labels) -> np.ndarray:
        """Each class's share of all k neighbours' votes, shaped (queries, classes).

        A winner that ties is raised by one unit in the last place, so that the largest share is always the winner's.
        """
        rule = self.class_rule(labels)
        shares = np.zeros((len(self.weights), len(labels.classes)))
        winners = voting.elect(self._votes(labels), self._codes(labels), rule, shares)[:, -1]
        shares /= rule.divisors
        shares /= shares.sum(axis=1, keepdims=True)
        most = shares.max(axis=1, keepdims=True)
        is_leader = shares == most
        if np.count_nonzero(is_leader) > len(shares):
            tied = np.flatnonzero(is_leader.sum(axis=1) > 1)
            shares[tied, winners[tied]] = np.nextafter(most[tied, 0], 2)
        return shares

    def running_means(self, values: np.ndarray) -> Iterator[np.ndarray]:
        """For K = 1, 2, ..., each query's weighted mean of its first K neighbours' values.

        ``values`` has a row for each reference, and is shaped (n,) or (n, outputs).
        """
        return ((sums.T / totals).T for sums, totals in self._running_sums(values))

    def means(self, values: np.ndarray) -> np.ndarray:
        """Each query's weighted mean of all k neighbours' values: the last of `running_means`."""
        *_, (sums, totals) = self._running_sums(values)
        return (sums.T / totals).T

    def _running_sums(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The sums of the weighted values and of the weights. Each K changes the same two arrays."""
        sums = np.zeros((len(self.weights), *values.shape[1:]))
        totals = np.zeros(len(self.weights))
        for rows, weights in zip(self.neighbors.indices.T, self.weights.T, strict=True):
            sums += (values[rows].T * weights).T
            totals += weights
            yield sums, totals

    def settled(self) -> "WeightedNeighbors":
        """Themselves, holding on to nothing more than the weights of all k."""
        return self

    def _votes(self, labels: Labels) -> np.ndarray:
        """Weights from 0 up that give each class its total."""
        return self.weights

    def _codes(self, labels: Labels) -> np.ndarray:
        try:
            return labels.codes.take(self.neighbors.indices).astype(np.int32, copy=False)
        except IndexError:
            raise ValueError(f"the neighbours' indices go beyond the {len(labels.codes)} labels") from None
