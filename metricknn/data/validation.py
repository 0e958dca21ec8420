"""The checks that input passes before any work starts."""

from collections.abc import Collection
from dataclasses import dataclass
from math import isnan
from numbers import Integral, Real
from typing import Any

import numpy as np

from metricknn.data.arrays import on_gpu
from metricknn.data.cell_values import FILL_REMEDY
from metricknn.data.rows import Rows, View, block_rows, blocks, read


@dataclass(frozen=True, eq=False)
class Checked(View):
    """Rows outside memory, each block of which is checked for NaN and infinity when it is read."""

    name: str

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        block = read(self.source, index)
        check_finite(block, self.name, range(len(self))[index] if isinstance(index, slice) else index)
        return block


def is_outside_memory(rows: Any) -> bool:
    return isinstance(rows, np.memmap) or (hasattr(rows, "chunks") and hasattr(rows, "shape"))


def check_numbers(rows: Rows, name: str) -> Rows:
    """A table, if it holds finite real numbers. One that is outside memory is checked when it is read."""
    if type(rows) is np.ndarray and rows.dtype.kind == "f" and len(rows) <= block_rows(rows.shape[1]):
        check_finite(rows, name, range(len(rows)))  # a query of one row should not pay for the tests below
        return rows
    if isinstance(rows, View) or on_gpu(rows):
        return rows
    check_real(read(rows, slice(0, 0)).dtype, name)
    if is_outside_memory(rows):
        return Checked(rows, name)
    for start, block in blocks(rows):
        check_finite(block, name, range(start, rows.shape[0]))
    return rows


def check_real(dtype: np.dtype, name: str) -> None:
    if dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, but has dtype {dtype}; convert it with .astype(float)")


def check_shape(shape: tuple[int, ...], name: str, width: int | None = None) -> None:
    """Refuse what is not a table with at least one cell, ``width`` wide if that is given."""
    if 0 in shape:
        raise ValueError(f"{name} is empty: it has shape {shape}; at least one row and one feature are needed")
    if len(shape) != 2:
        raise ValueError(
            f"{name} must be a table of rows by features, but has shape {shape}; "
            "pass an array with each row as one vector, as .reshape(rows, -1) gives"
        )
    if isnan(sum(shape)):
        raise ValueError(f"the size of {name} is unknown; call its .compute_chunk_sizes() first")
    if width and shape[1] != width:
        raise ValueError(
            f"{name} has {shape[1]} features, but the references have {width}; both must come from one embedding"
        )


def check_finite(block: np.ndarray, name: str, row_numbers: range | np.ndarray) -> None:
    """Refuse NaN and infinity, naming the first such cell."""
    if block.dtype.kind == "f" and not np.isfinite(block).all():
        row, column = np.argwhere(~np.isfinite(block))[0]
        value = "NaN" if np.isnan(block[row, column]) else "infinity"
        filling = f", or {FILL_REMEDY}" if value == "NaN" else ""
        raise ValueError(
            f"{name} holds {value} at row {row_numbers[row]}, column {column} (counted from 0); "
            f"fill in the value or drop the row{filling}"
        )


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """``value`` if it is among ``choices``; otherwise an error that lists them."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"unknown {name} {value!r}; choose from {', '.join(choices)}")
    return value


def check_count(name: str, value: Any, least: int = 1) -> int:
    """``value`` as an int, if it is a whole number no smaller than ``least``."""
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise TypeError(f"{name} must be a whole number, but is {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, but is {value}")
    return int(value)


def check_number(name: str, value: Any, *, zero: bool = False, most: float = np.inf) -> float:
    """``value`` as a float, if it is finite, at most ``most``, and above 0 or, with ``zero``, equal to it."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, but is {value!r}")
    number = float(value)
    large_enough = number >= 0 if zero else number > 0
    if not (large_enough and number <= most and np.isfinite(number)):
        lower = "at least 0" if zero else "above 0"
        upper = f"at most {most:g}" if np.isfinite(most) else "finite"
        raise ValueError(f"{name} must be {lower} and {upper}, but is {value}")
    return number
