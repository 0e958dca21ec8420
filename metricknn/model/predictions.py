"""What the neighbours of a run of queries say, under a model's vote."""

from typing import NamedTuple

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.targets import Targets, decide
from metricknn.search import Neighbors, Vote


class Predictions(NamedTuple):
    """A run of queries: their labels (n,), every class's share of the vote (n, classes), and their K neighbours.

    For numbers, ``labels`` are the predictions and there are no classes. For several labels they are booleans.
    """

    labels: np.ndarray
    shares: np.ndarray
    neighbors: Neighbors

    @classmethod
    def of(cls, neighbors: Neighbors, known: Labels, vote: Vote, order: np.ndarray) -> "Predictions":
        """From neighbours among references with the ``known`` labels. ``order`` is each column's class code."""
        if isinstance(known, Targets):
            mean = vote.weigh(neighbors).means(known.values)
            votes = mean if known.task == "multilabel" else np.empty((len(mean), 0))
            return cls(decide(mean, known.values), votes, neighbors)
        votes = vote.weigh(neighbors).shares(known)[:, order]
        return cls(known.classes[order[votes.argmax(axis=1)]], votes, neighbors)
