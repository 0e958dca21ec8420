"""The CPU's planner: it picks the route that does the least work, from the job's size and a sample of the references.

Every route gives the same answer. What a route must build is built once the queries so far would have paid for it.
"""

import copy
import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from metricknn.data.rows import Rows, Selected
from metricknn.search.cpu import sketch_choice, surplus, tree
from metricknn.search.cpu.cells import Cells
from metricknn.search.cpu.integers import BYTE_PRODUCTS
from metricknn.search.cpu.lone import LoneSearch
from metricknn.search.cpu.sketch_choice import Job, LoneJob
from metricknn.search.cpu.sketched_sweep import SketchedSweep
from metricknn.search.cpu.survey import Survey, random_rows, survey
from metricknn.search.cpu.sweep_shard import SweepShard
from metricknn.search.cpu.table import numbered
from metricknn.search.distances.definitions import Norm
from metricknn.search.shards.ladder import FIRST_SLAB, TooManyInDoubt
from metricknn.search.shards.shard import Route
from metricknn.search.slabs import Neighbors, Request, Slab

_CALL_COST = 8  # each search costs about as much as this many more queries
_LEAST_REFERENCES = 256
_LONE_QUERIES = 3
_OTHER_GROUP = np.ones(1, np.int64)
_NO_CEILING = np.full(1, math.inf)
_VALUES_PER_THREAD = 1 << 24  # of the references, in a sweep of one query


class Thresholds(NamedTuple):
    """How much must have been searched before a route pays for what it builds."""

    queries: float = 64
    """Fewer would not pay for reading the references once more."""
    survey_pairs: int = 1 << 23
    cells_pairs: int = 1 << 26
    tree_references: int = 2048
    tree_queries: tuple[tuple[int, int], ...] = ((4, 500), (8, 1500), (16, 8000))
    """For up to so many features, the queries that pay for a tree. With more features, it is given up more often."""


THRESHOLDS = Thresholds()


