"""How a warp of the tile kernel turns one stage of packed rows into sums, for each format and generation of card.

A warp's sums are strips of 16 queries by 32 references, and a strip is 4 cells of 16 by 8. In a cell, lane
``4 * g + t`` has the queries g and g + 8 with the references 2t and 2t + 1, in that order. The tensor cores fix this
layout, and the ordinary cores keep it, so that one kernel serves both. A cell holds one or more sets of four sums.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.cuda import instructions
from metricknn.search.cuda.instructions import each, float32, float64, int32, load, strides
from metricknn.search.cuda.packing import STAGE_BYTES
from metricknn.search.distances.definitions import Distance, Norm, Stepwise
from metricknn.search.distances.steps import gap_step, product_step
from metricknn.search.precision.formats import Format

PITCH_BYTES = STAGE_BYTES + 16
"""From one row to the next in shared memory. The padding puts eight rows in different banks."""

_INTEGER_ROUNDINGS = 45
"""A 16-bit product has four parts, whose sizes sum to at most nine times the product of the rows' lengths."""


class Multiplier(NamedTuple):
    add_stage: Function
    """``(sums, stage, query_at, reference_at, lane, words) -> sums``. The warp's first query and reference lie at those
    places of the shared array ``stage``, and the rows have ``words`` more."""
    zeros: tuple
    """A pair's first sum in each set."""
    total_of: Function
    """Gives a pair's float32 total from its sum in each set."""
    word: type
    """The type in which the kernel reads packed rows."""
    strips: int = 4
    registers: int = 128
    """The most for a thread. With 128, two blocks share a multiprocessor."""


def fast_formats(capability: tuple[int, int]) -> frozenset[Format]:
    """The integer formats that a card has instructions for."""
    needs = {Format.BYTES: (6, 1), Format.LEVELS: (6, 1), Format.WORDS: (7, 5)}
    return frozenset(format for format in needs if capability >= needs[format])


def roundings(format: Format, features: int) -> float:
    """How many float32 roundings one term of a total can meet."""
    return _INTEGER_ROUNDINGS if format.dtype.kind in "iu" else features + 1


def multiplier_for(format: Format, distance: Distance, capability: tuple[int, int]) -> Multiplier:
    if format in (Format.BYTES, Format.WORDS) and capability >= (7, 5):
        return _on_tensor_cores(instructions.mma_sm80 if capability >= (8, 0) else instructions.mma_sm75, format)
    if format is Format.BYTES:
        return _on_ordinary_cores(instructions.byte_products_step, int32)
    if format is Format.LEVELS:
        step = instructions.byte_gaps_step_sm120 if capability >= (12, 0) else instructions.byte_gaps_step
        return _on_ordinary_cores(step, int32)
    if format is Format.FLOATS:
        return _on_ordinary_cores(product_step, float32)
    if isinstance(distance, Stepwise):
        return _on_ordinary_cores(distance.step, float64, False, distance.total_type, distance.finish)
    assert isinstance(distance, Norm)
    p = format.p(distance)
    multiplier = _on_ordinary_cores(gap_step(p), float32, is_short=p in (1, 2, 3, 4, math.inf))
    return multiplier if p in (1, 2) else multiplier._replace(registers=255)


@kernel_helper
def _to_float32(total: Any) -> float:
    return float32(total)


@kernel_helper
def _join_bytes(low: int, mixed: int, high: int) -> float:
    return float32(256) * (float32(256) * float32(high) + float32(mixed)) + float32(low)


def _outer_product(load_queries: Function, load_references: Function, add: Function) -> Function:
    """``(sums, stage, query_at, reference_at) -> sums``, where each cell becomes ``add(cell, references, queries)``.

    ``load_queries(row, stage, at)`` reads a lane's operands for the strip that begins so many rows after ``at``, and
    ``load_references`` for such a cell.
    """

    @kernel_helper
    def add_to_strip(cells: tuple, row: int, stage: Any, query_at: int, references: tuple) -> tuple:
        return each(add, (cells, references), load_queries(row, stage, query_at))

    @kernel_helper
    def add_product(sums: tuple, stage: Any, query_at: int, reference_at: int) -> tuple:
        references = each(load_references, ((0, 8, 16, 24),), stage, reference_at)
        return each(add_to_strip, (sums, (0, 16, 32, 48)), stage, query_at, references)

    return add_product


