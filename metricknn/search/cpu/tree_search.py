"""Searching a k-d tree, nearest box first. Everything is float64, and the deciding score ranks what is found."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float64

from metricknn.data.rows import Rows, read, spans
from metricknn.search.compiling.arithmetic import raised
from metricknn.search.compiling.jit import Function, cpu_kernel, kernel_helper
from metricknn.search.cpu.lanes import convert, load, not_above, splat, store
from metricknn.search.cpu.scoring import simd_fold
from metricknn.search.cpu.tree import LANES, Tree, first_row
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.definitions import Norm, scorer
from metricknn.search.distances.steps import gap_step
from metricknn.search.precision.bounds import SLACK, TINY
from metricknn.search.reducers.heap import offer, partial_sort
from metricknn.search.shards.ladder import TooManyInDoubt
from metricknn.search.slabs import Neighbors, Request

LABEL = "k-d tree"
_LEVELS_AT_ONCE = 3  # a node has `LANES` descendants so far below it
_NO_ROW = 2**31 - 1
_CALL_NANOSECONDS = 1 << 28  # keeps a kernel call short enough for Ctrl-C
_SCORE_NANOSECONDS = 40


class TreeScratch(NamedTuple):
    """One thread's stack of nodes that are still to be visited, with their boxes' totals, and scratch for one row."""

    nodes: np.ndarray
    totals: np.ndarray
    lanes: np.ndarray
    row: np.ndarray

    @classmethod
    def empty(cls, tree: Tree) -> "TreeScratch":
        size = LANES * (tree.depth + 1)
        return cls(np.empty(size, np.int64), np.empty(size), np.empty(LANES), np.empty(len(tree.columns)))


def search(
    tree: Tree, distance: Norm, queries: Rows, request: Request, allowance: float, threads: int | None
) -> Neighbors:
    """Each query's neighbours. Raises `TooManyInDoubt` if they take over about ``allowance`` nanoseconds a query."""
    count = queries.shape[0]
    kernel = _search_kernel(distance)
    found = Neighbors(np.empty((count, request.k)), np.full((count, request.k), _NO_ROW, np.int32))
    found.distances[:] = request.ceilings[:, None]

    def search_span(span: slice) -> None:
        rows = np.array(read(queries, span), np.float64)
        lists = found.of(span)
        groups = (request.query_groups[span], request.reference_groups)
        # A few hard queries are no reason to give up.
        if not kernel(tree, rows, *groups, lists, TreeScratch.empty(tree), max(len(rows), 32) * allowance):
            raise TooManyInDoubt

    workers = Workers(threads)
    size = min(int(_CALL_NANOSECONDS / allowance) + 1, count // (4 * workers.threads) + 256)
    workers.run(search_span, spans(0, count, size))
    return found


@cache
def total_limit(distance: Norm) -> Function:
    """``ceiling -> total``: a reference or a box whose total is above it is farther than the ceiling."""
    at_total_one = distance.least(1.0)
    inverse = 1 / distance.outer

    @kernel_helper
    def limit(ceiling: float) -> float:
        total = raised((ceiling + TINY) * (1 + SLACK) / at_total_one, inverse)
        # Beyond this range, totals may have vanished or overflowed.
        return total * (1 + SLACK) + 1e-280 if total < 1e280 else math.inf

    return limit


@cache
def _box_pusher(step: Function) -> Function:
    @kernel_helper
    def push_boxes(
        tree: Tree, query: np.ndarray, first: int, count: int, limit: float, scratch: TreeScratch, size: int
    ) -> int:
        """Stack those of ``count`` consecutive nodes that are within the limit, the nearest on top; return the size."""
        totals = splat(0.0, LANES)
        for f in range(len(query)):
            value = splat(query[f], LANES)
            at = f * tree.lows.shape[1] + first
            low = convert(load(tree.lows, at, LANES), float64)
            high = convert(load(tree.highs, at, LANES), float64)
            totals = step(totals, value, max(low, min(value, high)))
        store(scratch.lanes, 0, totals)
        passed = not_above(totals, splat(limit, LANES)) & (1 << count) - 1
        bottom = size
        while passed:
            lane = trailing_zeros(passed)
            passed &= passed - 1
            at = size
            while at > bottom and scratch.totals[at - 1] < scratch.lanes[lane]:
                scratch.totals[at] = scratch.totals[at - 1]
                scratch.nodes[at] = scratch.nodes[at - 1]
                at -= 1
            scratch.totals[at] = scratch.lanes[lane]
            scratch.nodes[at] = first + lane
            size += 1
        return size

    return push_boxes


@cache
def _search_kernel(distance: Norm) -> Function:
    step = gap_step(distance.p)
    score = scorer(distance, simd_fold)
    limit_for = total_limit(distance)
    push_boxes = _box_pusher(step)

    @kernel_helper
    def scan_leaf(
        tree: Tree, leaf: int, query: np.ndarray, group: int, groups: np.ndarray, heap: Any, scratch: TreeScratch
    ) -> int:
        """Offer the leaf's rows to the query's heap, and return about how many nanoseconds that took."""
        distances, rows = heap
        stop = first_row(tree, tree.depth, leaf + 1)
        limit = limit_for(distances[0])
        nanoseconds = 0
        for start in range(first_row(tree, tree.depth, leaf), stop, LANES):
            totals = splat(0.0, LANES)
            for f in range(len(query)):
                values = convert(load(tree.columns, f * tree.columns.shape[1] + start, LANES), float64)
                totals = step(totals, splat(query[f], LANES), values)
            passed = not_above(totals, splat(limit, LANES)) & (1 << min(stop - start, LANES)) - 1
            nanoseconds += len(query) + 2
            while passed:
                at = start + trailing_zeros(passed)
                passed &= passed - 1
                nanoseconds += _SCORE_NANOSECONDS
                for f in range(len(query)):
                    scratch.row[f] = tree.columns[f, at]
                if groups[tree.numbers[at]] != group:
                    offer(distances, rows, score(query, scratch.row), tree.numbers[at])
                    limit = limit_for(distances[0])
        return nanoseconds

    @cpu_kernel
    def search_tree(
        tree: Tree,
        queries: np.ndarray,
        query_groups: np.ndarray,
        groups: np.ndarray,
        found: Neighbors,
        scratch: TreeScratch,
        allowance: float,
    ) -> bool:
        """Each list of ``found`` starts as a heap full of its ceiling. Returns False once the allowance is spent."""
        leaves = 1 << tree.depth
        top_nodes = 1 << tree.depth % _LEVELS_AT_ONCE
        for i in range(len(queries)):
            distances = found.distances[i]
            rows = found.indices[i]
            size = push_boxes(tree, queries[i], top_nodes, top_nodes, math.inf, scratch, 0)
            while size:
                size -= 1
                node = scratch.nodes[size]
                limit = limit_for(distances[0])
                if scratch.totals[size] > limit:
                    continue
                if node < leaves:
                    size = push_boxes(tree, queries[i], node * LANES, LANES, limit, scratch, size)
                    allowance -= 4 * queries.shape[1] + 20
                else:
                    allowance -= scan_leaf(
                        tree, node - leaves, queries[i], query_groups[i], groups, (distances, rows), scratch
                    )
            if allowance < 0:
                return False
            _finish(distances, rows)
        return True

    return search_tree


@kernel_helper
def _finish(distances: np.ndarray, rows: np.ndarray) -> None:
    """Order a heap. Entries that no reference took become infinite."""
    partial_sort(distances, rows, 0, len(rows), len(rows))
    for at in range(len(rows)):
        if rows[at] == _NO_ROW:
            distances[at] = math.inf
            rows[at] = 0
