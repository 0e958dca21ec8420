"""References and a metric, ready to be searched any number of times."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from metricknn.data.arrays import column_names, on_gpu
from metricknn.data.labels import Labels
from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows, Selected, read
from metricknn.data.sparse import SparseMatrix, announce_dense
from metricknn.data.validation import check_count, check_rows
from metricknn.progress import Progress, silent
from metricknn.search.direct import is_searched_sparse
from metricknn.search.distances.metric import FittedMetric, Metric
from metricknn.search.engine import Engine, EngineOptions
from metricknn.search.radius import RadiusSearch, check_radius
from metricknn.search.reducers.stream import Collector, Reducer, Slab
from metricknn.search.reducers.tally import Tally, VoteCounter
from metricknn.search.reducers.vote import Vote
from metricknn.search.shards.choice import DeviceChoice, device_of
from metricknn.search.shards.cluster import ClusterSearch
from metricknn.search.shards.shard import Log, Neighbors, Request


class Index:
    """Exact nearest-neighbour search. It packs the references on first use and keeps them, on the GPU too.

    It takes the metric's and the engine's keywords as `nearest` does. The references are not copied, so they must not
    change while the index is in use. Any thread may search.

    In each method, a query never meets a reference of its own group. ``queries=None`` searches the references among
    themselves; without ``groups`` each row is then a group of its own, which is leave-one-out.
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
        self.references = check_rows(references, "references")
        self.engine = replace(engine or Engine(), **options)
        named = metric.metric if isinstance(metric, FittedMetric) else metric
        self.metric = Metric.of(named, p=p, matrix=matrix, smoothing=smoothing)
        self._names = column_names(references)
        if not is_searched_sparse(self.references, self.metric, self.engine):
            cause = '`backend="cuda"`' if self.engine.backend == "cuda" else self.metric.name
            announce_dense(self.references, cause, "search on the CPU under a metric such as cosine")
        self._log = Log()
        with self._log.timing("prepare"):
            self._fitted = metric if isinstance(metric, FittedMetric) else self.metric.fit(self.references)
        self._fitted.check_width(self.references.shape[1])
        searcher = DeviceChoice if self.engine.scheduler is None else ClusterSearch
        self._searcher = searcher(self.references, self._fitted, self.engine, self._log)

    def __reduce__(self) -> tuple:
        references = read(self.references) if on_gpu(self.references) else self.references
        return Index, (references, self._fitted, self.engine)

    @property
    def device(self) -> str:
        return self._searcher.device

    @property
    def path(self) -> str:
        """The kernels that have proposed candidates so far."""
        return f"{', then '.join(self._log.formats) or 'nothing yet'}; float64 decides"

    @property
    def seconds(self) -> dict[str, float]:
        """The time spent in each stage so far."""
        return self._log.seconds

    def nearest(
        self,
        queries: Any = None,
        *,
        k: int,
        groups: Any = None,
        query_groups: Any = None,
        exact_ranks: int | None = None,
        progress: Progress = silent,
    ) -> Neighbors:
        """Each query's k nearest references. Equal distances go to the lower row."""
        queries, request = self._request(queries, k, "k", groups, query_groups, exact_ranks)
        count = len(request.query_groups)
        what = f"a result of {count:,} queries by {request.k:,} neighbours"
        require_memory(16 * count * request.k, what, "lower `k`, or use Index.stream", self.engine.memory)
        collector = Collector(count, request.k)
        for slab in self._slabs(queries, request, progress):
            collector.add(slab)
        return collector.neighbors

    def within(
        self,
        queries: Any = None,
        *,
        radius: float,
        groups: Any = None,
        query_groups: Any = None,
        progress: Progress = silent,
    ) -> SparseMatrix:
        """The distances up to ``radius`` as a SciPy CSR array, shaped (queries, references); see `within`."""
        count, width = self.references.shape
        radius = check_radius(radius, self.metric.is_signed)
        if queries is not None:
            queries = check_rows(queries, "queries", width=width, names=self._names)
        query_codes, codes = _group_codes(count, queries, groups, query_groups)

        def nearest(numbers: np.ndarray, k: int) -> Iterator[tuple[int, Neighbors]]:
            rows = queries
            if len(numbers) < len(query_codes):
                rows = Selected(self.references if queries is None else queries, numbers)
            request = Request(k, k, query_codes[numbers], codes, np.full(len(numbers), radius))
            for start, found in self._searcher.search(rows, request, lambda done: None):
                yield start, Neighbors(*map(device_of(found).to_host, found))

        return RadiusSearch(nearest, len(query_codes), count, radius, self.engine.memory).run(progress)

    def stream(
        self,
        queries: Any = None,
        *,
        k: int,
        groups: Any = None,
        query_groups: Any = None,
        exact_ranks: int | None = None,
        progress: Progress = silent,
    ) -> Iterator[tuple[int, Neighbors]]:
        """`nearest` a slab of queries at a time, in order, each with the number of its first query."""
        for slab in self._slabs(*self._request(queries, k, "k", groups, query_groups, exact_ranks), progress):
            distances, indices = slab.on_host
            yield slab.span.start, Neighbors(distances, indices.astype(np.int64, copy=False))

    def reduce(
        self,
        reducers: Sequence[Reducer],
        queries: Any = None,
        *,
        k: int,
        groups: Any = None,
        query_groups: Any = None,
        exact_ranks: int | None = None,
        progress: Progress = silent,
    ) -> None:
        """Feed one search to each of the reducers, a slab at a time, on the device where the neighbours lie."""
        for slab in self._slabs(*self._request(queries, k, "k", groups, query_groups, exact_ranks), progress):
            for reducer in reducers:
                reducer.add(slab)

    def tally(
        self,
        labels: Labels,
        queries: Any = None,
        truth: np.ndarray | None = None,
        *,
        k_max: int,
        vote: Vote = Vote(),  # noqa: B008 (it is frozen)
        k: int | None = None,
        groups: Any = None,
        query_groups: Any = None,
        per_class: bool = False,
        reducers: Sequence[Reducer] = (),
        exact_ranks: int | None = None,
        progress: Progress = silent,
    ) -> Tally:
        """Score every K up to ``k_max`` in one search, voting where the neighbours lie.

        ``truth`` holds the queries' class codes. With ``k``, each query's verdict at that K is kept, and is exact.
        Any other ``reducers`` are fed the same search.
        """
        queries, request = self._request(queries, k_max, "k_max", groups, query_groups, exact_ranks)
        if k is not None:
            if check_count("k", k) > request.k:
                raise ValueError(f"k is {k}, above k_max, which is {k_max}; raise `k_max`")
            request = request._replace(exact_ranks=max(request.exact_ranks, k))
        truth = np.array(labels.codes if queries is None else truth, np.int32)
        if len(labels.codes) != self.references.shape[0] or truth.shape != request.query_groups.shape:
            raise ValueError("tally needs one label for each reference and one class code for each query")
        counter = VoteCounter(labels, truth, vote, request.k, k, per_class, self.engine)
        for slab in self._slabs(queries, request, progress):
            with self._log.timing("vote"):
                counter.add(slab)
            for reducer in reducers:
                reducer.add(slab)
        return counter.tally()

    def _request(
        self, queries: Any, k: int, k_name: str, groups: Any, query_groups: Any, exact_ranks: int | None
    ) -> tuple[Rows | None, Request]:
        count, width = self.references.shape
        k = check_count(k_name, k)
        exact_ranks = self.engine.exact_ranks if exact_ranks is None else check_count("exact_ranks", exact_ranks, 0)
        if queries is not None:
            queries = check_rows(queries, "queries", width=width, names=self._names)
        query_codes, codes = _group_codes(count, queries, groups, query_groups)
        most = count if groups is None and queries is not None else most_neighbors(codes, query_codes)
        if k > most:
            left_out = "a row itself" if groups is None else "the largest group"
            without = f"without {left_out} " if most < count else ""
            raise ValueError(f"{k_name} is {k}, but {without}there are only {most} references; lower `{k_name}`")
        return queries, Request(k, exact_ranks, query_codes, codes)

    def _slabs(self, queries: Rows | None, request: Request, progress: Progress) -> Iterator[Slab]:
        total = len(request.query_groups)
        done = 0.0

        def advance(more: float) -> None:
            nonlocal done
            done += more
            progress("searching", min(round(done), total), total)

        advance(0)
        for start, found in self._searcher.search(queries, request, advance):
            device = device_of(found)
            overflowed = np.isinf(device.column(found.distances, request.k - 1))
            if overflowed.any():
                raise ValueError(
                    f"a {self.metric.label} distance of query {start + overflowed.argmax()} is beyond float64's range; "
                    "scale the features down or normalise them"
                )
            yield Slab(slice(start, start + len(overflowed)), found, device)


