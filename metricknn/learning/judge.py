"""The score by which learning makes its choices: the normalisation, the start, a ridge, the step to keep."""

from dataclasses import dataclass

import numpy as np

from metricknn.learning.batches import shuffle_classes

_NEIGHBORS = 15
_QUERIES_AT_ONCE = 256
_MOST_QUERIES = 4000


@dataclass(frozen=True, eq=False)
class Judge:
    """Soft k-NN accuracy on a sample of the training rows.

    A query's 15 nearest references, its own group left out, vote with weights 1/3, 1/4, ... by rank. With t for its
    own class and r for the strongest other, it scores ``t**3 / (t**3 + r**3)``. That follows accuracy but does not jump
    when one vote changes, so that a few hundred queries can tell two steps apart.

    Attributes:
        rows: The sample's row numbers. All are references, and the first ``queries`` are also queries.
    """

    rows: np.ndarray
    queries: int
    codes: np.ndarray
    groups: np.ndarray

    @classmethod
    def sample(
        cls, candidates: np.ndarray, codes: np.ndarray, groups: np.ndarray, width: int, rng: np.random.Generator
    ) -> "Judge":
        """Queries from among ``candidates``, and references of a number that keeps scoring cheap at this width."""
        size = sample_size(width)
        queries = rng.permutation(candidates)[
            : min(_MOST_QUERIES, size if len(candidates) == len(codes) else size // 2)
        ]
        order, ranks = shuffle_classes(codes, rng)
        # With thousands of classes a plain sample would leave most queries without a row of their own class.
        needed = (ranks < 3) & np.isin(codes[order], codes[queries])
        others = order[np.argsort(np.where(needed, ranks - 3, rng.random(len(order))), kind="stable")]
        rows = np.concatenate([queries, others[~np.isin(others, queries)]])[:size]
        return cls(rows, len(queries), codes[rows], groups[rows])

    def scores(self, embeddings: np.ndarray) -> np.ndarray:
        """Each query's score in [0, 1], given centred float32 embeddings of ``rows``."""
        halves = np.einsum("ij,ij->i", embeddings, embeddings) / 2
        k = min(_NEIGHBORS, len(embeddings) - 1)
        scores = []
        for start in range(0, self.queries, _QUERIES_AT_ONCE):
            block = slice(start, min(start + _QUERIES_AT_ONCE, self.queries))
            remoteness = halves - embeddings[block] @ embeddings.T
            remoteness[self.groups[block, None] == self.groups] = np.inf
            nearest = np.argpartition(remoteness, k - 1, axis=1)[:, :k]
            remoteness = np.take_along_axis(remoteness, nearest, axis=1)
            weights = np.isfinite(remoteness) / (3 + remoteness.argsort(axis=1).argsort(axis=1))
            scores.append(_soft_vote(self.codes[nearest], weights, self.codes[block]))
        return np.concatenate(scores)


def sample_size(width: int) -> int:
    """The most rows in a sample. It depends on the width alone, so that a memory budget changes no choice."""
    return int(np.interp(width, [128, 512, 2048, 8192], [10_000, 4000, 4000, 1000]))


def clearly_better(scores: np.ndarray, others: np.ndarray) -> bool:
    """Whether the same queries score higher, by more than two standard errors of the paired difference."""
    gains = scores - others
    return bool(gains.mean() > 2 * gains.std() / np.sqrt(len(gains)))


def _soft_vote(voters: np.ndarray, weights: np.ndarray, truth: np.ndarray) -> np.ndarray:
    votes = np.einsum("qij,qj->qi", voters[:, :, None] == voters[:, None, :], weights) ** 3
    right = voters == truth[:, None]
    own, rival = (votes * right).max(axis=1), (votes * ~right).max(axis=1)
    return own / np.maximum(own + rival, 1e-30)