class Planner(SweepShard):
    """The shard that has kernels. Beside a plain sweep it has a k-d tree, cells, sketches and a route for one query."""

    _queries_so_far = 0
    _largest_tree_k = math.inf
    _sketched: tuple[Job, SketchedSweep | None] = Job(0, 0, 0, 0), None
    """The last job for which sketches were tried, and their sweep if they pay."""
    _lone: LoneSearch | None = None
    _lone_searches = 0
    _thinned: "tuple[int, np.ndarray, Planner] | None" = None
    """The last search's k and groups, and the shard without the copies that were surplus to it."""

    def search(self, queries: Rows | None, span: slice, request: Request) -> Iterator[Slab]:
        count = span.stop - span.start
        self._queries_so_far += count + _CALL_COST
        if count <= _LONE_QUERIES:
            self._consider_lone_route(request.k)
            if found := self._search_alone(queries, span, request):
                yield Slab(0, found)
                return
        yield from super().search(queries, span, request)

    def _route(self, request: Request, is_symmetric: bool) -> tuple[Route, int]:
        k = request.k
        shard = self._without_surplus(request)
        if shard._tree_pays(k):
            return shard._search_tree, FIRST_SLAB
        if shard._has_done(THRESHOLDS.cells_pairs) and shard._cells:
            self.log.routes[f"{len(shard._cells.cells)} cells"] = None
            return shard._cells.search, shard._slab_rows(k)  # each slab pays for a sweep of every cell
        if shard._sketches_pay(len(request.query_groups), k, is_symmetric):
            return shard._sweep_sketches, FIRST_SLAB
        return shard.sweep, FIRST_SLAB

    def _has_done(self, pairs: int) -> bool:
        """Whether the searches so far, with this one, come to so many pairs."""
        has_both_sides = self._queries_so_far >= THRESHOLDS.queries and self.count >= _LEAST_REFERENCES
        return has_both_sides and self._queries_so_far * self.count >= pairs

    @cached_property
    def _survey(self) -> Survey:
        return survey(self.rows)

    @cached_property
    def _first_copies(self) -> np.ndarray:
        return surplus.first_copies(self.rows)

    def _selected(self, places: np.ndarray) -> Selected:
        """Some of these references. They keep their numbers, and are not copied."""
        source, numbers = numbered(self.rows)
        return Selected(source, numbers[places])

    def _part(self, places: np.ndarray) -> "Planner":
        """A shard of some of these references."""
        part = copy.copy(self)
        for built in ("_survey", "_first_copies", "_thinned", "_tree", "_cells", "_sketched"):
            vars(part).pop(built, None)
        part._hold(self._selected(places))
        return part

    def _without_surplus(self, request: Request) -> "Planner":
        """This shard without the copies of rows that can be no one's neighbour, if there are any."""
        # A user's step may tell 0.0 from -0.0.
        if self.metric.metric.custom or not self._has_done(THRESHOLDS.survey_pairs) or not self._survey.has_copies:
            return self
        groups = request.reference_groups
        thinned = self._thinned
        if thinned is None or thinned[0] != request.k or not np.array_equal(thinned[1], groups):
            needed = surplus.needed_rows(self._first_copies, groups, request.k)
            if len(needed) == self.count:
                return self
            thinned = self._thinned = request.k, groups, self._part(needed)
        self.log.routes["surplus copies left out"] = None
        part = thinned[2]
        part._queries_so_far = self._queries_so_far
        return part

    @cached_property
    def _cells(self) -> Cells | None:
        distance = self.distance
        if type(distance) is not Norm or distance.p < 1 or not len(self._survey.centres):
            return None
        centres = self._survey.centres
        return Cells(self.rows, centres, distance, self.engine.threads, lambda places: self._part(places).sweep)

    def _tree_pays(self, k: int) -> bool:
        needed = next((queries for most, queries in THRESHOLDS.tree_queries if self.features <= most), math.inf)
        is_large = self._queries_so_far >= needed and self.count >= max(THRESHOLDS.tree_references, 32 * k)
        return isinstance(self.distance, Norm) and is_large and k <= self._largest_tree_k

    @cached_property
    def _tree(self) -> tree.Tree:
        return tree.build(self.rows, self.workers)

    def _search_tree(self, rows: Rows, request: Request) -> Neighbors:
        """The route through the k-d tree. It gives way to a sweep from the moment that it proves slower."""
        if request.k <= self._largest_tree_k:
            try:
                with self.log.timing("search"):
                    found = tree.search(self._tree, self.distance, rows, request, self.workers)
                self.log.routes["k-d tree"] = None
                return found
            except TooManyInDoubt:
                self._largest_tree_k = request.k - 1
        return self.sweep(rows, request)

    def _may_sketch(self, k: int) -> bool:
        """Among norms, only Euclidean ones are proposed by products."""
        return isinstance(self.distance, Norm) and self.formats(k)[0] is BYTE_PRODUCTS

    def _sketched_sweep(self, job: Job, share: float) -> SketchedSweep | None:
        """The references' sketches, if a trial says that they clearly beat ``share`` of a plain sweep's time."""
        assert isinstance(self.distance, Norm)
        threads = self.workers.threads
        sketcher = sketch_choice.choose(self.rows, job, threads, share)
        if sketcher is None:
            return None
        return SketchedSweep(self._selected(random_rows(self.count, self.count)), self.distance, sketcher, threads)

    def _sketches_pay(self, queries: int, k: int, is_symmetric: bool) -> bool:
        if queries < THRESHOLDS.queries or not self._may_sketch(k):
            return False
        tried, sweep = self._sketched
        if tried.k != k or (sweep is None and queries > 2 * tried.queries):
            job = Job(queries, self.count, self.features, k)
            del sweep
            self._sketched = job, None  # frees the old ones first
            sweep = self._sketched_sweep(job, 0.6 if is_symmetric else 1.0)
            self._sketched = job, sweep
        return sweep is not None

    def _sweep_sketches(self, rows: Rows, request: Request) -> Neighbors:
        """The route that compares sketches. It gives way to a plain sweep from the moment that it proves slower."""
        job, sweep = self._sketched
        if sweep and job.k == request.k:
            try:
                with self.log.timing("search"):
                    found, surviving = sweep.search(rows, *self._request_in(BYTE_PRODUCTS, request))
                if job.sketched_pair(sweep.width, surviving) > 1.1 * job.plain_pair:
                    self._sketched = job, None
                self.log.routes[sweep.label] = None
                return found
            except TooManyInDoubt:
                self._sketched = job, None
        return self.sweep(rows, request)

    def _consider_lone_route(self, k: int) -> None:
        """Count a search of few queries. Whenever those have doubled, ask if it pays to sketch the references."""
        self._lone_searches = searches = self._lone_searches + 1
        if self._lone or searches < THRESHOLDS.queries or searches.bit_count() > 1 or not self._may_sketch(k):
            return
        threads = min(self.workers.threads, self.count * self.features // _VALUES_PER_THREAD + 1)
        with self.log.timing("prepare"):
            sweep = self._sketched_sweep(LoneJob(_CALL_COST * searches, self.count, self.features, k), 1 / threads)
        if sweep:
            self._lone = LoneSearch(sweep)
            if self.count == self.all_rows.shape[0]:
                self.log.shortcut = partial(self._shortcut, np.zeros(self.count, np.int64))

    def _search_alone(self, queries: Rows | None, span: slice, request: Request) -> Neighbors | None:
        """The neighbours of a few queries, each from one compiled call; or None if that route does not suit them."""
        if self._lone is None or request.k > self._lone.largest_k:
            return None
        with self.log.timing("search"):
            found = self._lone.search(self._queries(queries, span)[:], request)
        if found:
            self.log.routes[self._lone.label] = None
        return found

    def _shortcut(self, groups: np.ndarray, query: Rows, k: int) -> Neighbors | None:
        found = self._search_alone(query, slice(0, 1), Request(k, k, _OTHER_GROUP, groups, _NO_CEILING))
        if found is None or found.distances[0, -1] == math.inf:
            return None
        return Neighbors(found.distances, found.indices.astype(np.int64))
