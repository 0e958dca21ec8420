"""The checks that input passes before any work starts."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from metricknn.data.arrays import on_gpu, to_numpy
from metricknn.data.rows import Rows, View, blocks, read


@dataclass(frozen=True, eq=False)
class Checked(View):
    """Rows outside memory, each block of which is checked for NaN and infinity when it is read."""

    name: str

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        block = read(self.source, index)
        check_finite(block, self.name, range(len(self))[index] if isinstance(index, slice) else index)
        return block


def check_rows(rows: Any, name: str, *, width: int | None = None) -> Rows:
    """A non-empty table of finite real numbers, ``width`` wide if that is given. Nothing large is copied."""
    outside_memory = isinstance(rows, np.memmap) or hasattr(rows, "chunks")
    if not (outside_memory or on_gpu(rows) or isinstance(rows, View)):
        rows = to_numpy(rows)
    if len(rows.shape) != 2:
        raise ValueError(f"{name} must be a table of rows by features, but has shape {tuple(rows.shape)}")
    if 0 in rows.shape:
        raise ValueError(f"{name} is empty: it has {rows.shape[0]} rows and {rows.shape[1]} features")
    if width is not None and rows.shape[1] != width:
        raise ValueError(f"{name} has {rows.shape[1]} features, but the references have {width}")
    if isinstance(rows, View) or on_gpu(rows):
        return rows
    if rows.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, but has dtype {rows.dtype}")
    if outside_memory:
        return Checked(rows, name)
    for start, block in blocks(rows):
        check_finite(block, name, range(start, start + len(block)))
    return rows


def check_finite(block: np.ndarray, name: str, row_numbers: range | np.ndarray) -> None:
    """Refuse NaN and infinity, naming the first such cell."""
    if block.dtype.kind == "f" and not np.isfinite(block).all():
        row, column = np.argwhere(~np.isfinite(block))[0]
        value = "NaN" if np.isnan(block[row, column]) else "infinity"
        raise ValueError(
            f"{name} holds {value} at row {row_numbers[row]}, column {column} (counted from 0); "
            "fill in the value or drop the row"
        )


def check_choice(name: str, value: Any, choices: Iterable[str]) -> str:
    """``value`` if it is among ``choices``; otherwise an error that lists them."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"unknown {name} {value!r}; choose from {', '.join(choices)}")
    return value


def check_count(name: str, value: Any, least: int = 1) -> int:
    """``value`` as an int, if it is a whole number no smaller than ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, but is {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, but is {value}")
    return int(value)
