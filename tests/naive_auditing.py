"""The audit's figures from their definitions, slowly and in float64. Nothing here is ours."""

from itertools import combinations
from math import comb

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


def suspicion(rows, labels):
    """For rows without copies."""
    found = []
    for row, label in enumerate(labels):
        distances = np.linalg.norm(rows - rows[row], axis=1)
        nearest = np.argsort(distances)[1:65]
        weights = np.exp(-5 * (distances[nearest] - distances[nearest[0]]) / np.ptp(distances[nearest]))
        shares = np.bincount(labels[nearest], weights, labels.max() + 1) / weights.sum()
        rival = np.delete(shares, label).max()
        found.append(rival / (rival + shares[label] + 0.01))
    return np.array(found)
