"""What only the CUDA back end does."""

import hostile
import naive
import numpy as np
import pytest

import metricknn as mk
from metricknn.search import Engine
from metricknn.search.cuda import probe

if probe.obstacle():
    pytest.skip(probe.obstacle(), allow_module_level=True)

from numba import cuda

from metricknn.search.cuda import runtime, tensor

pytestmark = pytest.mark.usefixtures("gpu")


class OnGpu:
    """Makes a simulated array look like another library's GPU array, which cannot be read on the host."""

    def __init__(self, array):
        self.array, self.shape, self.dtype = cuda.to_device(array), array.shape, "a dtype of its own library"
        self.__cuda_array_interface__ = array.__array_interface__


@pytest.fixture
def on_gpu(monkeypatch):
    if not probe.SIMULATED:
        return cuda.to_device
    monkeypatch.setattr(cuda, "as_cuda_array", lambda given: given.array, raising=False)
    return OnGpu


@pytest.mark.parametrize(("metric", "dtype"), [("euclidean", np.uint8), ("cosine", np.float16)])
def test_arrays_on_the_gpu_are_read_in_place(metric, dtype, on_gpu, monkeypatch, rng):
    monkeypatch.setattr(runtime, "copy_in", None)
    references, queries = rng.uniform(0, 255, (30, 5)).astype(dtype), rng.uniform(0, 255, (3, 5)).astype(dtype)
    found = mk.nearest(on_gpu(references), on_gpu(queries), metric=metric, backend="cuda")
    naive.assert_same_answer(found, naive.distances(references, queries, metric))


def test_arrays_on_the_gpu_in_column_order(on_gpu, rng):
    references, queries = np.asfortranarray(rng.normal(size=(30, 5))), rng.normal(size=(3, 5))
    found = mk.nearest(on_gpu(references), queries, backend="cuda")
    naive.assert_same_answer(found, naive.distances(references, queries))


@pytest.mark.parametrize(("value", "message"), [(np.inf, "infinity at row 2, column 1"), (-1, "-1 at row 2, column 1")])
def test_bad_values_on_the_gpu_are_named(value, message, on_gpu):
    rows = np.ones((4, 3))
    rows[2, 1] = rows[3, 0] = value
    with pytest.raises(ValueError, match=message):
        mk.nearest(on_gpu(rows), k=1, metric="hellinger", backend="cuda")


def test_references_larger_than_free_memory_stream_through_it(monkeypatch, rng):
    monkeypatch.setattr(runtime, "free_memory", lambda: 400_000.0)
    references, queries = rng.integers(0, 3, (150, 2)).astype(float), rng.integers(0, 3, (2, 2)).astype(float)
    index = mk.Index(references, engine=Engine("cuda"))
    assert not index._searcher.is_resident
    assert np.array_equal(index.nearest(queries, k=30).indices, naive.ranking(naive.distances(references, queries), 30))


def test_several_tiles_sheets_and_runs(monkeypatch, rng):
    from metricknn.search.cuda import tiles

    monkeypatch.setattr(tiles, "_DEPTH", 16)
    monkeypatch.setattr(runtime, "THREADS", 32)
    monkeypatch.setattr(tiles, "_tile_kernel", tiles._tile_kernel.__wrapped__)
    references, queries = rng.normal(size=(131, 18)), rng.normal(size=(2, 18))
    queries[0] = references[130]
    naive.assert_same_answer(mk.nearest(references, queries, backend="cuda"), naive.distances(references, queries))


