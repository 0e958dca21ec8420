"""The arithmetic of the ridge vote, which the kernels of both devices share.

Lengths are in units of the query's `SCALE_RANK`-th neighbour. Let neighbour i lie at u[i] from the query, and at
l[i, j] from neighbour j. Their targets' deviations from the query's own are taken to have the covariance

    C[i, j] = (u[i] + u[j] - l[i, j]) / 2 + linear * (u[i]**2 + u[j]**2 - l[i, j]**2) / 2,

plus ``ridge * (1 + u[i]**2) / 2`` on the diagonal. The first term is the distance kernel, and the second the linear
kernel, both centred on the query. The weights are ``solve(C, 1)``, scaled to a sum of 1: a kernel ridge with a free
intercept. Cholesky's factor of the first K neighbours is the corner of the whole one, so a running sum gives every K.
"""

import math
from typing import NamedTuple

import numpy as np

from metricknn.search.compiling.arithmetic import times
from metricknn.search.compiling.jit import kernel_helper
from metricknn.search.distances.definitions import Distance, Norm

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


@kernel_helper
def solve(table: np.ndarray, lengths: np.ndarray, rule: RidgeRule) -> None:
    """Turn a table of the lengths among one query's k neighbours into their weights: row K - 1 has those at K.

    Only what is below the table's diagonal is read, and it is in units. ``lengths`` are to the query, are not in
    units yet, and may go on beyond k.
    """
    _make_covariance(table, lengths, rule)
    k = len(table)
    total = 0.0
    for j in range(k):
        # Elimination in place leaves row j of the factor's inverse before the diagonal.
        row = table[j]
        pivot = row[j]
        for i in range(j + 1, k):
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
        for column in range(j):
            row[column] = times(kept, earlier[column]) + times(added, row[column])
        row[j] = added
        for column in range(j + 1, k):
            row[column] = 0.0


@kernel_helper
def _make_covariance(table: np.ndarray, lengths: np.ndarray, rule: RidgeRule) -> None:
    """Twice C, in the place of the lengths among the neighbours. The factor makes no difference to the weights."""
    unit = unit_of(lengths)
    scale = 1 / unit if unit > 0 else 0.0
    for i in range(len(table)):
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
