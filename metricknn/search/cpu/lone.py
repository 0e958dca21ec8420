"""The route for a lone query. One compiled call screens all references by their sketches, and scores what is left.

Such a search's time goes on reading the references and on Python, so this route reads few bytes and calls little.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy import float32, float64

from metricknn.data.rows import frozen
from metricknn.search.compiling.jit import Function, copied, cpu_kernel, kernel_helper
from metricknn.search.cpu import integers, tiles
from metricknn.search.cpu.admission import AT_ONCE
from metricknn.search.cpu.candidates import scored_parts
from metricknn.search.cpu.lanes import load, not_above, prefetch, splat, store
from metricknn.search.cpu.panels import STRIPE, aligned_empty, rounded_up
from metricknn.search.cpu.scoring import simd_fold
from metricknn.search.cpu.screening import Pairing, lanes_of_totals, list_bits, whole_total
from metricknn.search.cpu.sketched_sweep import SketchedSweep
from metricknn.search.distances.definitions import DISTANCES, Norm, scorer
from metricknn.search.distances.steps import add, product_step
from metricknn.search.precision.bounds import RADIUS, interval, limit
from metricknn.search.precision.formats import Format
from metricknn.search.precision.rounding import BIAS, GAIN
from metricknn.search.precision.sketch import LARGEST_SQUARES, sketch_error
from metricknn.search.reducers.heap import offer, partial_sort
from metricknn.search.slabs import Neighbors, Request

_LARGEST_K = 128
_SEEDS_PER_NEIGHBOR = 3
_MINIMA_PER_NEIGHBOR = 8
_FETCHED_AT_ONCE = 24
_MOST_SCORED = 4096
_LARGEST_TOTAL = np.finfo(np.float32).max  # no row is packed so far out that a total could overflow
_WHOLE_OFFSET = integers.offset(Format.BYTES)
_dot = simd_fold(product_step, add)


class _Scratch(NamedTuple):
    """What the kernel writes to. The pairings hold the packed query, beside the references that all threads share."""

    rows: Pairing
    sketches: Pairing
    totals: np.ndarray
    """Of the sketches, in one row. That of a reference which has been dealt with is infinite."""
    minima: np.ndarray
    candidates: np.ndarray
    lowers: np.ndarray
    query: np.ndarray
    reference: np.ndarray


class _Finder:
    """Finds one query's neighbours after another's, on one thread at a time."""

    def __init__(self, sweep: SketchedSweep) -> None:
        whole, short = sweep.packers(1)
        self._pack_row = whole.lone_adder()
        self._pack_sketch = short.lone_adder()
        self._sketcher = sweep.sketcher
        self._sketch = np.empty((1, sweep.width), np.float32)
        self._frozen_sketch = frozen(self._sketch)
        self._numbers = sweep.references.indices
        self._parts, by_number = scored_parts(sweep.references.source)
        self._kernel = _lone_kernel(sweep.distance, by_number, sweep.sketch_plan.format)
        padded = sweep.packed.sketches.terms.shape[1]
        self._scratch = _Scratch(
            rows=Pairing(whole.packed, sweep.packed.rows, sweep.plan.conversion),
            sketches=Pairing(short.packed, sweep.packed.sketches, sweep.sketch_plan.conversion),
            totals=aligned_empty((1, padded), np.float32),
            minima=aligned_empty((rounded_up(_MINIMA_PER_NEIGHBOR * _LARGEST_K, AT_ONCE),), np.float32),
            candidates=np.empty(padded + 2, np.int32),
            lowers=np.empty(padded),
            query=np.empty(sweep.plan.features),
            reference=np.empty(sweep.plan.features),
        )

    def find(self, queries: np.ndarray, i: int, request: Request, found: Neighbors) -> bool:
        """Write query i's list. Returns False if the bounds rule out too little."""
        scratch = self._scratch
        scratch.query[:] = queries[i]
        error = _sketch(scratch.query, *self._sketcher, scratch.reference, self._sketch[0])
        self._pack_row(queries[i : i + 1])
        self._pack_sketch(self._frozen_sketch)
        groups = request.reference_groups, int(request.query_groups[i])
        lists = found.distances[i], found.indices[i]
        return error < math.inf and self._kernel(
            scratch, error, request.ceilings[i], self._numbers, self._parts, *groups, *lists
        )


