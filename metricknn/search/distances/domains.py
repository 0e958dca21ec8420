"""The values that some distances are not defined for."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from metricknn.data.rows import read
from metricknn.data.sparse import SparseRows


class Domain(NamedTuple):
    """``outside(block)`` marks the values that break the ``rule``. No value below ``least`` is ever inside."""

    rule: str
    remedy: str
    least: float
    outside: Callable[[np.ndarray], np.ndarray]
    is_floor: bool = False
    """Whether every value from ``least`` up is inside."""

    def check(self, block: np.ndarray | SparseRows, metric: str, name: str, first_row: int) -> None:
        """Refuse a block of rows, naming the first value outside."""
        if self.is_floor:  # the rows' least values tell which one to read
            row = int(self.outside(block.min(axis=1)).argmax())
            first_row += row
            block = block[row : row + 1]
        block = read(block)
        outside = self.outside(block)
        if not outside.any():
            return
        row, column = np.argwhere(outside)[0]
        where = f"{name} holds {block[row, column]:g} at row {first_row + row}, column {column} (counted from 0)"
        raise ValueError(f"{metric} takes {self.rule}, but {where}; {self.remedy}")


def _not_bytes(block: np.ndarray) -> np.ndarray:
    if block.dtype.itemsize == 1:
        return np.zeros(1, bool)
    return (block < -128) | (block > 255) | (block % 1 != 0)


def _not_radians(block: np.ndarray) -> np.ndarray:
    # The margin admits a pole that was rounded to float16.
    return np.abs(block) > np.array([math.pi / 2, 2 * math.pi]) * 1.001


NOT_NEGATIVE = Domain(
    "no negative features",
    "choose another metric, and do not centre or project the rows",
    0.0,
    lambda block: block < 0,
    is_floor=True,
)
NOT_ZERO = Domain(
    "no zeros without smoothing", "raise `smoothing`", math.ulp(0), lambda block: block == 0, is_floor=True
)
BYTES = Domain(
    "bytes, as numpy.packbits gives them",
    "for one bit or category in each feature, choose hamming",
    -128.0,
    _not_bytes,
)
RADIANS = Domain(
    "a latitude and then a longitude in radians",
    "convert degrees with numpy.radians, and do not normalise the rows",
    -math.inf,
    _not_radians,
)
