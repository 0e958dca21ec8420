"""Exact search: low precision proposes candidates under a proven bound, and float64 decides among them.

An `Index` cuts the references into shards that fit a device (`local`) or a cluster's workers (`cluster`). A `shard`
searches a slab of queries in the quickest of the `formats` that rules out enough. For that, a `plan` fixes the
`rounding`, a device's tiled loop makes totals, `bounds` turns them into intervals, and the pairs still in doubt get
the score that `distances` defines. The `heap` and the `vote` are shared by both devices, `cpu` and `cuda`.
Every answer is then one of the `reducers` over that stream of neighbours.
"""

from metricknn.search.devices import DeviceCheck, check_devices, describe_devices
from metricknn.search.distances.metric import METRICS, FittedMetric, Metric, bregman, distance
from metricknn.search.engine import BACKENDS, PRECISIONS, Engine, EngineOptions
from metricknn.search.index import Index, nearest, within
from metricknn.search.reducers.stream import Reducer
from metricknn.search.reducers.tally import Tally, VoteCounter
from metricknn.search.reducers.vote import TIES, VOTES, Vote
from metricknn.search.reducers.weighted import WeightedNeighbors
from metricknn.search.searcher import Searcher, most_neighbors
from metricknn.search.segments import Segments
from metricknn.search.slabs import Neighbors, Slab

__all__ = [
    "BACKENDS",
    "METRICS",
    "PRECISIONS",
    "TIES",
    "VOTES",
    "DeviceCheck",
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
    "check_devices",
    "describe_devices",
    "distance",
    "most_neighbors",
    "nearest",
    "within",
]
