"""Neighbours from distances that the user has computed: the metric ``precomputed``."""

import numpy as np

from metricknn.data.rows import Rows, read
from metricknn.data.sparse import is_sparse, read_sparse
from metricknn.data.validation import check_finite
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

    def _fill(self, found: Neighbors, queries: Rows, span: slice, request: Request) -> None:
        if is_sparse(queries):
            block = read_sparse(queries, span)[:, self._columns]
            lengths = np.diff(block.indptr)
            is_stored = np.arange(lengths.max(initial=request.k)) < lengths[:, None]
            listed = Neighbors.none(*is_stored.shape)
            listed.put(is_stored, Neighbors(block.data, block.indices))
        else:
            listed = Neighbors(read(queries, span)[:, self._columns].astype(np.float64), np.arange(self.count))
            check_finite(listed.distances, "the table of distances", np.r_[span])
        listed.distances[request.reference_groups[listed.indices] == request.query_groups[:, None]] = np.inf
        found.put(slice(None), listed.nearest(request.k))
