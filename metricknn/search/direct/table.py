"""Neighbours from distances that the user has computed: the metric ``precomputed``."""

import math

import numpy as np

from metricknn.data.rows import Rows, block_rows, read, spans
from metricknn.data.sparse import is_sparse, read_sparse, values_per_row
from metricknn.data.validation import check_finite
from metricknn.search.cpu.workers import Workers
from metricknn.search.direct.shard import DirectShard
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.slabs import Neighbors, Request


class TableShard(DirectShard):
    """A row is its distances to the references, so a shard is a span of columns and holds nothing.

    In a sparse table, a pair that is not stored is too far apart to be neighbours; a stored 0 is a distance.
    """

    label = "given distances"

    @classmethod
    def bytes_per_row(cls, rows: Rows, metric: FittedMetric) -> int:
        return 1

    def _load_references(self, span: slice) -> None:
        self._columns = span

    def _load(self, queries: Rows, span: slice) -> tuple[Rows, np.ndarray]:
        return queries, np.r_[span]

    def _fill(self, found: Neighbors, queries: tuple[Rows, np.ndarray], request: Request, workers: Workers) -> None:
        table, numbers = queries
        for span in spans(0, len(numbers), block_rows(max(int(values_per_row(table)), request.k))):
            distances, columns = self._listed(table, numbers[span], request.k)
            distances[request.reference_groups[columns] == request.query_groups[span, None]] = math.inf
            found.put(span, first_in_order(Neighbors(distances, columns), request.k))

    def _listed(self, table: Rows, numbers: np.ndarray, k: int) -> Neighbors:
        """Those rows' distances in the order of their columns. A sparse row is filled up to at least k places."""
        if not is_sparse(table):
            distances = read(table, numbers)[:, self._columns].astype(np.float64)
            check_finite(distances, "the table of distances", numbers)
            return Neighbors(distances, np.broadcast_to(np.arange(self.count), distances.shape))
        block = read_sparse(table, numbers)[:, self._columns]
        lengths = np.diff(block.indptr)
        is_stored = np.arange(lengths.max(initial=k)) < lengths[:, None]
        listed = Neighbors.none(*is_stored.shape)
        listed.put(is_stored, Neighbors(block.data, block.indices))
        return listed


def first_in_order(listed: Neighbors, k: int) -> Neighbors:
    """The first k of a stable sort of each list by distance, without sorting all of it."""
    distances = listed.distances
    kth = np.partition(distances, k - 1, axis=1)[:, k - 1 : k]
    is_nearer = distances < kth
    is_tied = distances == kth
    places_for_ties = k - is_nearer.sum(axis=1, keepdims=True)
    is_kept = is_nearer | (is_tied & (is_tied.cumsum(axis=1) <= places_for_ties))
    places = is_kept.nonzero()[1].reshape(-1, k)
    order = np.take_along_axis(distances, places, axis=1).argsort(axis=1, kind="stable")
    places = np.take_along_axis(places, order, axis=1)
    return Neighbors(*(np.take_along_axis(part, places, axis=1) for part in listed))
