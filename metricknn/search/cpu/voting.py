"""Votes on the CPU. Arrays of distances, weights and class codes are shaped (queries, k), nearest first."""

import numpy as np

from metricknn.search.compiling.account import compiled, kernels_pay, quicker_form
from metricknn.search.cpu import uncompiled
from metricknn.search.reducers import vote_rule
from metricknn.search.reducers.vote_rule import NO_WINNER, ClassRule, WeightRule, neighbor_weight, standing, takes_lead

# What one neighbour takes without a kernel, in nanoseconds.
_WEIGHT_NANOSECONDS = 600
_PLACE_NANOSECONDS = 1600
_VOTE_NANOSECONDS = 40


def weights_of(distances: np.ndarray, rule: WeightRule) -> np.ndarray:
    """Weights from distances, scaled so that each query's nearest neighbour has weight 1."""
    weights = np.ones(distances.shape)
    if rule.formula != vote_rule.UNIFORM:
        weigh = quicker_form(_weigh, _WEIGHT_NANOSECONDS * weights.size)
        weigh(np.require(distances, float, ["C", "W"]), rule, weights)
    return weights


def _weigh(distances: np.ndarray, rule: WeightRule, weights: np.ndarray) -> None:
    for i, line in enumerate(distances):
        for rank, distance in enumerate(line):
            weights[i, rank] = neighbor_weight(distance, line[0], rule)


def elect(weights: np.ndarray, codes: np.ndarray, rule: ClassRule, totals: np.ndarray | None = None) -> np.ndarray:
    """Each query's winner at every K. Its weights are added by class to ``totals``, shaped (queries, classes)."""
    if not kernels_pay(_VOTE_NANOSECONDS * codes.size):
        return uncompiled.elect(weights, codes, rule, totals)
    winners = np.empty(codes.shape, np.int32)
    is_scratch = totals is None
    sums = np.zeros((1, len(rule.priority))) if is_scratch else totals
    compiled(_elect)(weights, codes, rule, sums, is_scratch, winners)
    return winners


def _elect(
    weights: np.ndarray, codes: np.ndarray, rule: ClassRule, totals: np.ndarray, is_scratch: bool, winners: np.ndarray
) -> None:
    """The ``totals`` start at zero. As scratch they have one row, which each query leaves as it found it."""
    for i, line in enumerate(codes):
        own = totals[0 if is_scratch else i]
        winner = 0
        most = -1.0
        for rank, code in enumerate(line):
            own[code] += weights[i, rank]
            count = standing(own[code], code, rule)
            if takes_lead(count, code, most, winner, rule):
                winner = code
                most = count
            winners[i, rank] = winner
        if is_scratch:
            for code in line:
                own[code] = 0.0


def verdicts(
    weights: np.ndarray, codes: np.ndarray, rule: ClassRule, truth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's winner among all its neighbours, and the place of its true class in that vote.

    A class with no vote is last. Losers that tie stand in the order of their nearest neighbours.
    """
    winners = elect(weights, codes, rule)[:, -1].copy()
    places = np.full(len(truth), vote_rule.UNRANKED, np.int32)
    place = quicker_form(_place, _PLACE_NANOSECONDS * codes.size)
    place(weights, codes, rule, truth, winners, np.zeros(len(rule.priority)), places)
    return winners, places


def _place(
    weights: np.ndarray,
    codes: np.ndarray,
    rule: ClassRule,
    truth: np.ndarray,
    winners: np.ndarray,
    totals: np.ndarray,
    places: np.ndarray,
) -> None:
    """Write the place of each true class that is known. ``totals`` is scratch, with a zero for each class."""
    for i, true in enumerate(truth):
        if winners[i] == true:
            places[i] = 0
        elif 0 <= true < len(totals):
            for rank, code in enumerate(codes[i]):
                totals[code] += weights[i, rank]
            own = standing(totals[true], true, rule)
            ahead = 0
            was_met = False
            for code in codes[i]:
                was_met = was_met or code == true
                count = standing(totals[code], code, rule)
                if code != true and (count > own or (count == own and (code == winners[i] or not was_met))):
                    ahead += 1
                totals[code] = 0.0
            places[i] = ahead if own > 0 else len(totals) - 1


def count_flips(winners: np.ndarray, truth: np.ndarray, flips: np.ndarray) -> None:
    """Add each change of winner along K to ``flips``; see `VoteCounter`."""
    last = np.insert(winners[:, :-1], 0, NO_WINNER, axis=1)
    queries, ranks = np.divmod(np.flatnonzero(last != winners), winners.shape[1])
    for codes, change in ((winners[queries, ranks], 1), (last[queries, ranks], -1)):
        is_right = codes == truth[queries]
        np.add.at(flips[0], (codes[is_right] if len(flips) > 1 else 0, ranks[is_right]), change)
        if len(flips) > 1:
            is_class = codes != NO_WINNER
            np.add.at(flips[1], (codes[is_class], ranks[is_class]), change)
