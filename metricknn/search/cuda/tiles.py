"""The GPU's one tiled loop. A block takes up to 128 queries by 128 references, and adds candidates to their lists.

Its eight warps stand in two rows of four. Rows pass through shared memory a stage at a time, and the totals never
leave the registers, where they are tested against the bars. A *bar* is the total above which a reference of one error
level is no neighbour of one query. The four lanes that share a query mark their candidates in one word, reserve places
for all with one atomic addition, and write them side by side.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from metricknn.data.rows import spans
from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.compiling.team import from_member, member
from metricknn.search.cuda.block import add_atomically, natural, thread
from metricknn.search.cuda.card import Card
from metricknn.search.cuda.instructions import (
    count_bits,
    each,
    finish_copies,
    float32,
    from_on,
    int32,
    load,
    shared_address,
    start_copy,
    store,
    strides,
    uint32,
)
from metricknn.search.cuda.kernels import kernel
from metricknn.search.cuda.multipliers import PITCH_BYTES, Multiplier, multiplier_for
from metricknn.search.cuda.packing import LEVEL_BITS, LEVELS, STAGE_BYTES, TAG
from metricknn.search.cuda.tightening import Lists
from metricknn.search.distances.definitions import Distance
from metricknn.search.precision.plan import RoundingPlan
from metricknn.search.precision.rounding import BIAS, GAIN, product_total

TILE = 128
"""The references of a block, and the most queries."""

_BOTH_SIDES = 2 * TILE
_BAR_PITCH = TILE + 8  # from one level's bars to the next: the padding spreads the levels over the banks
_BARS = LEVELS * _BAR_PITCH
_COLUMNS = (0, 1, 8, 9, 16, 17, 24, 25)  # a lane's references, from its first
_GRID_HEIGHT = 65535
_THREADS = 256
_ROWS_IN_A_COPY = _THREADS // 4  # four threads copy a row's stage


class Side(NamedTuple):
    """The packed queries or references. The references' groups are empty if none matters."""

    values: Any
    terms: Any
    groups: Any


class _Tile(NamedTuple):
    """A block's rows: the first query and reference, and how many there are of each."""

    first_query: int
    first_reference: int
    queries: int
    references: int


class _Staged(NamedTuple):
    """What a block knows of its rows. The first three arrays hold `TILE` references and then as many queries."""

    biases: Any
    gains: Any
    groups: Any
    tags: Any
    bars: Any
    has_groups: bool


@kernel_helper
def _stage_terms(tile: _Tile, queries: Side, references: Side, bars: Any, are_products: bool) -> _Staged:
    """Copy to shared memory what is needed of each row, a thread to a row. The last stands in for those beyond it."""
    staged = _Staged(
        biases=cuda.shared.array(_BOTH_SIDES, float32),
        gains=cuda.shared.array(_BOTH_SIDES, float32),
        groups=cuda.shared.array(_BOTH_SIDES, int32),
        tags=cuda.shared.array(TILE, int32),
        bars=cuda.shared.array(_BARS, float32),
        has_groups=len(references.groups) > 0,
    )
    place = thread()
    if place < TILE:
        own = load(references.terms, 4 * (tile.first_reference + min(place, tile.references - 1)), 4)
        staged.tags[place] = own[TAG]
        if staged.has_groups:
            staged.groups[place] = references.groups[natural(own[TAG] >> LEVEL_BITS)]
    else:
        query = natural(tile.first_query + min(place - TILE, tile.queries - 1))
        own = load(queries.terms, 4 * query, 4)
        staged.groups[place] = queries.groups[query]
        for level in range(LEVELS):
            staged.bars[level * _BAR_PITCH + natural(place - TILE)] = bars[level, query]
    if are_products:
        staged.biases[place] = int32(own[BIAS]).view(float32)
        staged.gains[place] = int32(own[GAIN]).view(float32)
    return staged


class _Reference(NamedTuple):
    """One of a lane's references: its place among the staged rows, its terms, and where its level's bars begin."""

    place: int
    bias: float
    gain: float
    bars_at: int


