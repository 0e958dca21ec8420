"""References and a metric, ready to be searched any number of times."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from metricknn.data.arrays import column_names
from metricknn.data.labels import Labels
from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows
from metricknn.data.validation import check_count, check_rows
from metricknn.progress import Progress, silent
from metricknn.search.distances.metric import Metric
from metricknn.search.engine import Engine
from metricknn.search.reducers.vote import Tally, Vote
from metricknn.search.shards.cluster import ClusterSearch
from metricknn.search.shards.local import LocalSearch
from metricknn.search.shards.shard import Log, Neighbors, Request


class Index:
    """Exact nearest-neighbour search. It packs the references on first use and keeps them, on the GPU too.

    The references are not copied, so they must not change while the index is in use. Any thread may search.

    In each method, ``queries=None`` searches the references among themselves. A row then never meets another of its
    own group; without ``groups`` each row is a group of its own, which is leave-one-out.
    """

    def __init__(self, references: Any, metric: str | Metric = "euclidean", engine: Engine | None = None) -> None:
        self.references, self.metric = check_rows(references, "references"), Metric.of(metric)
        self.engine, self._log, self._names = engine or Engine(), Log(), column_names(references)
        with self._log.timing("prepare"):
            fitted = self.metric.fit(self.references)
        searcher = LocalSearch if self.engine.scheduler is None else ClusterSearch
        self._searcher = searcher(self.references, fitted, self.engine, self._log)
        self._kind = self._searcher.arrives_on

    def __reduce__(self) -> tuple:
        return Index, (self.references, self.metric, self.engine)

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
        exact_ranks: int | None = None,
        progress: Progress = silent,
    ) -> Neighbors:
        """Each query's k nearest references. Equal distances go to the lower row."""
        queries, request = self._request(queries, k, "k", groups, exact_ranks)
        shape = (len(request.query_groups), request.k)
        what = f"a result of {shape[0]:,} queries by {shape[1]:,} neighbours"
        require_memory(16 * shape[0] * shape[1], what, "lower --k, or use Index.stream", self.engine.memory)
        whole = Neighbors(np.empty(shape), np.empty(shape, np.int64))
        for start, found in self._slabs(queries, request, progress):
            for target, part in zip(whole, found, strict=True):
                target[start : start + len(part)] = self._kind.to_host(part)
        return whole

    def stream(
        self,
        queries: Any = None,
        *,
        k: int,
        groups: Any = None,
        exact_ranks: int | None = None,
        progress: Progress = silent,
    ) -> Iterator[tuple[int, Neighbors]]:
        """`nearest` a slab of queries at a time, in order, each with the number of its first query."""
        for start, found in self._slabs(*self._request(queries, k, "k", groups, exact_ranks), progress):
            distances, indices = map(self._kind.to_host, found)
            yield start, Neighbors(distances, indices.astype(np.int64, copy=False))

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
        per_class: bool = False,
        exact_ranks: int | None = None,
        progress: Progress = silent,
    ) -> Tally:
        """Score every K up to ``k_max`` in one search, voting where the neighbours lie.

        ``truth`` holds the queries' class codes. With ``k``, each query's verdict at that K is kept, and is exact.
        """
        queries, request = self._request(queries, k_max, "k_max", groups, exact_ranks)
        if k is not None:
            if check_count("k", k) > request.k:
                raise ValueError(f"k is {k}, above k_max, which is {k_max}; raise --k-max")
            request = request._replace(exact_ranks=max(request.exact_ranks, k))
        truth = np.array(labels.codes if queries is None else truth, np.int32)
        if len(labels.codes) != self.references.shape[0] or truth.shape != request.query_groups.shape:
            raise ValueError("tally needs one label for each reference and one class code for each query")
        shape = (2, len(labels.classes), request.k) if per_class else (1, 1, request.k)
        what = f"a table of {shape[1]:,} classes by {request.k:,} values of K"
        require_memory(16 * np.prod(shape, dtype=float), what, "lower --k-max", self.engine.memory)
        count, verdicts = self._kind.count_votes(vote.rule(labels), shape, self.engine.threads), []
        for start, found in self._slabs(queries, request, progress):
            with self._log.timing("vote"):
                own = truth[start : start + len(found.indices)]
                if self.metric.custom:
                    vote.check(self._kind.column(found.distances, 0))
                count.add(found, own)
                if k is not None:
                    verdicts.append(count.verdicts(found, own, k))
        curves = count.flips().cumsum(axis=2)
        tally = Tally(curves[0].sum(axis=0), *(curves if per_class else ()))
        if k is None:
            return tally
        predictions, places = map(np.concatenate, zip(*verdicts, strict=True))
        return replace(tally, predictions=predictions, truth_rank=places)

    def _request(
        self, queries: Any, k: int, name: str, groups: Any, exact_ranks: int | None
    ) -> tuple[Rows | None, Request]:
        count, width = self.references.shape
        k, flag = check_count(name, k), "--" + name.replace("_", "-")
        exact_ranks = self.engine.exact_ranks if exact_ranks is None else check_count("exact_ranks", exact_ranks, 0)
        if queries is not None:
            if groups is not None:
                raise ValueError("groups apply only to a search of the references among themselves, without queries")
            queries = check_rows(queries, "queries", width=width, names=self._names)
            if k > count:
                raise ValueError(f"{name} is {k}, but there are only {count} references; lower {flag}")
            return queries, Request(k, exact_ranks, np.ones(queries.shape[0], np.int64), np.zeros(count, np.int64))
        codes = (
            np.arange(count) if groups is None else Labels.encode(groups, "groups", rows=count).codes.astype(np.int64)
        )
        others = count - np.bincount(codes).max()
        if k > others:
            left_out = "a row itself" if groups is None else "the largest group"
            raise ValueError(f"{name} is {k}, but without {left_out} there are only {others} references; lower {flag}")
        return None, Request(k, exact_ranks, codes, codes)

    def _slabs(self, queries: Rows | None, request: Request, progress: Progress) -> Iterator[tuple[int, Neighbors]]:
        total, done = len(request.query_groups), 0.0

        def advance(more: float) -> None:
            nonlocal done
            done += more
            progress("searching", min(round(done), total), total)

        advance(0)
        for start, found in self._searcher.search(queries, request, advance):
            for query in np.flatnonzero(np.isinf(self._kind.column(found.distances, request.k - 1)))[:1]:
                raise ValueError(
                    f"a {self.metric.label} distance of query {start + query} is beyond float64's range; "
                    "scale the features down or normalise them"
                )
            yield start, found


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
    progress: Progress = silent,
    **engine: Any,
) -> Neighbors:
    """Each query's k nearest references, exactly as float64 ranks them. Equal distances go to the lower row.

    Args:
        references: Shaped (rows, features).
        queries: Shaped (queries, features), or None to search the references and leave each row out by its index.
        k: Up to the number of references.
        metric: A name, or the result of `distance` or `bregman`.
        p, matrix, smoothing: The metric's setting; see `Metric`.
        groups: Without queries, a group for each row. No row then finds another of its group.
        engine: ``backend``, ``exact_ranks``, ``threads``, ``precision``, ``memory``, ``scheduler``; see `Engine`.

    >>> nearest([[0.0], [1.0], [5.0]], [[4.0]], k=2).indices.tolist()
    [[2, 1]]
    """
    index = Index(references, Metric.of(metric, p=p, matrix=matrix, smoothing=smoothing), Engine(**engine))
    return index.nearest(queries, k=k, groups=groups, progress=progress)
