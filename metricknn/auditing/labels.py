"""How strongly each row's neighbours speak against its label."""

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.rows import block_rows, spans
from metricknn.search import Index, Neighbors, Slab, Vote, WeightedNeighbors
from metricknn.search.reducers.copies import CopyFinder
from metricknn.search.reducers.ridge import gives_kernel

DEPTH = 64
"""The neighbours that vote."""

_RIDGE = Vote("ridge", temperature=1.0)
_SOFTMAX = Vote("softmax", temperature=0.2)
_DOUBT = 1 / 8
"""Added to the share of a row's own label, so that a label with few votes is suspect only if one rival has many."""
_RIVALRY = 3.0
"""Changes no rank. It puts a suspicion of 0.9 where the rival has three times the votes."""


class LabelChecker:
    """A reducer of a search of the references among themselves.

    The neighbours vote by ridge, which sees that a row lies amid one class although its nearest row is of another.

    Attributes:
        suggested: The class with most votes, as codes; the row's own if that ties.
        suspicion: ``3 * rival / (3 * rival + own + 1 / 8)``, of the shares of its own class and of the strongest other.
    """

    def __init__(self, labels: Labels, copies: CopyFinder, references: Index) -> None:
        self._labels = labels
        self._copies = copies
        self._class_sizes = np.bincount(labels.codes)
        self._weigh = _RIDGE.among(references).weigh if gives_kernel(references.metric) else _weigh_by_gaps
        self.suggested = np.empty(len(labels.codes), np.int32)
        self.suspicion = np.empty(len(labels.codes))

    def add(self, slab: Slab) -> None:
        distances, indices = slab.on_host
        for span in spans(0, len(indices), block_rows(max(len(self._labels.classes), DEPTH))):
            rows = np.arange(span.start, span.stop) + slab.span.start
            is_voter = ~self._are_copies(distances[span], indices[span], self._labels.codes[rows])
            counts = is_voter.sum(axis=1)
            for count in np.unique(counts):
                chosen = counts == count
                voters = is_voter & chosen[:, None]
                lists = (table[span][voters].reshape(-1, count) for table in (distances, indices))
                self._judge(rows[chosen], Neighbors(*lists))

    def _judge(self, rows: np.ndarray, voters: Neighbors) -> None:
        given = self._labels.codes[rows]
        votes = self._weigh(voters).shares(self._labels)
        own = votes[np.arange(len(rows)), given]
        votes[np.arange(len(rows)), given] = 0
        rival = votes.max(axis=1)
        self.suggested[rows] = np.where(rival > own, votes.argmax(axis=1), given)
        self.suspicion[rows] = _RIVALRY * rival / (_RIVALRY * rival + own + _DOUBT)

    def _are_copies(self, distances: np.ndarray, indices: np.ndarray, given: np.ndarray) -> np.ndarray:
        """Which neighbours are a row's copies, and so get no vote: they share its mistakes.

        Where copies reach the rank that sets the scale, as in a table of a few discrete columns, they vote. So they
        do where they are the row's whole class, which may just be small and tight.
        """
        scale = distances[:, [self._copies.rank - 1]]
        is_copy = (distances >= 0) & (distances < self._copies.nearness * scale)
        alike = is_copy & (self._labels.codes[indices] == given[:, None])
        is_copy[alike.any(axis=1) & (alike.sum(axis=1) + 1 == self._class_sizes[given])] = False
        return is_copy


def _weigh_by_gaps(voters: Neighbors) -> WeightedNeighbors:
    """A softmax of distances scaled to run from 0 to 1 in each list, so that it serves any units and any density."""
    gaps = voters.distances - voters.distances[:, :1]
    widest = gaps[:, -1:]
    return _SOFTMAX.weigh(Neighbors(gaps / np.where(widest > 0, widest, 1), voters.indices))
