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
from psutil import Process, cpu_count
from threadpoolctl import threadpool_info, threadpool_limits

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
    """``search``, ``votes`` (every K, where the contender can), ``leave-one-out`` or ``fitted``; or, with a call
    for each query, ``singly`` or ``model``."""


def _timed(job, build, ask):
    """``ask(built, span)`` lists the neighbours of a span of the queries."""
    if job.mode == "singly":
        return partial(_singly, job, partial(ask, build()))
    if job.mode == "fitted":
        return partial(ask, build(), slice(None))
    return lambda: ask(build(), slice(None))


def _singly(job, ask):
    return np.concatenate([ask(slice(i, i + 1)) for i in range(len(job.queries))])


def recall(lists, truth):
    """The share of the true neighbours that the lists hold, in any order."""
    return float((lists[:, :, None] == truth[:, None, :]).any(axis=1).mean())


def share_blas_kernels():
    """Faiss's wheel carries an old OpenBLAS, which takes new processors for ancient ones: tell it NumPy's choice."""
    for library in threadpool_info():
        if library.get("architecture") and "numpy" in library["filepath"]:
            kernels = library["architecture"].replace("SapphireRapids", "SkylakeX").replace("Cooperlake", "SkylakeX")
            os.environ["OPENBLAS_CORETYPE"] = kernels


def _floats(job):
    """Float32 rows; of unit length for cosine, which is how these libraries are told to compute it."""
    rows = (np.asarray(side, np.float32) for side in (job.references, job.queries))
    return [side / np.linalg.norm(side, axis=1, keepdims=True) if job.metric == "cosine" else side for side in rows]


def product(job):
    """P: the bare float32 product."""
    references, queries = (np.asarray(side, np.float32) for side in (job.references, job.queries))
    out = np.empty((len(queries), len(references)), np.float32)
    return lambda: np.matmul(queries, references.T, out=out).shape and None


def ours(job, **options):
    """With its kernels from the start, as in a process that has been searching for a while."""
    from metricknn.search.compiling.account import use_kernels

    use_kernels()
    return _metricknn(job, **options)


def _metricknn(job, symmetric=True, **engine):
    import metricknn as mk

    engine = {"backend": "cpu"} | engine
    if job.mode == "votes":
        return _every_k(mk, job, engine)
    if job.mode == "model":
        return _loaded_model(mk, job, engine)
    build = partial(mk.Index, job.references, mk.Metric.of(job.metric, p=job.p), mk.Engine(**engine))
    if job.mode != "leave-one-out":
        return _timed(job, build, lambda index, span: index.nearest(job.queries[span], k=job.k).indices)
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
    projection = mk.learn(job.references, job.labels, "semihard")
    fitted = mk.Pipeline(projection, job.metric, k=job.k).fit(job.references, job.labels)
    with tempfile.TemporaryDirectory() as folder:
        fitted.save(Path(folder, "model.npz"))
        model = mk.load(Path(folder, "model.npz"))

    return lambda: _singly(job, lambda span: model.predict(job.queries[span], **engine)).shape and None


def baseline(job):
    """metricknn as it is in another checkout."""
    sys.path.insert(0, os.environ["BASELINE"])
    return _metricknn(job)


def numpy(job):
    """The product and `argpartition`, in blocks on all cores."""
    if job.mode == "model":
        return _numpy_model(job)

    def build():
        references, queries = _floats(job)
        return references, np.einsum("ij,ij->i", references, references) / 2, queries

    def ask(built, span):
        references, halves, queries = built
        queries = queries[span]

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
    """Neighbours after a projection of the same size, all in float32, with no vote."""
    matrix = np.random.default_rng(0).standard_normal((job.references.shape[1],) * 2, np.float32)
    references = job.references @ matrix.T
    references /= np.linalg.norm(references, axis=1, keepdims=True)

    def ask(span):
        return _least(-(job.queries[span] @ matrix.T) @ references.T, job.k)

    return lambda: _singly(job, ask).shape and None


def _least(scores, k):
    near = np.argpartition(scores, k - 1, axis=1)[:, :k]
    return np.take_along_axis(near, np.take_along_axis(scores, near, axis=1).argsort(axis=1), axis=1)


def faiss(job):
    import faiss

    kinds = {"manhattan": faiss.METRIC_L1, "chebyshev": faiss.METRIC_Linf, "minkowski": faiss.METRIC_Lp}
    kind = faiss.METRIC_INNER_PRODUCT if job.metric == "cosine" else kinds.get(job.metric, faiss.METRIC_L2)

    # `knn` searches the caller's array, which spares the copy that an index makes.
    def ask(rows, span):
        return faiss.knn(rows[1][span], rows[0], job.k, kind, job.p or 0.0)[1]

    return _timed(job, partial(_floats, job), ask)


def panorama(job):
    """Faiss's exact index that stops distances early, behind the PCA that it needs."""
    import faiss

    def build():
        references, queries = _floats(job)
        index = faiss.index_factory(references.shape[1], f"PCA{references.shape[1]},FlatL2Panorama12_256")
        index.train(references)
        index.add(references)
        return index, queries

    return _timed(job, build, lambda built, span: built[0].search(built[1][span], job.k)[1])


def rabitq(job):
    """RaBitQ's inexact IVF index, with as many clusters as rows in each, of which a query probes a quarter."""
    import rabitqlib

    clusters = int(len(job.references) ** 0.5)

    def build():
        references, queries = _floats(job)
        index = rabitqlib.IvfIndex(references.shape[1], clusters, seed=0)
        index.add(references, num_threads=CORES, fast_quantization=True)
        return index, queries

    def ask(built, span):
        queries = built[1][span]
        return built[0].search(queries, job.k, clusters // 4, num_threads=min(CORES, len(queries)))[0]

    return _timed(job, build, ask)


def sklearn(job):
    from sklearn.neighbors import NearestNeighbors

    def build():
        (references, queries), metric = _floats(job), "euclidean" if job.metric == "cosine" else job.metric
        model = NearestNeighbors(n_neighbors=job.k, algorithm="brute", metric=metric, p=job.p or 2, n_jobs=-1)
        return model.fit(references), queries

    return _timed(job, build, lambda built, span: built[0].kneighbors(built[1][span], return_distance=False))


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
    "Faiss Panorama": panorama,
    "rabitqlib": rabitq,
    "scikit-learn": sklearn,
    "SciPy k-d tree": scipy_tree,
}
