"""The arithmetic of the ridge vote, which the kernels of both devices share.

Lengths are in units of the query's `SCALE_RANK`-th neighbour. Let neighbour i lie at u[i] from the query, and at
l[i, j] from neighbour j. Their targets' deviations from the query's own are taken to have the covariance

    C[i, j] = (u[i] + u[j] - l[i, j]) / 2 + linear * (u[i]**2 + u[j]**2 - l[i, j]**2) / 2,

plus ``ridge * (1 + u[i]**2) / 2`` on the diagonal. The first term is the distance kernel, and the second the linear
kernel, both centred on the query. The weights are ``solve(C, 1)``, scaled to a sum of 1: a kernel ridge with a free
intercept. Cholesky's factor of the first K neighbours is the corner of the whole one, so a running sum gives every K.

A `team` takes a query, and each of its members some of the neighbours.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy import float64

from metricknn.search.compiling.arithmetic import raised, times
from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.compiling.team import member, own_share, team_size, wait_for_team
from metricknn.search.distances.definitions import Distance, Norm, scorer
from metricknn.search.distances.steps import Fold

SCALE_RANK = 16
GRAM_SUMS = 4
"""In a Gram matrix, feature f joins sum ``f % 4``, and the sums are merged by halves."""
FARTHEST = 1e6
"""A neighbour beyond so many units would get next to no weight. It gets none, so that nothing overflows."""


class RidgeRule(NamedTuple):
    """The two settings of the covariance, and the ``power`` that makes a distance a length in some Euclidean space."""

    ridge: float
    linear: float
    power: float


def is_euclidean(distance: Distance) -> bool:
    """Whether the lengths among neighbours come from their Gram matrix."""
    return type(distance) is Norm and distance.p == 2


@kernel_helper
def unit_of(lengths: np.ndarray) -> float:
    """The unit of a query whose neighbours lie at these lengths. It is 0 for one with very many copies."""
    return lengths[min(SCALE_RANK, len(lengths)) - 1]


@cache
def measurer(distance: Distance, products: Function, fold: Fold, lanes: int = 1) -> Function:
    """``measure(rows, places, unit, power, scratch, out)``, for the lengths among the rows at those places.

    They are written below the diagonal of ``out``, in that unit. ``products(rows, out)`` is the device's way to the
    lower triangle of a Gram matrix, and ``lanes`` members call its ``fold`` together.
    """
    return _by_products(distance, products) if is_euclidean(distance) else _by_scores(scorer(distance, fold), lanes)


def _by_scores(score: Function, lanes: int) -> Function:
    @kernel_helper
    def measure(rows: np.ndarray, places: np.ndarray, unit: float, power: float, scratch: Any, out: np.ndarray) -> None:
        for i in range(len(places)):
            for j in range(member() // lanes, i, team_size() // lanes):
                length = raised(score(rows[places[i]], rows[places[j]]), power) / unit
                if member() % lanes == 0:
                    out[i, j] = length
        wait_for_team()

    return measure


def _by_products(norm: Any, products: Function) -> Function:
    """Euclidean lengths come from a Gram matrix. It is that of offsets from the first row, so that little cancels."""
    root_of_weight = math.sqrt(norm.weight)
    angular = norm.angular

    @kernel_helper
    def measure(rows: np.ndarray, places: np.ndarray, unit: float, power: float, scratch: Any, out: np.ndarray) -> None:
        offsets, gram, squares = scratch
        scale = root_of_weight / unit
        first = rows[places[0]]
        for i in own_share(0, len(places)):
            row = rows[places[i]]
            offset = offsets[i]
            for f in range(len(row)):
                offset[f] = (float64(row[f]) - float64(first[f])) * scale
        wait_for_team()
        products(offsets, gram)
        wait_for_team()
        for i in own_share(0, len(places)):
            # A row of zeros is at right angles to every other, as if it had a direction of its own.
            squares[i] = gram[i, i] + (times(scale, scale) if angular and _is_blank(rows[places[i]]) else 0.0)
        wait_for_team()
        for i in own_share(0, len(places)):
            for j in range(i):
                out[i, j] = math.sqrt(max(squares[i] + squares[j] - 2 * gram[i, j], 0.0))

    return measure


@kernel_helper
def _is_blank(row: np.ndarray) -> bool:
    at = 0
    while at < len(row) and row[at] == 0:
        at += 1
    return at == len(row)


@kernel_helper
def solve(table: np.ndarray, lengths: np.ndarray, rule: RidgeRule) -> None:
    """Turn a table of the lengths among one query's k neighbours into their weights: row K - 1 has those at K.

    Only what is below the table's diagonal is read, and it is in units. ``lengths`` are to the query, are not in
    units yet, and may go on beyond k.
    """
    _make_covariance(table, lengths, rule)
    wait_for_team()
    k = len(table)
    total = 0.0
    for j in range(k):
        # Elimination in place leaves row j of the factor's inverse before the diagonal.
        row = table[j]
        pivot = row[j]
        for i in own_share(j + 1, k):
            later = table[i]
            share = later[j] / pivot
            for column in range(k):
                later[column] -= times(share, row[column])
            later[j] = -share
        news = 1.0
        for column in range(j):
            news += row[column]
        before = total
        total += times(news, news) / pivot
        kept = before / total
        added = news / pivot / total
        earlier = table[j - 1]
        wait_for_team()
        for column in own_share(0, j):
            row[column] = times(kept, earlier[column]) + times(added, row[column])
        for column in own_share(j, k):
            row[column] = added if column == j else 0.0


@kernel_helper
def _make_covariance(table: np.ndarray, lengths: np.ndarray, rule: RidgeRule) -> None:
    """Twice C, in the place of the lengths among the neighbours. The factor makes no difference to the weights."""
    unit = unit_of(lengths)
    scale = 1 / unit if unit > 0 else 0.0
    for i in own_share(0, len(table)):
        row = table[i]
        is_far = lengths[i] > FARTHEST * unit
        a = times(lengths[i], scale)
        for j in range(i):
            b = times(lengths[j], scale)
            c = row[j]
            row[j] = 0.0 if is_far else a + b - c + times(rule.linear, times(a, a) + times(b, b) - times(c, c))
        for j in range(i):
            table[j, i] = row[j]
        own = 2 * a + times(2 * rule.linear, times(a, a)) + times(rule.ridge, 1 + times(a, a))
        row[i] = math.inf if is_far else own
