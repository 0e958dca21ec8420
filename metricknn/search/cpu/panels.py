"""How rounded rows lie in memory: as panels, shaped (panel, word, row). A word is one float, or several integers."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from metricknn.search.cpu import processor
from metricknn.search.precision.formats import Format
from metricknn.search.precision.rounding import SMALL_RUN

ALIGNMENT = 96
"""Every panel's rows divide this."""
STRIPE = 2 * ALIGNMENT
"""References that share one row of ``Packed.worst``."""
SUM = 2
"""Beside the bias and the gain, a row's terms hold the sum of its bytes."""
SMALL_RUN_WORDS = 1 + SMALL_RUN // 4
"""A run of 7-bit values follows a word of corrections."""
_CACHE_LINE = 64


class PanelShape(NamedTuple):
    """A format's word, and the rows in one of its panels."""

    word: np.dtype
    rows: int


@cache
def panel_shape(format: Format) -> PanelShape:
    if format is Format.BLAS:
        return PanelShape(format.dtype, 1)
    if format is Format.STEPS:
        return PanelShape(format.dtype, ALIGNMENT)
    word = _word(format)
    # Only a float32 product needs no register for its intermediate results.
    vectors = 3 if format is Format.FLOATS or processor.REGISTERS > 16 else 2
    return PanelShape(word, vectors * processor.REGISTER_BYTES // word.itemsize)


def _word(format: Format) -> np.dtype:
    if format.dtype.kind == "f":
        return format.dtype
    return np.dtype(np.int64 if format is Format.LEVELS and not processor.NEON else np.int32)


def words_in_row(format: Format, features: int) -> int:
    corrections = math.ceil(features / SMALL_RUN) if format is Format.SMALL_BYTES else 0
    return math.ceil(features * format.dtype.itemsize / panel_shape(format).word.itemsize) + corrections


def rounded_up(count: int, multiple: int) -> int:
    return count + -count % multiple


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype | type) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    return _aligned(np.zeros, shape, dtype)


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype | type) -> np.ndarray:
    return _aligned(np.empty, shape, dtype)


def _aligned(allocate: Callable[..., np.ndarray], shape: tuple[int, ...], dtype: np.dtype | type) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = allocate(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)
