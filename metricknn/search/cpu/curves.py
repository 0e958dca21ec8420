"""Making a vote exact at every K on the CPU, from lists of estimates."""

import numpy as np

from metricknn.data.rows import Rows
from metricknn.search.compiling.jit import cpu_kernel
from metricknn.search.cpu.ordering import reorder
from metricknn.search.cpu.scoring import Pending, Scorer
from metricknn.search.precision.bounds import TOLERANCE
from metricknn.search.reducers import doubt
from metricknn.search.reducers.doubt import BLOCK, Curve
from metricknn.search.reducers.vote_rule import neighbor_weight, standing
from metricknn.search.slabs import Neighbors


def score_doubtful(found: Neighbors, queries: Rows, curve: Curve, scorer: Scorer) -> np.ndarray:
    """Score the neighbours that could change a winner, in place. Returns the queries whose lists are too short."""
    count, depth = found.indices.shape
    is_short = np.empty(count, bool)

    def score_span(span: slice) -> None:
        lists = found.of(span)
        pending = np.zeros((len(lists.indices), depth // BLOCK), np.int64)
        scratch = np.empty(len(curve.rule.classes.divisors)), np.empty((4, depth // BLOCK))
        _mark(lists, curve._replace(truth=curve.truth[span]), *scratch, pending, is_short[span])
        distances, rows = (part.reshape(-1, BLOCK) for part in lists)
        scorer.score(queries[span], Pending(pending.ravel(), rows, distances, distances))
        reorder(lists)

    scorer.workers.split(score_span, count, 4 * depth)
    return np.flatnonzero(is_short)


@cpu_kernel
def _mark(
    found: Neighbors,
    curve: Curve,
    totals: np.ndarray,
    standings: np.ndarray,
    pending: np.ndarray,
    is_short: np.ndarray,
) -> None:
    rule = curve.rule
    for i in range(len(pending)):
        is_short[i] = not doubt.is_deep_enough(found.distances[i], curve.k, TOLERANCE)
        if is_short[i]:
            continue
        distances = found.distances[i, : doubt.places_taken(found.distances[i])]
        totals.fill(0)
        leader = 0
        best = challenge = 0.0
        for rank, distance in enumerate(distances):
            code = rule.codes[found.indices[i, rank]]
            totals[code] += neighbor_weight(distance, distances[0], rule.weights)
            count = standing(totals[code], code, rule.classes)
            if doubt.is_challenge(code, leader, curve.truth[i]):
                challenge = max(challenge, count)
            if count > best:
                leader = code
                best = count
            doubt.note_standings(standings, distances, rank, best, challenge)
        doubt.mark_doubtful(distances, standings, curve, TOLERANCE, pending[i])
