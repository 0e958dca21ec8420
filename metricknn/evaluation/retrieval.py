"""The retrieval scores of each query, and their means."""

import numpy as np

from metricknn.evaluation.curves import Question
from metricknn.evaluation.intervals import Estimate, mean_estimate
from metricknn.progress import Progress
from metricknn.search import most_neighbors
from metricknn.search.reducers.retrieval import RetrievalScorer

RETRIEVAL_SCORES = {"precision_at_1": "Precision@1", "r_precision": "R-precision", "map_at_r": "MAP@R"}
"""Each score's key, and its name in a table."""


def retrieve(question: Question, progress: Progress) -> dict[str, np.ndarray]:
    """Each query's scores by key, from one search as deep as the largest class.

    R is the number of references of a query's class that it may meet. Where it is 0, the scores are NaN.
    """
    if question.labels.task != "classification":
        raise ValueError("the retrieval scores need one class a row; leave out `retrieval`")
    codes = question.labels.codes
    truth = question.truth
    relevant = _matches(codes, truth)
    if question.groups is not None:
        groups = question.groups.astype(np.int64)
        query_groups = groups if question.query_groups is None else question.query_groups.astype(np.int64)
        classes = int(max(codes.max(), truth.max())) + 1
        relevant -= _matches(groups * classes + codes, query_groups * classes + truth)  # those in its own group
        if relevant.max() > most_neighbors(groups, query_groups):
            raise ValueError(
                "one group is so large that its rows have too few neighbours for retrieval; give test rows"
            )
    if not relevant.any():
        raise ValueError("no query has a reference of its own class, so there is nothing to retrieve")
    scorer = RetrievalScorer(codes, truth, relevant)
    question.index.reduce(
        [scorer],
        question.queries,
        k=int(relevant.max()),
        groups=question.groups,
        query_groups=question.query_groups,
        progress=progress,
    )
    return {name: np.where(relevant > 0, getattr(scorer, name), np.nan) for name in RETRIEVAL_SCORES}


def average_precisions(question: Question, progress: Progress) -> np.ndarray:
    """The part of `retrieve` whose mean is MAP@R."""
    return retrieve(question, progress)["map_at_r"]


def retrieval_mean(values: np.ndarray, groups: np.ndarray | None) -> Estimate:
    """Over the queries that had anything to find."""
    counted = ~np.isnan(values)
    return mean_estimate(values[counted], None if groups is None else groups[counted])


def _matches(values: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """For each of ``asked``, how many of the values equal it."""
    rising = np.sort(values)
    return np.searchsorted(rising, asked, side="right") - np.searchsorted(rising, asked)
