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
_SYMMETRIC_COLUMNS = 8 * BLOCK


class Chunk(NamedTuple):
    """A block of queries, and the references that one thread takes it through in tiles of that ``width``."""

    rows: slice
    columns: slice
    width: int


def wide_tile_columns(k: int, references: int) -> int:
    """How many of a query's totals to see before admitting any, or 0: for a small k an ordinary tile is enough."""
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


def plain_chunks(plan: RoundingPlan, queries: int, references: int, threads: int) -> list[Chunk]:
    """Every query meets every reference. With too few blocks of queries to keep all threads busy, they share each."""
    blocks = spans(0, queries, ALIGNMENT if plan.format is Format.STEPS else BLOCK)
    height = blocks[0].stop
    wanted_chunks = _CHUNKS_PER_THREAD * threads
    worthwhile = references * (plan.features + 32) * (height + _LOAD_COST) // _CHUNK_STEPS + 1
    # Little work is better done as one part for each thread than as many tiny ones.
    rounds = max(worthwhile // wanted_chunks, 1)
    parts = min(math.ceil(wanted_chunks / len(blocks)), worthwhile, rounds * threads)
    part_size = rounded_up(math.ceil(references / parts), STRIPE)
    width = min(tile_width(plan, height), part_size)
    return [Chunk(block, part, width) for part in spans(0, references, part_size) for block in blocks]


def wide_chunks(queries: int, references: int, k: int, threads: int) -> list[Chunk]:
    """Wide tiles of few queries, which no two chunks share; or nothing, for a small k or too few queries."""
    width = wide_tile_columns(k, references)
    if not width or queries < threads * ALIGNMENT:
        return []
    return [Chunk(block, slice(0, references), width) for block in spans(0, queries, ALIGNMENT)]


def symmetric_chunks(count: int) -> list[Chunk]:
    """The tiles on and above the diagonal, of rows against themselves.

    A chunk's tiles share their rows, which stay in cache. Consecutive chunks seldom wait for the same block's pools.
    """
    blocks = spans(0, count, BLOCK)
    chunks = [Chunk(rows, part, BLOCK) for rows in blocks for part in spans(rows.start, count, _SYMMETRIC_COLUMNS)]
    return sorted(chunks, key=lambda chunk: chunk.columns.start - chunk.rows.start)
