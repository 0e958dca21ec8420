"""A k-d tree of references with few features. It is balanced, so a node's number says which rows it holds."""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint64

from metricknn.data.rows import Rows, Selected, blocks
from metricknn.search.compiling.arithmetic import max_in_any_order
from metricknn.search.compiling.jit import cpu_kernel, kernel_helper
from metricknn.search.cpu.workers import Workers

LANES = 8
"""Rows, or boxes, that a query meets at once. The arrays are padded, so that reading so many is safe."""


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


def build(references: Rows, threads: int | None) -> Tree:
    """Halve the rows again and again, each time along their widest feature."""
    count, features = references.shape
    leaf_rows = 32 if features <= 4 else 64
    depth = max(math.ceil(math.log2(count / leaf_rows)), 0)
    columns = np.zeros((features, count + LANES), references.dtype)
    for start, block in blocks(references):
        columns[:, start : start + len(block)] = block.T
    numbers = references.indices.copy() if isinstance(references, Selected) else np.arange(count, dtype=np.int32)
    boxes = np.zeros((2, features, (2 << depth) + LANES), references.dtype)
    tree = Tree(columns, numbers, boxes[0], boxes[1], depth)
    for level in range(depth + 1):
        _split_level(tree, level, threads)
    return tree


def _split_level(tree: Tree, level: int, threads: int | None) -> None:
    def split_span(span: slice) -> None:
        _split_nodes(tree, level, span.start, span.stop)

    Workers(threads).split(split_span, 1 << level, (len(tree.numbers) >> level) + 1)


@kernel_helper
def first_row(tree: Tree, level: int, place: int) -> int:
    """Where the rows of a level's node begin. ``place`` counts the level's nodes from 0."""
    return place * len(tree.numbers) >> level


@cpu_kernel
def _split_nodes(tree: Tree, level: int, first_place: int, last_place: int) -> None:
    for place in range(first_place, last_place):
        start = first_row(tree, level, place)
        stop = first_row(tree, level, place + 1)
        widest = _measure_box(tree, (1 << level) + place, start, stop)
        if level < tree.depth:
            _partition(tree, widest, start, stop - 1, first_row(tree, level + 1, 2 * place + 1))


@kernel_helper
def _measure_box(tree: Tree, node: int, start: int, stop: int) -> int:
    """Store the node's box, and return its widest feature."""
    widest = 0
    largest_width = 0.0
    for f in range(len(tree.columns)):
        negated_low = -math.inf
        high = -math.inf
        for at in range(uint64(start), uint64(stop)):
            negated_low = max_in_any_order(negated_low, -tree.columns[f, at])
            high = max_in_any_order(high, tree.columns[f, at])
        tree.lows[f, node] = -negated_low
        tree.highs[f, node] = high
        if high + negated_low > largest_width:
            widest = f
            largest_width = high + negated_low
    return widest


@kernel_helper
def _partition(tree: Tree, feature: int, first: int, last: int, middle: int) -> None:
    """Hoare's selection: no row before ``middle`` is to have a larger value of the feature than a row after it."""
    keys = tree.columns[feature]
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
                _swap_rows(tree, uint64(left), uint64(right))
                left += 1
                right -= 1
        if right < middle:
            first = left
        if middle < left:
            last = right


@kernel_helper
def _swap_rows(tree: Tree, a: int, b: int) -> None:
    columns = tree.columns
    for f in range(len(columns)):
        columns[f, a], columns[f, b] = columns[f, b], columns[f, a]
    tree.numbers[a], tree.numbers[b] = tree.numbers[b], tree.numbers[a]
