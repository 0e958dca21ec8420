"""Searches on the CPU that round no rows: of binary codes by population counts, and of sparse rows by their columns.

Each gives the bits that the deciding score gives for the same rows in dense form.
"""

from metricknn.data.arrays import on_gpu
from metricknn.data.rows import Rows
from metricknn.data.sparse import stays_sparse
from metricknn.search.direct.bits import BitShard, are_bits
from metricknn.search.direct.shard import DirectShard
from metricknn.search.direct.sparse import SPARSE_METRICS, SparseShard
from metricknn.search.distances.metric import FittedMetric, Metric
from metricknn.search.engine import Engine


def is_searched_sparse(references: Rows, metric: Metric, engine: Engine) -> bool:
    """Whether the references are sparse and remain so. A GPU has only dense kernels."""
    return stays_sparse(references) and metric.name in SPARSE_METRICS and engine.backend != "cuda"


def kind_for(references: Rows, metric: FittedMetric, engine: Engine) -> type[DirectShard] | None:
    """The kind of shard for these references, or None if the tiled loop of a device is to search them."""
    if is_searched_sparse(references, metric.metric, engine):
        return SparseShard
    if engine.backend == "cuda" or on_gpu(references):
        return None
    return BitShard if are_bits(references, metric.metric.name) else None
