"""The CPU's tiled loop: the sums of a block of queries against a block of references, both packed as panels."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from metricknn.search.compiling.jit import Function, cpu_kernel, kernel_helper
from metricknn.search.cpu import integers, powers, processor  # noqa: F401 (powers adds an overload)
from metricknn.search.cpu.lanes import convert, load, prefetch, splat, store
from metricknn.search.cpu.panels import ALIGNMENT, SMALL_RUN_WORDS, panel_shape, words_in_row
from metricknn.search.cpu.registers import registers, unrolled
from metricknn.search.distances.definitions import Distance, Norm, Stepwise
from metricknn.search.distances.steps import PRODUCT_RUN, add, gap_step, larger, product_step
from metricknn.search.precision.formats import Format

DEPTH = PRODUCT_RUN
"""Words that are summed in registers before the sum joins the total. Short sums keep the error bound tight."""
HEIGHTS = 24
"""The height of every register tile divides this."""
TALLEST = 8
"""The most queries in a register tile. A lone query gets a tile of height 1, which only has to read the references."""

_FIXED_STEPS = {
    Format.BYTES: integers.byte_product_step,
    Format.WORDS: integers.word_product_step,
    Format.LEVELS: integers.byte_gap_step,
    Format.LARGEST_LEVEL: integers.largest_byte_gap_step,
    Format.FLOATS: product_step,
}


def roundings(format: Format, features: int) -> float:
    """How many float32 roundings one term of a total can meet."""
    run_words = SMALL_RUN_WORDS if format is Format.SMALL_BYTES else DEPTH
    runs = math.ceil(words_in_row(format, features) / run_words)
    if format is Format.BYTES:  # the offset is summed too, and is at most sqrt(features) times the rows' lengths
        return (runs + 2) * (1 + 2 * math.sqrt(features))
    if format is Format.BLAS:  # in any order
        return features + 1
    within_a_run = min(features, DEPTH) if format.dtype.kind == "f" else 0
    return within_a_run + runs + 1


@cache
def tile_kernel(format: Format, distance: Distance, tallest: int = TALLEST) -> Function:
    """``kernel(queries, count, references, out)`` writes ``count`` rows of sums, a column for each packed row."""
    if isinstance(distance, Stepwise):
        return _stepwise_kernel(distance.step, distance.finish, distance.total_type)
    if format is Format.BLAS:
        return _blas_kernel
    shape = panel_shape(format)
    if format is Format.SMALL_BYTES:
        run = Run(SMALL_RUN_WORDS, integers.small_byte_start, integers.both_halves)
        return register_kernel(integers.small_byte_product_step, add, shape.rows, shape.word, float32, tallest, run)
    p = format.p(distance) if isinstance(distance, Norm) else 2.0
    step = _FIXED_STEPS.get(format) or gap_step(p)
    merge = larger if p == math.inf else add
    run = Run(finish=integers.largest_byte) if format is Format.LARGEST_LEVEL else Run()
    return register_kernel(step, merge, shape.rows, shape.word, float32, tallest, run)


@kernel_helper
def _from_zero(zero: Any, query: Any, reference: Any) -> Any:
    return zero


@kernel_helper
def _as_it_is(total: Any) -> Any:
    return total


class Run(NamedTuple):
    """The words that are summed in registers, and what is done to the sums before and after."""

    words: int = DEPTH
    start: Function = _from_zero
    """Any other takes the run's first word, in place of the step."""
    finish: Function = _as_it_is


@cache
def register_kernel(
    step: Function,
    merge: Function,
    width: int,
    word: np.dtype,
    result: type,
    tallest: int,
    run: Run = Run(),  # noqa: B008 (it is frozen)
) -> Function:
    """A tile kernel for panels of ``width`` rows. A few queries at a time meet a panel, with all sums in registers."""
    height = max(rows for rows in range(1, min(tallest, processor.REGISTERS // 4) + 1) if width % rows == 0)
    lanes = processor.REGISTER_BYTES // word.itemsize
    vectors = width // lanes
    count_of_sums = height * vectors
    # At this pace, the references' next run is fetched while `ALIGNMENT` queries meet this one.
    pace = math.ceil(width * height / ALIGNMENT)
    scalar = word.type
    run_words, start_sum, finish = run
    first_step = 0 if start_sum is _from_zero else width

    @kernel_helper
    def begin(s: int, sums: Any, queries: np.ndarray, at: int, references: np.ndarray, base: int) -> None:
        query = splat(queries.flat[at + s // vectors], lanes)
        reference = load(references, base + s % vectors * lanes, lanes)
        sums[s] = start_sum(splat(scalar(0), lanes), query, reference)

    @kernel_helper
    def advance(s: int, sums: Any, queries: np.ndarray, at: int, references: np.ndarray, base: int) -> None:
        query = splat(queries.flat[at + s // vectors], lanes)
        reference = load(references, base + s % vectors * lanes, lanes)
        sums[s] = step(sums[s], query, reference)

    @kernel_helper
    def write(s: int, sums: Any, out: np.ndarray, corner: int, begun: bool) -> None:
        place = corner + s // vectors * out.shape[1] + s % vectors * lanes
        total = convert(finish(sums[s]), result)
        if begun:
            total = merge(load(out, place, lanes), total)
        store(out, place, total)

    @cpu_kernel
    def tile(queries: np.ndarray, count: int, references: np.ndarray, out: np.ndarray) -> None:
        words = references.shape[1]
        sums = registers(splat(scalar(0), lanes), count_of_sums)
        for panel in range(len(references)):
            for start in range(0, words, run_words):
                depth = min(run_words, words - start)
                base = (panel * words + start) * width
                upcoming = base + depth * width
                for first in range(0, count, height):
                    at = (first // width * words + start) * width + first % width
                    unrolled(begin, count_of_sums, (sums, queries, at, references, base))
                    for w in range(first_step, depth * width, width):
                        prefetch(references, upcoming)
                        upcoming += pace
                        unrolled(advance, count_of_sums, (sums, queries, at + w, references, base + w))
                    corner = first * out.shape[1] + panel * width
                    unrolled(write, count_of_sums, (sums, out, corner, start > 0))

    return tile


def _blas_kernel(queries: np.ndarray, count: int, references: np.ndarray, out: np.ndarray) -> None:
    np.matmul(queries[:count, :, 0], references[:, :, 0].T, out=out[:count])


def _stepwise_kernel(step: Function, finish: Function, total_type: type) -> Function:
    """A user's step may branch or call `math`, which `Lanes` cannot; LLVM vectorises this loop where it can."""

    @cpu_kernel
    def tile(queries: np.ndarray, count: int, references: np.ndarray, out: np.ndarray, sums: np.ndarray) -> None:
        width = len(sums)
        for panel in range(len(references)):
            for i in range(count):
                for j in range(width):
                    sums[j] = 0.0
                for f in range(references.shape[1]):
                    value = queries[i // width, f, i % width]
                    column = references[panel, f]
                    for j in range(width):
                        sums[j] = step(sums[j], value, column[j])
                for j in range(width):
                    out[i, panel * width + j] = finish(sums[j])

    return lambda *arguments: tile(*arguments, np.empty(ALIGNMENT, total_type))
