"""A row's sketch: its coordinates along a few principal axes, and the length of the rest.

Two sketches are never farther apart than their rows, whatever the axes. docs/exactness.md derives the rounding's share.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from metricknn.search.compiling.jit import kernel_helper
from metricknn.search.precision.rounding import EPSILON

_UNDERFLOW = 2.0**-60
LARGEST_SQUARES = 2.0**118
"""A row with a larger squared length could overflow float32, and its sketch says nothing."""
LEAST_SIZE = 2.0**-30
"""Rows whose values are usually smaller than this, or larger than its inverse, do not suit float32 sketches."""


def principal_axes(centred: np.ndarray, count: int) -> np.ndarray:
    """Roughly the leading axes of a float32 sample, as rows, from one step of subspace iteration."""
    basis, _ = np.linalg.qr(centred.T @ (centred @ centred[:count].T))
    projected = centred @ basis
    _, rotation = np.linalg.eigh(projected.T @ projected)
    return rotation.T[::-1] @ basis.T


class Sketcher(NamedTuple):
    """The ``axes`` are float32 rows. A head is within ``head_error`` times its row's length of an exact one."""

    centre: np.ndarray
    axes: np.ndarray
    head_error: float

    @classmethod
    def of(cls, centre: np.ndarray, axes: np.ndarray) -> "Sketcher":
        """The axes need not be quite orthonormal, since how far they are from that is measured."""
        count, features = axes.shape
        wide = axes.astype(np.float64)
        skew = float(np.linalg.norm(wide @ wide.T - np.eye(count))) + 2.0**-26
        return cls(centre, axes.copy(), skew + _sum_error(features) * math.sqrt(count) * (1 + skew))

    @np.errstate(all="ignore")
    def __call__(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows' sketches in float32, and how far at most each is from an exact one."""
        centred = np.subtract(rows, self.centre, out=np.empty(rows.shape, np.float32))
        sketches = np.empty((len(rows), len(self.axes) + 1), np.float32)
        heads = np.matmul(centred, self.axes.T, out=sketches[:, :-1])
        squares = np.vecdot(centred, centred).astype(np.float64)
        tails = np.sqrt((squares - np.vecdot(heads, heads)).clip(0))
        sketches[:, -1] = tails

        errors = sketch_error(squares, tails, self.head_error, rows.shape[1])
        overflowed = ~(squares < LARGEST_SQUARES)
        sketches[overflowed] = 0
        errors[overflowed] = math.inf
        return sketches, errors


@kernel_helper
def sketch_error(squares: Any, tails: Any, head_error: float, features: int) -> Any:
    """How far at most a sketch is from an exact one, given its centred row's squared length and its own last value."""
    summing = _sum_error(features)
    lengths = np.sqrt(squares * (1 + 2 * summing)) + _UNDERFLOW
    square_error = ((1 + head_error) ** 2 * (1 + 2 * summing) - 1) * lengths**2 + _UNDERFLOW**2
    tail_errors = np.minimum(np.sqrt(square_error), square_error / tails)
    return tail_errors + (head_error + 4 * EPSILON) * lengths + _UNDERFLOW


@kernel_helper
def _sum_error(terms: int) -> float:
    """The error of a float32 sum of products in any order, as a share of the sum of their sizes."""
    return (terms + 1) * EPSILON / (1 - (terms + 1) * EPSILON)
