"""Votes and means under a user's own weights: a function of the distances, or a number for each class."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from metricknn.data.labels import Labels
from metricknn.search.reducers.vote import Vote
from metricknn.search.shards.shard import Neighbors

Weights = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class VoteByClass(Vote):
    """A vote in which each class's total is multiplied by its entry in ``factors``, or else by 1."""

    factors: Mapping[Any, float] = field(default_factory=dict, hash=False)

    def divisors(self, labels: Labels) -> np.ndarray:
        factors = np.array([self.factors.get(label, 1.0) for label in labels.classes.tolist()], np.float64)
        if not ((factors > 0) & (factors < np.inf)).all():
            raise ValueError(f"`class_weight` must give each class a number above 0, but is {self.factors}")
        # A class may be missing from one fold; but if others then go unnamed, the key is more likely misspelt.
        classes = set(labels.classes.tolist())
        if set(self.factors) - classes and classes - set(self.factors):
            raise ValueError(f"`class_weight` names {set(self.factors) - classes}, which no row has; check the labels")
        return 1 / factors


def weighted_means(neighbors: Neighbors, values: np.ndarray, weigh: Weights) -> np.ndarray:
    """What `means` gives, under these weights."""
    weights = _weights(neighbors, weigh)
    return np.einsum("qk,qk...->q...", weights / weights.sum(axis=1, keepdims=True), values[neighbors.indices])


def weighted_shares(neighbors: Neighbors, labels: Labels, vote: Vote, weigh: Weights) -> np.ndarray:
    """What `shares` gives, under these weights. The vote supplies only the tie rule and the classes' weights."""
    weights = _weights(neighbors, weigh)
    count, k = weights.shape
    cells = np.arange(count)[:, None], labels.codes[neighbors.indices]
    votes = np.zeros((count, len(labels.classes)))
    np.add.at(votes, cells, weights)
    votes /= vote.divisors(labels)
    votes /= votes.sum(axis=1, keepdims=True)
    # A class reaches its total at its last neighbour that counts.
    reached_at = np.zeros(votes.shape, np.int64)
    np.maximum.at(reached_at, cells, np.arange(k) * (weights > 0))
    precedence = labels.order if vote.ties == "lowest" else reached_at
    most = votes.max(axis=1)
    leads = votes == most[:, None]
    winners = np.where(leads, precedence, np.inf).argmin(axis=1)
    tied = np.flatnonzero(leads.sum(axis=1) > 1)
    votes[tied, winners[tied]] = np.nextafter(most[tied], 2)
    return votes


def _weights(neighbors: Neighbors, weigh: Weights) -> np.ndarray:
    """Where some weights are infinite, as 1 / distance is for a copy, only those neighbours count."""
    shape = neighbors.distances.shape
    weights = np.asarray(weigh(neighbors.distances.copy()), np.float64)
    if weights.shape != shape:
        raise ValueError(f"`weights` must give a weight for each of the distances {shape}, but gave {weights.shape}")
    if not (weights >= 0).all():
        raise ValueError("`weights` gave a weight that is negative or NaN; make it give numbers from 0 up")
    if not weights.any(axis=1).all():
        raise ValueError(
            "All neighbors of some sample is getting zero weights. "  # scikit-learn's words, which callers match
            "Please modify 'weights' to avoid this case if you are using a user-defined function."
        )
    is_infinite = np.isinf(weights)
    return np.where(is_infinite.any(axis=1, keepdims=True), is_infinite, weights)
