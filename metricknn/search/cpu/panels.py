"""How rounded rows lie in memory: as panels, shaped (panel, word, row). A word is one float, or several integers."""

import math
from functools import partial

import numpy as np

from metricknn.search.compiling.jit import Function
from metricknn.search.cpu import processor
from metricknn.search.precision.formats import Format
from metricknn.search.precision.rounding import SMALL_RUN

ALIGNMENT = 96
"""Every panel's rows divide this."""
STRIPE = 2 * ALIGNMENT
"""References that share one row of ``Packed.worst``."""
EXCESS = 2
"""Beside the bias and the gain, a reference's terms hold what the queries' `integers.offset` adds to its products."""
SMALL_RUN_WORDS = 1 + SMALL_RUN // 4
"""A run of 7-bit values follows a word of corrections."""
_CACHE_LINE = 64


def word_of(format: Format) -> np.dtype:
    """What one lane of a register holds."""
    if format.dtype.kind == "f":
        return format.dtype
    return np.dtype(np.int64 if format is Format.LEVELS and not processor.NEON else np.int32)


def panel_rows(format: Format) -> int:
    if format is Format.BLAS:
        return 1
    if format is Format.STEPS:
        return ALIGNMENT
    # Only a float32 product needs no register for its intermediate results.
    vectors = 3 if format is Format.FLOATS or processor.REGISTERS > 16 else 2
    return vectors * processor.REGISTER_BYTES // word_of(format).itemsize


def words_in_row(format: Format, features: int) -> int:
    corrections = math.ceil(features / SMALL_RUN) if format is Format.SMALL_BYTES else 0
    return math.ceil(features * format.dtype.itemsize / word_of(format).itemsize) + corrections


def rounded_up(count: int, multiple: int) -> int:
    return count + -count % multiple


def _aligned(allocate: Function, shape: tuple[int, ...], dtype: np.dtype | type) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = allocate(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


aligned_zeros = partial(_aligned, np.zeros)
aligned_empty = partial(_aligned, np.empty)
