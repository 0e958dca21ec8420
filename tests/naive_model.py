"""A slow, obvious k-NN classifier in float64."""

import numpy as np


def classify(references, labels, queries, k, weigh=lambda distance: 1.0):
    """Each query's label, its shares by label, and its neighbours. Of tied classes, the first to get there wins."""
    verdicts = []
    for query in queries:
        distances = np.sqrt(((references - query) ** 2).sum(axis=1))
        order, votes, winner = np.argsort(distances, kind="stable")[:k], dict.fromkeys(labels, 0.0), None
        for row in order:
            votes[labels[row]] += weigh(distances[row])
            if winner is None or votes[labels[row]] > votes[winner]:
                winner = labels[row]
        verdicts.append((winner, {label: vote / sum(votes.values()) for label, vote in votes.items()}, order.tolist()))
    return tuple(map(list, zip(*verdicts, strict=True)))
