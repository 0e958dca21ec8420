"""Neighbours from distances that the user has computed."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from metricknn.data.rows import Rows, block_rows, read, spans
from metricknn.data.sparse import SparseMatrix, SparseRows
from metricknn.data.validation import check_count, check_finite, check_rows
from metricknn.progress import silent
from metricknn.search.radius import RadiusSearch, check_radius
from metricknn.search.shards.shard import Neighbors


class DistanceTable:
    """Answers as an `Index` does. A query is its row of distances to the references, and ``table`` holds theirs.

    In a sparse table, a pair that is not stored is too far apart to be neighbours; a stored 0 is a distance.
    """

    def __init__(self, table: Any) -> None:
        self.table = _checked(table, None)
        self.count, width = self.table.shape
        if self.count != width:
            raise ValueError(
                f"precomputed distances among the references must be a square matrix, but have shape "
                f"{self.table.shape}; give one row and one column for each reference, or name a metric"
            )

    def nearest(self, queries: Any = None, *, k: int) -> Neighbors:
        """Each query's k nearest references. Equal distances go to the lower row."""
        most = self.count - (queries is None)
        if check_count("k", k) > most:
            raise ValueError(f"k is {k}, but there are only {most} references to choose from; lower `k`")
        table = self.table if queries is None else _checked(queries, self.count)
        slabs = [found for _, found in self._slabs(table, np.arange(table.shape[0]), k, queries is None)]
        found = Neighbors(*map(np.concatenate, zip(*slabs, strict=True)))
        stored = np.isfinite(found.distances).sum(axis=1)
        if stored.min() < k:
            raise ValueError(
                f"{k} neighbors per sample are required, but row {stored.argmin()} of the sparse distances has only "
                f"{stored.min()}; build the graph with more neighbours, or ask for fewer"
            )
        return found

    def within(self, queries: Any = None, *, radius: float) -> SparseMatrix:
        """The distances up to ``radius``, a row for each query, nearest first."""
        table = self.table if queries is None else _checked(queries, self.count)

        def nearest(numbers: np.ndarray, k: int) -> Iterator[tuple[int, Neighbors]]:
            return self._slabs(table, numbers, k, queries is None)

        return RadiusSearch(nearest, table.shape[0], self.count, check_radius(radius, False), None).run(silent)

    def _slabs(self, table: Rows, numbers: np.ndarray, k: int, is_own: bool) -> Iterator[tuple[int, Neighbors]]:
        width = int(np.diff(table.source.indptr).max()) if isinstance(table, SparseRows) else self.count
        width = max(width, k)
        for span in spans(0, len(numbers), block_rows(width)):
            distances, columns = _padded(table, numbers[span], width)
            if is_own:
                distances[columns == numbers[span, None]] = math.inf
            order = _first_in_order(distances, k)
            yield span.start, Neighbors(*(np.take_along_axis(part, order, axis=1) for part in (distances, columns)))


def _checked(table: Any, width: int | None) -> Rows:
    rows = check_rows(table, "the precomputed distances", width=width)
    if isinstance(rows, SparseRows | np.ndarray):
        least = np.min(rows.source.data if isinstance(rows, SparseRows) else rows, initial=0)
        if least < 0:
            raise ValueError(
                f"Negative values in data passed to precomputed distance matrix, down to {least:g}; "
                "give distances, not similarities, and clip any rounding error at 0"
            )
    return rows


def _padded(table: Rows, numbers: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Those rows' distances and the rising columns that they stand in. A sparse row is filled up with infinity."""
    if not isinstance(table, SparseRows):
        distances = read(table, numbers).astype(np.float64)
        check_finite(distances, "the table of distances", numbers)
        return distances, np.broadcast_to(np.arange(width), distances.shape)
    block = table.source[numbers]
    is_stored = np.arange(width) < np.diff(block.indptr)[:, None]
    distances = np.full(is_stored.shape, math.inf)
    columns = np.zeros(is_stored.shape, np.int64)
    distances[is_stored] = block.data
    columns[is_stored] = block.indices
    return distances, columns


def _first_in_order(distances: np.ndarray, k: int) -> np.ndarray:
    """The first k places of a stable sort of each row, without sorting all of it."""
    kth = np.partition(distances, k - 1, axis=1)[:, k - 1 : k]
    is_nearer = distances < kth
    is_tied = distances == kth
    room_for_ties = k - is_nearer.sum(axis=1, keepdims=True)
    is_kept = is_nearer | (is_tied & (is_tied.cumsum(axis=1) <= room_for_ties))
    places = is_kept.nonzero()[1].reshape(-1, k)
    order = np.take_along_axis(distances, places, axis=1).argsort(axis=1, kind="stable")
    return np.take_along_axis(places, order, axis=1)
