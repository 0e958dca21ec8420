"""A small search without any kernel: NumPy scores every pair, with the deciding score's own steps and order."""

import math

import numpy as np

from metricknn.data.rows import spans
from metricknn.search.distances.definitions import RIGHT_ANGLE, Distance, Norm
from metricknn.search.distances.steps import add, gap_step, plain_fold, product_step
from metricknn.search.slabs import Neighbors, Request

LABEL = "every pair, without a compiled kernel"
_MOST_VALUES = 1 << 18  # among the references; with more, one query takes longer than the kernels' overhead
_PAIRS_AT_ONCE = 1 << 13


def nanoseconds(distance: Distance, queries: int, references: int, features: int) -> float:
    """About how long `search` takes; infinite for a job that it does not take. NumPy's `pow` is not the kernels'."""
    if type(distance) is not Norm or distance.p not in (1, 2, math.inf) or references * features > _MOST_VALUES:
        return math.inf
    return 2.0 * queries * references * (features + 32)


def is_in_range(rows: np.ndarray) -> bool:
    """Whether no gap between two such rows can overflow or vanish when it is squared."""
    sizes = np.abs(rows[rows != 0], dtype=np.float64)
    return bool(((sizes > 1e-100) & (sizes < 1e100)).all())


def search(distance: Distance, queries: np.ndarray, references: np.ndarray, request: Request) -> Neighbors:
    """Each query's neighbours. Both sides are prepared rows for which `is_in_range` holds."""
    assert isinstance(distance, Norm)
    columns = np.ascontiguousarray(references.T, np.float64)
    blank_references = ~references.any(axis=1)
    shape = (len(queries), request.k)
    found = Neighbors(np.empty(shape), np.empty(shape, np.int32))
    for span in spans(0, len(queries), _PAIRS_AT_ONCE // len(references) + 1):
        table = _distances(distance, queries[span].T[:, :, None], columns)
        if distance.angular:
            blank_queries = ~queries[span].any(axis=1, keepdims=True)
            table[blank_queries | blank_references] = 1
        table[request.query_groups[span, None] == request.reference_groups] = math.inf
        order = table.argsort(axis=1, kind="stable")[:, : request.k]
        found.indices[span] = order
        found.distances[span] = np.take_along_axis(table, order, axis=1)
    return found


def _distances(distance: Norm, queries: np.ndarray, references: np.ndarray) -> np.ndarray:
    """The deciding score of every pair. Both sides have their features along the first axis."""
    if distance.p == math.inf:
        return plain_fold(_largest_gaps_step, np.maximum)(queries, references)
    table = distance.weight * plain_fold(gap_step(distance.p), add)(queries, references)
    if distance.outer == 0.5:
        return np.sqrt(table)
    if not distance.angular:
        return table
    is_at_right_angles = np.abs(table - 1) < RIGHT_ANGLE
    if is_at_right_angles.any():
        table = np.where(is_at_right_angles, 1 - plain_fold(product_step, add)(queries, references), table)
    return np.minimum(table, 2.0)


def _largest_gaps_step(total: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.maximum(total, np.abs(a - b))
