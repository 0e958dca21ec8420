"""The CPU's planner: it picks the route that does the least work, from the job's size and a sample of the references.

Every route gives the same answer. What a route must build is built once the queries so far would have paid for it.
"""

import copy
import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from metricknn.data.limits import cores
from metricknn.data.rows import Rows, Selected, blocks, read
from metricknn.search.compiling import interpreting
from metricknn.search.cpu import integers, sketch_choice, surplus, tree, tree_search, uncompiled
from metricknn.search.cpu.cells import Cells
from metricknn.search.cpu.scoring import rescore_kernel, stored_rows
from metricknn.search.cpu.sketch_choice import Job
from metricknn.search.cpu.sketched_sweep import SketchedSweep
from metricknn.search.cpu.survey import Survey, random_rows, survey
from metricknn.search.cpu.sweep_shard import SweepShard
from metricknn.search.distances.definitions import Bracketed, Norm
from metricknn.search.precision.formats import formats_to_try
from metricknn.search.shards.shard import FIRST_SLAB, Neighbors, Request, Route, TooManyInDoubt

_CALL_COST = 8  # each search costs about as much as this many more queries
_SURVEY_PAIRS = 1 << 23
_CELLS_PAIRS = 1 << 26
_LEAST_QUERIES = 64  # fewer would not pay for reading the references once more
_LEAST_REFERENCES = 256
_TREE_REFERENCES = 2048
_TREE_QUERIES = {4: 500, 8: 1500, 16: 8000}
"""For up to so many features, the queries that pay for a tree. With more features, it is likelier to be given up."""


