"""One slab of queries against all references, tile by tile on all threads."""

from collections.abc import Callable
from functools import partial

import numpy as np

from metricknn.data.rows import spans
from metricknn.search.cpu import schedule
from metricknn.search.cpu.candidates import Candidates, SweepJob
from metricknn.search.cpu.panels import ALIGNMENT, rounded_up
from metricknn.search.cpu.schedule import TileChunk
from metricknn.search.cpu.screening import Pairing, screen_chunk
from metricknn.search.cpu.totals import Totals, empty_tile, transpose
from metricknn.search.cpu.workers import one_blas_thread
from metricknn.search.precision.bounds import BLANK
from metricknn.search.precision.formats import Format
from metricknn.search.slabs import Advance, Neighbors

SCREENED_REFERENCES = 2000
"""For each neighbour, and for 10 more: from so many references on, a sweep of bytes lists its candidates."""


class Sweep:
    """Computes every tile of totals, admits each one's candidates, and then decides among them."""

    def __init__(self, job: SweepJob) -> None:
        self._plan = job.plan
        self._k = job.request.k
        self._workers = job.workers
        self._query_count = len(job.queries.packed.errors)
        self._reference_count = len(job.references.packed.errors)
        self._totals = Totals(job.plan.format, job.distance, job.queries.packed, job.references.packed)
        self._sides = job.queries.packed, job.references.packed
        self._candidates = Candidates(job)

    def search(self) -> Neighbors:
        """Every query meets every reference."""
        threads = self._workers.threads
        has_large_k = schedule.wide_tile_columns(self._k, self._reference_count) > 0
        if has_large_k and self._query_count >= threads * ALIGNMENT:
            chunks = schedule.wide_chunks(self._query_count, self._reference_count, self._k)
            return self._run(self._do_wide_chunk, chunks)
        chunks = schedule.plain_chunks(self._plan, self._query_count, self._reference_count, threads)
        if self._has_few_candidates:
            return self._run(partial(self._screen_chunk, Pairing.of(*self._sides, self._plan)), chunks)
        return self._run(self._do_chunk, chunks)

    @property
    def _has_few_candidates(self) -> bool:
        """Whether so few of the products will be admitted that listing those beats writing out tiles of totals."""
        format = self._plan.format
        is_large = self._query_count >= ALIGNMENT and self._reference_count >= SCREENED_REFERENCES * (self._k + 10)
        has_blank_query = self._sides[0].worst[:, BLANK].any()  # it ties with every reference
        return format.is_product and format.is_coarse and is_large and not has_blank_query

    def _screen_chunk(self, rows: Pairing, chunk: TileChunk) -> None:
        screen_chunk(chunk, self._plan.format, rows, rows, self._candidates, self._workers)

    def search_symmetrically(self, advance: Advance) -> Neighbors:
        """The queries are the references, and the distance is symmetric: each tile serves its columns too."""
        chunks = schedule.symmetric_chunks(self._query_count)
        queries_per_chunk = self._query_count / len(chunks)
        return self._run(partial(self._do_chunk, is_symmetric=True), chunks, lambda: advance(queries_per_chunk))

    def _run(
        self, work: Callable[[TileChunk], None], chunks: list[TileChunk], done: Callable[[], None] = lambda: None
    ) -> Neighbors:
        if self._plan.format is Format.BLAS:
            with one_blas_thread():
                self._workers.run(work, chunks, done)
        else:
            self._workers.run(work, chunks, done)
        return self._candidates.neighbors()

    def _do_chunk(self, chunk: TileChunk, *, is_symmetric: bool = False) -> None:
        scratch = self._candidates.scratch()
        size = _length(chunk.rows), _length(chunk.columns[0])
        tile = empty_tile(*size)
        mirror = empty_tile(*size) if is_symmetric else tile
        for columns in chunk.columns:
            self._workers.check()
            totals = self._totals.compute(chunk.rows, columns, tile)
            self._candidates.admit(totals, chunk.rows, columns, scratch)
            if is_symmetric and columns != chunk.rows:
                mirrored = mirror[: totals.size].reshape(totals.shape[::-1])
                transpose(totals, mirrored)
                self._candidates.admit(mirrored[: _length(columns)], columns, chunk.rows, scratch)

    def _do_wide_chunk(self, chunk: TileChunk) -> None:
        """A wide tile is put together from ordinary ones, and gives its queries a ceiling before it is admitted."""
        scratch = self._candidates.scratch()
        height = _length(chunk.rows)
        width = schedule.tile_width(self._plan, height)
        tile = empty_tile(height, width)
        wide = np.empty((height, rounded_up(_length(chunk.columns[0]), ALIGNMENT)), np.float32)
        for columns in chunk.columns:
            for part in spans(columns.start, columns.stop, width):
                self._workers.check()
                totals = self._totals.compute(chunk.rows, part, tile)
                at = part.start - columns.start
                wide[:, at : at + totals.shape[1]] = totals
            self._candidates.lower_ceilings(wide, chunk.rows, columns)
            self._candidates.admit(wide, chunk.rows, columns, scratch)


def _length(span: slice) -> int:
    return span.stop - span.start
