"""All that can be asked of a set of references, written once over the slabs that each kind of searcher supplies."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, TypedDict, Unpack

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.memory import require_memory
from metricknn.data.rows import Mapped, Rows, Selected
from metricknn.data.schema import Schema
from metricknn.data.sparse import SparseMatrix
from metricknn.data.validation import check_count
from metricknn.progress import Progress, silent
from metricknn.search.engine import check_keywords
from metricknn.search.radius import RadiusSearch, check_radius
from metricknn.search.reducers.ridge import Neighborhoods
from metricknn.search.reducers.stream import Collector, Reducer
from metricknn.search.reducers.tally import Tally, VoteCounter
from metricknn.search.reducers.vote import Vote
from metricknn.search.shards.shard import ReferenceSet
from metricknn.search.slabs import Neighbors, Request, Slab


class SearchOptions(TypedDict, total=False):
    """The keywords of one search, which are those of `metricknn.nearest`. ``exact_ranks`` overrides the engine's."""

    groups: Any
    query_groups: Any
    exact_ranks: int | None
    progress: Progress


class Searcher(ABC):
    """Exact search among fixed references. Any thread may search.

    In each method, a query never meets a reference of its own group. ``queries=None`` searches the references among
    themselves; without ``groups`` each row is then a group of its own, which is leave-one-out.
    """

    def __init__(self, references: ReferenceSet, schema: Schema) -> None:
        self.references, self.fitted, self.engine, self._log = references
        self.shape = self.references.shape
        self.metric = self.fitted.metric
        self.neighborhoods = Neighborhoods(references)
        self.schema = schema

    @abstractmethod
    def slabs(self, queries: Rows | None, request: Request) -> Iterator[Slab]:
        """The neighbours of checked queries, in their order. A list may end in infinite distances."""

    def nearest(self, queries: Any = None, *, k: int, **options: Unpack[SearchOptions]) -> Neighbors:
        """Each query's k nearest references. Equal distances go to the lower row. See `SearchOptions`."""
        if found := self._by_shortcut(queries, k, options):
            return found
        queries, request, progress = self._request(queries, k, "k", options)
        count = len(request.query_groups)
        what = f"a result of {count:,} queries by {k:,} neighbours"
        require_memory(16 * count * request.k, what, "lower `k`, or use Index.stream", self.engine.memory)
        collector = Collector(count, k)
        for slab in self._full_slabs(queries, request, progress):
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
        radius = check_radius(radius, self.metric.is_signed)
        queries, query_codes, codes = self._checked(queries, groups, query_groups)

        def nearest(numbers: np.ndarray, k: int) -> Iterator[Slab]:
            rows = queries
            if len(numbers) < len(query_codes):
                rows = Selected(self.references if queries is None else queries, numbers)
            request = Request(k, k, query_codes[numbers], codes, np.full(len(numbers), radius))
            return self.slabs(rows, request)

        return RadiusSearch(nearest, len(query_codes), len(codes), radius, self.engine.memory).run(progress)

    def stream(
        self, queries: Any = None, *, k: int, **options: Unpack[SearchOptions]
    ) -> Iterator[tuple[int, Neighbors]]:
        """Each query's k nearest references, a slab of queries at a time, each with the number of its first query."""
        if found := self._by_shortcut(queries, k, options):
            yield 0, found
            return
        for slab in self._full_slabs(*self._request(queries, k, "k", options)):
            distances, indices = slab.on_host
            yield slab.span.start, Neighbors(distances, indices.astype(np.int64, copy=False))

    def reduce(
        self, reducers: Sequence[Reducer], queries: Any = None, *, k: int, **options: Unpack[SearchOptions]
    ) -> None:
        """Feed one search to each of the reducers, a slab at a time, on the device where the neighbours lie."""
        queries, request, progress = self._request(queries, k, "k", options)
        for slab in self._full_slabs(queries, for_reducers(request, reducers), progress):
            with self._log.timing("vote"):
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
        per_class: bool = False,
        **options: Unpack[SearchOptions],
    ) -> Tally:
        """Score every K up to ``k_max`` in one search, voting where the neighbours lie.

        ``truth`` holds the queries' class codes. With ``k``, each query's verdict at that K is kept.
        """
        queries, request, _ = self._request(queries, k_max, "k_max", options)
        truth = labels.codes if queries is None else truth
        if truth is None:
            raise ValueError("tally needs `truth`, the class code of each query")
        counter = VoteCounter(labels, truth, vote.among(self), k_max, k, per_class, self.engine)
        depth = vote.depth(k_max, most_neighbors(request.reference_groups, request.query_groups))
        self.reduce([counter], queries, k=depth, **options)
        return counter.tally()

    def _by_shortcut(self, queries: Any, k: int, options: SearchOptions) -> Neighbors | None:
        """Answer a plain search of one row by any `Log.shortcut`. The usual way takes longer than such a search."""
        if self._log.shortcut and getattr(queries, "shape", None) == (1, self.shape[1]):
            given = {name for name, value in options.items() if value is not None and value is not silent}
            if given <= {"exact_ranks"}:
                checked = queries if isinstance(queries, Mapped) else self.schema.align(queries)
                return self._log.shortcut(checked, check_count("k", k))
        return None

    def _checked(self, queries: Any, groups: Any, query_groups: Any) -> tuple[Rows | None, np.ndarray, np.ndarray]:
        """The checked queries, and their groups and the references' in one numbering."""
        count = self.shape[0]
        if query_groups is not None and (queries is None or groups is None):
            raise ValueError("`query_groups` needs queries, and the references' `groups`")
        known = None if groups is None else Labels.encode(groups, "groups", rows=count)
        if queries is None:
            codes = np.arange(count) if known is None else known.codes.astype(np.int64)
            return None, codes, codes
        queries = self.schema.align(queries)
        if known is None:
            return queries, np.ones(queries.shape[0], np.int64), np.zeros(count, np.int64)
        if query_groups is None:
            raise ValueError("groups apply only to a search without queries, or to queries that have `query_groups`")
        query_codes = known.aligned(query_groups, "query_groups", queries.shape[0]).codes
        return queries, query_codes.astype(np.int64), known.codes.astype(np.int64)

    def _request(
        self, queries: Any, k: int, k_name: str, options: SearchOptions
    ) -> tuple[Rows | None, Request, Progress]:
        """Check a search, and give the arguments of `_full_slabs`."""
        check_keywords(options, SearchOptions.__annotations__)
        k = check_count(k_name, k)
        groups = options.get("groups")
        exact_ranks = options.get("exact_ranks")
        exact_ranks = self.engine.exact_ranks if exact_ranks is None else exact_ranks
        exact_ranks = k if exact_ranks is None else check_count("exact_ranks", exact_ranks, 0)
        queries, query_codes, codes = self._checked(queries, groups, options.get("query_groups"))
        most = len(codes) if groups is None and queries is not None else most_neighbors(codes, query_codes)
        if k > most:
            left_out = "a row itself" if groups is None else "the largest group"
            without = f"without {left_out} " if most < len(codes) else ""
            raise ValueError(f"{k_name} is {k}, but {without}there are only {most} references; lower `{k_name}`")
        request = Request.exact(k, query_codes, codes)._replace(exact_ranks=min(exact_ranks or 1, k))
        return queries, request, options.get("progress", silent)

    def _full_slabs(self, queries: Rows | None, request: Request, progress: Progress) -> Iterator[Slab]:
        """The slabs of a search in which every query must find k neighbours."""
        total = len(request.query_groups)
        done = 0.0

        def advance(more: float) -> None:
            nonlocal done
            done += more
            progress("searching", min(round(done), total), total)

        advance(0)
        for slab in self.slabs(queries, request._replace(advance=advance)):
            is_short = np.isinf(slab.ends[:, 1])
            if is_short.any():
                raise self.metric.too_few_neighbors(slab.span.start + int(is_short.argmax()), request.k)
            yield slab
            advance(slab.span.stop - done)


def for_reducers(request: Request, reducers: Sequence[Reducer]) -> Request:
    """The request, changed to what the reducers say that they need. One that says nothing needs what was asked."""
    counters = [reducer for reducer in reducers if isinstance(reducer, VoteCounter)]
    if any(counter.sizes != (len(request.reference_groups), len(request.query_groups)) for counter in counters):
        raise ValueError("a vote needs one label for each reference and one class code for each query")
    stated = [min(reducer.exact_ranks, request.k) for reducer in reducers if hasattr(reducer, "exact_ranks")]
    needed = max(stated, default=1)
    if request.exact_ranks < request.k or len(stated) < len(reducers):
        return request._replace(exact_ranks=max(request.exact_ranks, needed))
    curves = [counter.curve for counter in counters if counter.curve]
    if len(curves) == 1:
        return request._replace(curve=curves[0]._replace(k=request.k, exact_ranks=needed))
    return request if curves else request._replace(exact_ranks=needed)


def most_neighbors(groups: np.ndarray, query_groups: np.ndarray) -> int:
    """The references that every query is sure to have outside its own group. Both sides' groups are codes."""
    sizes = np.bincount(groups, minlength=query_groups.max() + 1)
    return len(groups) - int(sizes[query_groups].max())
