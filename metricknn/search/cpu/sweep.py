"""One slab of queries against all references, tile by tile on all threads."""

import numpy as np

from metricknn.search.compiling.jit import cpu_kernel
from metricknn.search.cpu import schedule
from metricknn.search.cpu.candidates import Candidates
from metricknn.search.cpu.integers import BYTE_PRODUCTS
from metricknn.search.cpu.panels import ALIGNMENT, aligned_empty
from metricknn.search.cpu.schedule import BLOCK, Chunk
from metricknn.search.cpu.screening import screen
from metricknn.search.cpu.table import Table, Tile
from metricknn.search.precision.bounds import BLANK
from metricknn.search.slabs import Neighbors

SCREENED_REFERENCES = 2000
"""For each neighbour, and for 10 more: from so many references on, a sweep of bytes lists its candidates."""


def sweep(table: Table) -> Neighbors:
    """Compute every tile of totals, admit each one's candidates, and then decide among them."""
    threads = table.workers.threads
    wide_chunks = schedule.wide_chunks(*table.shape, table.request.k, threads)
    chunks = wide_chunks or schedule.plain_chunks(table.plan, *table.shape, threads)
    if not wide_chunks and _has_few_candidates(table):
        return screen(table, table.pairing, chunks)[0]
    candidates = Candidates(table)

    def admit_chunk(chunk: Chunk) -> None:
        for tile in table.tiles(chunk):
            candidates.admit(tile)

    table.run(admit_chunk, chunks)
    return candidates.neighbors()


def _has_few_candidates(table: Table) -> bool:
    """Whether so few of the products will be admitted that listing those beats writing out tiles of totals."""
    queries, references = table.shape
    is_large = queries >= ALIGNMENT and references >= SCREENED_REFERENCES * (table.request.k + 10)
    # A blank query ties with every reference.
    return table.plan.format is BYTE_PRODUCTS and is_large and not table.pairing.queries.worst[:, BLANK].any()


def sweep_symmetrically(table: Table) -> Neighbors:
    """`sweep` where the queries are the references and the distance is symmetric: each tile serves its columns too."""
    count = table.shape[0]
    chunks = schedule.symmetric_chunks(count)
    candidates = Candidates(table)

    def admit_chunk(chunk: Chunk) -> None:
        mirror = aligned_empty((BLOCK, BLOCK), np.float32)
        for tile in table.tiles(chunk):
            candidates.admit(tile)
            if tile.start != tile.first:
                _transpose(tile.totals, mirror)
                candidates.admit(Tile(mirror[: tile.stop - tile.start], tile.start, tile.first, chunk.rows.stop))

    table.run(admit_chunk, chunks, lambda: table.request.report(count / len(chunks)))
    return candidates.neighbors()


@cpu_kernel
def _transpose(totals: np.ndarray, out: np.ndarray) -> None:
    """``out[:] = totals.T`` for a whole `BLOCK`, a cache line at a time. NumPy takes several times as long."""
    for line in range(BLOCK // 16):
        for j in range(BLOCK):
            for at in range(16):
                out[j, 16 * line + at] = totals[16 * line + at, j]
