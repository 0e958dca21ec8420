"""The GPU's contenders, in the form of `contenders`. The data is on the card beforehand unless the name says not."""

from functools import partial

import numpy as np
from contenders import ours

_BLOCK = 1 << 29  # distances at a time


def _blocks(job, queries):
    size = max(_BLOCK // len(job.references), 1)
    return (queries[start : start + size] for start in range(0, len(queries), size))


def ours_on_card(job, **engine):
    from numba import cuda

    moved = job._replace(references=cuda.to_device(job.references), queries=cuda.to_device(job.queries))
    return ours(moved, backend="cuda", **engine)


def _torch_rows(job):
    import torch

    torch.backends.cuda.matmul.allow_tf32 = False
    return torch, *(torch.as_tensor(side, dtype=torch.float32).cuda() for side in (job.references, job.queries))


def pytorch(job):
    torch, references, queries = _torch_rows(job)
    p = {"manhattan": 1, "chebyshev": float("inf")}.get(job.metric)

    def search():
        rows = torch.nn.functional.normalize(references) if job.metric == "cosine" else references
        halves, found = rows.square().sum(1) / 2, []
        for block in _blocks(job, queries):
            scores = torch.cdist(block, rows, p) if p else torch.addmm(halves, block, rows.T, alpha=-1)
            found.append(scores.topk(job.k, largest=False).indices)
        torch.cuda.synchronize()
        return None if job.mode == "votes" else torch.cat(found).cpu().numpy()

    return search


def jax(job):
    import jax
    import jax.numpy as jnp

    references, queries = jnp.asarray(job.references, jnp.float32), jnp.asarray(job.queries, jnp.float32)

    @jax.jit
    def block_search(block, rows):
        if job.metric in ("manhattan", "chebyshev"):
            gaps = jnp.abs(block[:, None] - rows)
            return jax.lax.top_k(-(gaps.sum(2) if job.metric == "manhattan" else gaps.max(2)), job.k)[1]
        rows = rows / jnp.linalg.norm(rows, axis=1, keepdims=True) if job.metric == "cosine" else rows
        return jax.lax.top_k(jnp.dot(block, rows.T, precision="highest") - jnp.square(rows).sum(1) / 2, job.k)[1]

    def search():
        found = jnp.concatenate([block_search(block, references) for block in _blocks(job, queries)])
        return found.block_until_ready().shape and None if job.mode == "votes" else np.asarray(found)

    return search


def cupy(job):
    import cupy

    references, queries = cupy.asarray(job.references, cupy.float32), cupy.asarray(job.queries, cupy.float32)

    def search():
        rows = (
            references / cupy.linalg.norm(references, axis=1, keepdims=True) if job.metric == "cosine" else references
        )
        halves = cupy.square(rows).sum(1) / 2
        found = cupy.concatenate([(halves - block @ rows.T).argsort(1)[:, : job.k] for block in _blocks(job, queries)])
        cupy.cuda.Device().synchronize()
        return None if job.mode == "votes" else found.get()

    return search


def flashlib(job):
    from flashlib import flash_knn

    _, references, queries = _torch_rows(job)
    return lambda: flash_knn(queries[None], references[None], job.k, return_distances=False)[0].cpu().numpy()


def textbook(job):
    """The first paper's design: a thread for each pair, and then a thread and a heap for each query."""
    from numba import cuda

    from metricknn.search.reducers.heap import partial_sort

    @cuda.jit
    def measure(queries, references, distances, rows):
        j, i = cuda.grid(2)
        if i < len(queries) and j < len(references):
            total = np.float32(0)
            for f in range(queries.shape[1]):
                total += (queries[i, f] - references[j, f]) ** 2
            distances[i, j], rows[i, j] = total, j

    @cuda.jit
    def sort(distances, rows, out):
        i = cuda.grid(1)
        if i < len(out):
            partial_sort(distances[i], rows[i], out.shape[1])
            for rank in range(out.shape[1]):
                out[i, rank] = rows[i, rank]

    references, queries = cuda.to_device(job.references), cuda.to_device(job.queries)
    shape = len(queries), len(references)
    distances, rows = cuda.device_array(shape, np.float32), cuda.device_array(shape, np.int32)
    out = cuda.device_array((shape[0], job.k), np.int32)

    def search():
        measure[(-(-shape[1] // 16), -(-shape[0] // 16)), (16, 16)](queries, references, distances, rows)
        sort[-(-shape[0] // 64), 64](distances, rows, out)
        cuda.synchronize()
        return None if job.mode == "votes" else out.copy_to_host()

    return search


CONTENDERS = {
    "metricknn GPU": ours_on_card,
    "metricknn GPU, float32": partial(ours_on_card, precision="float32"),
    "metricknn GPU, from the host": partial(ours, backend="cuda"),
    "PyTorch GPU": pytorch,
    "JAX GPU": jax,
    "CuPy": cupy,
    "FlashLib": flashlib,
    "textbook kernels": textbook,
}
