"""Votes on the GPU, where the neighbours already lie. A warp takes a query, and each of its lanes a rank."""

import math
from typing import Any

import numpy as np

from metricknn.data.rows import spans
from metricknn.search.compiling.jit import kernel_helper
from metricknn.search.compiling.team import from_member, member, members_where, own_share, team_size, wait_for_team
from metricknn.search.cuda.block import add_atomically, natural, team_share
from metricknn.search.cuda.card import Card
from metricknn.search.cuda.deciding import PENDING, Candidates, own_list
from metricknn.search.cuda.instructions import count_bits, float64, highest_bit, int32, shifted_down, strides, uint32
from metricknn.search.cuda.kernels import kernel
from metricknn.search.cuda.ordering import Results
from metricknn.search.cuda.packing import LEVEL_BITS
from metricknn.search.reducers.doubt import (
    BLOCK,
    Curve,
    is_challenge,
    is_deep_enough,
    mark_doubtful,
    note_standings,
    overlap,
    places_taken,
)
from metricknn.search.reducers.vote_rule import (
    NO_WINNER,
    ClassRule,
    VoteRule,
    neighbor_weight,
    standing,
    takes_lead,
)
from metricknn.search.slabs import Neighbors, Slab

SETTLED, TOO_SHORT = -1, -2
"""In place of the row of the results that a query's candidates are to be ordered into."""

_MOST_VOTES = 1 << 24  # queries times classes in one launch


@kernel_helper
def _count_flip(last: int, winner: int, rank: int, truth: int, flips: Any) -> None:
    """Count a query's verdict if it is not that of the rank before, where ``last`` won; see `VoteCounter`."""
    if winner == last:
        return
    by_class = flips.shape[0] > 1
    if (truth == winner) != (truth == last):
        add_atomically(flips, (0, truth if by_class else 0, rank), 1 if truth == winner else -1)
    if by_class:
        add_atomically(flips, (1, winner, rank), 1)
        if last != NO_WINNER:
            add_atomically(flips, (1, last, rank), -1)


@kernel_helper
def _classmates(code: int, is_present: bool, classes: int) -> int:
    """An integer whose bit m is set if member m has a neighbour of this member's class."""
    alike = uint32(members_where(is_present))
    for bit in strides(0, highest_bit(classes - 1) + 1, 1):
        has_bit = shifted_down(code, bit) & 1 != 0
        with_bit = uint32(members_where(has_bit))
        alike = uint32(alike & (with_bit if has_bit else ~with_bit))
    return natural(alike) if is_present else 0


@kernel_helper
def _running_total(weight: float, code: int, is_present: bool, votes: Any) -> float:
    """Add the members' weights to ``votes`` in their order. Gives the total of this member's class after its own."""
    classmates = _classmates(code, is_present, len(votes))
    earlier = classmates & ((1 << member()) - 1)
    turn = count_bits(earlier)
    previous = highest_bit(earlier)
    total = votes[code] + weight
    done = 1
    while members_where(turn >= done):
        before = from_member(total, previous)
        if turn == done:
            total = before + weight
        done += 1
    wait_for_team()
    if classmates >> member() == 1:
        votes[code] = total
    wait_for_team()
    return total


@kernel_helper
def _leader(count: float, code: int, most: float, winner: int, rule: ClassRule) -> tuple[float, int]:
    """The leader after each member's vote, where ``winner`` led with ``most`` before them all.

    It comes with its standing, which is sure to be right only for the last member.
    """
    is_new_best = takes_lead(count, code, most, winner, rule)
    if members_where(is_new_best and code != winner) == 0:
        # Only the winner gained, and its last vote gives its standing.
        gains = members_where(is_new_best)
        return from_member(count, highest_bit(gains)) if gains else most, winner
    if not is_new_best:
        count = most
        code = winner
    distance = 1
    while distance < team_size():
        earlier_count = from_member(count, member() - distance)
        earlier_code = from_member(code, member() - distance)
        if member() >= distance and not takes_lead(count, code, earlier_count, earlier_code, rule):
            count = earlier_count
            code = earlier_code
        distance *= 2
    return count, code


@kernel_helper
def _running_max(value: float, least: float) -> float:
    """The largest of ``least``, this member's value and the earlier members'. Few are above ``least``."""
    above = members_where(value > least)
    while above:
        source = highest_bit(above)
        above ^= 1 << source
        other = from_member(value, source)
        least = max(least, other) if member() >= source else least
    return least