class LoneSearch:
    """Searches the references of a `SketchedSweep` for one query after another, at any k up to ``largest_k``."""

    def __init__(self, sweep: SketchedSweep) -> None:
        self.label = f"{sweep.sketch_plan.format.label} of sketches of {sweep.width} values, a query at a time"
        self.largest_k = min(len(sweep.references) // 64, _LARGEST_K)
        self._sweep = sweep
        self._idle: list[_Finder] = []

    def search(self, queries: np.ndarray, request: Request) -> Neighbors | None:
        """The neighbours of prepared queries, or None if the bounds rule out too little for one of them."""
        try:
            finder = self._idle.pop()
        except IndexError:
            finder = _Finder(self._sweep)
        shape = len(queries), request.k
        found = Neighbors(np.empty(shape), np.empty(shape, np.int32))
        is_done = all(finder.find(queries, i, request, found) for i in range(len(queries)))
        self._idle.append(finder)
        return found if is_done else None


@cpu_kernel
def _sketch(
    row: np.ndarray, centre: np.ndarray, axes: np.ndarray, head_error: float, centred: np.ndarray, out: np.ndarray
) -> float:
    """`Sketcher.__call__` for one row. Its sums are in float64, which only makes the error smaller than its bound."""
    for f in range(len(row)):
        centred[f] = row[f] - centre[f]
    squares = _dot(centred, centred)
    rest = squares
    for axis in range(len(axes)):
        head = _dot(centred, axes[axis])
        out[axis] = head
        rest -= head * head
    tail = math.sqrt(max(rest, 0.0))
    out[-1] = tail
    return sketch_error(squares, tail, head_error, len(row)) if squares < LARGEST_SQUARES else math.inf


@kernel_helper
def _add_offset(panel: np.ndarray, offset: int) -> None:
    """`integers.as_queries` for the first row of a panel, in place."""
    for w in range(len(panel) if offset else 0):
        panel[w, 0] ^= integers.TOP_BITS


@kernel_helper
def _empty_heap(distances: np.ndarray, indices: np.ndarray) -> None:
    for at in range(len(distances)):
        distances[at] = math.inf
        indices[at] = 0


@kernel_helper
def _prefetch_row(rows: np.ndarray, row: int) -> None:
    size = rows.size // len(rows)
    for at in range(row * size, (row + 1) * size, 64 // rows.itemsize):
        prefetch(rows, at)


@kernel_helper
def _seed_bar(scratch: _Scratch, count: int, offset: int, k: int) -> float32:
    """Turn the sketches' products into totals. Returns one that about the nearest few times k do not exceed."""
    totals = scratch.totals[0]
    own = scratch.sketches.queries.terms
    bias = own[BIAS, 0]
    gain = own[GAIN, 0]
    terms = scratch.sketches.references.terms
    minima = scratch.minima[: -(-_MINIMA_PER_NEIGHBOR * k // AT_ONCE) * AT_ONCE]
    for at in range(len(minima)):
        minima[at] = math.inf
    at = 0
    for base in range(0, count, AT_ONCE):
        lanes = lanes_of_totals(load(totals, base, AT_ONCE), bias, gain, terms, base, offset)
        store(totals, base, lanes)
        store(minima, at, min(lanes, load(minima, at, AT_ONCE)))
        at = at + AT_ONCE if at + AT_ONCE < len(minima) else 0
    for padding in range(count, len(totals)):
        totals[padding] = math.inf
    least = scratch.lowers[: _SEEDS_PER_NEIGHBOR * k]
    unused = scratch.candidates[: len(least)]
    _empty_heap(least, unused)
    for minimum in minima:
        offer(least, unused, float64(minimum), 0)
    return float32(least[0])


@kernel_helper
def _list_survivors(scratch: _Scratch, ceiling: float, bar: float32, count: int) -> int:
    """List the columns whose totals are above neither the bar nor the ceiling's limit, after ``count`` others."""
    sketches = scratch.sketches
    totals = scratch.totals[0]
    for stripe, worst in enumerate(sketches.references.worst):
        largest = min(limit(ceiling, sketches.queries.errors[0], worst, sketches.conversion), bar)
        for base in range(stripe * STRIPE, min((stripe + 1) * STRIPE, len(totals)), AT_ONCE):
            passed = not_above(load(totals, base, AT_ONCE), splat(largest, AT_ONCE))
            count = list_bits(passed, base, scratch.candidates, count)
    return count


@cache
def _lone_kernel(distance: Norm, by_number: Callable[[Function], Function], format: Format) -> Function:
    multiply = kernel_helper(copied(tiles.tile_kernel(format, DISTANCES["euclidean"], 1)))
    offset = integers.offset(format)
    score = by_number(scorer(distance, simd_fold))

    @cpu_kernel
    def search(
        scratch: _Scratch,
        sketch_radius: float,
        ceiling: float,
        numbers: np.ndarray,
        parts: tuple,
        groups: np.ndarray,
        group: int,
        distances: np.ndarray,
        indices: np.ndarray,
    ) -> bool:
        """Write the list of the packed query, which is of that ``group``; or give up, and return False."""
        rows, sketches, totals, _, candidates, lowers, query, reference = scratch
        _add_offset(rows.queries.values[0], _WHOLE_OFFSET)
        _add_offset(sketches.queries.values[0], offset)
        sketches.queries.errors[0, RADIUS] += sketch_radius / sketches.conversion.unit
        multiply(sketches.queries.values, 1, sketches.references.values, totals)
        bar = _seed_bar(scratch, len(numbers), offset, len(distances))

        # The heap holds the k least upper ends. The nearest sketches go first, since they give a low ceiling.
        _empty_heap(distances, indices)
        count = 0
        for _ in range(2):
            listed = _list_survivors(scratch, ceiling, min(bar, _LARGEST_TOTAL), count)
            for at in range(count, listed):
                column = candidates[at]
                totals[0, column] = math.inf
                upcoming = candidates[min(at + 4, listed - 1)]
                _prefetch_row(rows.references.values, upcoming)
                _prefetch_row(rows.references.errors, upcoming)
                for term in rows.references.terms:
                    prefetch(term, upcoming)
                total = float64(whole_total(rows, 0, column))
                lower, upper = interval(total, rows.queries.errors[0], rows.references.errors[column], rows.conversion)
                if lower <= ceiling and groups[numbers[column]] != group:
                    offer(distances, indices, upper, 0)
                    ceiling = min(ceiling, distances[0])
                    lowers[count] = lower
                    candidates[count] = numbers[column]
                    count += 1
            bar = _LARGEST_TOTAL

        kept = 0
        for at in range(count):
            candidates[kept] = candidates[at]
            kept += lowers[at] <= ceiling
        if kept > _MOST_SCORED:
            return False
        for number in candidates[: min(kept, _FETCHED_AT_ONCE)]:
            _prefetch_row(parts[0], number)
        _empty_heap(distances, indices)
        for at in range(kept):
            upcoming = candidates[min(at + 1, kept - 1)]
            offer(distances, indices, score(query, parts, candidates[at], upcoming, reference), candidates[at])
        partial_sort(distances, indices, 0, len(distances), len(distances))
        return True

    return search
