"""Compiling and launching kernels, and moving arrays. All contact with the driver goes through here."""

import warnings
from typing import Any

import numpy as np
from numba import cuda

from metricknn.data.arrays import on_gpu
from metricknn.search.compiling.cache import keep_on_disk
from metricknn.search.compiling.jit import Function, named
from metricknn.search.cuda.probe import SIMULATED

MOST_THREADS = 256
# The simulator makes a Python thread of each, so kernels that work with any number get few.
THREADS = 4 if SIMULATED else MOST_THREADS

warnings.filterwarnings("ignore", ".*Grid size .* under-utilization")  # a few queries are no mistake


def kernel(function: Any, **options: Any) -> Any:
    """Compile ``function`` as a kernel on first use, and cache it on disk where there is a folder to write to."""
    named(function)
    if SIMULATED:
        return cuda.jit(function)
    compiled = cuda.jit(function, **options)
    if function.cacheable:
        keep_on_disk(compiled, cuda.dispatcher.CUDACache, cuda.__version__)
    return compiled


def launch(compiled: Function, blocks: Any, threads: int, *arguments: Any) -> None:
    compiled[blocks, threads](*arguments)  # type: ignore[index]


def launch_over(compiled: Function, count: int, *arguments: Any) -> None:
    """Launch at least ``count`` threads, in small blocks so that a few thousand still fill the card."""
    threads = min(THREADS, 64)
    launch(compiled, -(-count // threads), threads, *arguments)


def empty(shape: int | tuple[int, ...], dtype: Any) -> Any:
    return cuda.device_array(shape, dtype)


def zeros(shape: tuple[int, ...], dtype: Any) -> Any:
    flat = empty(int(np.prod(shape)), dtype)
    launch(_clear, 1 if SIMULATED else 1024, THREADS, flat)
    return flat.reshape(shape)


@kernel
def _clear(flat: Any) -> None:
    for at in range(cuda.grid(1), len(flat), cuda.gridsize(1)):
        flat[at] = 0


def to_device(array: np.ndarray) -> Any:
    return cuda.to_device(np.require(array, requirements=["C", "A", "W"]))


def copy_in(target: Any, array: np.ndarray) -> None:
    target.reshape(array.size).copy_to_device(array.ravel())


def to_host(array: Any) -> np.ndarray:
    return array.copy_to_host()


def view(array: Any) -> Any:
    """Another library's GPU array as Numba's, without a copy; None for an array that kernels cannot read in place."""
    if hasattr(array, "copy_to_host"):
        return array
    if not on_gpu(array):
        return None
    on_another_card = (
        hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[1] != cuda.get_current_device().id
    )
    return None if on_another_card else cuda.as_cuda_array(array)


def finish() -> None:
    """Wait for all launched kernels, so that each stage's time is its own."""
    cuda.synchronize()


def free_memory() -> float:
    return float(cuda.current_context().get_memory_info().free)


def describe() -> tuple[str, tuple[int, int]]:
    """The device's name and compute capability."""
    if SIMULATED:
        return "CUDA simulator", (0, 0)
    device = cuda.get_current_device()
    return device.name.decode() if isinstance(device.name, bytes) else device.name, device.compute_capability
