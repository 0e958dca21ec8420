"""The table of some queries by the references: its rough totals, a tile at a time, and what those prove."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from metricknn.data.rows import Rows, Selected, spans
from metricknn.search.compiling.jit import cpu_kernel, kernel_helper
from metricknn.search.cpu import tiles
from metricknn.search.cpu.lanes import bits_set, load, not_above, store
from metricknn.search.cpu.panels import ALIGNMENT, EXCESS, STRIPE, aligned_empty, rounded_up
from metricknn.search.cpu.schedule import Chunk, tile_width
from metricknn.search.cpu.scoring import Pending, Scorer
from metricknn.search.cpu.workers import Workers, one_blas_thread
from metricknn.search.distances.definitions import Distance
from metricknn.search.precision.bounds import BLANK, LENGTH, NOISE, RADIUS, Conversion, interval
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import Packed
from metricknn.search.precision.rounding import BIAS, GAIN, product_total
from metricknn.search.shards.ladder import Attempt, TooManyInDoubt

AT_ONCE = 32
"""Totals in one comparison. A row of totals is padded to a multiple of it."""


class Pairing(NamedTuple):
    """Packed queries and references, and what their totals prove."""

    queries: Packed
    references: Packed
    conversion: Conversion


class Headers(NamedTuple):
    """What is known of a table's rows, which are queries, and of its columns. Its types are the same in any format."""

    query_errors: np.ndarray
    query_groups: np.ndarray
    errors: np.ndarray
    groups: np.ndarray
    numbers: np.ndarray
    """What each column's reference is called in a list of neighbours."""
    worst: np.ndarray
    lowest_numbers: np.ndarray
    """Like ``worst``, it has an entry for each stripe of columns."""
    conversion: Conversion


class Tile(NamedTuple):
    """The totals of the queries from ``first`` on, and of the columns from ``start``, a stripe's first, to ``stop``."""

    totals: np.ndarray
    first: int
    start: int
    stop: int


def numbered(references: Rows) -> tuple[Rows, np.ndarray]:
    """The rows to which neighbours' numbers refer, and those of these references. A selection's keep their own."""
    if isinstance(references, Selected):
        return references.source, references.indices
    return references, np.arange(references.shape[0], dtype=np.int32)


