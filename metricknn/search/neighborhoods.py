"""The references' rows by number, for a vote that must know how a query's neighbours lie to each other."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from metricknn.data.memory import budget
from metricknn.data.rows import Rows, block_rows, frozen, read, spans
from metricknn.data.sparse import read_sparse, stays_sparse
from metricknn.search.direct import SPARSE_METRICS
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.engine import Engine
from metricknn.search.row_maps import prepare

_SHARE_OF_MEMORY = 0.25


@dataclass(eq=False)
class Neighborhoods:
    """Reads and prepares the ``references`` that lists of neighbours name."""

    references: Rows
    metric: FittedMetric
    engine: Engine
    card_weigher: Callable[[], Any] | None = None
    """Gives the `Shard.ridge_weigher` of a card that holds them all by now. No row need then be read."""
    _asked: int = 0
    _all: np.ndarray | None = None

    def expect(self, rows: int) -> None:
        """Once as many rows have been asked for as there are, prepare and keep them all, if they fit in memory."""
        count, width = self.references.shape
        self._asked += rows
        if self._all is None and self._asked >= count and not self._stay_sparse:
            self._asked = 0
            if 8 * count * width <= _SHARE_OF_MEMORY * budget(self.engine.memory):
                self._all = self._prepared(read(self.references))

    def rows_of(self, indices: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """For one span of queries after another: some prepared rows, and each neighbour's place among them."""
        if self._all is not None:
            yield slice(None), self._all, indices
        elif self._stay_sparse:
            for query, numbers in enumerate(indices):
                yield slice(query, query + 1), self._prepared(self._narrowed(numbers)), np.arange(len(numbers))[None]
        else:
            for span in spans(0, len(indices), block_rows(self.references.shape[1] * indices.shape[1] // 4 + 1)):
                numbers, places = np.unique(indices[span], return_inverse=True)
                yield span, self._prepared(read(self.references, numbers)), places.reshape(indices[span].shape)

    @property
    def _stay_sparse(self) -> bool:
        return stays_sparse(self.references) and self.metric.metric.name in SPARSE_METRICS

    def _narrowed(self, numbers: np.ndarray) -> np.ndarray:
        """Some sparse rows as dense ones, without the columns that are 0 in all of them."""
        block = read_sparse(self.references, numbers)
        used, columns = np.unique(block.indices, return_inverse=True)
        rows = np.zeros((len(numbers), len(used) + 1))
        rows[np.repeat(np.arange(len(numbers)), np.diff(block.indptr)), columns] = block.data
        return rows

    def _prepared(self, block: np.ndarray) -> np.ndarray:
        metric = self.metric
        rows = frozen(np.asarray(block, np.float64))
        if metric.factor is not None:
            return frozen(metric.whitening(rows))
        if metric.distance.prepare is None:
            return rows
        prepared = np.empty((len(rows), metric.width(rows.shape[1])))
        return frozen(prepare(metric.distance.prepare, rows, prepared, metric.shift, metric.mean))
