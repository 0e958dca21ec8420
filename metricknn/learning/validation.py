"""The scores by which learning makes its choices: the normalisation, the start, a ridge, the step to keep."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.rows import spans
from metricknn.search import Engine, Index, Neighbors, Vote
from metricknn.search.reducers.retrieval import RetrievalScorer

MOST_QUERIES = 4000
_NEIGHBORS = 15


@dataclass(frozen=True, eq=False)
class Criterion(ABC):
    """A score of the embeddings of a sample of the training rows, whose numbers are ``rows``."""

    rows: np.ndarray
    measure: ClassVar[str]
    unit: ClassVar[str] = "training row"

    @abstractmethod
    def scores(self, embeddings: np.ndarray) -> np.ndarray:
        """One score for each query, pair or triplet. Their mean is the measure, and higher is better."""


@dataclass(frozen=True, eq=False)
class NeighborCriterion(Criterion):
    """A score of each query's nearest references, its own group left out.

    Attributes:
        queries: How many of the first rows look for neighbours among the rest. At 0, all look among each other.
        truth: The rows' class codes or values.
        groups: The rows' groups.
    """

    queries: int
    truth: np.ndarray
    groups: np.ndarray
    engine: Engine
    most_of_a_class: ClassVar[float] = np.inf

    def _index(self, embeddings: np.ndarray) -> Index:
        # Looking for a GPU takes longer than these searches do, and every device gives the same neighbours.
        backend = "cpu" if self.engine.backend == "auto" else self.engine.backend
        return Index(embeddings[self.queries :], engine=self.engine, backend=backend)

    def _neighbors(self, embeddings: np.ndarray) -> np.ndarray:
        """Each query's nearest references, by their places in ``rows``."""
        index = self._index(embeddings)
        k = min(_NEIGHBORS, self._most_neighbors)
        if self.queries:
            return self.queries + index.nearest(embeddings[: self.queries], k=k).indices
        return index.nearest(k=k, groups=self._parted).indices

    @property
    def _parted(self) -> np.ndarray:
        """The groups, unless all rows are in one."""
        return self.groups if np.ptp(self.groups) else np.arange(len(self.rows))

    @property
    def _most_neighbors(self) -> int:
        return len(self.rows) - (self.queries or int(np.bincount(self._parted).max()))


class SoftAccuracy(NeighborCriterion):
    """A query's 15 nearest references vote with weights 1/3, 1/4, ... by rank.

    With t for its own class and r for the strongest other, it scores ``t**3 / (t**3 + r**3)``. That follows accuracy
    but does not jump when one vote changes, so that a few hundred queries can tell two steps apart.
    """

    measure = "soft accuracy"

    def scores(self, embeddings: np.ndarray) -> np.ndarray:
        neighbors = self._neighbors(embeddings)
        labels = Labels.encode(self.truth)
        scores = np.empty(len(neighbors))
        # A few queries at a time, as there may be thousands of classes.
        for part in spans(0, len(neighbors), 256):
            ranks = np.indices(neighbors[part].shape)[1]
            votes = Vote("distance").weigh(Neighbors(ranks + 3, neighbors[part])).shares(labels)
            own_class = np.arange(len(votes)), labels.codes[part]
            own = votes[own_class] ** 3
            votes[own_class] = 0
            scores[part] = own / (own + votes.max(axis=1) ** 3)
        return scores


class RSquared(NeighborCriterion):
    """The share of the values' variance that the same 15 neighbours, with the same weights, explain."""

    measure = "R squared"

    def scores(self, embeddings: np.ndarray) -> np.ndarray:
        neighbors = self._neighbors(embeddings)
        weights = 1 / np.arange(3, 3 + neighbors.shape[1])
        errors = weights / weights.sum() @ self.truth[neighbors] - self.truth[: len(neighbors)]
        return 1 - np.square(errors).mean(axis=1)