class CpuShard(SweepShard):
    """The routes are a search by NumPy, a k-d tree, cells, a sweep of sketches and a plain sweep."""

    _queries_so_far = 0
    _largest_tree_k = math.inf
    _sketched: tuple[Job, SketchedSweep | None] | None = None
    """The last job for which sketches were tried, and their sweep if they pay."""
    _thinned: "tuple[int, np.ndarray, CpuShard] | None" = None
    """The last search's k and groups, and the shard without the copies that were surplus to it."""

    def search(
        self, queries: Rows | None, span: slice, request: Request, advance: Callable[[float], None]
    ) -> Iterator[tuple[int, Neighbors]]:
        count = span.stop - span.start
        nanoseconds = uncompiled.nanoseconds(self.distance, count, self.count, self.features)
        if nanoseconds <= interpreting.LONGEST_JOB and self.engine.memory is None:
            # All ranks of a small job are exact, so that its answer does not depend on what has been compiled.
            request = request._replace(exact_ranks=request.k)
            if found := self._search_uncompiled(queries, span, request, nanoseconds):
                yield span.start, found
                advance(count)
                return
        self._queries_so_far += count + _CALL_COST
        is_symmetric = queries is None and self._symmetry_pays(request.k)
        with self.log.timing("prepare"):
            route, first_slab = self._without_surplus(request)._route(count, request.k, is_symmetric)
        if is_symmetric and route == self._sweep:
            yield 0, self._sweep_symmetrically(request, advance)
        else:
            yield from self._slabs(route, first_slab, queries, span, request, advance)

    def _search_uncompiled(
        self, queries: Rows | None, span: slice, request: Request, nanoseconds: float
    ) -> Neighbors | None:
        """The answer by NumPy, or None if the kernels are to give it."""
        if not interpreting.skips_compiling(rescore_kernel(self.distance, stored_rows), nanoseconds):
            return None
        with self.log.timing("prepare"):
            rows = self.rows[span] if queries is None else read(self._load(queries, span, "queries"))
        if not (uncompiled.is_in_range(rows) and uncompiled.is_in_range(self.rows)):
            return None
        self.log.formats[uncompiled.LABEL] = None
        with self.log.timing("search"):
            return uncompiled.search(self.distance, rows, self.rows, request.of(span))

    def _route(self, queries: int, k: int, is_symmetric: bool) -> tuple[Route, int]:
        """And the queries in its first slab."""
        if self._tree_pays(k):
            return self._search_tree, FIRST_SLAB
        if self._has_done(_CELLS_PAIRS) and self._cells is not None:
            self.log.formats[f"{len(self._cells.cells)} cells"] = None
            return self._cells.search, self._slab_rows(k)  # each slab pays for a sweep of every cell
        if self._sketches_pay(queries, k, is_symmetric):
            return self._sweep_sketches, FIRST_SLAB
        return self._sweep, FIRST_SLAB

    def _has_done(self, pairs: int) -> bool:
        """Whether the searches so far, with this one, come to so many pairs."""
        has_both_sides = self._queries_so_far >= _LEAST_QUERIES and self.count >= _LEAST_REFERENCES
        return has_both_sides and self._queries_so_far * self.count >= pairs

    @cached_property
    def _survey(self) -> Survey:
        return survey(self.rows)

    def _part(self, places: np.ndarray) -> "CpuShard":
        """A shard of some of these references. They keep their numbers, and are not copied."""
        part = copy.copy(self)
        for built in ("_survey", "_first_copies", "_thinned", "_tree", "_cells", "_sketched"):
            vars(part).pop(built, None)
        if isinstance(self.rows, Selected):
            part._hold(Selected(self.rows.source, self.rows.indices[places]))
        else:
            part._hold(Selected(self.rows, places.astype(np.int32)))
        return part

    def _without_surplus(self, request: Request) -> "CpuShard":
        # A user's step may tell 0.0 from -0.0.
        if self.metric.metric.custom or not self._has_done(_SURVEY_PAIRS) or not self._survey.has_copies:
            return self
        groups = request.reference_groups
        thinned = self._thinned
        if thinned is None or thinned[0] != request.k or not np.array_equal(thinned[1], groups):
            needed = surplus.needed_rows(self._first_copies, groups, request.k)
            if len(needed) == self.count:
                return self
            thinned = self._thinned = request.k, groups, self._part(needed)
        self.log.formats["surplus copies left out"] = None
        part = thinned[2]
        part._queries_so_far = self._queries_so_far
        return part

    @cached_property
    def _first_copies(self) -> np.ndarray:
        return surplus.first_copies(self.rows)

    @cached_property
    def _cells(self) -> Cells | None:
        distance = self.distance
        is_metric = isinstance(distance, Norm) and not isinstance(distance, Bracketed) and distance.p >= 1
        if not is_metric or not len(self._survey.centres):
            return None
        assert isinstance(distance, Norm)
        centres = self._survey.centres
        return Cells(self.rows, centres, distance, self.engine.threads, lambda places: self._part(places)._sweep)

    def _tree_pays(self, k: int) -> bool:
        needed = next((queries for most, queries in _TREE_QUERIES.items() if self.features <= most), math.inf)
        is_large = self._queries_so_far >= needed and self.count >= max(_TREE_REFERENCES, 32 * k)
        return isinstance(self.distance, Norm) and is_large and k <= self._largest_tree_k and self._tree is not None

    @cached_property
    def _tree(self) -> tree.Tree | None:
        return None if self._has_blank_rows(self.rows) else tree.build(self.rows, self.engine.threads)

    def _has_blank_rows(self, rows: Rows) -> bool:
        """Their distances are set by rule, which only the sweep knows."""
        is_angular = isinstance(self.distance, Norm) and self.distance.angular
        return is_angular and not all(block.any(axis=1).all() for _, block in blocks(rows))

    def _search_tree(self, rows: Rows, request: Request) -> Neighbors:
        """By a sweep instead, from the moment that the tree proves slower than one."""
        assert isinstance(self.distance, Norm) and self._tree is not None
        if request.k > self._largest_tree_k or self._has_blank_rows(rows):
            return self._sweep(rows, request)
        sweep_nanoseconds = self.count * (0.3 + 0.03 * self.features) + 300 * request.k + 3000
        try:
            with self.log.timing("search"):
                found = tree_search.search(
                    self._tree, self.distance, rows, request, sweep_nanoseconds, self.engine.threads
                )
        except TooManyInDoubt:
            self._largest_tree_k = request.k - 1
            return self._sweep(rows, request)
        self.log.formats[tree_search.LABEL] = None
        return found

    def _sketches_pay(self, queries: int, k: int, is_symmetric: bool) -> bool:
        distance = self.distance
        if queries < _LEAST_QUERIES or not isinstance(distance, Norm) or distance.p != 2:
            return False
        format = formats_to_try(distance, self.features, self.count, k, self._fast_formats())[0]
        if format is not integers.BYTE_PRODUCTS:
            return False
        job = Job(queries, self.count, self.features, k, format)
        tried = self._sketched
        if tried is None or tried[0].k != k or (tried[1] is None and queries > 2 * tried[0].queries):
            self._sketched = None  # frees the old ones first
            threads = self.engine.threads or cores()
            sweep = None
            if sketcher := sketch_choice.choose(self.rows, job, threads, 0.6 if is_symmetric else 1.0):
                shuffled = self._part(random_rows(self.rows, self.count)).rows
                sweep = SketchedSweep(shuffled, distance, format, sketcher, threads)
            tried = self._sketched = job, sweep
        return tried[1] is not None

    def _sweep_sketches(self, rows: Rows, request: Request) -> Neighbors:
        """By a plain sweep instead, from the moment that the sketches prove slower than one."""
        job, sweep = self._sketched or (None, None)
        if job is None or sweep is None or job.k != request.k:
            return self._sweep(rows, request)
        exact_ranks, allowance = self._terms(job.format, rows.shape[0], request)
        try:
            with self.log.timing("search"):
                found, surviving = sweep.search(rows, request._replace(exact_ranks=exact_ranks), allowance)
        except TooManyInDoubt:
            self._sketched = job, None
            return self._sweep(rows, request)
        if job.sketched_pair(sweep.width, surviving) > 1.1 * job.plain_pair:
            self._sketched = job, None
        self.log.formats[f"{job.format.label} of sketches of {sweep.width} values"] = None
        return found
