"""Joining the neighbour lists of separate shards."""

import numpy as np

from metricknn.search.shards.shard import Neighbors


def merge(earlier: Neighbors, later: Neighbors, k: int) -> Neighbors:
    """The k nearest of two lists, where every row of ``earlier`` has a lower number than every row of ``later``.

    A stable sort then gives ties to the lower row. The exact ranks stay exact, since in its own list an estimated
    distance is strictly larger than every distance of an exact rank.
    """
    distances = np.concatenate([earlier.distances, later.distances], axis=1)
    indices = np.concatenate([earlier.indices, later.indices], axis=1)
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return Neighbors(np.take_along_axis(distances, order, axis=1), np.take_along_axis(indices, order, axis=1))
