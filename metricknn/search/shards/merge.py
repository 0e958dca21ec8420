"""Joining the neighbour lists that were found in separate parts of the references."""

import numpy as np

from metricknn.search.precision.bounds import TOLERANCE
from metricknn.search.slabs import Neighbors, Request


class NearestSoFar:
    """The ``lists`` of a request's queries, over all the parts of the references that they have met."""

    def __init__(self, request: Request, dtype: type = np.int64) -> None:
        self._request = request
        self.lists = Neighbors.none(len(request.query_groups), request.k, dtype)

    @property
    def request(self) -> Request:
        """The request with the ceilings that the lists prove, which spare the next part most of its scoring."""
        last = self.lists.distances[:, -1]
        ceilings = last * (1 + np.copysign(TOLERANCE, last))  # a late rank's distance may be an estimate
        return self._request._replace(ceilings=np.minimum(ceilings, self._request.ceilings))

    def add(self, queries: np.ndarray, found: Neighbors) -> None:
        """Let the lists of these queries hold the nearest of both."""
        improved = found.distances[:, 0] <= self.lists.distances[queries, -1]
        queries = queries[improved]
        self.lists.put(queries, merge(self.lists.of(queries), found.of(improved), self._request.k))


def merge(first: Neighbors, second: Neighbors, k: int) -> Neighbors:
    """The k nearest of two lists. Equal distances go to the lower row.

    The exact ranks stay exact, since in its own list an estimate is strictly larger than every exact rank's distance.
    """
    return Neighbors(*map(np.hstack, zip(first, second, strict=True))).nearest(k)
