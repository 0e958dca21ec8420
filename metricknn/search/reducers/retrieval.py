"""Precision@1, R-precision and MAP@R (Musgrave, Belongie and Lim, "A Metric Learning Reality Check")."""

import numpy as np

from metricknn.search.slabs import Slab


class RetrievalScorer:
    """Each query's three scores, from a search at least as deep as the largest of ``relevant``.

    Args:
        codes: The references' class codes; ``truth`` holds the queries'.
        relevant: Each query's R: the references of its class that it may meet. Where it is 0, so are the scores.
    """

    def __init__(self, codes: np.ndarray, truth: np.ndarray, relevant: np.ndarray) -> None:
        self._codes = codes
        self._truth = truth
        self._relevant = relevant
        self.precision_at_1 = np.empty(len(truth))
        self.r_precision = np.empty(len(truth))
        self.map_at_r = np.empty(len(truth))

    def add(self, slab: Slab) -> None:
        relevant = self._relevant[slab.span]
        hits = self._codes[slab.on_host.indices] == self._truth[slab.span, None]
        ranks = np.arange(1, hits.shape[1] + 1)
        hits &= ranks <= relevant[:, None]
        found = hits.cumsum(axis=1, dtype=np.int32)
        divisor = np.maximum(relevant, 1)
        self.precision_at_1[slab.span] = hits[:, 0]
        self.r_precision[slab.span] = found[:, -1] / divisor
        self.map_at_r[slab.span] = (found * hits) @ (1 / ranks) / divisor
