"""The CPU's contenders. Each takes a `Job` and returns the call to time, which gives neighbours' indices or None.

A call whose work lists no neighbours gives a function that does, which is not timed.
Whatever a library must do to the references is part of that call, unless the race is between fitted indexes.
"""

import os
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapes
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
    """``search``, ``votes`` (every K, where the contender can), ``leave-one-out``, ``fitted`` or ``model``."""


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
        return _every_k(mk, job, engine)
    if job.mode == "model":
        return _loaded_model(mk, job, engine)
    build = partial(mk.Index, job.references, mk.Metric.of(job.metric, p=job.p), mk.Engine(**engine))
    if job.mode != "leave-one-out":
        return _timed(job, build, lambda index: index.nearest(job.queries, k=job.k).indices)
    if symmetric:
        return lambda: build().nearest(k=job.k).indices
    return lambda: build().nearest(job.references, k=job.k + 1).indices[:, 1:]


def _every_k(mk, job, engine):
    warnings.filterwarnings("ignore", ".*classes absent")
    options = {"metric": job.metric, **engine}

    def evaluate():
        mk.evaluate(job.references, job.labels, job.queries, job.truth, k_max=job.k, **options)
        return lambda: mk.nearest(job.references, job.queries[:1000], k=job.k, **options).indices

    return evaluate


def _loaded_model(mk, job, engine):
    matrix = shapes.whitening(job.references, job.labels)
    projection = mk.Projection(len(matrix), mean=np.zeros(len(matrix)), matrix=matrix)
    sets = job.references, job.labels, job.queries, job.truth
    result = mk.evaluate(*sets, k=job.k, metric=job.metric, projection=projection, **engine)
    with tempfile.TemporaryDirectory() as folder:
        result.model.save(Path(folder, "model.npz"))
        model = mk.load(Path(folder, "model.npz"))

    def predict():
        model.predict(job.queries, **engine)
        return lambda: model.nearest(job.queries, **engine).indices

    return predict


def baseline(job):
    """metricknn as it is in another checkout."""
    sys.path.insert(0, os.environ["BASELINE"])
    return ours(job)


def numpy(job):
    """The product and `argpartition`, in blocks on all cores."""
    from threadpoolctl import threadpool_limits

    if job.mode == "model":
        return _numpy_model(job)

    def build():
        references, queries = _floats(job)
        return references, np.einsum("ij,ij->i", references, references) / 2, queries

    def ask(built):
        references, halves, queries = built

        def block(rows):
            scores = rows @ references.T
            np.subtract(halves, scores, out=scores)
            return _least(scores, job.k)

        if len(queries) <= 100:
            return block(queries)
        blocks = CORES * -(-len(queries) // (CORES * min(1024, max(64, (1 << 25) // len(references)))))
        with threadpool_limits(1), ThreadPoolExecutor(CORES) as threads:
            return np.concatenate(list(threads.map(block, np.array_split(queries, blocks))))

    return _timed(job, build, ask)


def _numpy_model(job):
    """Cosine neighbours after the projection, all in float32, with no vote."""
    matrix = shapes.whitening(job.references, job.labels).astype(np.float32)
    references = job.references @ matrix.T
    references /= np.linalg.norm(references, axis=1, keepdims=True)

    def ask():
        return _least(-(job.queries @ matrix.T) @ references.T, job.k)

    return ask


def _least(scores, k):
    near = np.argpartition(scores, k - 1, axis=1)[:, :k]
    return np.take_along_axis(near, np.take_along_axis(scores, near, axis=1).argsort(axis=1), axis=1)


def faiss(job):
    import faiss

    kinds = {"manhattan": faiss.METRIC_L1, "chebyshev": faiss.METRIC_Linf, "minkowski": faiss.METRIC_Lp}
    kind = faiss.METRIC_INNER_PRODUCT if job.metric == "cosine" else kinds.get(job.metric, faiss.METRIC_L2)
    # `knn` searches the caller's array, which spares the copy that an index makes.
    return _timed(job, partial(_floats, job), lambda rows: faiss.knn(rows[1], rows[0], job.k, kind, job.p or 0.0)[1])


def sklearn(job):
    from sklearn.neighbors import NearestNeighbors

    def build():
        (references, queries), metric = _floats(job), "euclidean" if job.metric == "cosine" else job.metric
        model = NearestNeighbors(n_neighbors=job.k, algorithm="brute", metric=metric, p=job.p or 2, n_jobs=-1)
        return model.fit(references), queries

    return _timed(job, build, lambda built: built[0].kneighbors(built[1], return_distance=False))


def scipy_tree(job):
    from scipy.spatial import KDTree

    return lambda: KDTree(job.references).query(job.queries, job.k, workers=CORES)[1]


CONTENDERS = {
    "P": product,
    "metricknn": ours,
    "baseline": baseline,
    "metricknn, rows as queries": partial(ours, symmetric=False),
    "NumPy": numpy,
    "Faiss": faiss,
    "scikit-learn": sklearn,
    "SciPy k-d tree": scipy_tree,
}
