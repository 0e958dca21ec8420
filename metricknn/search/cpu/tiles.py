"""The CPU's tiled loop: the sums of a block of queries against a block of references, both packed as panels."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from metricknn.search.compiling.jit import Function, cpu_kernel, kernel_helper
from metricknn.search.cpu import integers, processor
from metricknn.search.cpu.lanes import convert, load, operation, prefetch, registers, splat, store, unrolled
from metricknn.search.cpu.panels import ALIGNMENT, SMALL_RUN_WORDS, panel_rows, word_of, words_in_row
from metricknn.search.distances.definitions import Distance, Norm, Stepwise
from metricknn.search.distances.steps import PRODUCT_RUN, add, gap_step, larger, product_step
from metricknn.search.precision.formats import Format

HEIGHTS = 24
"""The height of every register tile divides this."""
TALLEST = 8
"""The most queries in a register tile. A lone query gets a tile of height 1, which only has to read the references."""


@operation
def _from_zero(builder: Any, total: Any, a: Any, b: Any) -> Any:
    return total.type(None)


@operation
def _as_it_is(builder: Any, total: Any) -> Any:
    return total


class Run(NamedTuple):
    """How some words are summed in registers before they join a total. Short runs keep the error bound tight."""

    step: Function
    merge: Function = add
    finish: Function = _as_it_is
    start: Function = _from_zero
    """Any other takes the run's first word, in place of the step."""
    words: int = PRODUCT_RUN


_RUNS = {
    Format.BYTES: Run(integers.byte_product_step),
    Format.SMALL_BYTES: Run(
        integers.small_byte_product_step, add, integers.both_halves, integers.small_byte_start, SMALL_RUN_WORDS
    ),
    Format.WORDS: Run(integers.word_product_step),
    Format.LEVELS: Run(integers.byte_gap_step),
    Format.LARGEST_LEVEL: Run(integers.largest_byte_gap_step, larger, integers.largest_byte),
    Format.FLOATS: Run(product_step),
}


def roundings(format: Format, features: int) -> float:
    """How many float32 roundings one term of a total can meet."""
    run_words = SMALL_RUN_WORDS if format is Format.SMALL_BYTES else PRODUCT_RUN
    runs = math.ceil(words_in_row(format, features) / run_words)
    if format is Format.BYTES:  # the offset is summed too, and is at most sqrt(features) times the rows' lengths
        return (runs + 2) * (1 + 2 * math.sqrt(features))
    if format is Format.BLAS:  # in any order
        return features + 1
    within_a_run = min(features, PRODUCT_RUN) if format.dtype.kind == "f" else 0
    return within_a_run + runs + 1


@cache
def tile_kernel(format: Format, distance: Distance | None = None, tallest: int = TALLEST) -> Function:
    """``kernel(queries, count, references, out)`` writes ``count`` rows of sums, a column for each packed row.

    Only float32 gaps and a user's steps depend on the ``distance``.
    """
    if isinstance(distance, Stepwise):
        return _stepwise_kernel(distance.step, distance.finish, distance.total_type)
    if format is Format.BLAS:
        return _blas_kernel
    p = format.p(distance) if isinstance(distance, Norm) else 2.0
    run = _RUNS.get(format) or Run(gap_step(p), larger if p == math.inf else add)
    return register_kernel(run, panel_rows(format), word_of(format), np.float32, tallest)


@cache
def register_kernel(run: Run, width: int, word: np.dtype, result: type, tallest: int) -> Function:
    """A tile kernel for panels of ``width`` rows. A few queries at a time meet a panel, with all sums in registers."""
    height = max(rows for rows in range(1, min(tallest, processor.REGISTERS // 4) + 1) if width % rows == 0)
    lanes = processor.REGISTER_BYTES // word.itemsize
    vectors = width // lanes
    count_of_sums = height * vectors
    # At this pace, the references' next run is fetched while `ALIGNMENT` queries meet this one.
    pace = math.ceil(width * height / ALIGNMENT)
    scalar = word.type
    step, merge, finish, start_sum, run_words = run
    first_step = 0 if start_sum is _from_zero else width

    @kernel_helper
    def advance(
        s: int, sums: Any, function: Function, queries: np.ndarray, at: int, references: np.ndarray, base: int
    ) -> None:
        query = splat(queries.flat[at + s // vectors], lanes)
        sums[s] = function(sums[s], query, load(references, base + s % vectors * lanes, lanes))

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
                    unrolled(advance, count_of_sums, (sums, start_sum, queries, at, references, base))
                    for w in range(first_step, depth * width, width):
                        prefetch(references, upcoming)
                        upcoming += pace
                        unrolled(advance, count_of_sums, (sums, step, queries, at + w, references, base + w))
                    corner = first * out.shape[1] + panel * width
                    unrolled(write, count_of_sums, (sums, out, corner, start > 0))

    return tile


def _blas_kernel(queries: np.ndarray, count: int, references: np.ndarray, out: np.ndarray) -> None:
    np.matmul(queries[:count, :, 0], references[:, :, 0].T, out=out[:count, : len(references)])


def _stepwise_kernel(step: Function, finish: Function, total_type: type) -> Function:
    """A user's step may branch or call `math`, which `Lanes` cannot; LLVM vectorises this loop where it can."""

    @cpu_kernel
    def tile(queries: np.ndarray, count: int, references: np.ndarray, out: np.ndarray, sums: np.ndarray) -> None:
        width = len(sums)
        for panel in range(len(references)):
            for i in range(count):
                sums.fill(0)
                for f in range(references.shape[1]):
                    value = queries[i // width, f, i % width]
                    column = references[panel, f]
                    for j in range(width):
                        sums[j] = step(sums[j], value, column[j])
                for j in range(width):
                    out[i, panel * width + j] = finish(sums[j])

    return lambda *arguments: tile(*arguments, np.empty(ALIGNMENT, total_type))