@kernel_helper
def _load_reference(column: int, staged: _Staged, first: int, top: int) -> _Reference:
    place = first + column
    level = staged.tags[place] & (LEVELS - 1)
    return _Reference(place, staged.biases[place], staged.gains[place], natural(level * _BAR_PITCH + top))


@kernel_helper
def _finish_product(product: float, reference: _Reference, bias: float, gain: float) -> float:
    return product_total(product, bias, gain, reference.bias, reference.gain)


@kernel_helper
def _mark_if(condition: bool, i: int) -> int:
    """The mark of the i-th of a lane's eight references, or none."""
    return uint32(1 << 4 * i) if condition else uint32(0)


def _admitter(total_of: Function, are_products: bool) -> Function:
    """``admit(sums, tile, staged, lists, top, left)`` for a warp whose sums start at that query and reference."""

    @kernel_helper
    def admit_query(totals: tuple, offset: int, common: tuple) -> None:
        """Admit a lane's eight totals of one query."""
        tile, staged, lists, top, references, present = common
        place = TILE + top + offset
        query = natural(tile.first_query + top + offset)
        quarter = thread() & 3
        if are_products:
            totals = each(_finish_product, (totals, references), staged.biases[place], staged.gains[place])
        marks = uint32(0)
        for i in range(8):
            marks = uint32(marks | _mark_if(not totals[i] > staged.bars[references[i].bars_at + offset], i))
        marks = uint32(marks & present if top + offset < tile.queries else 0)
        if staged.has_groups and marks:
            for i in range(8):
                marks = uint32(marks & ~_mark_if(staged.groups[references[i].place] == staged.groups[place], i))

        all_marks = uint32(marks << quarter)
        all_marks = uint32(all_marks | from_member(all_marks, member() ^ 1))
        all_marks = uint32(all_marks | from_member(all_marks, member() ^ 2))
        taken = int32(0)
        if all_marks and member() & 3 == 0:
            taken = int32(add_atomically(lists.counts, query, count_bits(all_marks)))
        taken = from_member(taken, member() & ~3)
        # A slab's lists have fewer than 2 ** 31 places. Counting them in 64 bits would spill registers on sm_120.
        if marks and int32(taken + count_bits(all_marks)) <= int32(lists.capacity):
            entries = from_on(lists.entries, 2 * natural(query * lists.capacity + taken))
            shifted_marks = natural(all_marks) << (3 - quarter)  # this lane's first is then bit 3
            for i in range(8):
                if uint32(marks & _mark_if(True, i)):
                    earlier = natural(count_bits(shifted_marks << (29 - 4 * i)))
                    store(entries, 2 * earlier, (float32(totals[i]).view(int32), staged.tags[references[i].place]))

    @kernel_helper
    def cell_totals(cell: tuple) -> tuple:
        return each(total_of, cell)

    @kernel_helper
    def admit_strip(cells: tuple, offset: int, common: tuple) -> None:
        a, b, c, d = each(cell_totals, (cells,))
        admit_query(a[:2] + b[:2] + c[:2] + d[:2], offset, common)
        admit_query(a[2:] + b[2:] + c[2:] + d[2:], offset + 8, common)

    @kernel_helper
    def admit(sums: tuple, tile: _Tile, staged: _Staged, lists: Lists, top: int, left: int) -> None:
        first = left + 2 * (thread() & 3)
        top += (thread() & 31) >> 2
        references = each(_load_reference, (_COLUMNS,), staged, first, top)
        present = uint32(0)
        for i in range(8):
            present = uint32(present | _mark_if(references[i].place < tile.references, i))
        each(admit_strip, (sums, (0, 16, 32, 48)), (tile, staged, lists, top, references, present))

    return admit


