"""The log loss of calibrated probabilities, when the first K neighbours count."""

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.rows import block_rows, spans
from metricknn.model.probabilities import Evidence, Softmax
from metricknn.search import Slab


class LossScorer:
    """The reducer that totals the loss at every K, and keeps each row's at ``k``. ``truth`` holds class codes."""

    def __init__(self, softmax: Softmax, labels: Labels, truth: np.ndarray, k: int | None) -> None:
        self._softmax = softmax
        self._labels = labels
        self._truth = truth
        self._k = k
        self._totals = np.zeros(1)
        self.losses = None if k is None else np.empty(len(truth))

    def add(self, slab: Slab) -> None:
        evidence = Evidence.of(slab.on_host, self._labels.codes, self._truth[slab.span])
        count, depth = evidence.codes.shape
        for span in spans(0, count, block_rows(depth)):
            losses = self._softmax.losses(evidence.select(span), len(self._labels.classes))
            self._totals = self._totals + losses.sum(axis=0)
            if self.losses is not None and self._k is not None:
                self.losses[slab.span][span] = losses[:, self._k - 1]

    def curve(self) -> np.ndarray:
        """The mean loss at K = 1, 2, ..."""
        return self._totals / len(self._truth)