class MapAtR(NeighborCriterion):
    """Average precision over a query's R nearest references, where R of them are of its class; 0 if none is."""

    measure = "MAP@R"
    most_of_a_class = 200  # the search is as deep as the largest class

    def scores(self, embeddings: np.ndarray) -> np.ndarray:
        index = self._index(embeddings)
        codes = self.truth[self.queries :]
        truth = self.truth[: self.queries or None]
        relevant = np.bincount(codes, minlength=truth.max() + 1)[truth]
        if not self.queries:
            relevant -= classmates_in_group(codes, self._parted)
        scorer = RetrievalScorer(codes, truth, relevant)
        k = int(np.clip(relevant.max(), 1, self._most_neighbors))
        if self.queries:
            index.reduce([scorer], embeddings[: self.queries], k=k)
        else:
            index.reduce([scorer], k=k, groups=self._parted)
        return scorer.map_at_r


@dataclass(frozen=True, eq=False)
class PairAuc(Criterion):
    """The chance that an alike pair is nearer than an unlike one.

    Attributes:
        alike, unlike: Places in ``rows``, each shaped (pairs, 2).
        drawn: Whether the unlike pairs are random ones, as none were given.
    """

    alike: np.ndarray
    unlike: np.ndarray
    drawn: bool
    measure = "AUC"
    unit = "alike pair"

    def scores(self, embeddings: np.ndarray) -> np.ndarray:
        near = pair_distances(embeddings, self.alike)
        far = pair_distances(embeddings, self.unlike)
        scores = 1 - _share_below(near, far)
        # The unlike pairs are a sample too. Their deviations sum to 0, and give the scores DeLong's variance.
        deviations = _share_below(far, near) - scores.mean()
        slots = np.arange(len(far)) % len(near)
        return scores + np.bincount(slots, deviations, len(near)) * len(near) / len(far)

    def threshold(self, embeddings: np.ndarray) -> float:
        """The distance that best parts alike pairs from unlike ones, the two kinds weighing the same."""
        near = pair_distances(embeddings, self.alike)
        far = pair_distances(embeddings, self.unlike)
        lengths = np.unique(np.concatenate([[0], near, far]))
        cuts = np.append((lengths[:-1] + lengths[1:]) / 2, lengths[-1])
        return float(cuts[np.argmax(_share_below(cuts, near) - _share_below(cuts, far))])


@dataclass(frozen=True, eq=False)
class TripletAccuracy(Criterion):
    """The share of triplets that are in order. ``triplets`` holds places in ``rows``.

    With p and n for the two distances, a triplet scores ``n**16 / (n**16 + p**16)``, so that close calls count in part.
    """

    triplets: np.ndarray
    measure = "soft accuracy"
    unit = "triplet"

    def scores(self, embeddings: np.ndarray) -> np.ndarray:
        near = pair_distances(embeddings, self.triplets[:, [0, 1]]).clip(1e-30)
        far = pair_distances(embeddings, self.triplets[:, [0, 2]]).clip(1e-30)
        return 1 / (1 + (near / far).clip(max=10) ** 16)


def pair_distances(embeddings: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The Euclidean distance within each pair of row numbers."""
    parts = [pairs[part] for part in spans(0, len(pairs), 512)]
    return np.concatenate([np.linalg.norm(embeddings[part[:, 0]] - embeddings[part[:, 1]], axis=1) for part in parts])


def classmates_in_group(codes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, how many rows share both its class and its group, itself included."""
    keys = groups.astype(np.int64) * (codes.max() + 1) + codes
    _, kinds, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    return sizes[kinds]


def sample_size(width: int) -> int:
    """The most rows in a sample. It depends on the width alone, so that a memory budget changes no choice."""
    return int(np.interp(width, [128, 512, 2048, 8192], [10_000, 4000, 4000, 1000]))


def clearly_better(scores: np.ndarray, others: np.ndarray, errors: float = 2) -> bool:
    """Whether the same queries score higher, by more than so many standard errors of the paired difference."""
    gains = scores - others
    return bool(gains.mean() > errors * gains.std() / np.sqrt(len(gains)))


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each value, the share of the others that lie below it. An equal one counts half."""
    others = np.sort(others)
    return (np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")) / (2 * len(others))
