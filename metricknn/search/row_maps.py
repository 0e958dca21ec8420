"""Float64 maps of rows that both devices can run, with one order of summation.

Calling one maps a block of rows on the CPU. In a `Mapped` view that a GPU searches, it runs on the card.
"""

from dataclasses import dataclass

import numpy as np

from metricknn.search.cpu.linear import LinearMap

__all__ = ["LinearMap", "Standardization", "UnitNorm"]


@dataclass(frozen=True)
class UnitNorm:
    """Divides each non-zero row by its p-norm; for infinite p, by its largest entry."""

    p: float

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        block = rows.astype(np.float64)
        largest = np.abs(block).max(axis=1, keepdims=True)
        block /= np.where(largest > 0, largest, 1)
        if self.p == np.inf:
            return block
        with np.errstate(over="ignore"):
            norms = (np.abs(block) ** self.p).sum(axis=1, keepdims=True) ** (1 / self.p)
        if np.isinf(norms).any():
            raise ValueError(f"a row's l{self.p:g} norm is beyond float64's range; use a larger P")
        return block / np.where(norms > 0, norms, 1)


@dataclass(frozen=True, eq=False)
class Standardization:
    """``(rows - shift) / scale``, where both are float64 and hold a value for each column."""

    shift: np.ndarray
    scale: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        block = rows - self.shift
        block /= self.scale
        return block
