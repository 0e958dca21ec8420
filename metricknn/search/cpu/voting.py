"""Votes on the CPU. Arrays of distances, weights and class codes are shaped (queries, k), nearest first."""

import numpy as np

from metricknn.search.compiling.account import compiled, kernels_pay, quicker_form
from metricknn.search.compiling.jit import kernel_helper
from metricknn.search.cpu import uncompiled
from metricknn.search.reducers.vote_rule import (
    NO_WINNER,
    UNIFORM,
    UNRANKED,
    ClassRule,
    WeightRule,
    neighbor_weight,
    standing,
    takes_lead,
)

# What one neighbour takes without a kernel, in nanoseconds.
_WEIGHT_NANOSECONDS = 600
_VERDICT_NANOSECONDS = 2400
_VOTE_NANOSECONDS = 40


def weights_of(distances: np.ndarray, rule: WeightRule) -> np.ndarray:
    """Weights from distances, scaled so that each query's nearest neighbour has weight 1."""
    weights = np.ones(distances.shape)
    if rule.formula != UNIFORM:
        quicker_form(_weigh, _WEIGHT_NANOSECONDS * weights.size)(
            np.require(distances, float, ["C", "W"]), rule, weights
        )
    return weights


def elect(weights: np.ndarray, codes: np.ndarray, rule: ClassRule, totals: np.ndarray | None = None) -> np.ndarray:
    """Each query's winner at every K. Its weights are added by class to ``totals``, shaped (queries, classes)."""
    if not kernels_pay(_VOTE_NANOSECONDS * codes.size):
        return uncompiled.elect(weights, codes, rule, totals)
    winners = np.empty(codes.shape, np.int32)
    kept = np.empty((0, 0)) if totals is None else totals
    none = np.empty(0, np.int32)
    compiled(_vote)(weights, codes, rule, none, np.zeros(len(rule.priority)), winners, none, kept)
    return winners


def verdicts(
    weights: np.ndarray, codes: np.ndarray, rule: ClassRule, truth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's winner among all its neighbours, and the place of its true class in that vote."""
    winners = np.empty(codes.shape, np.int32)
    places = np.empty(len(truth), np.int32)
    vote = quicker_form(_vote, _VERDICT_NANOSECONDS * codes.size)
    vote(weights, codes, rule, truth, np.zeros(len(rule.priority)), winners, places, np.empty((0, 0)))
    return winners[:, -1].copy(), places


def count_flips(winners: np.ndarray, truth: np.ndarray, flips: np.ndarray) -> None:
    """Add each change of winner along K to ``flips``; see `flip_counter`."""
    last = np.empty_like(winners)
    last[:, 0] = NO_WINNER
    last[:, 1:] = winners[:, :-1]
    queries, ranks = np.divmod(np.flatnonzero(last != winners), winners.shape[1])
    for codes, change in ((winners[queries, ranks], 1), (last[queries, ranks], -1)):
        is_right = codes == truth[queries]
        np.add.at(flips[0], (codes[is_right] if len(flips) > 1 else 0, ranks[is_right]), change)
        if len(flips) > 1:
            is_class = codes != NO_WINNER
            np.add.at(flips[1], (codes[is_class], ranks[is_class]), change)


def _weigh(distances: np.ndarray, rule: WeightRule, weights: np.ndarray) -> None:
    for i in range(len(distances)):
        nearest = distances[i, 0]
        for rank in range(distances.shape[1]):
            weights[i, rank] = neighbor_weight(distances[i, rank], nearest, rule)


def _vote(
    weights: np.ndarray,
    codes: np.ndarray,
    rule: ClassRule,
    truth: np.ndarray,
    scratch: np.ndarray,
    winners: np.ndarray,
    places: np.ndarray,
    totals: np.ndarray,
) -> None:
    """``places`` and ``totals`` may be empty. ``scratch`` holds a zero for each class."""
    for i in range(len(codes)):
        _cast_votes(weights[i], codes[i], rule, totals[i] if len(totals) else scratch, winners[i])
        if len(places):
            places[i] = _true_place(codes[i], rule, scratch, winners[i, -1], truth[i])
        elif len(scratch) > 16 * codes.shape[1]:
            for code in codes[i]:
                scratch[code] = 0.0
        else:
            for code in range(len(scratch)):
                scratch[code] = 0.0


@kernel_helper
def _cast_votes(weights: np.ndarray, codes: np.ndarray, rule: ClassRule, totals: np.ndarray, out: np.ndarray) -> None:
    """Add one query's weights to ``totals``, which start at zero, and write each K's winner to ``out``."""
    winner = 0
    most = -1.0
    for rank in range(len(out)):
        code = codes[rank]
        totals[code] += weights[rank]
        count = standing(totals[code], code, rule)
        if takes_lead(count, code, most, winner, rule):
            winner = code
            most = count
        out[rank] = winner


@kernel_helper
def _true_place(codes: np.ndarray, rule: ClassRule, totals: np.ndarray, winner: int, truth: int) -> int:
    """The true class's place: last if it got no vote. Losers that tie stand in the order of their nearest neighbours.

    It leaves ``totals`` at zero.
    """
    is_known = 0 <= truth < len(totals)
    own = standing(totals[truth], truth, rule) if is_known else 0.0
    ahead = 0
    was_met = False
    for code in codes:
        was_met = was_met or code == truth
        count = standing(totals[code], code, rule)
        if code != truth and (count > own or (count == own and (code == winner or not was_met))):
            ahead += 1
        totals[code] = 0.0
    if winner == truth:
        return 0
    if not is_known:
        return UNRANKED
    return ahead if own > 0 else len(totals) - 1
