"""Products of 8-bit and 16-bit rows on the tensor cores. A 16-bit value is two bytes, ``256 * high + low``.

Integer sums are exact, so no bound rests on how the hardware rounds. Rows are packed as planes of bytes, in words
shaped (plane, group of 8 rows, stretch of 64 features, row, 16): each load of a warp is then 512 adjacent bytes. A
product does not care in which order its features come, so each lane takes 16 adjacent ones for two instructions.
"""

from itertools import product
from typing import Any

from numba import cuda
from numpy import float32, int32

from metricknn.search.compiling.jit import kernel_helper
from metricknn.search.cuda import runtime
from metricknn.search.cuda.instructions import load4, mma
from metricknn.search.cuda.tiles import TILE

STRETCH = 64
ROUNDINGS = 45
"""Four parts are converted and added, and their sizes sum to at most nine times the product of the rows' lengths."""


def arrange(rounded: Any) -> Any:
    """Int8 or int16 values shaped (feature, row), as planes."""
    (features, count), planes = rounded.shape, rounded.dtype.itemsize
    words = runtime.empty((planes, count // 8, features // STRETCH, 8, 16), int32)
    runtime.launch_over(_arrange, count, rounded, words)
    return words


def fill(queries: Any, references: Any, out: Any) -> None:
    """Write the products of all packed rows to ``out``, which is flat."""
    planes, groups, stretches = queries.shape[:3]
    height, width = 8 * groups, 8 * references.shape[1]
    left, right = (side.reshape((planes, side.size // planes)) for side in (queries, references))
    for i, j in product(range(planes), repeat=2):
        weight = float32(256 ** (i + j))
        runtime.launch(_tile, (width // TILE, height // TILE), 128, left[i], right[j], stretches, weight, width, out)


@runtime.kernel
def _arrange(rounded: Any, words: Any) -> None:
    row = cuda.grid(1)
    if row < rounded.shape[1]:
        for f in range(0, rounded.shape[0], 4):
            lows, highs = 0, 0
            for place in range(4):
                value = int(rounded[f + place, row])
                lows |= (value & 255) << 8 * place
                highs |= ((value + 128) >> 8 & 255) << 8 * place
            for plane in range(words.shape[0]):
                word = highs if plane else lows
                words[plane, row // 8, f // STRETCH, row % 8, f % STRETCH // 4] = (word ^ 1 << 31) - (1 << 31)


@kernel_helper
def _product(s: tuple, upper: tuple, lower: tuple, b: tuple) -> tuple:
    """16 queries by 8 references by 64 features."""
    s = mma(s, (upper[0], lower[0], upper[1], lower[1]), (b[0], b[1]))
    return mma(s, (upper[2], lower[2], upper[3], lower[3]), (b[2], b[3]))


@kernel_helper
def _groups(words: Any, at: int, stride: int) -> tuple:
    return load4(words, at), load4(words, at + stride), load4(words, at + 2 * stride), load4(words, at + 3 * stride)


@kernel_helper
def _strip(s: tuple, upper: tuple, lower: tuple, b: tuple) -> tuple:
    first, second = _product(s[0], upper, lower, b[0]), _product(s[1], upper, lower, b[1])
    return first, second, _product(s[2], upper, lower, b[2]), _product(s[3], upper, lower, b[3])


@kernel_helper
def _square(s: tuple, a: tuple, b: tuple) -> tuple:
    """32 queries by 32 references."""
    return _strip(s[0], a[0], a[1], b), _strip(s[1], a[2], a[3], b)


@kernel_helper
def _put(out: Any, at: int, width: int, s: tuple, weight: float32) -> None:
    """The part of weight 1 comes first, and the others are added to it."""
    for place, value in ((at, s[0]), (at + 1, s[1]), (at + 8 * width, s[2]), (at + 8 * width + 1, s[3])):
        out[place] = float32(value) * weight + (out[place] if weight > 1 else float32(0))


@kernel_helper
def _put_strip(out: Any, at: int, width: int, s: tuple, weight: float32) -> None:
    _put(out, at, width, s[0], weight)
    _put(out, at + 8, width, s[1], weight)
    _put(out, at + 16, width, s[2], weight)
    _put(out, at + 24, width, s[3], weight)


@kernel_helper
def _put_square(out: Any, at: int, width: int, s: tuple, weight: float32) -> None:
    _put_strip(out, at, width, s[0], weight)
    _put_strip(out, at + 16 * width, width, s[1], weight)


@runtime.kernel
def _tile(queries: Any, references: Any, stretches: int, weight: float32, width: int, out: Any) -> None:
    """One plane of the queries against one of the references. Each of four warps makes 64 x 64 products."""
    lane, warp, stride = cuda.threadIdx.x & 31, cuda.threadIdx.x >> 5, 128 * stretches
    top, edge = cuda.blockIdx.y * TILE + 64 * (warp >> 1), cuda.blockIdx.x * TILE + 64 * (warp & 1)
    q, r = top // 8 * stride + 4 * lane, edge // 8 * stride + 4 * lane
    zeros = (int32(0), int32(0), int32(0), int32(0))
    s00 = s01 = s10 = s11 = ((zeros, zeros, zeros, zeros), (zeros, zeros, zeros, zeros))
    for at in range(0, stride, 128):
        a0, a1 = _groups(queries, q + at, stride), _groups(queries, q + at + 4 * stride, stride)
        b0, b1 = _groups(references, r + at, stride), _groups(references, r + at + 4 * stride, stride)
        s00, s01 = _square(s00, a0, b0), _square(s01, a0, b1)
        s10, s11 = _square(s10, a1, b0), _square(s11, a1, b1)
    at = (top + (lane >> 2)) * width + edge + 2 * (lane & 3)
    _put_square(out, at, width, s00, weight)
    _put_square(out, at + 32, width, s01, weight)
    _put_square(out, at + 32 * width, width, s10, weight)
    _put_square(out, at + 32 * width + 32, width, s11, weight)
