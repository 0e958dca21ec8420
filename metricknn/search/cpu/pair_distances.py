"""The deciding score of pairs of rows that the caller picks."""

from functools import cache

import numpy as np

from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows, frozen, spans
from metricknn.data.sparse import announce_dense
from metricknn.search.compiling.jit import Function, cpu_kernel
from metricknn.search.cpu.loading import load
from metricknn.search.cpu.scoring import simd_fold
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.definitions import Distance, scorer, undefined_distance
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.engine import Engine


class PairDistances:
    """Holds rows as a search prepares them. Called with two arrays of row numbers, it gives each pair's distance."""

    def __init__(self, rows: Rows, metric: FittedMetric, engine: Engine) -> None:
        count, width = rows.shape
        metric.check_width(width)
        announce_dense(rows, "scoring pairs", "score fewer rows")
        require_memory(12 * count * width, "holding the rows of the pairs", "score fewer rows", engine.memory)
        self._distance = metric.distance
        self._threads = engine.threads
        self._rows = load(metric, rows, slice(0, count), "references", engine.threads)

    def __call__(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        kernel = _pair_kernel(self._distance)
        first, second = frozen(first), frozen(second)
        out = np.empty(len(first))
        parts = spans(0, len(out), 2**24 // self._rows.shape[1] + 1)
        Workers(self._threads).run(lambda part: kernel(self._rows, first[part], second[part], out[part]), parts)
        if not np.isfinite(out).all():
            raise undefined_distance(self._distance)
        return out


@cache
def _pair_kernel(distance: Distance) -> Function:
    score = scorer(distance, simd_fold)

    @cpu_kernel
    def score_pairs(rows: np.ndarray, first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
        for at in range(len(out)):
            out[at] = score(rows[first[at]], rows[second[at]])

    return score_pairs