def mma_model(a, b):
    """mma.m16n8k32 for int8, from the fragment figures of the PTX manual: each lane's words in, its four sums out."""
    left, right = np.zeros((16, 32), int), np.zeros((32, 8), int)
    for lane, (own_a, own_b) in enumerate(zip(a.view(np.int8), b.view(np.int8), strict=True)):
        group, thread = lane >> 2, lane % 4
        for i in range(16):
            left[group + (0 if i < 4 or 8 <= i < 12 else 8), thread * 4 + (i & 3) + (16 if i >= 8 else 0)] = own_a[i]
        for i in range(8):
            right[thread * 4 + (i & 3) + (16 if i >= 4 else 0), group] = own_b[i]
    product = left @ right
    return [
        [product[(lane >> 2) + (8 if i >= 2 else 0), lane % 4 * 2 + (i & 1)] for i in range(4)] for lane in range(32)
    ]


@pytest.fixture
def tensor_cores(monkeypatch):
    """In the simulator, run the kernel's threads twice: to gather each warp's operands, and to hand out the sums."""
    if not probe.SIMULATED:
        if runtime.describe()[1] < (8, 0):
            pytest.skip("the card has no 8-bit tensor cores")
        return
    launch = runtime.launch

    def run_thread(arguments, block, thread, mma):
        index = type("Index", (), {"x": block[0], "y": block[1]})
        monkeypatch.setattr(
            tensor, "cuda", type("Cuda", (), {"blockIdx": index, "threadIdx": type("T", (), {"x": thread})})
        )
        monkeypatch.setattr(tensor, "mma", mma)
        tensor._tile.py_func(*arguments)
        monkeypatch.setattr(tensor, "cuda", cuda)

    def launch_with_model(kernel, blocks, threads, *arguments):
        if kernel is not tensor._tile:
            return launch(kernel, blocks, threads, *arguments)
        *inputs, out = [part.copy_to_host() if hasattr(part, "copy_to_host") else part for part in arguments]
        for block, warp in ((block, warp) for block in np.ndindex(blocks) for warp in range(0, threads, 32)):
            seen = [[] for _ in range(32)]
            for lane, own in enumerate(seen):
                run_thread((*inputs, out.copy()), block, warp + lane, lambda s, a, b, own=own: own.append(a + b) or s)
            steps = np.array(seen, np.int32).transpose(1, 0, 2)
            sums = np.array([mma_model(step[:, :4].copy(), step[:, 4:].copy()) for step in steps], np.int32)
            for lane in range(32):
                own = iter(sums[:, lane])
                run_thread((*inputs, out), block, warp + lane, lambda s, a, b, own=own: tuple(s + next(own)))
        return runtime.copy_in(arguments[-1], out)

    monkeypatch.setattr(runtime, "launch", launch_with_model)
    monkeypatch.setattr(runtime, "describe", lambda: ("model", (8, 0)))


@pytest.mark.parametrize(("dtype", "largest", "shape"), [(np.int8, 127, (128, 256)), (np.int16, 32639, (64, 128))])
def test_the_tensor_layout_gives_the_product(dtype, largest, shape, tensor_cores, rng):
    queries, references = (rng.integers(-largest, largest + 1, shape).astype(dtype) for _ in range(2))
    queries[:, 0], references[:, 0] = largest, -largest
    out = runtime.empty(shape[1] ** 2, np.float32)
    tensor.fill(tensor.arrange(cuda.to_device(queries)), tensor.arrange(cuda.to_device(references)), out)
    lengths = np.outer(*(np.linalg.norm(side.astype(float), axis=0) for side in (queries, references)))
    allowed = tensor.ROUNDINGS * 2.0**-24 * lengths if dtype is np.int16 else 0
    assert (np.abs(out.copy_to_host().reshape(lengths.shape) - queries.T.astype(int) @ references) <= allowed).all()


def test_tensor_cores_are_opt_in_and_give_the_same_answer(tensor_cores, rng):
    rows = hostile.outliers(rng, 60, 6)
    for precision, path in (("integer", "16-bit products"), ("auto", "float32 products")):
        index = mk.Index(rows[:57], engine=Engine("cuda", precision=precision))
        naive.assert_same_answer(index.nearest(rows[57:], k=20), naive.distances(rows[:57], rows[57:]))
        assert index.path.startswith(path)
