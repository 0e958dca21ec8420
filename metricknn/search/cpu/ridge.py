"""The ridge vote on the CPU. A job too small for a kernel is done by NumPy, with the same bits."""

import math
from typing import Any

import numpy as np

from metricknn.search.compiling.account import kernels_pay, quicker_form
from metricknn.search.distances.definitions import Distance
from metricknn.search.reducers.ridge_rule import FARTHEST, GRAM_SUMS, RidgeRule, is_euclidean, unit_of
from metricknn.search.reducers.vote_rule import ClassRule, standing, takes_lead

_GRID = 2.0**40
"""Classes' totals are rounded to multiples of its inverse, so that those which tie do so exactly."""


def weigh(
    distance: Distance, rows: np.ndarray, places: np.ndarray, lengths: np.ndarray, rule: RidgeRule, out: np.ndarray
) -> None:
    """Write each query's weights at every K to ``out``. Its neighbours are at ``places`` among the prepared rows."""
    count, k = places.shape
    if is_euclidean(distance) and not kernels_pay(count * k * (2e4 + 4 * k * (rows.shape[1] + k))):
        with np.errstate(all="ignore"):
            for query, own in enumerate(lengths):
                among = _lengths_among(distance, rows[places[query]], unit_of(own) or 1.0)
                out[query] = _solved(_covariance(among, own, rule))
    else:
        from metricknn.search.cpu import ridge_kernel

        ridge_kernel.weigh(distance, rows, places, lengths, rule, out)


def _lengths_among(norm: Any, rows: np.ndarray, unit: float) -> np.ndarray:
    scale = math.sqrt(norm.weight) / unit
    offsets = np.pad((rows - rows[0]) * scale, ((0, 0), (0, -rows.shape[1] % GRAM_SUMS)))
    groups = offsets.T.reshape(-1, GRAM_SUMS, len(rows)).copy()
    sums: Any = sum(group[:, None] * group[..., None] for group in groups)
    gram = (sums[0] + sums[2]) + (sums[1] + sums[3])
    squares = gram.diagonal() + np.where(norm.angular & ~rows.any(axis=1), scale * scale, 0.0)
    return np.sqrt(np.maximum(squares[:, None] + squares - 2 * gram, 0.0))


def _covariance(among: np.ndarray, lengths: np.ndarray, rule: RidgeRule) -> np.ndarray:
    unit = unit_of(lengths)
    is_far = lengths[: len(among)] > FARTHEST * unit
    b = lengths[: len(among)] * (1 / unit if unit > 0 else 0.0)
    a = b[:, None]
    table = np.where(is_far | is_far[:, None], 0.0, a + b - among + rule.linear * (a * a + b * b - among * among))
    own = 2 * b + 2 * rule.linear * (b * b) + rule.ridge * (1 + b * b)
    np.fill_diagonal(table, np.where(is_far, math.inf, own))
    return table


def _solved(table: np.ndarray) -> np.ndarray:
    total = 0.0
    for j, row in enumerate(table):
        pivot = row[j]
        shares = table[j + 1 :, j] / pivot
        table[j + 1 :] -= shares[:, None] * row
        table[j + 1 :, j] = -shares
        news = np.cumsum(np.append(1.0, row[:j]))[-1]
        before = total
        total += news * news / pivot
        added = news / pivot / total
        row[:j] = before / total * table[j - 1, :j] + added * row[:j]
        row[j] = added
        row[j + 1 :] = 0.0
    return table


def elect(weights: np.ndarray, codes: np.ndarray, rule: ClassRule) -> tuple[np.ndarray, np.ndarray]:
    """Each query's winner at each K; and each class's last total, if above 0, in the place of its nearest member.

    ``weights`` is shaped (queries, K, neighbours), and may hold only the last few K.
    """
    winners = np.empty(weights.shape[:2], np.int32)
    totals = np.empty(codes.shape)
    places = np.zeros(len(rule.priority), np.int32)
    quicker_form(_elect, 600.0 * weights.size)(weights, codes, rule, places, winners, totals)
    return winners, totals


def _elect(
    weights: np.ndarray, codes: np.ndarray, rule: ClassRule, places: np.ndarray, winners: np.ndarray, out: np.ndarray
) -> None:
    k = codes.shape[1]
    for query in range(len(codes)):
        own = codes[query]
        totals = out[query]
        for rank in range(k - 1, -1, -1):
            places[own[rank]] = rank
        for row in range(weights.shape[1]):
            voters = k - weights.shape[1] + row + 1
            for rank in range(voters):
                totals[rank] = 0.0
                totals[places[own[rank]]] += weights[query, row, rank]
            winner = own[0]
            most = -1.0
            for rank in range(voters):
                if places[own[rank]] == rank:
                    totals[rank] = max(np.rint(totals[rank] * _GRID) / _GRID, 0.0)
                    count = standing(totals[rank], own[rank], rule)
                    if takes_lead(count, own[rank], most, winner, rule):
                        winner = own[rank]
                        most = count
            winners[query, row] = winner
