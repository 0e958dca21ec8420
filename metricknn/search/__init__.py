"""Exact search: low precision proposes candidates under a proven bound, and float64 decides among them.

Start at `searcher`, which holds all that can be asked. An `Index` cuts the references into shards that fit a device
(`shards.local`) or a cluster's workers (`shards.cluster`). A shard rounds its rows (`precision`), a tiled loop of the
`cpu` or of `cuda` makes totals, and the pairs that those leave in doubt get the score that `distances` defines.
Every answer is then one of the `reducers` over the slabs of neighbours. docs/exactness.md has the proofs.

Cutting up the work:
    shard: As many references as fit on one device.
    segment: References that were added to a model together, and have an index of their own.
    slab: A run of queries that are searched together, and then their neighbours.
    route: A way to search a slab, such as a k-d tree or a sweep. All give the same answer.
    sweep: The route on which every query meets every reference.
    tile: The totals of a block of queries against a block of references.
    chunk: What one CPU thread takes on at a time.
    panel: A few rows whose packed values are interleaved, so that one SIMD load reads a feature of each.
    stripe: 192 references on the CPU that share one bound on their errors. On a GPU, an error *level* does that.
    team: The threads that share a row: a warp on a GPU, and one thread on the CPU.
    scratch: Arrays that a kernel works in, since it cannot allocate.

Proposing and deciding:
    score: The one float64 function that decides a distance. It reads *prepared* rows, such as cosine's unit rows.
    format: A low precision, such as 8-bit products. Rows are *packed* in it. The *ladder* lists them, quickest first.
    total: What a kernel sums for a pair in a format. It is cheap, and only roughly says how far apart they are.
    radius, noise: A row's measured errors: how far rounding moved it, and its share of a total's own rounding.
    interval: The bounds on a pair's distance that its total and those errors prove.
    ceiling: A distance that a query's k-th neighbour is known not to exceed.
    bar: The total above which a reference is surely beyond the ceiling.
    candidate: A reference that is not yet ruled out. A query's *pool* holds its candidates and their intervals.
    estimate: The middle of a narrow interval, which stands for a distance at a rank that need not be exact.
    blank: A row with no direction, which is at cosine distance 1 from everything.

Voting:
    standing: A class's total weight, over its divisor if classes are weighted.
    curve: A vote's right answers at every K. It is counted by *flips*, the ranks at which the winner changes.
"""

from metricknn.search.distances.metric import METRICS, FittedMetric, Metric, bregman, distance
from metricknn.search.engine import Engine, EngineOptions
from metricknn.search.index import Index, nearest, within
from metricknn.search.reducers.stream import Reducer
from metricknn.search.reducers.tally import Tally, VoteCounter
from metricknn.search.reducers.vote import VOTES, Vote
from metricknn.search.reducers.weighted import WeightedNeighbors
from metricknn.search.searcher import Searcher, most_neighbors
from metricknn.search.segments import Segments
from metricknn.search.slabs import Neighbors, Slab

__all__ = [
    "METRICS",
    "VOTES",
    "Engine",
    "EngineOptions",
    "FittedMetric",
    "Index",
    "Metric",
    "Neighbors",
    "Reducer",
    "Searcher",
    "Segments",
    "Slab",
    "Tally",
    "Vote",
    "VoteCounter",
    "WeightedNeighbors",
    "bregman",
    "distance",
    "most_neighbors",
    "nearest",
    "within",
]
