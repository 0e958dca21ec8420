"""Compiling kernels, and writing loops whose values stay in registers."""

from functools import cache
from importlib.metadata import version
from typing import Any

from numba import cuda

from metricknn.search.compiling.cache import keep_on_disk
from metricknn.search.compiling.jit import Function, kernel_helper, named
from metricknn.search.cuda.probe import SIMULATED

ALIGNMENT = None if SIMULATED else 16
"""The alignment of a shared array that is read or written 16 bytes at a time."""

if not SIMULATED:
    cuda.dispatcher.config.CUDA_LOW_OCCUPANCY_WARNINGS = 0  # a few queries are no mistake


def kernel(function: Any, **options: Any) -> Any:
    """Compile ``function`` as a kernel on first use, and keep the result on disk."""
    named(function)
    if SIMULATED:
        return cuda.jit(function)
    compiled = cuda.jit(function, **options)
    if function.cacheable:
        keep_on_disk(compiled, cuda.dispatcher.CUDACache, version("numba-cuda"))
    return compiled


@cache
def unrolled(function: Function, count: int) -> Function:
    """``(items, common) -> tuple(function(items[i], i, common) for i in range(count))``, for 1, 4 or 8 items.

    A tuple stays in registers, where an array that a loop indexes may be put in memory.
    """

    @kernel_helper
    def one(items: tuple, common: Any) -> tuple:
        return (function(items[0], 0, common),)

    @kernel_helper
    def four(items: tuple, common: Any) -> tuple:
        return (
            function(items[0], 0, common),
            function(items[1], 1, common),
            function(items[2], 2, common),
            function(items[3], 3, common),
        )

    @kernel_helper
    def eight(items: tuple, common: Any) -> tuple:
        return (
            function(items[0], 0, common),
            function(items[1], 1, common),
            function(items[2], 2, common),
            function(items[3], 3, common),
            function(items[4], 4, common),
            function(items[5], 5, common),
            function(items[6], 6, common),
            function(items[7], 7, common),
        )

    return {1: one, 4: four, 8: eight}[count]
