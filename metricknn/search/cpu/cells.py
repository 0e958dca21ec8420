"""References in cells: shells around the centres of tight clusters.

Each cell is rounded about its own centre and at its own scale, which keeps what one rounding for all would lose.
A query skips the cells that the triangle inequality rules out.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from metricknn.data.rows import Rows, frozen, read
from metricknn.search.compiling.jit import Function, cpu_kernel
from metricknn.search.cpu.scoring import simd_fold
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.definitions import Norm, minkowski, scorer
from metricknn.search.precision.bounds import SLACK, TINY
from metricknn.search.shards.merge import NearestSoFar
from metricknn.search.shards.shard import Route
from metricknn.search.slabs import Neighbors, Request

_SHELL_BITS = 7  # a shell's outer radius is at most 2 to this power times its inner one
_SMALLEST_SHARE = 1 / 256  # of the references; smaller cells are joined into one
_TURNS = 4


class Cell(NamedTuple):
    """The references ``places``, whose norms about one centre lie from ``inner`` to ``outer``."""

    places: np.ndarray
    centre: int
    inner: float
    outer: float


@cache
def _radii_kernel(p: float) -> Function:
    norm = scorer(minkowski(p), simd_fold)

    @cpu_kernel
    def measure(rows: np.ndarray, centres: np.ndarray, out: np.ndarray) -> None:
        for i in range(len(rows)):
            for centre in range(len(centres)):
                out[i, centre] = norm(rows[i], centres[centre])

    return measure


class Cells:
    """``route_for(places)`` gives the way to search some of the references."""

    def __init__(
        self,
        references: Rows,
        centres: np.ndarray,
        distance: Norm,
        threads: int | None,
        route_for: Callable[..., Route],
    ) -> None:
        self._centres = read(references, centres)
        self._distance = distance
        self._threads = threads
        self.cells = self._cut(references)
        self._routes = [route_for(cell.places) for cell in self.cells]

    def search(self, queries: Rows, request: Request) -> Neighbors:
        """Each query meets its likeliest few cells in turn, and then any that may still hold a neighbour."""
        least = self.least_distances(queries)
        places = least.argsort(axis=1).argsort(axis=1)
        turns = np.minimum(places, _TURNS - 1)
        nearest = NearestSoFar(request, np.int32)
        for turn in range(_TURNS):
            for number, route in enumerate(self._routes):
                lowered = nearest.request
                asking = np.flatnonzero((turns[:, number] == turn) & (least[:, number] <= lowered.ceilings))
                if len(asking):
                    nearest.add(asking, route(frozen(read(queries, asking)), lowered.of(asking)))
        return nearest.lists

    @np.errstate(all="ignore")
    def least_distances(self, queries: Rows) -> np.ndarray:
        """A lower bound on each query's distance from the references of each cell, shaped (queries, cells)."""
        radii = np.empty((queries.shape[0], len(self._centres)))
        self._measure(queries, radii.__setitem__)
        _, centres, inner, outer = zip(*self.cells, strict=True)
        radii = radii[:, centres]
        beyond = radii * (1 - SLACK) - np.multiply(outer, 1 + SLACK)
        within = np.multiply(inner, 1 - SLACK) - radii * (1 + SLACK)
        norms = np.nan_to_num(np.maximum(beyond, within) - TINY, posinf=0).clip(0)
        return self._distance.least(norms) - TINY

    def _measure(self, rows: Rows, keep: Callable[[slice, np.ndarray], None]) -> None:
        """Hand each span's norms about every centre to ``keep``."""
        kernel = _radii_kernel(self._distance.p)

        def measure_span(span: slice) -> None:
            radii = np.empty((span.stop - span.start, len(self._centres)))
            kernel(frozen(read(rows, span)), self._centres, radii)
            keep(span, radii)

        Workers(self._threads).split(measure_span, rows.shape[0], self._centres.size / 8 + 100)

    def _cut(self, references: Rows) -> list[Cell]:
        count = references.shape[0]
        nearest = np.empty(count, np.int64)
        radii = np.empty(count)

        def keep_nearest(span: slice, measured: np.ndarray) -> None:
            nearest[span] = measured.argmin(axis=1)
            radii[span] = measured.min(axis=1)

        self._measure(references, keep_nearest)
        cells = []
        strays = []
        for centre in np.unique(nearest):
            members = np.flatnonzero(nearest == centre)
            # In this order, the references that share a stripe have errors of one size.
            members = members[radii[members].argsort(kind="stable")]
            _, bits = np.frexp(radii[members].clip(TINY, 1 / TINY))
            shells = (bits - bits[len(bits) // 2] + _SHELL_BITS // 2) // _SHELL_BITS
            for places in np.split(members, np.flatnonzero(np.diff(shells)) + 1):
                if len(places) < _SMALLEST_SHARE * count:
                    strays.append(places)
                else:
                    cells.append(Cell(places, int(centre), radii[places[0]], radii[places[-1]]))
        if strays:
            cells.append(Cell(np.concatenate(strays), 0, 0.0, math.inf))
        return cells
