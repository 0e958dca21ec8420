"""How strongly each row's neighbours speak against its label."""

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.rows import block_rows, spans
from metricknn.search import Neighbors, Slab, Vote
from metricknn.search.reducers.copies import CopyFinder

DEPTH = 64
"""The neighbours that vote."""

# Distances are scaled to run from 0 to 1 in each list, so one temperature serves any units and any density.
_VOTE = Vote("softmax", temperature=0.2)
_NO_WEIGHT = 1000.0
# Among rows whose label gets no vote at all, this ranks first those whose neighbours agree with each other.
_DOUBT = 0.01


class LabelChecker:
    """A reducer of a search of the references among themselves.

    Attributes:
        suggested: The class with most votes, as codes; the row's own if that ties.
        suspicion: ``rival / (rival + own + 0.01)``, of the shares of its own class and of the strongest other.
    """

    def __init__(self, labels: Labels, copies: CopyFinder) -> None:
        self._labels = labels
        self._copies = copies
        self._class_sizes = np.bincount(labels.codes)
        self.suggested = np.empty(len(labels.codes), np.int32)
        self.suspicion = np.empty(len(labels.codes))

    def add(self, slab: Slab) -> None:
        distances, indices = slab.on_host
        for span in spans(0, len(indices), block_rows(max(len(self._labels.classes), DEPTH))):
            rows = np.arange(span.start, span.stop) + slab.span.start
            given = self._labels.codes[rows]
            votes = _VOTE.weigh(self._voters(distances[span], indices[span], given)).shares(self._labels)
            own = votes[np.arange(len(rows)), given]
            votes[np.arange(len(rows)), given] = 0
            rival = votes.max(axis=1)
            self.suggested[rows] = np.where(rival > own, votes.argmax(axis=1), given)
            self.suspicion[rows] = rival / (rival + own + _DOUBT)

    def _voters(self, distances: np.ndarray, indices: np.ndarray, given: np.ndarray) -> Neighbors:
        """The lists with scaled distances, and with each row's copies last and weightless: they share its mistakes.

        Where copies reach the rank that sets the scale, as in a table of a few discrete columns, they vote. So they
        do where they are the row's whole class, which may just be small and tight.
        """
        scale = distances[:, [self._copies.rank - 1]]
        is_copy = (distances >= 0) & (distances < self._copies.nearness * scale)
        alike = is_copy & (self._labels.codes[indices] == given[:, None])
        is_copy[alike.any(axis=1) & (alike.sum(axis=1) + 1 == self._class_sizes[given])] = False
        gaps = distances - np.where(is_copy, np.inf, distances).min(axis=1, keepdims=True)
        widest = gaps[:, -1:]
        scaled = np.where(is_copy, _NO_WEIGHT, gaps / np.where(widest > 0, widest, 1))
        order = is_copy.argsort(axis=1, kind="stable")
        return Neighbors(np.take_along_axis(scaled, order, axis=1), np.take_along_axis(indices, order, axis=1))
