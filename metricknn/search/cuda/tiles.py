"""The GPU's one tiled loop. A block takes up to 128 queries by 128 references, and adds candidates to their lists.

Its eight warps stand in two rows of four. Rows pass through shared memory a stage at a time, and the totals never
leave the registers.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.cuda.admission import BAR_PITCH, TILE, Lists, Tile, admitter, stage_query, stage_reference
from metricknn.search.cuda.block import natural
from metricknn.search.cuda.card import Card
from metricknn.search.cuda.casts import float32, int32
from metricknn.search.cuda.instructions import finish_copies, load2, load4, start_copy, store
from metricknn.search.cuda.kernels import ALIGNMENT, kernel, unrolled
from metricknn.search.cuda.multipliers import PITCH_BYTES, Multiplier, multiplier_for
from metricknn.search.cuda.packing import LEVELS, STAGE_BYTES
from metricknn.search.cuda.strides import strides
from metricknn.search.distances.definitions import Distance
from metricknn.search.precision.plan import Packed, RoundingPlan

MOST_REFERENCES = 65535 * TILE
"""In one launch: the height of a grid."""

_THREADS = 256
_ROWS_IN_A_COPY = _THREADS // 4  # four threads copy a row's stage
_BOTH_SIDES = 2 * TILE
_BARS = LEVELS * BAR_PITCH
_FOUR = (0, 0, 0, 0)


class Proposer:
    """Launches the tile kernel for one slab of queries."""

    def __init__(
        self, card: Card, plan: RoundingPlan, distance: Distance, queries: Packed, references: Packed, groups: tuple
    ) -> None:
        """``groups`` holds the queries' and the references', on the card."""
        multiplier = multiplier_for(plan.format, distance, card.capability)
        copies_ahead = card.capability >= (8, 0) and multiplier.word is int32
        self._card = card
        self._kernel = _tile_kernel(multiplier, plan.format.is_product, copies_ahead)
        self._query_tiles = math.ceil(len(queries.values) / (32 * multiplier.strips))
        words = math.ceil(plan.features * plan.format.dtype.itemsize / np.dtype(multiplier.word).itemsize)
        values = tuple(card.as_flat(side.values, multiplier.word) for side in (queries, references))
        self._arguments = (values, words, (queries.terms, references.terms), groups)

    def add_candidates(self, span: slice, bars: Any, lists: Lists) -> None:
        """Add those of the packed references ``span`` whose totals are not above their bars."""
        # Blocks that start together then share their references in the cache.
        blocks = (self._query_tiles, math.ceil((span.stop - span.start) / TILE))
        self._card.launch(self._kernel, blocks, _THREADS, *self._arguments, span.start, span.stop, bars, lists)


@kernel_helper
def _copy_four(shared: Any, to: int, source: Any, at: int) -> None:
    store(shared, to, load4(source, at))


@kernel_helper
def _copy_two(shared: Any, to: int, source: Any, at: int) -> None:
    store(shared, to, load2(source, at))


@kernel_helper
def _start_copy(shared: Any, to: int, source: Any, at: int) -> None:
    start_copy(shared, to, source, at)


@cache
def _tile_kernel(multiplier: Multiplier, are_products: bool, copies_ahead: bool) -> Function:
    """The tile kernel. With ``copies_ahead``, the next stage arrives in a second buffer while one is multiplied."""
    word = multiplier.word
    add_stage = multiplier.add_stage
    empty_cell = multiplier.empty_cell
    admit = admitter(multiplier.cell_totals, multiplier.strips, are_products)
    empty_strip = unrolled(kernel_helper(lambda item, i, common: empty_cell()), 4)
    empty_sums = unrolled(kernel_helper(lambda item, i, common: empty_strip(_FOUR, 0)), multiplier.strips)

    word_bytes = np.dtype(word).itemsize
    pitch = PITCH_BYTES // word_bytes
    stage_words = STAGE_BYTES // word_bytes
    height = 32 * multiplier.strips
    buffer_words = 2 * TILE * pitch
    shared_words = 2 * buffer_words if copies_ahead else buffer_words
    copy = _copy_four if word_bytes == 4 else _copy_two
    if copies_ahead:
        copy = _start_copy

    @kernel_helper
    def copy_rows(stage: Any, to: int, source: Any, at: int, row_words: int, count: int, t: int, second: bool) -> None:
        """Copy one stage of 64 rows, or of 128. The last of the ``count`` rows stands in for those beyond it."""
        row = t >> 2
        to += row * pitch + (t & 3) * (stage_words // 4)
        at += (t & 3) * (stage_words // 4)
        copy(stage, to, source, at + min(row, count - 1) * row_words)
        if second:
            copy(stage, to + _ROWS_IN_A_COPY * pitch, source, at + min(row + _ROWS_IN_A_COPY, count - 1) * row_words)

    def propose(
        values: tuple, words: int, terms: tuple, groups: tuple, start: int, stop: int, bars: Any, lists: Lists
    ) -> None:
        stage = cuda.shared.array(shared_words, word, alignment=ALIGNMENT)
        t = natural(cuda.threadIdx.x)
        first_query = natural(cuda.blockIdx.x) * height
        first_reference = start + natural(cuda.blockIdx.y) * TILE
        queries = min(height, len(lists.counts) - first_query)
        references = min(TILE, stop - first_reference)
        tile = Tile(
            biases=cuda.shared.array(_BOTH_SIDES, float32),
            gains=cuda.shared.array(_BOTH_SIDES, float32),
            groups=cuda.shared.array(_BOTH_SIDES, int32),
            tags=cuda.shared.array(TILE, int32),
            bars=cuda.shared.array(_BARS, float32),
            first_query=first_query,
            queries=queries,
            references=references,
            has_groups=len(groups[1]) > 0,
        )
        if t < TILE:
            stage_query(tile, t, terms[0], groups[0], bars)
        else:
            stage_reference(tile, natural(t - TILE), terms[1], groups[1], first_reference)

        top = (t >> 7) * (height // 2)
        left = (t >> 5 & 3) * 32
        has_pairs = top < queries and left < references
        stages = int32(natural(words - 1) // stage_words + 1)
        row_words = stages * stage_words
        sums = empty_sums(_FOUR, 0)
        for copied in strides(0, max(int32(stages + copies_ahead), int32(1)), 1):
            if copies_ahead:
                finish_copies()
            cuda.syncthreads()
            if copied < stages:
                to = (copied & copies_ahead) * buffer_words
                at = copied * stage_words
                copy_rows(stage, to, values[0], first_query * row_words + at, row_words, queries, t, height == TILE)
                at += first_reference * row_words
                copy_rows(stage, to + TILE * pitch, values[1], at, row_words, references, t, True)
            if not copies_ahead:
                cuda.syncthreads()
            ready = copied - copies_ahead
            if has_pairs and ready >= 0:
                at = (ready & copies_ahead) * buffer_words
                query_at = at + top * pitch
                reference_at = at + (TILE + left) * pitch
                sums = add_stage(sums, stage, query_at, reference_at, t & 31, words - ready * stage_words)
        if has_pairs:
            admit(sums, tile, lists, top, left, t & 31)

    return kernel(propose, max_registers=multiplier.registers)
