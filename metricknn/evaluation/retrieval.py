"""The means of the retrieval scores, with their intervals."""

import numpy as np

from metricknn.data.rows import Rows
from metricknn.evaluation.intervals import Estimate, mean_estimate
from metricknn.evaluation.problem import Problem
from metricknn.progress import Progress
from metricknn.search import Index
from metricknn.search.reducers.retrieval import RetrievalScorer

RETRIEVAL_SCORES = {"precision_at_1": "Precision@1", "r_precision": "R-precision", "map_at_r": "MAP@R"}
"""Each score's key, and its name in a table."""


def retrieval_scores(index: Index, problem: Problem, queries: Rows | None, progress: Progress) -> dict[str, Estimate]:
    """Means over the queries, from one search as deep as the largest class.

    R is the number of references of a query's class that it may meet. Queries with R = 0 are left out.
    """
    if problem.labels.task != "classification":
        raise ValueError("the retrieval scores need one class a row; leave out `retrieval`")
    codes = problem.labels.codes
    relevant = np.bincount(codes, minlength=len(problem.class_names))[problem.truth]
    groups = None
    if queries is None:
        groups = problem.validation_groups
        _, pairs, sizes = np.unique(
            groups.astype(np.int64) * len(codes) + codes, return_inverse=True, return_counts=True
        )
        relevant -= sizes[pairs]  # those of its class in its own group
    if not relevant.any():
        raise ValueError("no query has a reference of its own class, so there is nothing to retrieve")
    if queries is None and relevant.max() > problem.most_neighbors():
        raise ValueError("one group is so large that its rows have too few neighbours for retrieval; give test rows")
    scorer = RetrievalScorer(codes, problem.truth, relevant)
    index.reduce([scorer], queries, k=int(relevant.max()), groups=groups, progress=progress)
    counted = relevant > 0
    units = None if problem.sampling_groups is None else problem.sampling_groups[counted]
    return {name: mean_estimate(getattr(scorer, name)[counted], units) for name in RETRIEVAL_SCORES}
