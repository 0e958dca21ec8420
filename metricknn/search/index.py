"""References and a metric, ready to be searched any number of times."""

from collections.abc import Iterator
from typing import Any, Unpack

from metricknn.data.arrays import on_gpu
from metricknn.data.rows import Rows, read
from metricknn.data.schema import Schema
from metricknn.data.sparse import SparseMatrix
from metricknn.progress import Progress, silent
from metricknn.search.distances.metric import FittedMetric, Metric
from metricknn.search.engine import Engine, EngineOptions
from metricknn.search.searcher import Searcher
from metricknn.search.shards.choice import DeviceChoice
from metricknn.search.shards.cluster import ClusterSearch
from metricknn.search.shards.shard import Log, ReferenceSet
from metricknn.search.slabs import Neighbors, Request, Slab


class IndexOptions(EngineOptions, total=False):
    """The keywords of an `Index`: the engine's, and the setting of its `Metric`."""

    p: float | None
    matrix: Any
    smoothing: float | None


class Index(Searcher):
    """Exact nearest-neighbour search. It packs the references on first use and keeps them, on the GPU too.

    It takes the metric's and the engine's keywords as `nearest` does. The references are not copied, so they must not
    change while the index is in use. See `Searcher` for what can be asked of it.
    """

    def __init__(
        self,
        references: Any,
        metric: str | Metric | FittedMetric = "euclidean",
        engine: Engine | None = None,
        *,
        p: float | None = None,
        matrix: Any = None,
        smoothing: float | None = None,
        **options: Unpack[EngineOptions],
    ) -> None:
        schema, rows = Schema.read_plain(references, "references")
        engine = Engine.of((engine or Engine()).options | options)
        named = metric.metric if isinstance(metric, FittedMetric) else metric
        named = Metric.of(named, p=p, matrix=matrix, smoothing=smoothing)
        log = Log()
        with log.timing("prepare"):
            fitted = metric if isinstance(metric, FittedMetric) else named.fit(rows)
        fitted.check_width(rows.shape[1])
        held = ReferenceSet(rows, fitted, engine, log)
        super().__init__(held, schema)
        self._place = DeviceChoice(held) if engine.scheduler is None else ClusterSearch(held)
        self.neighborhoods.card_weigher = self._place.ridge_weigher

    def __reduce__(self) -> tuple:
        references = read(self.references) if on_gpu(self.references) else self.references
        return Index, (references, self.fitted, self.engine), {"schema": self.schema}

    @property
    def device(self) -> str:
        """Where the last search ran, in words."""
        return self._place.label

    @property
    def path(self) -> str:
        """The routes and kernels that have proposed candidates so far."""
        return f"{', then '.join(self._log.routes) or 'nothing yet'}; float64 decides"

    @property
    def seconds(self) -> dict[str, float]:
        """The time spent in each stage so far."""
        return self._log.seconds

    def slabs(self, queries: Rows | None, request: Request) -> Iterator[Slab]:
        return self._place.slabs(queries, request)


def nearest(
    references: Any,
    queries: Any = None,
    *,
    k: int = 5,
    metric: str | Metric = "euclidean",
    groups: Any = None,
    query_groups: Any = None,
    progress: Progress = silent,
    **options: Unpack[IndexOptions],
) -> Neighbors:
    """Each query's k nearest references, exactly as float64 ranks them. Equal distances go to the lower row.

    Args:
        references: Shaped (rows, features).
        queries: Shaped (queries, features), or None to search the references and leave each row out by its index.
        k: Up to the number of references.
        metric: A name, or the result of `distance` or `bregman`.
        groups: One for each reference, and ``query_groups`` for any queries. No row finds another of its group.
        options: The `Metric`'s setting: ``p``, ``matrix`` or ``smoothing``. And those of the `Engine`: ``backend``,
            ``exact_ranks``, ``threads``, ``precision``, ``memory`` and ``scheduler``.

    >>> nearest([[0.0], [1.0], [5.0]], [[4.0]], k=2).indices.tolist()
    [[2, 1]]
    """
    index = Index(references, metric, **options)
    return index.nearest(queries, k=k, groups=groups, query_groups=query_groups, progress=progress)


def within(
    references: Any,
    queries: Any = None,
    *,
    radius: float,
    metric: str | Metric = "euclidean",
    groups: Any = None,
    query_groups: Any = None,
    progress: Progress = silent,
    **options: Unpack[IndexOptions],
) -> SparseMatrix:
    """Every reference at most ``radius`` from each query, exactly as float64 decides. The rest is as in `nearest`.

    Returns:
        A SciPy CSR array of distances, shaped (queries, references). Each row is stored nearest first, and a distance
        of 0 is stored. An answer that would not fit in memory is refused.

    >>> found = within([[0.0], [4.0], [5.0]], [[5.0]], radius=1)
    >>> found.indices.tolist(), found.data.tolist()
    ([2, 1], [0.0, 1.0])
    """
    index = Index(references, metric, **options)
    return index.within(queries, radius=radius, groups=groups, query_groups=query_groups, progress=progress)