@kernel_helper
def _query_matrices(row: int, stage: Any, address: int) -> tuple:
    """The operands of 16 queries for the stage's first 32 bytes, and for its last."""
    address += row * PITCH_BYTES
    return instructions.load_matrices(address), instructions.load_matrices(address + 32)


@kernel_helper
def _reference_matrices(row: int, stage: Any, address: int) -> tuple:
    words = instructions.load_matrices(address + row * PITCH_BYTES)
    return words[:2], words[2:]


@cache
def _on_tensor_cores(mma: Function, format: Format) -> Multiplier:
    @kernel_helper
    def add_bytes(cell: tuple, references: tuple, queries: tuple) -> tuple:
        return (mma(mma(cell[0], queries[0], references[0]), queries[1], references[1]),)

    @kernel_helper
    def add_words(cell: tuple, references: tuple, queries: tuple) -> tuple:
        """Words have three exact sets of sums: low bytes by low ones, low by high, and high by high."""
        low = mma(cell[0], queries[0], references[0])
        mixed = mma(cell[1], queries[0], references[1])
        high = mma(cell[2], queries[1], references[1])
        return low, mma(mixed, queries[1], references[0]), high

    add = add_bytes if format is Format.BYTES else add_words
    add_product = _outer_product(_query_matrices, _reference_matrices, add)

    @kernel_helper
    def add_stage(sums: tuple, stage: Any, query_at: int, reference_at: int, lane: int, words: int) -> tuple:
        start = instructions.shared_address(stage)
        queries = start + 4 * query_at + (lane & 15) * PITCH_BYTES + 16 * (lane >> 4)
        references = start + 4 * reference_at + (lane & 7) * PITCH_BYTES + 16 * (lane >> 3)
        return add_product(sums, stage, queries, references)

    if format is Format.BYTES:
        return Multiplier(add_stage, (int32(0),), _to_float32, int32)
    return Multiplier(add_stage, (int32(0),) * 3, _join_bytes, int32, registers=255)


@cache
def _on_ordinary_cores(
    step: Function, word: type, is_short: bool = True, total_type: type | None = None, finish: Function = _to_float32
) -> Multiplier:
    """The multiplier that takes ``step(total, a, b)`` for each word of two rows.

    A short step has a few instructions, and the zeros that pad a row leave its total unchanged. Any other is taken a
    word at a time and in one strip, which keeps the code short and wide sums in registers.
    """
    total_type = total_type or word
    run_words = 2 if is_short else 1
    pitch = PITCH_BYTES // np.dtype(word).itemsize
    stage_words = STAGE_BYTES // np.dtype(word).itemsize

    @kernel_helper
    def load_queries(row: int, stage: Any, at: int) -> tuple:
        upper = load(stage, at + row * pitch, run_words)
        lower = load(stage, at + (row + 8) * pitch, run_words)
        return upper, upper, lower, lower

    @kernel_helper
    def load_references(row: int, stage: Any, at: int) -> tuple:
        left = load(stage, at + row * pitch, run_words)
        right = load(stage, at + (row + 1) * pitch, run_words)
        return left, right, left, right

    @kernel_helper
    def run(total: Any, a: tuple, b: tuple) -> Any:
        for at in range(run_words):
            total = total_type(step(total, a[at], b[at]))
        return total

    @kernel_helper
    def add(cell: tuple, references: tuple, queries: tuple) -> tuple:
        return (each(run, (cell[0], queries, references)),)

    add_product = _outer_product(load_queries, load_references, add)

    @kernel_helper
    def add_stage(sums: tuple, stage: Any, query_at: int, reference_at: int, lane: int, words: int) -> tuple:
        query_at += (lane >> 2) * pitch
        reference_at += 2 * (lane & 3) * pitch
        for at in strides(0, min(words, stage_words), run_words):
            sums = add_product(sums, stage, query_at + at, reference_at + at)
        return sums

    total_of = kernel_helper(lambda total: float32(finish(total)))
    multiplier = Multiplier(add_stage, (total_type(0),), total_of, word)
    return multiplier if is_short else multiplier._replace(strips=1, registers=255)
