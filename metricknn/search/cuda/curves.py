"""Making a vote exact at every K on the GPU. A list with doubts becomes candidates again, to be scored and ordered."""

from typing import Any

from numba import cuda

from metricknn.search.compiling.team import member, own_share, wait_for_team
from metricknn.search.cuda.admission import Lists
from metricknn.search.cuda.block import add_atomically, natural, team_share
from metricknn.search.cuda.deciding import PENDING, Candidates, own_list
from metricknn.search.cuda.kernels import kernel
from metricknn.search.cuda.ordering import Results
from metricknn.search.cuda.packing import LEVEL_BITS
from metricknn.search.cuda.voting import cast_votes
from metricknn.search.reducers.doubt import BLOCK, Curve, is_deep_enough, mark_doubtful, overlap, places_taken

SETTLED, TOO_SHORT = -1, -2
"""In place of the row of the results that a query's candidates are to be ordered into."""


@kernel
def list_doubtful(
    first: int, votes: Any, found: Results, curve: Curve, scratch: tuple, lists: Lists, candidates: Candidates, out: Any
) -> None:
    """Turn each list with doubts into candidates; see `launch_votes`. ``out`` receives each query's row, or a mark."""
    standings, pending, no_flips = scratch
    for row in team_share(len(votes), cuda.blockIdx.x, cuda.gridDim.x):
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
                lists.counts[i] = len(distances)
        wait_for_team()
        own = own_list(lists, candidates, i)
        for rank in own_share(0, len(distances) if target == i else 0):
            margin = 0.0
            if pending[i, rank // BLOCK]:
                own.places[natural(add_atomically(candidates.tallies, (i, PENDING), 1))] = rank
                margin = overlap(distances[rank], width)
            own.entries[2 * rank + 1] = found.indices[i, rank] << LEVEL_BITS
            own.lower[rank] = distances[rank] - margin
            own.upper[rank] = distances[rank] + margin
