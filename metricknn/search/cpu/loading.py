"""Bringing rows into the CPU's memory, checked and in the form that the deciding score reads."""

import numpy as np

from metricknn.data.rows import Rows, frozen, read, read_ahead
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.row_maps import prepare
from metricknn.search.shards.ladder import exact_dtype
from metricknn.search.shards.shard import shifted


def load(metric: FittedMetric, rows: Rows, span: slice, name: str, threads: int | None) -> np.ndarray:
    """A span of the rows, read-only, and not copied if they can be read where they lie. Messages call them ``name``."""
    source = metric.on_host(rows)
    preparation = metric.distance.prepare
    dtype = exact_dtype(source)
    is_used_as_given = preparation is None and metric.factor is None
    is_ready = isinstance(source, np.ndarray) and source.dtype == dtype
    if is_used_as_given and is_ready and not metric.domains:
        return frozen(source[span])
    width = metric.width(rows.shape[1])
    copy = np.empty((span.stop - span.start, width), dtype if is_used_as_given else np.float64)

    def copy_part(part: slice) -> None:
        block = np.asarray(read(source, shifted(part, span.start)), dtype)
        metric.check_range(block, name, span.start + part.start)
        if preparation:
            prepare(preparation, block, copy[part], metric.shift, metric.mean)
        else:
            copy[part] = block if is_used_as_given else metric.whitening(block)

    # A user's Python functions need not be safe in threads.
    Workers(1 if metric.metric.custom else threads).split(copy_part, len(copy), width / read_ahead(rows), 96)
    return frozen(copy)
