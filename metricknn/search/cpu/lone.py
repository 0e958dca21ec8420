"""The route for a lone query. One compiled call screens all references by their sketches, and scores what is left.

Such a search's time goes on reading the references and on Python, so this route reads few bytes and calls little.
"""

import math
from functools import cache

import numpy as np

from metricknn.data.rows import frozen
from metricknn.search.compiling.jit import Function, cpu_kernel, kernel_helper
from metricknn.search.cpu import tiles
from metricknn.search.cpu.integers import BYTE_PRODUCTS
from metricknn.search.cpu.lanes import prefetch
from metricknn.search.cpu.ordering import kth_smallest
from metricknn.search.cpu.packing import packer
from metricknn.search.cpu.panels import STRIPE, aligned_zeros
from metricknn.search.cpu.scoring import Scorer, dot
from metricknn.search.cpu.screening import total_of, whole_product
from metricknn.search.cpu.sketched_sweep import SketchedSweep
from metricknn.search.cpu.table import Pairing, Tile, finish_products, list_within
from metricknn.search.cpu.workers import Workers
from metricknn.search.precision.bounds import RADIUS, interval, limit
from metricknn.search.precision.sketch import LARGEST_SQUARES, sketch_error
from metricknn.search.reducers.heap import offer, partial_sort
from metricknn.search.slabs import Neighbors, Request

_LARGEST_K = 128
_MOST_SCORED = 4096
_LARGEST_TOTAL = float(np.finfo(np.float32).max)  # no row is packed so far out that a total could overflow
_multiply = tiles.tile_kernel(BYTE_PRODUCTS, tallest=1)


class LoneSearch:
    """Searches the references of a `SketchedSweep` for one query after another, at any k up to ``largest_k``."""

    def __init__(self, sweep: SketchedSweep) -> None:
        self.label = f"{sweep.label}, a query at a time"
        self.largest_k = min(len(sweep.references) // 64, _LARGEST_K)
        self._sweep = sweep
        self._idle: list[Function] = []

    def search(self, queries: np.ndarray, request: Request) -> Neighbors | None:
        """The neighbours of prepared queries, or None if the bounds rule out too little for one of them."""
        try:
            find = self._idle.pop()
        except IndexError:
            find = _finder(self._sweep)
        shape = len(queries), request.k
        found = Neighbors(np.empty(shape), np.empty(shape, np.int32))
        is_done = all(find(queries, i, request, found) for i in range(len(queries)))
        self._idle.append(find)
        return found if is_done else None


def _finder(sweep: SketchedSweep) -> Function:
    """A function that finds one query's neighbours after another's. It has scratch for one thread at a time."""
    whole, short = sweep.pack(sweep.references[:1], is_query=True)  # each query takes this row's place
    pack_row = packer(whole, sweep.plan, is_query=True)
    pack_sketch = packer(short, sweep.sketch_plan, is_query=True)
    rows = Pairing(whole, sweep.whole, sweep.plan.conversion)
    sketches = Pairing(short, sweep.sketches, sweep.sketch_plan.conversion)
    scorer = Scorer(sweep.distance, sweep.references.source, Workers(1))
    kernel = _lone_kernel(scorer.by_number)
    sketch = np.empty((1, sweep.width), np.float32)
    frozen_sketch = frozen(sketch)
    query, reference = np.empty((2, sweep.plan.features))
    padded = sweep.sketches.terms.shape[1]
    scratch = aligned_zeros((1, padded), np.float32), np.empty(padded + 2, np.int32), query, reference
    held = rows, sketches, sweep.references.indices, scorer.parts, scratch

    def find(queries: np.ndarray, i: int, request: Request, found: Neighbors) -> bool:
        """Write query i's list. Returns False if the bounds rule out too little."""
        query[:] = queries[i]
        error = _sketch(query, *sweep.sketcher, reference, sketch[0])
        pack_row(queries[i : i + 1], 0)
        pack_sketch(frozen_sketch, 0)
        short.errors[0, RADIUS] += error / sketches.conversion.unit
        asked = request.ceilings[i], request.reference_groups, int(request.query_groups[i])
        return error < math.inf and kernel(*held, *asked, found.distances[i], found.indices[i])

    return find


@cpu_kernel
def _sketch(
    row: np.ndarray, centre: np.ndarray, axes: np.ndarray, head_error: float, centred: np.ndarray, out: np.ndarray
) -> float:
    """`Sketcher.__call__` for one row. Its sums are in float64, which only makes the error smaller than its bound."""
    for f in range(len(row)):
        centred[f] = row[f] - centre[f]
    rest = squares = dot(centred, centred)
    for axis in range(len(axes)):
        head = dot(centred, axes[axis])
        out[axis] = head
        rest -= head * head
    tail = math.sqrt(max(rest, 0.0))
    out[-1] = tail
    return sketch_error(squares, tail, head_error, len(row)) if squares < LARGEST_SQUARES else math.inf


@kernel_helper
def _prefetch_row(rows: np.ndarray, row: int) -> None:
    size = rows.size // len(rows)
    for at in range(row * size, (row + 1) * size, 64 // rows.itemsize):
        prefetch(rows, at)


@cache
def _lone_kernel(score: Function) -> Function:
    @cpu_kernel
    def search(
        rows: Pairing,
        sketches: Pairing,
        numbers: np.ndarray,
        parts: tuple,
        scratch: tuple,
        ceiling: float,
        groups: np.ndarray,
        group: int,
        distances: np.ndarray,
        indices: np.ndarray,
    ) -> bool:
        """Write the list of the packed query, which is of that ``group``; or give up, and return False."""
        line, candidates, query, reference = scratch
        k = len(distances)
        _multiply(sketches.queries.values, 1, sketches.references.values, line)
        finish_products(Tile(line, 0, 0, len(numbers)), sketches.queries.terms, sketches.references.terms)
        totals = line[0, : len(numbers)]

        # The list is a heap at first. The nearest few times k sketches go first, since they give a low ceiling.
        distances.fill(math.inf)
        indices.fill(0)
        scored = 0
        seeds_bar = min(kth_smallest(totals[: len(totals) // 2], k, k), _LARGEST_TOTAL)
        for largest in (seeds_bar, _LARGEST_TOTAL):
            listed = 0
            for stripe, worst in enumerate(sketches.references.worst):
                bar = min(limit(ceiling, sketches.queries.errors[0], worst, sketches.conversion), largest)
                start = stripe * STRIPE
                listed += list_within(totals, start, min(start + STRIPE, len(totals)), bar, candidates[listed:])
            for at, column in enumerate(candidates[:listed]):
                totals[column] = math.inf  # it is not listed again
                upcoming = candidates[min(at + 4, listed - 1)]
                _prefetch_row(rows.references.values, upcoming)
                _prefetch_row(rows.references.errors, upcoming)
                for term in rows.references.terms:
                    prefetch(term, upcoming)
                total = np.float64(total_of(whole_product(rows, 0, column), rows, 0, column))
                lower, _ = interval(total, rows.queries.errors[0], rows.references.errors[column], rows.conversion)
                if lower <= ceiling and groups[numbers[column]] != group:
                    number = numbers[column]
                    offer(distances, indices, score(query, parts, number, number, reference), number)
                    ceiling = min(ceiling, distances[0])
                    scored += 1
                    if scored > _MOST_SCORED:
                        return False
        partial_sort(distances, indices, k)
        return True

    return search
