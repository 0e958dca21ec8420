"""Which neighbours a curve needs scored: only those whose order or weight could change the winner at some K.

Both devices run these functions, a `team` to a query. A list is sorted by estimates and cut into blocks, and a pass of
the vote notes the standings after each block. docs/exactness.md proves that the winners are then exact.
A list's ``width`` is that of its widest interval, relative to the interval's lower end.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import int64

from metricknn.search.compiling.jit import kernel_helper
from metricknn.search.compiling.team import own_share, team_max, team_sum
from metricknn.search.reducers.vote_rule import UNIFORM, VoteRule, neighbor_weight

BLOCK = 8
"""Neighbours that are scored together or not at all."""
FIRST, LAST, BEST, CHALLENGE = range(4)
"""Rows of the standings: a block's two ends, and after it the leader's standing and the most that a challenger had."""
ANY_CLASS = -1
"""In place of a query's true class, where it matters which class wins and not only whether that one does."""


class Curve(NamedTuple):
    """All that a search must get right: its first ``exact_ranks``, and this vote's winner at every K up to k."""

    rule: VoteRule
    truth: np.ndarray
    k: int = 0
    exact_ranks: int = 0


@kernel_helper
def overlap(distance: float, width: float) -> float:
    """How far apart two estimates near this one can be, and yet be in the wrong order. Each is off by at most half."""
    return 1.01 * width * abs(distance)


@kernel_helper
def places_taken(distances: np.ndarray) -> int:
    """The length of a list, without the places at its end that no reference took."""
    length = len(distances)
    while length and distances[length - 1] == math.inf:
        length -= 1
    return length


@kernel_helper
def is_deep_enough(distances: np.ndarray, k: int, width: float) -> bool:
    """Whether no reference beyond the list can be among the k nearest."""
    return distances[len(distances) - 1] > distances[k - 1] + overlap(distances[k - 1], width)


@kernel_helper
def is_challenge(code: int, leader: int, truth: int) -> bool:
    """Whether a vote for this class brings a change of winner nearer, and one that matters."""
    return code != leader and (truth == ANY_CLASS) | (truth == code) | (truth == leader)


@kernel_helper
def note_standings(standings: np.ndarray, distances: np.ndarray, rank: int, best: float, challenge: float) -> None:
    """Keep the standings after this rank if it ends a block."""
    if rank % BLOCK == BLOCK - 1 or rank == len(distances) - 1:
        block = rank // BLOCK
        standings[FIRST, block] = distances[block * BLOCK]
        standings[LAST, block] = distances[rank]
        standings[BEST, block] = best
        standings[CHALLENGE, block] = challenge


@kernel_helper
def _weights_error(distances: np.ndarray, curve: Curve, width: float) -> float:
    """How far the estimates' weights, all together, can move the standings."""
    rule = curve.rule
    nearest = distances[0]
    error = 0.0
    for rank in own_share(curve.exact_ranks, len(distances)):
        distance = distances[rank]
        error += neighbor_weight(max(distance - overlap(distance, width) / 2, nearest), nearest, rule.weights)
        error -= neighbor_weight(distance + overlap(distance, width) / 2, nearest, rule.weights)
    return (team_sum(error) + 1e-12 * len(distances) ** 2) / rule.least_divisor  # with the rounding of the sums


@kernel_helper
def _is_in_doubt(standings: np.ndarray, block: int, blocks: int, width: float, error: float) -> bool:
    """Whether those that may precede the block's neighbours could catch up with the leader of those that surely do."""
    low = standings[FIRST, block] - overlap(standings[FIRST, block], width)
    high = standings[LAST, block] + overlap(standings[LAST, block], width)
    sure = block - 1
    while sure >= 0 and standings[LAST, sure] >= low:
        sure -= 1
    possible = block
    while possible + 1 < blocks and standings[FIRST, possible + 1] <= high:
        possible += 1
    return sure < 0 or standings[BEST, sure] <= standings[CHALLENGE, possible] + error


@kernel_helper
def mark_doubtful(
    distances: np.ndarray, standings: np.ndarray, curve: Curve, width: float, pending: np.ndarray
) -> bool:
    """Write to ``pending``, which holds zeros, how many of each block to score. Returns whether there are any."""
    blocks = (len(distances) + BLOCK - 1) // BLOCK
    first = curve.exact_ranks // BLOCK
    is_weighted = curve.rule.weights.formula != UNIFORM
    error = _weights_error(distances, curve, width) if is_weighted else 0.0
    end = 0
    for block in own_share(first, blocks):
        if _is_in_doubt(standings, int64(block), blocks, width, error):
            pending[block] = min(BLOCK, len(distances) - BLOCK * int64(block))
            end = int(int64(block)) + 1
    end = team_max(end)
    # A close call between sums of weights takes every term.
    for block in own_share(first, end - 1 if is_weighted and end else 0):
        pending[block] = BLOCK
    return end > 0
