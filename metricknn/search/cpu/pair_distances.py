"""The deciding score of pairs of rows that the caller picks."""

from functools import cache

import numpy as np

from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows, frozen, read, spans
from metricknn.data.sparse import announce_dense
from metricknn.search.compiling.jit import Function, cpu_kernel
from metricknn.search.cpu.device import cpu
from metricknn.search.cpu.scoring import simd_fold
from metricknn.search.cpu.sweep_shard import SweepShard
from metricknn.search.distances.definitions import Distance, scorer, undefined_distance
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.engine import Engine
from metricknn.search.shards.shard import Log, ReferenceSet


class PairDistances:
    """Holds rows as a search prepares them. Called with two arrays of row numbers, it gives each pair's distance."""

    def __init__(self, rows: Rows, metric: FittedMetric, engine: Engine) -> None:
        count, width = rows.shape
        metric.check_width(width)
        announce_dense(rows, "scoring pairs", "score fewer rows")
        require_memory(12 * count * width, "holding the rows of the pairs", "score fewer rows", engine.memory)
        self._shard = SweepShard(ReferenceSet(rows, metric, engine, Log()), slice(0, count), cpu(engine), 0)
        self._rows = frozen(read(self._shard.rows))

    def __call__(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        shard = self._shard
        kernel = _pair_kernel(shard.distance)
        first, second = frozen(first), frozen(second)
        out = np.empty(len(first))
        parts = spans(0, len(out) or 1, 2**24 // shard.features + 1)
        shard.workers.run(lambda part: kernel(self._rows, first[part], second[part], out[part]), parts)
        if not np.isfinite(out).all():
            raise undefined_distance(shard.distance)
        return out


@cache
def _pair_kernel(distance: Distance) -> Function:
    score = scorer(distance, simd_fold)

    @cpu_kernel
    def score_pairs(rows: np.ndarray, first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
        for at in range(len(out)):
            out[at] = score(rows[first[at]], rows[second[at]])

    return score_pairs