@kernel_helper
def cast_votes(distances: Any, rows: Any, rule: VoteRule, votes: Any, truth: int, flips: Any, standings: Any) -> None:
    """Vote along one list. Count its changes of winner in ``flips``, and note its ``standings``, unless empty."""
    k = len(distances)
    nearest = distances[0]
    winner = int32(0)
    most = challenge = float64(0)
    for start in strides(0, k, team_size()):
        rank = natural(min(start + member(), k - 1))
        is_present = start + member() < k
        code = natural(rule.codes[natural(rows[rank])])
        total = _running_total(neighbor_weight(distances[rank], nearest, rule.weights), code, is_present, votes)
        count = standing(total, code, rule.classes) if is_present else -math.inf
        lead, leader = _leader(count, int32(code), most, winner, rule.classes)
        last = from_member(leader, member() - 1)
        if member() == 0:
            last = winner if start else int32(NO_WINNER)
        if is_present and len(flips):
            _count_flip(last, leader, rank, truth, flips)
        if len(standings):
            best = _running_max(count, most)
            challenge = _running_max(count if is_challenge(code, last, truth) else 0.0, challenge)
            if is_present:
                note_standings(standings, distances, rank, best, challenge)
            challenge = from_member(challenge, team_size() - 1)
        most = from_member(lead, team_size() - 1)
        winner = from_member(leader, team_size() - 1)


@kernel
def _count_flips(first: int, votes: Any, found: Neighbors, rule: VoteRule, truth: Any, flips: Any) -> None:
    """Vote at every K that ``flips`` has a place for; see `launch_votes`."""
    for row in team_share(len(votes)):
        i = first + row
        cast_votes(found.distances[i, : flips.shape[2]], found.indices[i], rule, votes[row], truth[i], flips, votes[:0])


@kernel
def list_doubtful(
    first: int, votes: Any, found: Results, curve: Curve, scratch: tuple, candidates: Candidates, out: Any
) -> None:
    """Make a vote exact at every K: each list with doubts becomes candidates again, to be scored and ordered.

    See `launch_votes`. ``out`` receives each query's row of the results, or `SETTLED` or `TOO_SHORT`.
    """
    standings, pending, no_flips = scratch
    for row in team_share(len(votes)):
        i = first + row
        target = TOO_SHORT
        width = found.widths[i]
        distances = found.distances[i, : places_taken(found.distances[i])]
        if is_deep_enough(found.distances[i], curve.k, width):
            cast_votes(distances, found.indices[i], curve.rule, votes[row], curve.truth[i], no_flips, standings[i])
            wait_for_team()
            target = i if mark_doubtful(distances, standings[i], curve, width, pending[i]) else SETTLED
        if member() == 0:
            out[i] = target
            candidates.tallies[i, PENDING] = 0
            if target == i:
                candidates.lists.counts[i] = len(distances)
        wait_for_team()
        own = own_list(candidates, i)
        for rank in own_share(0, len(distances) if target == i else 0):
            margin = 0.0
            if pending[i, rank // BLOCK]:
                own.places[add_atomically(candidates.tallies, (i, PENDING), 1)] = rank
                margin = overlap(distances[rank], width)
            own.entries[2 * rank + 1] = found.indices[i, rank] << LEVEL_BITS
            own.lower[rank] = distances[rank] - margin
            own.upper[rank] = distances[rank] + margin


class CardCount:
    """A vote's flips at every K, counted on a GPU a slab at a time; see `VoteCounter`."""

    def __init__(self, card: Card, rule: VoteRule, shape: tuple[int, int, int]) -> None:
        self._card = card
        with card.active():
            self._rule = uploaded(card, rule)
            self._flips = card.zeros(shape, np.int64)

    def add(self, slab: Slab, truth: np.ndarray) -> None:
        card = self._card
        with card.active():
            arguments = slab.neighbors, self._rule, card.upload(truth), self._flips
            launch_votes(card, _count_flips, len(truth), self._rule, *arguments)

    def flips(self) -> np.ndarray:
        return self._card.download(self._flips)[0]


def uploaded(card: Card, rule: VoteRule) -> VoteRule:
    """The rule with its arrays on the card."""
    priority, divisors = rule.classes
    divisors = divisors[:0] if (divisors == 1).all() else divisors  # which spares a scattered read for each vote
    return rule._replace(codes=card.upload(rule.codes), classes=ClassRule(card.upload(priority), card.upload(divisors)))


def launch_votes(card: Card, kernel: Any, queries: int, rule: VoteRule, *arguments: Any) -> None:
    """Launch ``kernel(first, votes, *arguments)`` for runs of the queries. Each has a row of zeros in ``votes``."""
    classes = len(rule.classes.priority)
    for span in spans(0, queries, _MOST_VOTES // classes + 1):
        votes = card.zeros((span.stop - span.start, classes), np.float64)
        card.launch_teams(kernel, len(votes), span.start, votes, *arguments)
