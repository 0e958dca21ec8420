"""A k-d tree of references with few features, which is searched nearest box first.

It is balanced, so a node's number says which rows it holds. All is float64, and the deciding score ranks what is found.
"""

import math
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import uint64

from metricknn.data.rows import Rows, blocks, spans
from metricknn.search.compiling.arithmetic import max_in_any_order, raised
from metricknn.search.compiling.jit import Function, cpu_kernel, kernel_helper
from metricknn.search.cpu.lanes import convert, load, not_above, splat, store
from metricknn.search.cpu.scoring import simd_fold
from metricknn.search.cpu.table import numbered
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.definitions import Distance, Norm, scorer
from metricknn.search.distances.steps import gap_step
from metricknn.search.precision.bounds import SLACK, TINY
from metricknn.search.reducers.heap import offer, partial_sort
from metricknn.search.shards.ladder import TooManyInDoubt
from metricknn.search.slabs import Neighbors, Request

_LANES = 8  # rows, or boxes, that a query meets at once; the arrays are padded, so that reading so many is safe
_LEVELS_AT_ONCE = 3  # a node has `_LANES` descendants so far below it
_NO_ROW = 2**31 - 1
_CALL_NANOSECONDS = 1 << 28  # keeps a kernel call short enough for Ctrl-C
_SCORE_NANOSECONDS = 40


class Tree(NamedTuple):
    """The root is node 1, and node n has the children 2n and 2n + 1."""

    columns: np.ndarray
    """The references, shaped (features, rows), with each node's rows side by side."""
    numbers: np.ndarray
    """What those rows are called among the references."""
    lows: np.ndarray
    highs: np.ndarray
    """Both shaped (features, nodes): the smallest box around each node's rows."""
    depth: int
    """The level of the leaves."""


def build(references: Rows, workers: Workers) -> Tree:
    """Halve the rows again and again, each time along their widest feature."""
    count, features = references.shape
    leaf_rows = 32 if features <= 4 else 64
    depth = max(math.ceil(math.log2(count / leaf_rows)), 0)
    columns = np.zeros((features, count + _LANES), references.dtype)
    for start, block in blocks(references):
        columns[:, start : start + len(block)] = block.T
    lows, highs = np.zeros((2, features, (2 << depth) + _LANES), columns.dtype)
    tree = Tree(columns, numbered(references)[1].copy(), lows, highs, depth)
    for level in range(depth + 1):
        workers.split(partial(_split_nodes, tree, level), 1 << level, (count >> level) + 1)
    return tree


@kernel_helper
def _first_row(tree: Tree, level: int, place: int) -> int:
    """Where the rows of a level's node begin. ``place`` counts the level's nodes from 0."""
    return place * len(tree.numbers) >> level


@cpu_kernel
def _split_nodes(tree: Tree, level: int, places: slice) -> None:
    """Store the boxes of some of a level's nodes, and share each one's rows between its children."""
    for place in range(places.start, places.stop):
        node = (1 << level) + place
        start = _first_row(tree, level, place)
        stop = _first_row(tree, level, place + 1)
        widest = 0
        largest_width = 0.0
        for f in range(len(tree.columns)):
            negated_low = high = -math.inf
            for at in range(uint64(start), uint64(stop)):
                negated_low = max_in_any_order(negated_low, -tree.columns[f, at])
                high = max_in_any_order(high, tree.columns[f, at])
            tree.lows[f, node] = -negated_low
            tree.highs[f, node] = high
            if high + negated_low > largest_width:
                widest = f
                largest_width = high + negated_low
        if level < tree.depth:
            _partition(tree, tree.columns[widest], start, stop - 1, _first_row(tree, level + 1, 2 * place + 1))


@kernel_helper
def _partition(tree: Tree, keys: np.ndarray, first: int, last: int, middle: int) -> None:
    """Hoare's selection: no row before ``middle`` is to have a larger value among the ``keys`` than one after it."""
    while first < last:
        scrambled = (first * 40_503 + last * 48_271) % (last - first + 1)
        pivot = keys[first + scrambled]
        left = first
        right = last
        while left <= right:
            while keys[left] < pivot:
                left += 1
            while keys[right] > pivot:
                right -= 1
            if left <= right:
                a, b = uint64(left), uint64(right)
                for column in tree.columns:
                    column[a], column[b] = column[b], column[a]
                tree.numbers[a], tree.numbers[b] = tree.numbers[b], tree.numbers[a]
                left += 1
                right -= 1
        if right < middle:
            first = left
        if middle < left:
            last = right


