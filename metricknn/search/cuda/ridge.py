"""The ridge vote's weights on the GPU, where the references lie. A warp takes a query, and each lane a neighbour."""

import threading
from functools import cache
from typing import Any

import numpy as np

from metricknn.data.rows import spans
from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.compiling.team import own_share, wait_for_team
from metricknn.search.cuda.block import team_share
from metricknn.search.cuda.card import Card
from metricknn.search.cuda.instructions import each, load, strides
from metricknn.search.cuda.kernels import LANES, fold, kernel
from metricknn.search.distances.definitions import Distance
from metricknn.search.distances.steps import product_step
from metricknn.search.reducers.ridge_rule import GRAM_SUMS, RidgeRule, measurer, solve, unit_of

_MOST_BYTES = 1 << 28
_ONE_AT_A_TIME = threading.Lock()  # so that a host's many threads take the card's memory of one


def weigh(
    card: Card,
    distance: Distance,
    rows: Any,
    budget: int,
    indices: np.ndarray,
    lengths: np.ndarray,
    rule: RidgeRule,
    out: np.ndarray,
) -> None:
    """Write each query's weights at every K to ``out``. The ``rows`` are on the card, and ``budget`` is in bytes."""
    k = indices.shape[1]
    padded = k + -k % 4
    shapes = (rows.shape[1], padded), (padded, padded), (padded,), (k, k), (k, k)
    query_bytes = 8 * sum(map(np.prod, shapes))
    weights = _weights_kernel(measurer(distance, _products, fold, LANES))
    with _ONE_AT_A_TIME, card.active():
        for span in spans(0, len(indices), max(int(min(budget, _MOST_BYTES) // query_bytes), 1)):
            count = span.stop - span.start
            *scratch, solved = (card.zeros((count, *shape), np.float64) for shape in shapes)
            found = card.upload(indices[span].astype(np.int64)), card.upload(lengths[span])
            card.launch_teams(weights, count, rows, *found, rule, *scratch, solved)
            out[span] = card.download(solved)[0]


@cache
def _weights_kernel(measure: Function) -> Function:
    @kernel
    def weights(
        rows: Any, indices: Any, lengths: Any, rule: Any, offsets: Any, grams: Any, squares: Any, tables: Any, out: Any
    ) -> None:
        for query in team_share(len(out)):
            # The lanes take neighbouring rows of these arrays, so they lie by columns.
            table = tables[query].T
            scratch = offsets[query].T, grams[query].T, squares[query]
            measure(rows, indices[query], unit_of(lengths[query]) or 1.0, rule.power, scratch, table)
            solve(table, lengths[query], rule)
            wait_for_team()
            for i in strides(0, len(table), 1):
                for j in own_share(0, len(table)):
                    out[query, i, j] = table[i, j]

    return weights


@kernel_helper
def _partial_sums(first: int, features: Any, i: int, j: int) -> tuple:
    """One of the partial sums in each of the products of row i with the four rows from j on."""
    totals = (0.0, 0.0, 0.0, 0.0)
    for f in strides(first, len(features), GRAM_SUMS):
        totals = each(product_step, (totals, load(features[f], j, 4)), features[f, i])
    return totals


@kernel_helper
def _products(rows: Any, out: Any) -> None:
    """The lower triangle of ``rows @ rows.T``, summed in the CPU's order."""
    for j in strides(0, len(rows), 4):
        for i in own_share(j, len(rows)):
            a, b, c, d = each(_partial_sums, ((0, 1, 2, 3),), rows.T, i, j)
            for column in range(4):
                out[i, j + column] = (a[column] + c[column]) + (b[column] + d[column])
