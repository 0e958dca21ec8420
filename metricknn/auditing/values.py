"""The k-NN Shapley value: Jia and others, "Efficient Task-Specific Data Valuation for Nearest Neighbor Algorithms"."""

import numpy as np

from metricknn.data.rows import block_rows, spans
from metricknn.search import Slab


class ShapleyValues:
    """A reducer of a search that ranks every reference for each query.

    A set of references is worth the number of a query's ``k`` nearest in it that have the query's class, divided by
    ``k``. With m[i] saying whether the i-th nearest has that class, its value is the sum over j >= i of
    ``(m[j] - m[j + 1]) / max(j, k)``.

    Args:
        codes: The references' class codes; ``truth`` holds the queries'.
        groups: If the queries are the references themselves, their groups. A row's own group takes no part.

    Attributes:
        values: Each reference's value, averaged over the queries.
    """

    def __init__(self, codes: np.ndarray, truth: np.ndarray, k: int, groups: np.ndarray | None) -> None:
        self._codes = codes
        self._truth = truth
        self._k = k
        self._groups = groups
        self.values = np.zeros(len(codes))

    def add(self, slab: Slab) -> None:
        indices = slab.on_host.indices
        for span in spans(0, len(indices), block_rows(len(self._codes))):
            queries = np.arange(span.start, span.stop)[:, None] + slab.span.start
            ranked = indices[span]
            takes_part = np.ones(ranked.shape, bool)
            if self._groups is not None:
                takes_part = self._groups[ranked] != self._groups[queries]
            values = self._values(self._codes[ranked] == self._truth[queries], takes_part)
            self.values += np.bincount(ranked.ravel(), values.ravel(), len(self._codes)) / len(self._truth)

    def _values(self, matches: np.ndarray, takes_part: np.ndarray) -> np.ndarray:
        """The sum above, taken by parts: a row's own gain, less what it takes from each later match."""
        matches &= takes_part
        ranks = takes_part.cumsum(axis=1)
        gains = matches / np.maximum(ranks, self._k)
        losses = matches / np.maximum(ranks - 1, self._k) - gains
        later_losses = losses.sum(axis=1, keepdims=True) - losses.cumsum(axis=1)
        return np.where(takes_part, gains - later_losses, 0)