def search(tree: Tree, distance: Distance, queries: Rows, request: Request, workers: Workers) -> Neighbors:
    """Each query's neighbours under a `Norm`. Raises `TooManyInDoubt` if they take longer than a sweep would."""
    count, features = queries.shape
    kernel = _search_kernel(distance)
    sweep_nanoseconds = len(tree.numbers) * (0.3 + 0.03 * features) + 300 * request.k + 3000
    found = Neighbors(np.empty((count, request.k)), np.full((count, request.k), _NO_ROW, np.int32))
    found.distances[:] = request.ceilings[:, None]

    def search_span(span: slice) -> None:
        rows = np.array(queries[span], np.float64)
        groups = request.query_groups[span], request.reference_groups
        stacked = _LANES * (tree.depth + 1)
        scratch = np.empty(stacked, np.int64), np.empty(stacked), np.empty(_LANES), np.empty(features)
        # A few hard queries are no reason to give up.
        if not kernel(tree, rows, *groups, found.of(span), scratch, max(len(rows), 32) * sweep_nanoseconds):
            raise TooManyInDoubt

    size = min(int(_CALL_NANOSECONDS / sweep_nanoseconds) + 1, count // (4 * workers.threads) + 256)
    workers.run(search_span, spans(0, count, size))
    is_empty = found.indices == _NO_ROW
    found.distances[is_empty] = math.inf
    found.indices[is_empty] = 0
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


@kernel_helper
def _lanes(table: np.ndarray, feature: int, first: int) -> Any:
    return convert(load(table[feature], first, _LANES), np.float64)


@cache
def _search_kernel(distance: Norm) -> Function:
    step = gap_step(distance.p)
    score = scorer(distance, simd_fold)
    limit_for = total_limit(distance)

    @kernel_helper
    def push_boxes(tree: Tree, query: np.ndarray, first: int, count: int, limit: float, scratch: Any, size: int) -> int:
        """Stack those of ``count`` consecutive nodes that are within the limit, the nearest on top; return the size."""
        nodes, stacked_totals, lanes, _ = scratch
        totals = splat(0.0, _LANES)
        for f, value in enumerate(query):
            nearest = max(_lanes(tree.lows, f, first), min(value, _lanes(tree.highs, f, first)))
            totals = step(totals, value, nearest)
        store(lanes, 0, totals)
        passed = not_above(totals, limit) & (1 << count) - 1
        bottom = size
        while passed:
            lane = trailing_zeros(passed)
            passed &= passed - 1
            at = size
            while at > bottom and stacked_totals[at - 1] < lanes[lane]:
                stacked_totals[at] = stacked_totals[at - 1]
                nodes[at] = nodes[at - 1]
                at -= 1
            stacked_totals[at] = lanes[lane]
            nodes[at] = first + lane
            size += 1
        return size

    @cpu_kernel
    def search_tree(
        tree: Tree,
        queries: np.ndarray,
        query_groups: np.ndarray,
        groups: np.ndarray,
        found: Neighbors,
        scratch: Any,
        nanoseconds: float,
    ) -> bool:
        """Each list of ``found`` starts as a heap full of its ceiling. Returns False once about that time is spent."""
        nodes, stacked_totals, _, row = scratch
        leaves = 1 << tree.depth
        top_nodes = 1 << tree.depth % _LEVELS_AT_ONCE
        for i in range(len(queries)):
            query = queries[i]
            distances = found.distances[i]
            numbers = found.indices[i]
            limit = limit_for(distances[0])
            size = push_boxes(tree, query, top_nodes, top_nodes, limit, scratch, 0)
            while size:
                size -= 1
                node = nodes[size]
                if stacked_totals[size] > limit:
                    continue
                if node < leaves:
                    size = push_boxes(tree, query, node * _LANES, _LANES, limit, scratch, size)
                    nanoseconds -= 4 * len(query) + 20
                    continue
                stop = _first_row(tree, tree.depth, node - leaves + 1)
                for start in range(_first_row(tree, tree.depth, node - leaves), stop, _LANES):
                    totals = splat(0.0, _LANES)
                    for f, value in enumerate(query):
                        totals = step(totals, value, _lanes(tree.columns, f, start))
                    passed = not_above(totals, limit) & (1 << min(stop - start, _LANES)) - 1
                    nanoseconds -= len(query) + 2
                    while passed:
                        at = start + trailing_zeros(passed)
                        passed &= passed - 1
                        nanoseconds -= _SCORE_NANOSECONDS
                        for f in range(len(row)):
                            row[f] = tree.columns[f, at]
                        if groups[tree.numbers[at]] != query_groups[i]:
                            offer(distances, numbers, score(query, row), tree.numbers[at])
                            limit = limit_for(distances[0])
            if nanoseconds < 0:
                return False
            partial_sort(distances, numbers, len(numbers))
        return True

    return search_tree
