"""Float32 rows that become their float64 unit rows only as they are read, so that cosine needs no second copy.

The bits are those of `preparing.unit_rows`, which divides a row by its largest entry and then by its length.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.extending import intrinsic
from numpy import float64

from metricknn.data.rows import View, frozen, read
from metricknn.search.compiling.arithmetic import max_in_any_order
from metricknn.search.compiling.jit import Function, cpu_kernel, kernel_helper
from metricknn.search.cpu.lanes import convert, load, prefetch, splat, store
from metricknn.search.cpu.llvm import elementwise, lowering
from metricknn.search.cpu.scoring import simd_fold
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.steps import add, product_step

_LANES = 16
NARROWEST = 2 * _LANES
_dot = simd_fold(product_step, add)


@dataclass(frozen=True, eq=False)
class UnitRows(View):
    """``divisors`` holds each row's two. A row has at least `NARROWEST` features."""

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
    """``a * b + c`` in lanes, rounded once."""
    return a(a, a, a), lowering(lambda builder, a, b, c: elementwise(builder, "fma", a, b, c))


@kernel_helper
def _inverted(divisor: float) -> tuple[Any, Any, Any]:
    """In lanes: minus the divisor, its rounded inverse, and what that rounding lost."""
    negated = splat(-divisor, _LANES)
    inverse = splat(1 / divisor, _LANES)
    return negated, inverse, _fused(inverse, negated, splat(1.0, _LANES)) * inverse


@kernel_helper
def _close_quotient(value: Any, inverted: tuple[Any, Any, Any]) -> Any:
    """``value / divisor`` to 100 bits, rounded once. A quotient of two float32 is never so near a tie, so is exact."""
    _, inverse, lost = inverted
    return _fused(value, inverse, value * lost)


@kernel_helper
def _quotient(value: Any, inverted: tuple[Any, Any, Any]) -> Any:
    """The bits of ``value / divisor`` in a fraction of the time (Markstein). Values from float32 cannot underflow."""
    negated, inverse, _ = inverted
    close = _close_quotient(value, inverted)
    remainder = _fused(close, negated, value)
    return _fused(remainder, inverse, close)


@kernel_helper
def _divide_row(parts: tuple[np.ndarray, np.ndarray], number: int, upcoming: int, out: np.ndarray) -> None:
    """One unit row, written to ``out``. ``parts`` are the source and the divisors.

    The ``upcoming`` row is fetched meanwhile, which hides most of the arithmetic.
    """
    rows, divisors = parts
    largest = _inverted(divisors[number, 0])
    length = _inverted(divisors[number, 1])
    for start in range(0, len(out), _LANES):
        f = min(start, len(out) - _LANES)
        prefetch(rows, upcoming * len(out) + f)
        values = convert(load(rows, number * len(out) + f, _LANES), float64)
        store(out, f, _quotient(_close_quotient(values, largest), length))


def divided_rows(score: Function) -> Function:
    """A score of a query and the number of one of some `UnitRows`."""

    @kernel_helper
    def score_by_number(query: np.ndarray, parts: Any, number: int, upcoming: int, scratch: np.ndarray) -> float:
        _divide_row(parts, number, upcoming, scratch)
        return score(query, scratch)

    return score_by_number


@cpu_kernel
def _divide_rows(parts: tuple[np.ndarray, np.ndarray], out: np.ndarray) -> None:
    for i in range(len(out)):
        _divide_row(parts, i, i + 1, out[i])


@cpu_kernel
def _measure(rows: np.ndarray, divisors: np.ndarray, scratch: np.ndarray) -> None:
    """A row of zeros is divided by 1."""
    for i in range(len(rows)):
        largest = 0.0
        for f in range(len(scratch)):
            largest = max_in_any_order(largest, abs(float64(rows[i, f])))
        divisors[i, 0] = largest if largest else 1.0
        divisors[i, 1] = 1.0
        _divide_row((rows, divisors), i, i + 1, scratch)
        divisors[i, 1] = math.sqrt(_dot(scratch, scratch)) if largest else 1.0