class Table:
    """One attempt at a slab of prepared ``queries``, which are ``packed`` in the attempt's format."""

    def __init__(
        self, distance: Distance, queries: Rows, packed: Packed, references: Rows, attempt: Attempt, workers: Workers
    ) -> None:
        self.attempt = attempt
        self.plan, columns, self.request, self._allowance = attempt
        self.queries = queries
        self.workers = workers
        self.shape = queries.shape[0], references.shape[0]
        self.pairing = Pairing(packed, columns, self.plan.conversion)
        source, numbers = numbered(references)
        groups = self.request.reference_groups
        self.headers = Headers(
            packed.errors,
            self.request.query_groups,
            columns.errors,
            groups if source is references else groups[numbers],
            numbers,
            columns.worst,
            np.minimum.reduceat(numbers, np.arange(0, len(numbers), STRIPE)),
            self.plan.conversion,
        )
        self.scorer = Scorer(distance, source, workers)
        is_lone = queries.shape[0] == 1 and columns.values.nbytes > 1 << 20
        self._kernel = tiles.tile_kernel(self.plan.format, distance, 1 if is_lone else tiles.TALLEST)

    def run(self, work: Callable[[Chunk], None], chunks: list[Chunk], done: Callable[[], None] = lambda: None) -> None:
        """`Workers.run` for work that computes `tiles`."""
        with one_blas_thread() if self.plan.format is Format.BLAS else nullcontext():
            self.workers.run(work, chunks, done)

    def tiles(self, chunk: Chunk) -> Iterator[Tile]:
        """The chunk's tiles, each in the place of the last. A wide one is computed a part at a time."""
        rows, columns, width = chunk
        queries, references, _ = self.pairing
        panel_rows = queries.values.shape[2]
        count = rows.stop - rows.start
        size = rounded_up(count, tiles.HEIGHTS) * width
        buffer = aligned_empty((size + width,), np.float32)
        for span in spans(columns.start, columns.stop, width):
            for part in spans(span.start, span.stop, tile_width(self.plan, count)):
                self.workers.check()
                out = buffer[part.start - span.start :][:size].reshape(-1, width)
                panels = references.values[part.start // panel_rows : rounded_up(part.stop, ALIGNMENT) // panel_rows]
                self._kernel(queries.values[rows.start // panel_rows :], count, panels, out)
                if self.plan.format.is_product:
                    products = Tile(out[:count], rows.start, part.start, part.stop)
                    finish_products(products, queries.terms, references.terms)
            yield Tile(buffer[: count * width].reshape(-1, width), rows.start, span.start, span.stop)

    def score(self, queries: np.ndarray, pending: Pending) -> None:
        """Score some pairs in doubt, or raise `TooManyInDoubt` if the attempt does not allow so many."""
        self._allowance -= pending.counts.sum()
        if self._allowance < 0:
            raise TooManyInDoubt
        self.scorer.score(queries, pending)


@kernel_helper
def lanes_of_totals(products: Any, own: np.ndarray, terms: np.ndarray, column: int) -> Any:
    """The totals of a query's products with `AT_ONCE` references from that column on, given its terms and theirs."""
    biases = load(terms[BIAS], column, AT_ONCE)
    gains = load(terms[GAIN], column, AT_ONCE)
    return product_total(products - load(terms[EXCESS], column, AT_ONCE), own[BIAS], own[GAIN], biases, gains)


@cpu_kernel
def finish_products(tile: Tile, query_terms: np.ndarray, terms: np.ndarray) -> None:
    """Turn a tile of products into totals, given all queries' and references' terms."""
    for at in range(len(tile.totals)):
        products = tile.totals[at]
        own = query_terms[:, tile.first + at]
        for base in range(0, tile.stop - tile.start, AT_ONCE):
            store(products, base, lanes_of_totals(load(products, base, AT_ONCE), own, terms, tile.start + base))


@kernel_helper
def largest_errors(worst: np.ndarray, start: int, stop: int) -> tuple[float, float, float, float]:
    """The largest errors in the stripes of the columns from ``start`` to ``stop``, in the order of `bounds`."""
    radius = noise = length = blank = 0.0
    for errors in worst[start // STRIPE : (stop - 1) // STRIPE + 1]:
        radius = max(radius, errors[RADIUS])
        noise = max(noise, errors[NOISE])
        length = max(length, errors[LENGTH])
        blank = max(blank, errors[BLANK])
    return radius, noise, length, blank


@kernel_helper
def interval_at(headers: Headers, i: int, column: int, total: float) -> tuple[float, float]:
    """Bounds on the distance of query i and that column, whose total this is."""
    return interval(np.float64(total), headers.query_errors[i], headers.errors[column], headers.conversion)


@kernel_helper
def list_bits(bits: int, first: int, out: np.ndarray, count: int) -> int:
    """List ``first`` plus the place of each set bit, after ``count`` others; return the count. Two more may change."""
    end = count + bits_set(bits)
    # Writing two whether or not they are set spares a branch that is hard to predict.
    while True:
        for _ in range(2):
            out[np.uint64(count)] = first + trailing_zeros(bits)
            bits &= bits - 1
            count += 1
        if not bits:
            return end


@kernel_helper
def list_within(totals: np.ndarray, start: int, stop: int, bar: float, out: np.ndarray) -> int:
    """List the places from ``start`` to ``stop`` whose totals are not above the bar, and return their count."""
    count = 0
    for base in range(start, stop, AT_ONCE):
        count = list_bits(not_above(load(totals, base, AT_ONCE), bar), base, out, count)
    while count and out[count - 1] >= stop:  # padding
        count -= 1
    return count
