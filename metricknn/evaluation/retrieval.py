"""Precision@1, R-precision and MAP@R (Musgrave, Belongie and Lim, "A Metric Learning Reality Check")."""

import numpy as np

from metricknn.data.rows import Rows
from metricknn.evaluation.intervals import Estimate, mean_estimate
from metricknn.evaluation.problem import Problem, most_neighbors
from metricknn.progress import Progress
from metricknn.search import Index

RETRIEVAL_SCORES = {"precision_at_1": "Precision@1", "r_precision": "R-precision", "map_at_r": "MAP@R"}
"""Each score's key, and its name in a table."""


def retrieval_scores(index: Index, problem: Problem, queries: Rows | None, progress: Progress) -> dict[str, Estimate]:
    """Means over the queries, from one search as deep as the largest class.

    R is the number of references of a query's class that it may meet. Queries with R = 0 are left out.
    """
    codes, truth = problem.labels.codes, problem.truth
    relevant = np.bincount(codes, minlength=len(problem.class_names))[truth]
    groups = problem.groups if queries is None else None
    if queries is None:
        relevant = relevant - _own_group(codes, groups)
    if not relevant.any():
        raise ValueError("no query has a reference of its own class, so there is nothing to retrieve")
    k = int(relevant.max())
    if queries is None and k > most_neighbors(len(codes), groups):
        raise ValueError("one group is so large that its rows have too few neighbours for retrieval; give test rows")
    values = np.empty((len(RETRIEVAL_SCORES), len(truth)))
    for start, found in index.stream(queries, k=k, groups=groups, progress=progress):
        rows = slice(start, start + len(found.indices))
        values[:, rows] = _by_query(codes[found.indices] == truth[rows, None], relevant[rows])
    counted = relevant > 0
    units = None if problem.truth_groups is None else problem.truth_groups[counted]
    return {name: mean_estimate(row[counted], units) for name, row in zip(RETRIEVAL_SCORES, values, strict=True)}


def _own_group(codes: np.ndarray, groups: np.ndarray | None) -> np.ndarray | int:
    """The rows of each row's class that it may not meet: itself, and the rest of its group."""
    if groups is None:
        return 1
    _, pairs, sizes = np.unique(groups.astype(np.int64) * len(codes) + codes, return_inverse=True, return_counts=True)
    return sizes[pairs]


def _by_query(hits: np.ndarray, relevant: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    ranks, divisor = np.arange(1, hits.shape[1] + 1), np.maximum(relevant, 1)
    hits &= ranks <= relevant[:, None]
    found = hits.cumsum(axis=1, dtype=np.int32)
    return hits[:, 0], found[:, -1] / divisor, (found * hits) @ (1 / ranks) / divisor
