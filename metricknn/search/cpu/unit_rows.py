"""Float32 rows that become their float64 unit rows only as they are read, so that cosine needs no second copy.

The bits are those of `preparing.unit_rows`, which divides a row by its largest entry and then by its length.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy import float64

from metricknn.data.rows import View, frozen, read
from metricknn.search.compiling.arithmetic import max_in_any_order
from metricknn.search.compiling.jit import Function, cpu_kernel, kernel_helper
from metricknn.search.cpu.llvm import call, lowering
from metricknn.search.cpu.scoring import simd_fold
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.steps import add, product_step

_dot = simd_fold(product_step, add)


@dataclass(frozen=True, eq=False)
class UnitRows(View):
    """``divisors`` holds each row's two."""

    divisors: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, threads: int | None) -> "UnitRows":
        divisors = np.empty((len(rows), 2))

        def measure_span(span: slice) -> None:
            _measure(rows[span], divisors[span], np.empty(rows.shape[1]))

        Workers(threads).split(measure_span, len(rows), rows.shape[1] / 4)
        return cls(rows, divisors)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(float64)

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        rows = frozen(read(self.source, index))
        out = np.empty(rows.shape)
        _divide_rows((rows, self.divisors[index]), out)
        return out


@intrinsic
def _fused(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, rounded once."""
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lowering(lambda builder, a, b, c: call(builder, "llvm.fma.f64", a.type, a, b, c))


@kernel_helper
def _inverted(divisor: float) -> tuple[float, float, float]:
    """The divisor, its rounded inverse, and what that rounding lost."""
    inverse = 1 / divisor
    return divisor, inverse, _fused(-inverse, divisor, 1.0) * inverse


@kernel_helper
def _quotient(value: float, inverted: tuple[float, float, float]) -> float:
    """The bits of ``value / divisor`` in a fraction of the time (Markstein). Values from float32 cannot underflow."""
    divisor, inverse, lost = inverted
    close = _fused(value, inverse, value * lost)
    remainder = _fused(-close, divisor, value)
    return _fused(remainder, inverse, close)


@kernel_helper
def _divide_row(parts: tuple[np.ndarray, np.ndarray], number: int, out: np.ndarray) -> None:
    """One unit row, written to ``out``. ``parts`` are the source and the divisors."""
    rows, divisors = parts
    row = rows[number]
    largest = _inverted(divisors[number, 0])
    length = _inverted(divisors[number, 1])
    for f in range(len(out)):
        out[f] = _quotient(_quotient(float64(row[f]), largest), length)


def divided_rows(score: Function) -> Function:
    """A score of a query and the number of one of some `UnitRows`."""

    @kernel_helper
    def score_by_number(query: np.ndarray, parts: Any, number: int, room: np.ndarray) -> float:
        _divide_row(parts, number, room)
        return score(query, room)

    return score_by_number


@cpu_kernel
def _divide_rows(parts: tuple[np.ndarray, np.ndarray], out: np.ndarray) -> None:
    for i in range(len(out)):
        _divide_row(parts, i, out[i])


@cpu_kernel
def _measure(rows: np.ndarray, divisors: np.ndarray, room: np.ndarray) -> None:
    """A row of zeros is divided by 1."""
    for i in range(len(rows)):
        largest = 0.0
        for f in range(len(room)):
            largest = max_in_any_order(largest, abs(float64(rows[i, f])))
        divisors[i, 0] = largest if largest else 1.0
        inverted = _inverted(divisors[i, 0])
        for f in range(len(room)):
            room[f] = _quotient(float64(rows[i, f]), inverted)
        divisors[i, 1] = math.sqrt(_dot(room, room)) if largest else 1.0
