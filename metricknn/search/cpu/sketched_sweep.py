"""A sweep that stops most distances early: tiles compare sketches, and only the pairs that survive meet whole."""

from dataclasses import replace

import numpy as np

from metricknn.data.rows import Rows, Selected, frozen
from metricknn.search.cpu import schedule, screening, tiles
from metricknn.search.cpu.integers import BYTE_PRODUCTS
from metricknn.search.cpu.packing import empty_packed, packer
from metricknn.search.cpu.panels import STRIPE
from metricknn.search.cpu.table import Pairing, Table
from metricknn.search.cpu.workers import Workers, one_blas_thread
from metricknn.search.distances.definitions import Norm
from metricknn.search.precision.bounds import RADIUS
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import SAMPLE_ROWS, Packed, make_plan
from metricknn.search.precision.sketch import Sketcher
from metricknn.search.shards.ladder import Attempt
from metricknn.search.slabs import Neighbors, Request


class SketchedSweep:
    """Holds the references in a random order, in which ceilings fall early even if the classes were sorted.

    They are packed twice: the ``whole`` rows as bytes, one by one, and their ``sketches`` as panels.
    """

    def __init__(self, references: Selected, distance: Norm, sketcher: Sketcher, threads: int | None) -> None:
        self.references = references
        self.distance = distance
        self.sketcher = sketcher
        self._threads = threads
        self.width = len(sketcher.axes) + 1
        self.label = f"{BYTE_PRODUCTS.label} of sketches of {self.width} values"
        sample = references[:SAMPLE_ROWS]
        self.plan = make_plan(Format.BYTES, distance, sample, screening.roundings(references.shape[1]))
        with one_blas_thread():
            sketches, _ = sketcher(sample)
        roundings = tiles.roundings(BYTE_PRODUCTS, self.width)
        self.sketch_plan = make_plan(BYTE_PRODUCTS, replace(distance, angular=False), sketches, roundings)
        self.whole, self.sketches = self.pack(references, is_query=False)

    def pack(self, rows: Rows, is_query: bool) -> tuple[Packed, Packed]:
        """The whole rows, and their sketches. A sketch's radius includes its own error."""
        count = rows.shape[0]
        whole = empty_packed(count, self.plan, by_row=True)
        short = empty_packed(count, self.sketch_plan)
        radii = short.errors[:, RADIUS]

        def pack_span(span: slice) -> None:
            block = frozen(rows[span])
            packer(whole, self.plan, is_query)(block, span.start)
            sketches, errors = self.sketcher(block)
            packer(short, self.sketch_plan, is_query)(frozen(sketches), span.start)
            radii[span] += errors / self.sketch_plan.conversion.unit

        with one_blas_thread():
            Workers(self._threads).split(pack_span, count, 2 * self.plan.features, STRIPE)
        short.worst[:, RADIUS] = np.maximum.reduceat(radii, np.arange(0, count, STRIPE))
        return whole, short

    def search(self, queries: Rows, request: Request, allowance: float) -> tuple[Neighbors, float]:
        """The neighbours, and the share of the pairs that the sketches did not rule out."""
        whole, sketches = self.pack(queries, is_query=True)
        attempt = Attempt(self.plan, self.whole, request, allowance)
        table = Table(self.distance, queries, whole, self.references, attempt, Workers(self._threads))
        chunks = schedule.plain_chunks(self.sketch_plan, *table.shape, table.workers.threads)
        return screening.screen(table, Pairing(sketches, self.sketches, self.sketch_plan.conversion), chunks)