def most_neighbors(groups: np.ndarray, query_groups: np.ndarray) -> int:
    """The references that every query is sure to have outside its own group. Both sides' groups are codes."""
    sizes = np.bincount(groups, minlength=query_groups.max() + 1)
    return len(groups) - int(sizes[query_groups].max())


def _group_codes(count: int, queries: Rows | None, groups: Any, query_groups: Any) -> tuple[np.ndarray, np.ndarray]:
    """The groups of the queries and of the ``count`` references, in one numbering."""
    if query_groups is not None and (queries is None or groups is None):
        raise ValueError("`query_groups` needs queries, and the references' `groups`")
    if groups is None and queries is None:
        return np.arange(count), np.arange(count)
    if groups is None and queries is not None:
        return np.ones(queries.shape[0], np.int64), np.zeros(count, np.int64)
    known = Labels.encode(groups, "groups", rows=count)
    codes = known.codes.astype(np.int64)
    if queries is None:
        return codes, codes
    if query_groups is None:
        raise ValueError("groups apply only to a search without queries, or to queries that have `query_groups`")
    return known.codes_of(query_groups, "query_groups", rows=queries.shape[0]).astype(np.int64), codes


def nearest(
    references: Any,
    queries: Any = None,
    *,
    k: int = 5,
    metric: str | Metric = "euclidean",
    p: float | None = None,
    matrix: Any = None,
    smoothing: float | None = None,
    groups: Any = None,
    query_groups: Any = None,
    progress: Progress = silent,
    **engine: Unpack[EngineOptions],
) -> Neighbors:
    """Each query's k nearest references, exactly as float64 ranks them. Equal distances go to the lower row.

    Args:
        references: Shaped (rows, features).
        queries: Shaped (queries, features), or None to search the references and leave each row out by its index.
        k: Up to the number of references.
        metric: A name, or the result of `distance` or `bregman`.
        p, matrix, smoothing: The metric's setting; see `Metric`.
        groups: One for each reference, and ``query_groups`` for any queries. No row finds another of its group.
        engine: ``backend``, ``exact_ranks``, ``threads``, ``precision``, ``memory``, ``scheduler``; see `Engine`.

    >>> nearest([[0.0], [1.0], [5.0]], [[4.0]], k=2).indices.tolist()
    [[2, 1]]
    """
    index = Index(references, metric, p=p, matrix=matrix, smoothing=smoothing, **engine)
    return index.nearest(queries, k=k, groups=groups, query_groups=query_groups, progress=progress)


def within(
    references: Any,
    queries: Any = None,
    *,
    radius: float,
    metric: str | Metric = "euclidean",
    p: float | None = None,
    matrix: Any = None,
    smoothing: float | None = None,
    groups: Any = None,
    query_groups: Any = None,
    progress: Progress = silent,
    **engine: Unpack[EngineOptions],
) -> SparseMatrix:
    """Every reference at most ``radius`` from each query, exactly as float64 decides. The rest is as in `nearest`.

    Returns:
        A SciPy CSR array of distances, shaped (queries, references). Each row is stored nearest first, and a distance
        of 0 is stored. An answer that would not fit in memory is refused.

    >>> found = within([[0.0], [4.0], [5.0]], [[5.0]], radius=1)
    >>> found.indices.tolist(), found.data.tolist()
    ([2, 1], [0.0, 1.0])
    """
    index = Index(references, metric, p=p, matrix=matrix, smoothing=smoothing, **engine)
    return index.within(queries, radius=radius, groups=groups, query_groups=query_groups, progress=progress)
