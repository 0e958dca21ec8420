"""How a warp of the tile kernel turns one stage of packed rows into sums, for each format and generation of card.

A warp's sums are strips of 16 queries by 32 references, and a strip is 4 cells of 16 by 8. In a cell, lane
``4 * g + t`` has the queries g and g + 8 with the references 2t and 2t + 1, in that order. The tensor cores fix this
layout, and the ordinary cores keep it, so that one kernel serves both.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.cuda.block import natural
from metricknn.search.cuda.casts import float32, float64, int32
from metricknn.search.cuda.instructions import (
    byte_gaps_step,
    byte_gaps_step_sm120,
    byte_products_step,
    load2,
    load_matrices,
    mma_sm75,
    mma_sm80,
)
from metricknn.search.cuda.kernels import unrolled
from metricknn.search.cuda.packing import STAGE_BYTES
from metricknn.search.cuda.strides import strides
from metricknn.search.distances.definitions import Distance, Norm, Stepwise
from metricknn.search.distances.steps import gap_step, product_step
from metricknn.search.precision.formats import Format

PITCH_BYTES = STAGE_BYTES + 16
"""From one row to the next in shared memory. The padding puts eight rows in different banks."""

_PITCH = PITCH_BYTES // 4
_FOUR = (0, 0, 0, 0)
_INTEGER_ROUNDINGS = 45
"""A 16-bit product has four parts, whose sizes sum to at most nine times the product of the rows' lengths."""


class Multiplier(NamedTuple):
    add_stage: Function
    """``(sums, stage, query_at, reference_at, lane, words) -> sums``. The warp's first query and reference lie at those
    places of the shared array ``stage``, and the rows have ``words`` more."""
    empty_cell: Function
    cell_totals: Function
    """A cell's sums as four float32."""
    word: type
    """The type in which the kernel reads packed rows."""
    strips: int = 4
    registers: int = 128
    """The most for a thread. With 128, two blocks share a multiprocessor."""


def fast_formats(capability: tuple[int, int]) -> frozenset[Format]:
    """The integer formats that a card has instructions for."""
    if capability >= (7, 5):
        return frozenset({Format.BYTES, Format.WORDS, Format.LEVELS})
    if capability >= (6, 1):
        return frozenset({Format.BYTES, Format.LEVELS})
    return frozenset()


def roundings(format: Format, features: int) -> float:
    """How many float32 roundings one term of a total can meet."""
    return _INTEGER_ROUNDINGS if format.dtype.kind in "iu" else features + 1


def multiplier_for(format: Format, distance: Distance, capability: tuple[int, int]) -> Multiplier:
    mma = mma_sm80 if capability >= (8, 0) else mma_sm75
    if format is Format.WORDS:
        return _words_on_tensor_cores(mma)
    if format is Format.BYTES and capability >= (7, 5):
        return _bytes_on_tensor_cores(mma)
    if format is Format.BYTES:
        return _short_steps(byte_products_step, int32)
    if format is Format.LEVELS:
        return _short_steps(byte_gaps_step_sm120 if capability >= (12, 0) else byte_gaps_step, int32)
    if format is Format.FLOATS:
        return _short_steps(product_step, float32)
    if isinstance(distance, Stepwise):
        return _long_steps(distance.step, distance.finish, float64, distance.total_type)
    assert isinstance(distance, Norm)
    p = format.p(distance)
    if p in (1, 2):
        return _short_steps(gap_step(p), float32)
    if p in (3, 4, math.inf):
        return _short_steps(gap_step(p), float32)._replace(registers=255)
    return _long_steps(gap_step(p), _same, float32, float32)


@kernel_helper
def _same(total: Any) -> Any:
    return total


@cache
def _cell_of_sums(total_type: type, finish: Function) -> tuple[Function, Function]:
    """``empty_cell`` and ``cell_totals`` for a cell of four sums."""

    @kernel_helper
    def empty_cell() -> tuple:
        zero = total_type(0)
        return zero, zero, zero, zero

    @kernel_helper
    def cell_totals(cell: tuple) -> tuple:
        return float32(finish(cell[0])), float32(finish(cell[1])), float32(finish(cell[2])), float32(finish(cell[3]))

    return empty_cell, cell_totals


def _outer_product(load_queries: Function, load_references: Function, add: Function, strips: int) -> Function:
    """``(sums, stage, query_at, reference_at) -> sums``, where each cell becomes ``add(cell, queries, references)``.

    ``load_queries(stage, at, i)`` reads a lane's operands for strip i, and ``load_references`` for cell i of a strip.
    """
    load_all_references = unrolled(kernel_helper(lambda _, i, place: load_references(place[0], place[1], i)), 4)
    add_to_cells = unrolled(kernel_helper(lambda cell, i, operands: add(cell, operands[0], operands[1][i])), 4)

    @kernel_helper
    def add_to_strip(cells: tuple, i: int, common: tuple) -> tuple:
        stage, query_at, references = common
        return add_to_cells(cells, (load_queries(stage, query_at, i), references))

    add_to_strips = unrolled(add_to_strip, strips)

    @kernel_helper
    def add_product(sums: tuple, stage: Any, query_at: int, reference_at: int) -> tuple:
        return add_to_strips(sums, (stage, query_at, load_all_references(_FOUR, (stage, reference_at))))

    return add_product


