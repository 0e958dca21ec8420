"""The score by which learning makes its choices: the normalisation, the start, a ridge, the step to keep."""

from dataclasses import dataclass

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.rows import spans
from metricknn.search import Engine, Index, Neighbors, Vote, shares

_NEIGHBORS = 15


@dataclass(frozen=True, eq=False)
class SoftAccuracy:
    """Soft k-NN accuracy on a sample of the training rows.

    A query's 15 nearest references, its own group left out, vote with weights 1/3, 1/4, ... by rank. With t for its
    own class and r for the strongest other, it scores ``t**3 / (t**3 + r**3)``. That follows accuracy but does not jump
    when one vote changes, so that a few hundred queries can tell two steps apart.

    Attributes:
        rows: The sample's row numbers.
        queries: How many of the first rows look for neighbours among the rest. At 0, all look among each other.
        labels, groups: Those rows' own.
    """

    rows: np.ndarray
    queries: int
    labels: Labels
    groups: np.ndarray
    engine: Engine

    def scores(self, embeddings: np.ndarray) -> np.ndarray:
        """Each query's score in [0, 1], given the embeddings of ``rows``."""
        neighbors = self._neighbors(embeddings)
        # A few queries at a time, as there may be thousands of classes.
        parts = [self._vote(neighbors[part], self.labels.codes[part]) for part in spans(0, len(neighbors), 256)]
        return np.concatenate(parts)

    def _neighbors(self, embeddings: np.ndarray) -> np.ndarray:
        references = embeddings[self.queries :]
        index = Index(references, engine=self.engine)
        if self.queries:
            return self.queries + index.nearest(embeddings[: self.queries], k=min(_NEIGHBORS, len(references))).indices
        groups = self.groups if np.ptp(self.groups) else np.arange(len(references))
        others = len(references) - np.bincount(groups).max()
        return index.nearest(k=min(_NEIGHBORS, others), groups=groups).indices

    def _vote(self, neighbors: np.ndarray, truth: np.ndarray) -> np.ndarray:
        ranks = np.indices(neighbors.shape)[1]
        votes = shares(Neighbors(ranks + 3, neighbors), self.labels, Vote("distance"))
        own_class = np.arange(len(truth)), truth
        own = votes[own_class] ** 3
        votes[own_class] = 0
        return own / (own + votes.max(axis=1) ** 3)


def sample_size(width: int) -> int:
    """The most rows in a sample. It depends on the width alone, so that a memory budget changes no choice."""
    return int(np.interp(width, [128, 512, 2048, 8192], [10_000, 4000, 4000, 1000]))


def clearly_better(scores: np.ndarray, others: np.ndarray, errors: float = 2) -> bool:
    """Whether the same queries score higher, by more than so many standard errors of the paired difference."""
    gains = scores - others
    return bool(gains.mean() > errors * gains.std() / np.sqrt(len(gains)))
