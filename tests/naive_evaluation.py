"""Slow, obvious k-NN classification and retrieval in float64, and small data for them. Nothing here is ours."""

from collections import Counter

import numpy as np


def blobs(rows=120, features=6, classes=3, gap=1.5, seed=0):
    """Overlapping classes whose signal lies in the first two features."""
    labels = np.arange(rows) % classes
    points = np.random.default_rng(seed).normal(size=(rows, features))
    angles = 2 * np.pi * labels / classes
    points[:, :2] += gap * np.c_[np.cos(angles), np.sin(angles)]
    return points, labels


def split(rows=200, **shape):
    """References, labels, queries and query labels."""
    points, labels = blobs(rows, **shape)
    cut = rows * 3 // 5
    return points[:cut], labels[:cut], points[cut:], labels[cut:]


def ranked(references, queries=None, groups=None):
    """For each query the references by Euclidean distance; without queries, those outside each row's group."""
    groups = np.arange(len(references)) if groups is None else np.asarray(groups)
    lists = []
    for number, query in enumerate(references if queries is None else queries):
        order = np.argsort(((references - query) ** 2).sum(axis=1), kind="stable")
        lists.append(order if queries is not None else order[groups[order] != groups[number]])
    return lists


def predictions(lists, labels, k_max):
    """Shaped (K, queries). Among tied classes, the first to reach the count wins."""
    table = []
    for order in lists:
        votes, winner, winners = Counter(), None, []
        for label in np.asarray(labels)[order[:k_max]].tolist():
            votes[label] += 1
            winner = label if votes[label] > votes[winner] else winner
            winners.append(winner)
        table.append(winners)
    return np.array(table).T


def retrieval(lists, labels, truth):
    """Precision@1, R-precision and MAP@R, over the queries that have anything to find."""
    scores = []
    for order, label in zip(lists, truth, strict=True):
        hits = (labels[order] == label).tolist()
        if r := sum(hits):
            precisions = [sum(hits[: place + 1]) / (place + 1) for place in range(r) if hits[place]]
            scores.append((hits[0], sum(hits[:r]) / r, sum(precisions) / r))
    return np.mean(scores, axis=0)
