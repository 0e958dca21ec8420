"""Slow, obvious versions of calibrated probabilities, and a world whose true probabilities are known."""

import numpy as np


def probabilities(table, labels, classes, depth, temperature, spread, adaptivity, sharpness, floor, lean):
    """Shaped (queries, classes), from a table of distances shaped (queries, references)."""
    assert lean == 0
    rows = []
    for distances in table:
        order = np.argsort(distances, kind="stable")
        near = distances[order]
        own = temperature * ((near[:64][-1] - near[0]) / spread + 1e-3) ** adaptivity
        totals = dict.fromkeys(classes, 0.0)
        for row in order[:depth]:
            totals[labels[row]] += np.exp(-(distances[row] - near[0]) / own)
        raised = np.array([totals[label] ** sharpness for label in classes])
        rows.append((1 - floor) * raised / raised.sum() + floor / len(classes))
    return np.array(rows)


def novelty(table, labels, longest_lead):
    """Each row's distance to its nearest reference, less half of its lead over any other class."""
    leads = [row[labels != labels[row.argmin()]].min() - row.min() for row in table]
    return table.min(axis=1) - np.minimum(leads, longest_lead) / 2


def calibration_error(confidence, hits, bins=10):
    """The mean gap between confidence and accuracy, over bins of equal width."""
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    return sum(abs((confidence - hits)[places == place].sum()) for place in range(bins)) / len(hits)


class Blobs:
    """Equally likely classes, each a unit normal around its centre."""

    def __init__(self, classes=4, width=4, gap=1.0, seed=0):
        self.rng = np.random.default_rng(seed)
        self.centres = gap * np.random.default_rng(99).normal(size=(classes, width))

    def draw(self, count, noise=1.0):
        labels = self.rng.integers(len(self.centres), size=count)
        return self.rows(labels, noise), labels

    def rows(self, labels, noise=1.0):
        return self.centres[labels] + noise * self.rng.normal(size=(len(labels), self.centres.shape[1]))

    def posterior(self, rows):
        likelihoods = np.exp(-((rows[:, None] - self.centres) ** 2).sum(axis=2) / 2)
        return likelihoods / likelihoods.sum(axis=1, keepdims=True)
