"""Searches on the CPU that round no rows: of sparse rows, of binary codes, and of a table of given distances."""

from metricknn.data.rows import Rows
from metricknn.data.sparse import announce_dense
from metricknn.search.direct.table import TableShard
from metricknn.search.shards.shard import ReferenceSet, Shard


def kind_for(references: ReferenceSet) -> type[Shard] | None:
    """The kind of shard that the references' form calls for, or None if they are to be searched as dense rows."""
    rows, metric, engine, _ = references
    name = metric.metric.name
    is_on_gpu = engine.backend == "cuda"
    if name == "precomputed":
        if rows.shape[0] != rows.shape[1]:
            raise ValueError(
                f"precomputed distances among the references must be a square matrix, but have shape "
                f"{rows.shape}; give one row and one column for each reference, or name a metric"
            )
        if is_on_gpu or engine.scheduler is not None:
            raise ValueError("precomputed distances are searched on this CPU; leave out `backend` and `scheduler`")
        return TableShard
    if references.stay_sparse and not is_on_gpu:
        from metricknn.search.direct.sparse import SparseShard

        return SparseShard
    announce_dense(rows, '`backend="cuda"`' if is_on_gpu else name, "search on the CPU under a metric such as cosine")
    return None


def bit_kind(references: Rows, metric: str) -> type[Shard] | None:
    """The kind of shard that counts bits, if that gives this metric on these references."""
    if metric not in ("hamming", "jaccard", "packed-hamming"):
        return None
    from metricknn.search.direct.bits import BitShard, are_bits

    return BitShard if are_bits(references, metric) else None