@kernel_helper
def _query_matrices(stage: Any, at: int, i: int) -> tuple:
    """The operands of 16 queries for the stage's first 32 bytes, and for its last."""
    at += 16 * i * _PITCH
    return load_matrices(stage, at), load_matrices(stage, at + 8)


@kernel_helper
def _reference_matrices(stage: Any, at: int, i: int) -> tuple:
    words = load_matrices(stage, at + 8 * i * _PITCH)
    return (words[0], words[1]), (words[2], words[3])


def _on_tensor_cores(add: Function) -> Function:
    add_product = _outer_product(_query_matrices, _reference_matrices, add, 4)

    @kernel_helper
    def add_stage(sums: tuple, stage: Any, query_at: int, reference_at: int, lane: int, words: int) -> tuple:
        query_at += (lane & 15) * _PITCH + 4 * (lane >> 4)
        reference_at += (lane & 7) * _PITCH + 4 * (lane >> 3)
        return add_product(sums, stage, query_at, reference_at)

    return add_stage


@cache
def _bytes_on_tensor_cores(mma: Function) -> Multiplier:
    @kernel_helper
    def add(cell: tuple, queries: tuple, references: tuple) -> tuple:
        return mma(mma(cell, queries[0], references[0]), queries[1], references[1])

    return Multiplier(_on_tensor_cores(add), *_cell_of_sums(int32, _same), int32)


@cache
def _words_on_tensor_cores(mma: Function) -> Multiplier:
    """A cell has three exact sets of sums: low bytes by low ones, low by high, and high by high."""
    empty_set, set_totals = _cell_of_sums(int32, _same)

    @kernel_helper
    def empty_cell() -> tuple:
        return empty_set(), empty_set(), empty_set()

    @kernel_helper
    def add(cell: tuple, queries: tuple, references: tuple) -> tuple:
        low = mma(cell[0], queries[0], references[0])
        mixed = mma(cell[1], queries[0], references[1])
        high = mma(cell[2], queries[1], references[1])
        return low, mma(mixed, queries[1], references[0]), high

    shift_and_add = unrolled(kernel_helper(lambda upper, i, lower: float32(256) * upper + lower[i]), 4)

    @kernel_helper
    def cell_totals(cell: tuple) -> tuple:
        upper = shift_and_add(set_totals(cell[2]), set_totals(cell[1]))
        return shift_and_add(upper, set_totals(cell[0]))

    return Multiplier(_on_tensor_cores(add), empty_cell, cell_totals, int32, registers=255)


def _on_ordinary_cores(load: Function, run: Function, run_words: int, word: type, strips: int) -> Function:
    """``load(stage, at)`` reads ``run_words`` of a row, and ``run(total, a, b)`` adds those of two rows to a sum."""
    pitch = PITCH_BYTES // np.dtype(word).itemsize
    stage_words = STAGE_BYTES // np.dtype(word).itemsize

    @kernel_helper
    def load_queries(stage: Any, at: int, i: int) -> tuple:
        return load(stage, at + 16 * i * pitch), load(stage, at + (16 * i + 8) * pitch)

    @kernel_helper
    def load_references(stage: Any, at: int, i: int) -> tuple:
        return load(stage, at + 8 * i * pitch), load(stage, at + (8 * i + 1) * pitch)

    @kernel_helper
    def add(cell: tuple, queries: tuple, references: tuple) -> tuple:
        return (
            run(cell[0], queries[0], references[0]),
            run(cell[1], queries[0], references[1]),
            run(cell[2], queries[1], references[0]),
            run(cell[3], queries[1], references[1]),
        )

    add_product = _outer_product(load_queries, load_references, add, strips)

    @kernel_helper
    def add_stage(sums: tuple, stage: Any, query_at: int, reference_at: int, lane: int, words: int) -> tuple:
        query_at += (lane >> 2) * pitch
        reference_at += 2 * (lane & 3) * pitch
        for at in strides(0, min(words, stage_words), run_words):
            sums = add_product(sums, stage, query_at + at, reference_at + at)
        return sums

    return add_stage


@cache
def _short_steps(step: Function, word: type) -> Multiplier:
    """The multiplier for a step of a few instructions, which the zeros that pad a row leave unchanged."""

    @kernel_helper
    def run(total: Any, a: tuple, b: tuple) -> Any:
        return word(step(step(total, a[0], b[0]), a[1], b[1]))

    return Multiplier(_on_ordinary_cores(load2, run, 2, word, 4), *_cell_of_sums(word, _same), word)


@cache
def _long_steps(step: Function, finish: Function, word: type, total_type: type) -> Multiplier:
    """The multiplier for any step, a feature at a time. One strip keeps the code short and wide sums in registers."""
    load = kernel_helper(lambda stage, at: stage[natural(at)])
    run = kernel_helper(lambda total, a, b: total_type(step(total, a, b)))
    add_stage = _on_ordinary_cores(load, run, 1, word, 1)
    return Multiplier(add_stage, *_cell_of_sums(total_type, finish), word, strips=1, registers=255)
