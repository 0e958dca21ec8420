"""The steps that sums along a row are made of, and the order in which both devices take them."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy import float64

from metricknn.search.compiling.arithmetic import power, times
from metricknn.search.compiling.jit import Function, kernel_helper

PARTIAL_SUMS = 16
"""The deciding score's order of summation: feature f joins sum ``f % 16``; the sums are merged by halves, the upper
eight into the lower eight and so on; features after the last full group of 16 then follow one by one."""
PRODUCT_RUN = 128
"""A float64 matrix product sums runs of this many features, and then the runs, all in order."""

Fold = Callable[[Function, Function], Function]
"""``fold(step, merge)`` is a device's way to run a step along two rows in the order that `PARTIAL_SUMS` fixes."""
Walk = Callable[[Function], Function]
"""``walk(step)`` gives ``run(total, a, b)``, which takes a total by the step along two rows, feature by feature."""


@kernel_helper
def add(a: Any, b: Any) -> Any:
    return a + b


@kernel_helper
def larger(a: Any, b: Any) -> Any:
    return max(a, b)


@kernel_helper
def product_step(total: Any, a: Any, b: Any) -> Any:
    return total + times(a, b)


@kernel_helper
def largest_gap_step(total: Any, a: Any, b: Any) -> Any:
    return max(total, abs(a - b))


@cache
def gap_step(p: float) -> Function:
    """``total + |a - b| ** p``; for infinite p, the larger of the total and the gap."""
    if p == math.inf:
        return largest_gap_step
    raise_to_p = power(p)
    if p % 2 == 0 and p <= 1024:
        return kernel_helper(lambda total, a, b: total + raise_to_p(a - b))
    return kernel_helper(lambda total, a, b: total + raise_to_p(abs(a - b)))


@cache
def dense_walk(step: Function) -> Function:
    """The `Walk` along two arrays."""

    @kernel_helper
    def run(total: Any, a: np.ndarray, b: np.ndarray) -> Any:
        for f in range(len(a)):
            total = step(total, float64(a[f]), float64(b[f]))
        return total

    return run
