"""A sweep that stops most distances early: tiles compare sketches, and only the pairs that survive meet whole."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from metricknn.data.rows import Rows, Selected, frozen
from metricknn.search.cpu import schedule, screening, tiles
from metricknn.search.cpu.candidates import Candidates, SweepJob, SweepSide
from metricknn.search.cpu.packing import Packer
from metricknn.search.cpu.panels import STRIPE
from metricknn.search.cpu.schedule import TileChunk
from metricknn.search.cpu.screening import Pairing, screen_chunk
from metricknn.search.cpu.workers import Workers, one_blas_thread
from metricknn.search.distances.definitions import Norm
from metricknn.search.precision.bounds import RADIUS
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import SAMPLE_ROWS, Packed, make_plan
from metricknn.search.precision.sketch import Sketcher
from metricknn.search.slabs import Neighbors, Request


class Sketched(NamedTuple):
    """Rows packed twice: their sketches as panels, and themselves row by row as bytes."""

    sketches: Packed
    rows: Packed


class SketchedSweep:
    """Holds the references in a random order, in which ceilings fall early even if the classes were sorted."""

    def __init__(self, references: Selected, distance: Norm, format: Format, sketcher: Sketcher, threads: int | None):
        self.distance = distance
        self.sketcher = sketcher
        self._threads = threads
        features = references.shape[1]
        self.width = len(sketcher.axes) + 1
        sample = references[:SAMPLE_ROWS]
        self.plan = make_plan(Format.BYTES, distance, sample, screening.roundings(features))
        with one_blas_thread():
            sketches, _ = sketcher(sample)
        roundings = tiles.roundings(format, self.width)
        self.sketch_plan = make_plan(format, replace(distance, angular=False), sketches, roundings)
        self.references = references
        self.packed = self.pack(references)

    def packers(self, count: int) -> tuple[Packer, Packer]:
        """The packers of so many whole rows, and of their sketches."""
        whole = Packer(count, self.plan, self.plan.references, by_row=True)
        return whole, Packer(count, self.sketch_plan, self.sketch_plan.references)

    def pack(self, rows: Rows) -> Sketched:
        count = rows.shape[0]
        whole, short = self.packers(count)

        def pack_span(span: slice) -> None:
            block = frozen(rows[span])
            whole.add(block, span.start)
            sketches, errors = self.sketcher(block)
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
        sides = SweepSide(queries, asking.rows), SweepSide(self.references, self.packed.rows)
        candidates = Candidates(SweepJob(self.distance, self.plan, *sides, request, allowance, workers))
        sketches = Pairing.of(asking.sketches, self.packed.sketches, self.sketch_plan)
        rows = Pairing.of(asking.rows, self.packed.rows, self.plan)
        count = queries.shape[0]
        survivors: list[int] = []

        def screen(chunk: TileChunk) -> None:
            survivors.append(screen_chunk(chunk, self.sketch_plan.format, sketches, rows, candidates, workers))

        workers.run(screen, schedule.plain_chunks(self.sketch_plan, count, len(self.references), workers.threads))
        return candidates.neighbors(), sum(survivors) / count / len(self.references)