@cache
def _tile_kernel(multiplier: Multiplier, are_products: bool, copies_ahead: bool) -> Function:
    """The tile kernel. With ``copies_ahead``, the next stage arrives in a second buffer while one is multiplied."""
    add_stage, zeros, total_of, word, strips, registers = multiplier
    admit = _admitter(total_of, are_products)
    empty_cell = tuple((zero,) * 4 for zero in zeros)
    empty_sums = ((empty_cell,) * 4,) * strips
    height = 32 * strips
    pitch = PITCH_BYTES // np.dtype(word).itemsize
    stage_words = STAGE_BYTES // np.dtype(word).itemsize
    copy_words = stage_words // 4
    buffer_words = 2 * TILE * pitch
    shared_words = 2 * buffer_words if copies_ahead else buffer_words

    @kernel_helper
    def copy_rows(stage: Any, to: int, source: Any, at: int, row_words: int, count: int, rows: int) -> None:
        """Copy one stage of so many rows. The last of the ``count`` that there are stands in for those beyond it."""
        for first in range(0, rows, _ROWS_IN_A_COPY):
            row = first + (thread() >> 2)
            column = (thread() & 3) * copy_words
            target = to + row * pitch + column
            origin = at + natural(min(row, count - 1) * row_words + column)  # in 64 bits, it would spill on sm_120
            if copies_ahead:
                start_copy(shared_address(stage) + 4 * target, source.ctypes.data + 4 * origin)
            else:
                store(stage, target, load(source, origin, copy_words))

    def propose(queries: Side, references: Side, bars: Any, lists: Lists, words: int, start: int, stop: int) -> None:
        stage = cuda.shared.array(shared_words, word, alignment=16)
        first_query = natural(cuda.blockIdx.x) * height
        first_reference = start + natural(cuda.blockIdx.y) * TILE
        queries_left = len(lists.counts) - first_query
        tile = _Tile(first_query, first_reference, min(height, queries_left), min(TILE, stop - first_reference))
        staged = _stage_terms(tile, queries, references, bars, are_products)

        top = (thread() >> 7) * (height // 2)
        left = (thread() >> 5 & 3) * 32
        has_pairs = top < tile.queries and left < tile.references
        stages = int32(natural(words - 1) // stage_words + 1)
        row_words = stages * stage_words
        sums = empty_sums
        for copied in strides(0, max(int32(stages + copies_ahead), int32(1)), 1):
            if copies_ahead:
                finish_copies()
            cuda.syncthreads()
            if copied < stages:
                to = (copied & int32(copies_ahead)) * buffer_words
                at = copied * stage_words
                copy_rows(stage, to, queries.values, first_query * row_words + at, row_words, tile.queries, height)
                at += first_reference * row_words
                copy_rows(stage, to + TILE * pitch, references.values, at, row_words, tile.references, TILE)
            if not copies_ahead:
                cuda.syncthreads()
            ready = copied - int32(copies_ahead)
            if has_pairs and ready >= 0:
                at = (ready & copies_ahead) * buffer_words
                query_at = at + top * pitch
                reference_at = at + (TILE + left) * pitch
                sums = add_stage(sums, stage, query_at, reference_at, thread() & 31, words - ready * stage_words)
        if has_pairs:
            admit(sums, tile, staged, lists, top, left)

    return kernel(propose, max_registers=registers)


def add_candidates(
    card: Card, plan: RoundingPlan, distance: Distance, sides: tuple[Side, Side], bars: Any, lists: Lists, span: slice
) -> None:
    """Add to the lists those of the packed references ``span`` whose totals are not above their bars."""
    multiplier = multiplier_for(plan.format, distance, card.capability)
    copies_ahead = card.capability >= (8, 0) and multiplier.word is int32
    propose = _tile_kernel(multiplier, plan.format.is_product, copies_ahead)
    words = math.ceil(plan.features * plan.format.dtype.itemsize / np.dtype(multiplier.word).itemsize)
    query_tiles = math.ceil(len(lists.counts) / (32 * multiplier.strips))
    for part in spans(span.start, span.stop, _GRID_HEIGHT * TILE):
        # Blocks that start together then share their references in the cache.
        blocks = query_tiles, math.ceil((part.stop - part.start) / TILE)
        card.launch(propose, blocks, _THREADS, *sides, bars, lists, words, part.start, part.stop)
