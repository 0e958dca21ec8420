"""The CPU's tiled loop: the totals of a block of queries against a block of references.

Both sides are packed as panels, shaped (panel, word, row). A word is one float, or several small integers.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from metricknn.search.compiling.jit import Function, cpu_kernel, kernel_helper
from metricknn.search.cpu import integers, powers, processor  # noqa: F401 (powers adds an overload)
from metricknn.search.cpu.lanes import convert, interleave, load, prefetch, registers, splat, store, unrolled
from metricknn.search.distances.definitions import Distance, Norm, Stepwise
from metricknn.search.distances.steps import PRODUCT_RUN, add, gap_step, larger, product_step
from metricknn.search.precision.formats import Format
from metricknn.search.precision.rounding import BIAS, GAIN, product_total

DEPTH = PRODUCT_RUN
"""Words that are summed in registers before the sum joins the total. Short sums keep the error bound tight."""
ALIGNMENT = 96
"""Every panel's rows divide this."""
HEIGHTS = 24
"""The height of every register tile divides this."""
SUM = 2
"""Beside the bias and the gain, a row's terms hold the sum of its bytes."""


class PanelShape(NamedTuple):
    """A format's word, and the rows in one of its panels."""

    word: np.dtype
    rows: int


def layout(format: Format) -> PanelShape:
    if format in (Format.STEPS, Format.BLAS):
        return PanelShape(format.dtype, 1 if format is Format.BLAS else ALIGNMENT)
    word = np.dtype(np.int64 if format is Format.LEVELS else np.int32 if format.dtype.kind == "i" else np.float32)
    # Only a float32 product needs no register for its intermediate results.
    vectors = 3 if format is Format.FLOATS or processor.REGISTERS > 16 else 2
    return PanelShape(word, vectors * processor.REGISTER_BYTES // word.itemsize)


def roundings(format: Format, features: int) -> float:
    """How many float32 roundings one term of a total can meet."""
    sums = math.ceil(features * format.dtype.itemsize / layout(format).word.itemsize / DEPTH)
    if format is Format.BYTES:  # the offset is summed too, and is at most sqrt(features) times the rows' lengths
        return (sums + 2) * (1 + 2 * math.sqrt(features))
    if format is Format.BLAS:  # in any order
        return features + 1
    return sums + 1 + (min(features, DEPTH) if format.dtype.kind == "f" else 0)


@cache
def panel_loop(step: Function, merge: Function, width: int, word: np.dtype, result: type) -> Function:
    """``loop(queries, count, references, panel, out)`` fills the columns of ``out`` that belong to one panel.

    A few queries at a time meet the whole panel, with all of their sums in registers.
    """
    height = max(rows for rows in range(1, processor.REGISTERS // 4 + 1) if width % rows == 0)
    lanes, ahead = processor.REGISTER_BYTES // word.itemsize, DEPTH // 2 * width
    vectors, scalar = width // lanes, word.type
    count_of_sums = height * vectors

    @kernel_helper
    def clear(s: int, sums: Any) -> None:
        sums[s] = splat(scalar(0), lanes)

    @kernel_helper
    def advance(s: int, sums: Any, queries: np.ndarray, at: int, references: np.ndarray, base: int) -> None:
        query = splat(queries.flat[at + s // vectors], lanes)
        sums[s] = step(sums[s], query, load(references, base + s % vectors * lanes, lanes))

    @kernel_helper
    def hand_in(s: int, sums: Any, out: np.ndarray, corner: int, begun: bool) -> None:
        place, part = corner + s // vectors * out.shape[1] + s % vectors * lanes, convert(sums[s], result)
        store(out, place, merge(load(out, place, lanes), part) if begun else part)

    @kernel_helper
    def loop(queries: np.ndarray, count: int, references: np.ndarray, panel: int, out: np.ndarray) -> None:
        words, sums = references.shape[1], registers(splat(scalar(0), lanes), count_of_sums)
        for start in range(0, words, DEPTH):
            depth, base = min(DEPTH, words - start), (panel * words + start) * width
            for first in range(0, count, height):
                at = (first // width * words + start) * width + first % width
                unrolled(clear, count_of_sums, (sums,))
                for w in range(0, depth * width, width):
                    prefetch(references, base + w + ahead)
                    unrolled(advance, count_of_sums, (sums, queries, at + w, references, base + w))
                unrolled(hand_in, count_of_sums, (sums, out, first * out.shape[1] + panel * width, start > 0))

    return loop


@cache
def tile_kernel(format: Format, distance: Distance) -> Function:
    """``kernel(queries, count, references, out)`` writes ``count`` rows of sums, a column for each packed row."""
    word, width = layout(format)
    if isinstance(distance, Stepwise):
        return _stepwise_kernel(distance.step, distance.finish)
    if format is Format.BLAS:
        return _blas_kernel
    step = {
        Format.BYTES: integers.byte_product_step,
        Format.WORDS: integers.word_product_step,
        Format.LEVELS: integers.byte_gap_step,
        Format.FLOATS: product_step,
    }.get(format)
    p = format.p(distance) if isinstance(distance, Norm) else 2.0
    return panels_kernel(panel_loop(step or gap_step(p), larger if p == math.inf else add, width, word, float32))


@cache
def panels_kernel(loop: Function) -> Function:
    @cpu_kernel
    def tile(queries: np.ndarray, count: int, references: np.ndarray, out: np.ndarray) -> None:
        for panel in range(len(references)):
            loop(queries, count, references, panel, out)

    return tile


@cpu_kernel
def finish_products(
    out: np.ndarray, queries: np.ndarray, references: np.ndarray, row: int, column: int, offset: int
) -> None:
    """Turn a tile of products into totals, given all rows' terms and the tile's corner among them."""
    width = out.shape[1]
    biases, gains = references[BIAS, column : column + width], references[GAIN, column : column + width]
    for i in range(len(out)):
        totals, bias, gain = out[i], queries[BIAS, row + i], queries[GAIN, row + i]
        excess = float32(offset) * queries[SUM, row + i]
        for j in range(width):
            totals[j] = product_total(totals[j] - excess, bias, gain, biases[j], gains[j])


@cpu_kernel
def transpose(totals: np.ndarray, out: np.ndarray) -> None:
    """``out[:] = totals.T`` in squares of 8, which must divide both sides. NumPy takes several times as long."""
    height, width = totals.shape
    square, mixed = registers(load(totals, 0, 8), 8), registers(load(totals, 0, 8), 8)
    for j in range(0, width, 8):
        for i in range(0, height, 8):
            for row in range(8):
                square[row] = load(totals, (i + row) * width + j, 8)
            for _ in range(3):
                for row in range(4):
                    mixed[2 * row], mixed[2 * row + 1] = interleave(square[row], square[row + 4])
                for row in range(8):
                    square[row] = mixed[row]
            for row in range(8):
                store(out, (j + row) * height + i, square[row])


def _blas_kernel(queries: np.ndarray, count: int, references: np.ndarray, out: np.ndarray) -> None:
    np.matmul(queries[:count, :, 0], references[:, :, 0].T, out=out[:count])


def _stepwise_kernel(step: Function, finish: Function) -> Function:
    """A user's step may branch or call `math`, which `Lanes` cannot; LLVM vectorises this loop where it can."""

    @cpu_kernel
    def tile(queries: np.ndarray, count: int, references: np.ndarray, out: np.ndarray, sums: np.ndarray) -> None:
        width = len(sums)
        for panel in range(len(references)):
            for i in range(count):
                for j in range(width):
                    sums[j] = 0.0
                for f in range(references.shape[1]):
                    value, column = queries[i // width, f, i % width], references[panel, f]
                    for j in range(width):
                        sums[j] = step(sums[j], value, column[j])
                for j in range(width):
                    out[i, panel * width + j] = finish(sums[j])

    return lambda *arguments: tile(*arguments, np.empty(ALIGNMENT))
