"""Matching two sets of rows one to one."""

from typing import Any, NamedTuple, Unpack

import numpy as np

from metricknn.data.rows import Selected
from metricknn.search.distances.metric import FittedMetric, Metric
from metricknn.search.engine import Engine
from metricknn.search.index import Index, IndexOptions
from metricknn.search.radius import check_radius


class Matches(NamedTuple):
    """The row numbers of the matched ``queries``, rising, with their ``references`` and the ``distances``."""

    queries: np.ndarray
    references: np.ndarray
    distances: np.ndarray


def match(
    references: Any,
    queries: Any,
    *,
    radius: float | None = None,
    metric: str | Metric | FittedMetric = "euclidean",
    engine: Engine | None = None,
    **options: Unpack[IndexOptions],
) -> Matches:
    """The mutual nearest neighbours: each query and reference that are each other's nearest, within ``radius``.

    The other keywords are the metric's and the engine's, as in `Index`.

    >>> match([[0.0], [9.0]], [[2.0], [1.0], [7.0]]).queries.tolist()
    [1, 2]
    """
    index = Index(references, metric, engine, **options)
    if index.metric.name == "precomputed":
        raise ValueError("matching searches both ways, so it takes no precomputed distances; give the rows themselves")
    radius = check_radius(np.inf if radius is None else radius, index.metric.is_signed)
    queries = index.schema.align(queries)
    distances, nearest = map(np.ravel, index.nearest(queries, k=1))
    back = Index(queries, index.fitted, index.engine).nearest(Selected(index.references, nearest), k=1)
    matched = np.flatnonzero((back.indices[:, 0] == np.arange(len(nearest))) & (distances <= radius))
    return Matches(matched, nearest[matched], distances[matched])
