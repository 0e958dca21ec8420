"""The CPU's contenders. Each takes a `Job` and returns the call to time, which gives neighbours' indices or None.

Whatever a library must do to the references is part of that call, unless the race is between fitted indexes.
"""

import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from psutil import Process, cpu_count

CORES = len(Process().cpu_affinity()) if hasattr(Process, "cpu_affinity") else cpu_count()


class Job(NamedTuple):
    references: Any
    labels: np.ndarray
    queries: Any
    truth: np.ndarray
    metric: str
    p: float | None
    k: int
    mode: str
    """``search``, ``votes`` (every K, where the contender can), ``leave-one-out`` or ``fitted``."""


def _timed(job, build, ask):
    if job.mode == "fitted":
        return partial(ask, build())
    return lambda: ask(build())


def _floats(job):
    """Float32 rows; of unit length for cosine, which is how these libraries are told to compute it."""
    rows = (np.asarray(side, np.float32) for side in (job.references, job.queries))
    return [side / np.linalg.norm(side, axis=1, keepdims=True) if job.metric == "cosine" else side for side in rows]


def product(job):
    """P: the bare float32 product."""
    references, queries = (np.asarray(side, np.float32) for side in (job.references, job.queries))
    out = np.empty((len(queries), len(references)), np.float32)
    return lambda: np.matmul(queries, references.T, out=out).shape and None


def ours(job, symmetric=True, **engine):
    import metricknn as mk

    engine = {"backend": "cpu"} | engine
    if job.mode == "votes":
        warnings.filterwarnings("ignore", ".*classes absent")
        sets = job.references, job.labels, job.queries, job.truth
        return lambda: mk.evaluate(*sets, k_max=job.k, metric=job.metric, **engine).accuracy.shape and None
    build = partial(mk.Index, job.references, mk.Metric.of(job.metric, p=job.p), mk.Engine(**engine))
    if job.mode != "leave-one-out":
        return _timed(job, build, lambda index: index.nearest(job.queries, k=job.k).indices)
    if symmetric:
        return lambda: build().nearest(k=job.k).indices
    return lambda: build().nearest(job.references, k=job.k + 1).indices[:, 1:]


def numpy(job):
    """The product and `argpartition`, in blocks on all cores."""
    from threadpoolctl import threadpool_limits

    def build():
        references, queries = _floats(job)
        return references, np.einsum("ij,ij->i", references, references) / 2, queries

    def ask(built):
        references, halves, queries = built

        def block(rows):
            scores = rows @ references.T
            np.subtract(halves, scores, out=scores)
            near = np.argpartition(scores, job.k - 1, axis=1)[:, : job.k]
            return np.take_along_axis(near, np.take_along_axis(scores, near, axis=1).argsort(axis=1), axis=1)

        if len(queries) <= 100:
            return block(queries)
        blocks = CORES * -(-len(queries) // (CORES * min(1024, max(64, (1 << 25) // len(references)))))
        with threadpool_limits(1), ThreadPoolExecutor(CORES) as threads:
            return np.concatenate(list(threads.map(block, np.array_split(queries, blocks))))

    return _timed(job, build, ask)


def faiss(job):
    import faiss

    kinds = {"manhattan": faiss.METRIC_L1, "chebyshev": faiss.METRIC_Linf, "minkowski": faiss.METRIC_Lp}
    kind = faiss.METRIC_INNER_PRODUCT if job.metric == "cosine" else kinds.get(job.metric, faiss.METRIC_L2)
    # `knn` searches the caller's array, which spares the copy that an index makes.
    return _timed(job, partial(_floats, job), lambda rows: faiss.knn(rows[1], rows[0], job.k, kind, job.p or 0.0)[1])


def sklearn(job, algorithm="brute"):
    from sklearn.neighbors import NearestNeighbors

    def build():
        (references, queries), metric = _floats(job), "euclidean" if job.metric == "cosine" else job.metric
        model = NearestNeighbors(n_neighbors=job.k, algorithm=algorithm, metric=metric, p=job.p or 2, n_jobs=-1)
        return model.fit(references), queries

    return _timed(job, build, lambda built: built[0].kneighbors(built[1], return_distance=False))


CONTENDERS = {
    "P": product,
    "metricknn": ours,
    "metricknn, float32": partial(ours, precision="float32"),
    "metricknn, rows as queries": partial(ours, symmetric=False),
    "NumPy": numpy,
    "Faiss": faiss,
    "scikit-learn": sklearn,
    "scikit-learn, k-d tree": partial(sklearn, algorithm="kd_tree"),
    "scikit-learn, ball tree": partial(sklearn, algorithm="ball_tree"),
}
