"""The neighbours' weighted mean of some values. It is cumulative: one pass gives the mean at every K."""

from collections.abc import Iterator

import numpy as np

from metricknn.data.labels import Labels
from metricknn.search.compiling.jit import cpu_kernel
from metricknn.search.reducers.vote import Vote, VoteRule, neighbor_weight
from metricknn.search.shards.shard import Neighbors

_NO_LABELS = Labels(np.arange(0), np.arange(0))


@cpu_kernel
def _weigh(distances: np.ndarray, rule: VoteRule, out: np.ndarray) -> None:
    for query in range(distances.shape[0]):
        for rank in range(distances.shape[1]):
            out[rank, query] = neighbor_weight(distances[query, rank], distances[query, 0], rule)


def neighbor_weights(neighbors: Neighbors, vote: Vote) -> np.ndarray:
    """What each neighbour counts beside its query's nearest, shaped (k, queries)."""
    vote.check(neighbors.distances[:, 0])
    weights = np.empty(neighbors.distances.shape[::-1])
    _weigh(np.require(neighbors.distances, np.float64, ["C", "W"]), vote.rule(_NO_LABELS), weights)
    return weights


def running_means(neighbors: Neighbors, values: np.ndarray, vote: Vote) -> Iterator[np.ndarray]:
    """For K = 1, 2, ..., each query's mean of the references' ``values``, which are shaped (n,) or (n, outputs)."""
    if vote.class_weight is not None:
        raise ValueError("`class_weight` is for one class a row; leave it out for numbers or several labels")
    weights = neighbor_weights(neighbors, vote)
    sums = np.zeros((len(neighbors.indices), *values.shape[1:]))
    totals = np.zeros(len(neighbors.indices))
    for rows, weight in zip(neighbors.indices.T, weights, strict=True):
        sums += (values[rows].T * weight).T
        totals += weight
        yield (sums.T / totals).T


def means(neighbors: Neighbors, values: np.ndarray, vote: Vote) -> np.ndarray:
    """The last of `running_means`: over all of each query's neighbours."""
    for mean in running_means(neighbors, values, vote):
        last = mean
    return last


def decide(mean: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The prediction: for numbers the mean itself, and for booleans whether more than half of the weight says yes."""
    return mean > 0.5 if values.dtype == bool else mean
