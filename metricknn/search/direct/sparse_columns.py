"""Sparse references by column, from which one query's sums against all of them are taken at once.

The columns are in the order of `PARTIAL_SUMS`: all those of one partial sum together, and the tail last.
"""

import numpy as np
from numpy import uint32, uint64

from metricknn.data.sparse import SparseMatrix
from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.direct.sparse_rows import Compressed
from metricknn.search.distances.steps import PARTIAL_SUMS

OPEN_SUMS = 5
"""How many partial sums wait to be merged at one time."""
_MERGING_ORDER = (0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15)


def by_column(matrix: SparseMatrix) -> Compressed:
    """A line for each column of a CSR matrix, at the place that `_column` gives."""
    rows = Compressed.of(matrix)
    moved = type(matrix)((rows.values, _column(rows.places, rows.tail), rows.starts), matrix.shape)
    return Compressed.of(moved.T.tocsr())._replace(tail=rows.tail)


@kernel_helper
def _column(feature: np.ndarray, tail: int) -> np.ndarray:
    """Where a feature's column lies."""
    in_its_sum = feature % PARTIAL_SUMS * (tail // PARTIAL_SUMS) + feature // PARTIAL_SUMS
    return in_its_sum * (feature < tail) + feature * (feature >= tail)


def corrections(step: Function) -> Function:
    """``correct(queries, i, columns, shared)`` writes what the features shared with query i add to each total.

    No sum ends as -0.0, which therefore marks a reference that shares no feature.
    """

    @kernel_helper
    def correct(queries: Compressed, i: int, columns: Compressed, shared: np.ndarray) -> None:
        shared[:] = -0.0
        for entry in range(queries.starts[i], queries.starts[i + 1]):
            a = queries.values[entry]
            alone = step(0.0, a, 0.0)
            column = _column(queries.places[entry], columns.tail)
            for at in range(uint64(columns.starts[column]), uint64(columns.starts[column + 1])):
                b = columns.values[at]
                shared[uint32(columns.places[at])] += (step(0.0, a, b) - alone) - step(0.0, 0.0, b)

    return correct


def disjoint_totals(step: Function) -> Function:
    """``fold(queries, i, columns, sums)`` writes query i's total against each reference to ``sums[0]``.

    For a reference that shares no feature with the query, that has the deciding score's bits. ``sums`` has
    `OPEN_SUMS` lines.
    """

    @kernel_helper
    def add_references(columns: Compressed, start: int, stop: int, totals: np.ndarray) -> None:
        for at in range(uint64(columns.starts[start]), uint64(columns.starts[stop])):
            j = uint32(columns.places[at])
            totals[j] = step(totals[j], 0.0, columns.values[at])

    @kernel_helper
    def add_both(queries: Compressed, i: int, columns: Compressed, start: int, stop: int, totals: np.ndarray) -> None:
        for entry in range(queries.starts[i], queries.starts[i + 1]):
            column = _column(queries.places[entry], columns.tail)
            if start <= column < stop:
                add_references(columns, start, column, totals)
                start = column
                a = queries.values[entry]
                for j in range(len(totals)):
                    totals[j] = step(totals[j], a, 0.0)
        add_references(columns, start, stop, totals)

    @kernel_helper
    def fold(queries: Compressed, i: int, columns: Compressed, sums: np.ndarray) -> None:
        length = columns.tail // PARTIAL_SUMS
        top = 0
        for turn, lane in enumerate(_MERGING_ORDER):
            sums[top] = 0.0
            add_both(queries, i, columns, lane * length, (lane + 1) * length, sums[top])
            while turn & 1:  # two sums of equally many lanes merge, as a binary count carries
                for j in range(sums.shape[1]):
                    sums[top - 1, j] += sums[top, j]
                top -= 1
                turn >>= 1
            top += 1
        add_both(queries, i, columns, columns.tail, len(columns.starts) - 1, sums[0])

    return fold
