"""A sweep that stops most distances early: tiles compare sketches, and only the pairs that survive meet whole."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from metricknn.data.rows import Rows, Selected, frozen
from metricknn.search.cpu import schedule, screening, tiles
from metricknn.search.cpu.admission import Listed
from metricknn.search.cpu.candidates import Candidates, SweepJob, SweepSide
from metricknn.search.cpu.packing import Packer
from metricknn.search.cpu.panels import STRIPE, rounded_up
from metricknn.search.cpu.schedule import TileChunk
from metricknn.search.cpu.screening import Pairing
from metricknn.search.cpu.workers import Workers, one_blas_thread
from metricknn.search.distances.definitions import Norm
from metricknn.search.precision.bounds import RADIUS
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import SAMPLE_ROWS, Packed, make_plan
from metricknn.search.precision.sketch import Sketcher
from metricknn.search.slabs import Neighbors, Request

_TILE_BYTES = 1 << 18  # of whole references, which stay in the cache while a block of queries picks among them
_TILES_PER_CALL = 16


class Sketched(NamedTuple):
    """Rows packed twice: their sketches as panels, and themselves row by row as bytes."""

    sketches: Packed
    rows: Packed


class SketchedSweep:
    """Holds the references in a random order, in which ceilings fall early even if the classes were sorted."""

    def __init__(self, references: Selected, distance: Norm, format: Format, sketcher: Sketcher, threads: int | None):
        self._distance = distance
        self._sketcher = sketcher
        self._threads = threads
        features = references.shape[1]
        self.width = len(sketcher.axes) + 1
        sample = references[:SAMPLE_ROWS]
        self.plan = make_plan(Format.BYTES, distance, sample, screening.roundings(features))
        with one_blas_thread():
            sketches, _ = sketcher(sample)
        roundings = tiles.roundings(format, self.width)
        self.sketch_plan = make_plan(format, replace(distance, angular=False), sketches, roundings)
        self._references = references
        self.packed = self.pack(references)

    def pack(self, rows: Rows) -> Sketched:
        count = rows.shape[0]
        whole = Packer(count, self.plan, self.plan.references, by_row=True)
        short = Packer(count, self.sketch_plan, self.sketch_plan.references)

        def pack_span(span: slice) -> None:
            block = frozen(rows[span])
            whole.add(block, span.start)
            sketches, errors = self._sketcher(block)
            short.add(sketches, span.start)
            short.packed.errors[span, RADIUS] += errors / self.sketch_plan.conversion.unit

        with one_blas_thread():
            Workers(self._threads).split(pack_span, count, 2 * self.plan.features, STRIPE)
        radii = short.packed.errors[:, RADIUS]
        short.packed.worst[:, RADIUS] = np.maximum.reduceat(radii, np.arange(0, count, STRIPE))
        return Sketched(short.packed, whole.packed)

    def search(self, queries: Rows, request: Request, allowance: float) -> tuple[Neighbors, float]:
        """The neighbours, and the share of the pairs that the sketches did not rule out."""
        workers = Workers(self._threads)
        asking = self.pack(queries)
        sides = SweepSide(queries, asking.rows), SweepSide(self._references, self.packed.rows)
        candidates = Candidates(SweepJob(self._distance, self.plan, *sides, request, allowance, workers))
        sketches = Pairing(asking.sketches, self.packed.sketches, self.sketch_plan.conversion)
        rows = Pairing(asking.rows, self.packed.rows, self.plan.conversion)
        count = queries.shape[0]
        survivors: list[int] = []
        chunks = schedule.plain_chunks(self.sketch_plan, count, len(self._references), workers.threads)
        workers.run(lambda chunk: survivors.extend(self._do_chunk(chunk, sketches, rows, candidates, workers)), chunks)
        return candidates.neighbors(), sum(survivors) / count / len(self._references)

    def _do_chunk(
        self, chunk: TileChunk, sketches: Pairing, rows: Pairing, candidates: Candidates, workers: Workers
    ) -> Iterator[int]:
        """Screen and admit one chunk of tiles. Gives the number of survivors after each call of the kernel."""
        screen = screening.screen_kernel(self.sketch_plan.format)
        scratch = candidates.scratch()
        block = chunk.rows.start, chunk.rows.stop
        widest = min(rounded_up(_TILE_BYTES // self.packed.rows.values[0].nbytes + 1, STRIPE), 8 * STRIPE)
        screening_scratch = screening.ScreenScratch.empty(self.packed.sketches.values.shape[2], widest)
        size = screening.ENOUGH_LISTED + schedule.BLOCK * widest
        out = Listed(np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.float32))
        first = start = chunk.columns[0].start
        while start < chunk.columns[-1].stop:
            workers.check()
            columns = start, min(start + _TILES_PER_CALL * widest, chunk.columns[-1].stop)
            # Little is ruled out until the first tiles have given a ceiling, so they are narrow.
            width = min(max(start - first, STRIPE), widest)
            start, listed, survivors = screen(
                block, columns, width, sketches, rows, candidates.ceilings, screening_scratch, out
            )
            candidates.admit_listed(Listed(*(array[:listed] for array in out)), chunk.rows, scratch)
            yield survivors
