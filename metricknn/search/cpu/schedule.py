"""Cutting a table of queries by references into tiles, and the tiles into chunks for threads."""

import math
from typing import NamedTuple

from metricknn.data.rows import spans
from metricknn.search.cpu.panels import ALIGNMENT, STRIPE, rounded_up
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import RoundingPlan

BLOCK = 2 * STRIPE
"""The most queries in a tile."""
_TILE_TOTALS = 1 << 18  # about what the second-level cache holds
_TILE_STEPS = 1 << 29  # keeps a kernel call short enough for Ctrl-C
_USER_STEP_COST = 64  # a user's own step, counted in built-in ones
_LOAD_COST = 8  # reading a reference costs about as much as its steps with this many queries
_CHUNK_STEPS = 1 << 27  # less work than this does not pay for a thread
_CHUNKS_PER_THREAD = 8
_TILES_PER_SYMMETRIC_CHUNK = 8


class TileChunk(NamedTuple):
    """A block of queries, and the spans of references that one thread takes it through."""

    rows: slice
    columns: list[slice]


def wide_tile_columns(k: int, references: int) -> int:
    """How many of a query's totals to see before admitting any, or 0: a small k finds its ceiling soon enough."""
    if k < 512:
        return 0
    return rounded_up(min(references, 16 * k), STRIPE)


def tile_width(plan: RoundingPlan, height: int) -> int:
    """The references in a tile of ``height`` queries: whole stripes, few enough for the cache and for Ctrl-C."""
    steps_per_column = plan.features * (height + _LOAD_COST)
    if plan.format is Format.STEPS:
        steps_per_column *= _USER_STEP_COST
    columns = min(_TILE_STEPS // steps_per_column, _TILE_TOTALS // max(height, 4))
    return max(columns // STRIPE, 1) * STRIPE


def plain_chunks(plan: RoundingPlan, queries: int, references: int, threads: int) -> list[TileChunk]:
    """Every query meets every reference. With too few blocks of queries to keep all threads busy, they share each."""
    blocks = spans(0, queries, ALIGNMENT if plan.format is Format.STEPS else BLOCK)
    height = blocks[0].stop
    width = tile_width(plan, height)
    steps_per_block = references * (plan.features + 32) * (height + _LOAD_COST)
    parts = _parts_per_block(len(blocks), steps_per_block, threads)
    part_size = rounded_up(math.ceil(references / parts), STRIPE)
    chunks = []
    for part in spans(0, references, part_size):
        columns = spans(part.start, part.stop, width)
        chunks += [TileChunk(block, columns) for block in blocks]
    return chunks


def _parts_per_block(blocks: int, steps_per_block: int, threads: int) -> int:
    wanted_chunks = _CHUNKS_PER_THREAD * threads
    worthwhile = steps_per_block // _CHUNK_STEPS + 1
    # Little work is better done as one part for each thread than as many tiny ones.
    rounds = max(worthwhile // wanted_chunks, 1)
    return min(math.ceil(wanted_chunks / blocks), worthwhile, rounds * threads)


def wide_chunks(queries: int, references: int, k: int) -> list[TileChunk]:
    """The chunks for a large k: wide tiles of few queries, which no two chunks share."""
    columns = spans(0, references, wide_tile_columns(k, references))
    return [TileChunk(block, columns) for block in spans(0, queries, ALIGNMENT)]


def symmetric_chunks(count: int) -> list[TileChunk]:
    """The tiles on and above the diagonal, of rows against themselves.

    A chunk's tiles share their rows, which stay in cache. Consecutive chunks seldom wait for the same block's pools.
    """
    blocks = spans(0, count, BLOCK)
    chunks = []
    for gap in range(0, len(blocks), _TILES_PER_SYMMETRIC_CHUNK):
        for at in range(len(blocks) - gap):
            first = at + gap
            chunks.append(TileChunk(blocks[at], blocks[first : first + _TILES_PER_SYMMETRIC_CHUNK]))
    return chunks
