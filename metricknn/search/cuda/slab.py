"""The launches that search one slab of queries in one format. None of them makes the host wait."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from metricknn.search.cuda.block import MOST_THREADS
from metricknn.search.cuda.card import Card
from metricknn.search.cuda.deciding import Candidates, bracket, mark_kernel, score_kernel
from metricknn.search.cuda.loading import gather
from metricknn.search.cuda.ordering import Results, order_kernel
from metricknn.search.cuda.packing import LEVELS, pack
from metricknn.search.cuda.tightening import Bounds, Lists, tighten_kernel
from metricknn.search.cuda.tiles import TILE, Side, add_candidates
from metricknn.search.cuda.voting import launch_votes, list_doubtful
from metricknn.search.distances.definitions import Distance
from metricknn.search.reducers.doubt import BLOCK, Curve
from metricknn.search.selftest.verdict import SMALL_K
from metricknn.search.shards.ladder import Attempt

BYTES_PER_CANDIDATE = 32
"""Two lists, between which the entries move, and both ends of an interval."""

_SMALL_BLOCK = 64
_FIRST_ROUND = 1024


def _growth(k: int) -> int:
    """How many times more references have been seen after each round. A round adds about that many times k."""
    return 8 if k <= SMALL_K else 4


def _block_threads(k: int) -> int:
    return _SMALL_BLOCK if k <= SMALL_K else MOST_THREADS


def _first_round(k: int) -> int:
    return TILE * math.ceil(max(_FIRST_ROUND, 4 * k) / TILE)


def rounds(references: int, k: int) -> list[slice]:
    """The spans of packed references after each of which the bars are tightened."""
    stops = [0]
    stop = _first_round(k)
    while 3 * stop < 2 * references:
        stops.append(stop)
        stop *= _growth(k)
    return [slice(start, stop) for start, stop in pairwise([*stops, references])]


def usual_capacity(references: int, k: int, is_coarse: bool) -> int:
    """A length of list that holds the whole first round, and the later ones of all but unusual queries."""
    per_neighbor = _growth(k) * (12 if is_coarse else 2)
    return min(references, max(3 * _first_round(k) // 2, per_neighbor * k) + 4096)


@dataclass(frozen=True)
class SlabSearch:
    """``rows`` are the references, and ``groups`` is theirs, or empty if none matters."""

    card: Card
    distance: Distance
    rows: Any
    groups: Any

    def launch(self, queries: Any, attempt: Attempt, capacity: int, targets: np.ndarray, out: Results) -> tuple:
        """Queue all kernels. Gives the lists' counts, the tallies, and for a curve the outcomes of `list_doubtful`."""
        plan, references, request, _ = attempt
        card = self.card
        count = len(queries)
        k = request.k
        threads = _block_threads(k)
        packed = pack(card, queries, plan, plan.queries, references.worst)
        bars = card.empty((LEVELS, count), np.float32)
        bounds = Bounds(card.upload(request.ceilings), bars, packed.errors, packed.terms, packed.worst, plan.conversion)
        lists = Lists(card.empty(2 * count * capacity, np.int32), card.zeros(count, np.int32), capacity)
        spare = card.empty(2 * count * capacity, np.int32)
        groups = card.upload(request.query_groups.astype(np.int32))
        sides = Side(packed.values, packed.terms, groups), Side(references.values, references.terms, self.groups)

        # With empty lists, this only sets the bars from the ceilings that the search was given.
        card.launch(tighten_kernel(threads), count, threads, lists, bounds, k, spare)
        for span in rounds(len(self.rows), k):
            add_candidates(card, plan, self.distance, sides, bars, lists, span)
            card.launch(tighten_kernel(threads), count, threads, lists, bounds, k, spare)
            lists, spare = lists._replace(entries=spare), lists.entries

        if queries.dtype != np.float64:  # once, and not for each candidate
            queries = gather(card, queries, np.arange(count), np.float64)
        lower = card.empty(count * capacity, np.float64)
        upper = card.empty(count * capacity, np.float64)
        candidates = Candidates(lists, lower, upper, spare, card.empty((count, 4), np.int32))
        card.launch(bracket, count, threads, bounds, references.errors, candidates)
        blocks_per_query = min(max(card.most_blocks // count, 1), 16)
        score = partial(card.launch, score_kernel(self.distance), (count, blocks_per_query), threads)
        order = partial(card.launch, order_kernel(threads), count, threads, candidates, bounds.ceilings)
        # Narrow intervals leave few in doubt at once. Wide ones need the scores of the likeliest to do so.
        for likeliest in (True, False) if plan.format.is_coarse else (False,):
            card.launch(mark_kernel(threads), count, threads, candidates, k, request.exact_ranks, likeliest)
            score(queries, self.rows, candidates)
        outcomes = card.upload(targets)
        order(outcomes, out)
        if request.curve:
            outcomes = self._list_doubtful(request.curve, out, candidates)
            score(queries, self.rows, candidates)
            order(outcomes, out)
        return lists.counts, candidates.tallies, outcomes

    def _list_doubtful(self, curve: Curve, found: Results, candidates: Candidates) -> Any:
        card = self.card
        count, depth = found.indices.shape
        curve = curve._replace(truth=card.upload(curve.truth))
        standings = card.empty((count, 4, depth // BLOCK), np.float64)
        scratch = standings, card.zeros((count, depth // BLOCK), np.int8), card.empty((0, 1, 1), np.int64)
        outcomes = card.empty(count, np.int64)
        launch_votes(card, list_doubtful, count, curve.rule, found, curve, scratch, candidates, outcomes)
        return outcomes
