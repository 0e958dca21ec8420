"""The audit's figures from their definitions, slowly and in float64. Nothing here is ours."""

from itertools import combinations
from math import comb

import naive_ridge
import numpy as np


def shapley(rows, labels, query, label, k, players=None):
    """Each row's marginal worth, averaged over every set of the other players."""
    players = range(len(rows)) if players is None else players
    distances = np.linalg.norm(rows - query, axis=1)

    def worth(members):
        return sum(labels[row] == label for row in sorted(members, key=lambda row: (distances[row], row))[:k]) / k

    values = np.zeros(len(rows))
    for row in players:
        others = [other for other in players if other != row]
        for size in range(len(players)):
            gains = sum(worth([*members, row]) - worth(members) for members in combinations(others, size))
            values[row] += gains / comb(len(others), size) / len(players)
    return values


def suspicion(rows, labels, has_kernel=True):
    """For rows without copies: by ridge on Euclidean distances, or else by softmax on Chebyshev's."""
    table = np.linalg.norm(rows[:, None] - rows, 2 if has_kernel else np.inf, axis=2)
    found = []
    for distances, label in zip(table, labels, strict=True):
        nearest = np.argsort(distances)[1:65]
        if has_kernel:
            weights = naive_ridge.weights(
                distances[nearest], table[np.ix_(nearest, nearest)], len(nearest), temperature=1
            )
        else:
            weights = np.exp(-5 * (distances[nearest] - distances[nearest[0]]) / np.ptp(distances[nearest]))
        totals = np.bincount(labels[nearest], weights, labels.max() + 1).clip(0)
        shares = totals / totals.sum()
        rival = np.delete(shares, label).max()
        found.append(3 * rival / (3 * rival + shares[label] + 1 / 8))
    return np.array(found)
