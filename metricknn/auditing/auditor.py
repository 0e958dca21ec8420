"""`audit`: one search of the rows among themselves, and one of the test rows."""

import warnings
from typing import Any, Unpack

import numpy as np

from metricknn.auditing.labels import DEPTH, LabelChecker
from metricknn.auditing.record import Audit
from metricknn.data.targets import looks_measured
from metricknn.data.validation import check_count
from metricknn.evaluation import Outcome
from metricknn.evaluation.data_warnings import warn_absent_classes
from metricknn.evaluation.problem import Problem
from metricknn.model import Pipeline
from metricknn.progress import Progress, named, silent
from metricknn.search import Engine, EngineOptions, Index, Metric, Neighbors
from metricknn.search.reducers.copies import SCALE_RANK, CopyFinder
from metricknn.search.reducers.stream import Collector
from metricknn.transforms import Projection, TrainingRows
from metricknn.transforms.encoding import as_table
from metricknn.transforms.projection import fit_transforms

_FALSE_COPIES = 0.05
"""How many pairs of unrelated rows chance may bring near enough to be listed."""


def audit(
    references: Any,
    labels: Any,
    queries: Any = None,
    query_labels: Any = None,
    *,
    k: int = 5,
    metric: str | Metric = "euclidean",
    p: float | None = None,
    matrix: Any = None,
    smoothing: float | None = None,
    norm: str = "none",
    pca: int | None = None,
    projection: Projection | None = None,
    categorical: bool = False,
    missing: str | None = None,
    groups: Any = None,
    query_groups: Any = None,
    progress: Progress = silent,
    **engine: Unpack[EngineOptions],
) -> Audit:
    """Find wrong labels, near copies, and test rows that leak from the training rows.

    Args:
        references: Training rows, shaped (n, features), with their ``labels``, shaped (n,).
        queries: Test rows, with their ``query_labels``. Without them there are no leaks to find.
        k: The K of the test accuracy and of the Shapley values.
        metric: The distance. It and the keywords up to ``missing`` are those of `evaluate`.
        groups: Each reference's group. Rows of one group neither vouch for each other nor count as copies.
        query_groups: Each query's group, for the intervals.
        engine: The fields of `Engine`, such as ``backend`` and ``memory``.

    Example:
        >>> rows = [[0.0], [0.1], [0.2], [0.3], [5.0], [5.1], [5.2], [5.2]]
        >>> found = audit(rows, list("aabacccc"))
        >>> found.suspects.tolist(), found.suggested[2].item(), found.duplicates.tolist()
        ([2], 'a', [[6, 7]])
    """
    pipeline = Pipeline.of(
        norm=norm, pca=pca, projection=projection, metric=metric, p=p, matrix=matrix, smoothing=smoothing
    )
    k = check_count("k", k)
    settings = Engine(**engine)
    references = as_table(references, "references", pipeline.transforms, categorical, missing)
    problem = Problem.of(references, labels, queries, query_labels, groups, query_groups, "classification")
    if looks_measured(problem.labels):
        warnings.warn("the labels look like measurements, but only classes can be checked; bin them", stacklevel=2)
    count = len(problem.labels.codes)
    if (problem.validation_groups == problem.validation_groups[0]).all():
        raise ValueError("an audit compares each row with others, so it needs two rows, or two of the `groups`")
    fitted = fit_transforms(pipeline.transforms, TrainingRows(problem.references, problem.labels, engine=settings))
    if fitted.method is not None:
        warnings.warn("a metric that was learned from these labels hides their mistakes", stacklevel=2)
    warn_absent_classes(problem)
    index = Index(fitted.view(problem.references), pipeline.metric, settings)

    depth = min(DEPTH, problem.most_neighbors())
    finder = CopyFinder(index.metric, count, count, depth)
    checker = LabelChecker(problem.labels, finder)
    nearest = Collector(count, min(depth, SCALE_RANK))
    index.reduce([finder, checker, nearest], k=depth, groups=problem.groups, progress=named(progress, "checking rows"))
    if finder.nearest.min() < 0:
        message = f"no copies or leaks can be found under {index.metric.label}; choose another `metric`"
        warnings.warn(message, stacklevel=2)
    duplicates, duplicate_distances = _duplicates(*_copies(finder, nearest.neighbors), problem.labels.codes)

    leaks = np.empty((0, 2), np.int64)
    leak_distances = np.empty(0)
    outcome = None
    if problem.queries is not None:
        testing = named(progress, "checking test rows")
        leaks, leak_distances, outcome = _test(index, problem, fitted, min(k, count), testing)
    return Audit(
        problem=problem,
        projection=fitted,
        metric=index.metric,
        k=k,
        engine=settings,
        suspicion=checker.suspicion,
        suggested_codes=checker.suggested,
        neighbors=nearest.neighbors,
        duplicates=duplicates,
        duplicate_distances=duplicate_distances,
        leaks=leaks,
        leak_distances=leak_distances,
        outcome=outcome,
    )


def _test(
    index: Index, problem: Problem, projection: Projection, k: int, progress: Progress
) -> tuple[np.ndarray, np.ndarray, Outcome]:
    """The leaks, their distances, and the answers at K."""
    count = len(problem.labels.codes)
    depth = min(SCALE_RANK, count)
    finder = CopyFinder(index.metric, len(problem.truth), count, depth)
    nearest = Collector(len(problem.truth), depth)
    queries = projection.view(problem.scored_rows)
    tally = index.tally(
        problem.labels, queries, problem.truth, k_max=max(k, depth), k=k, reducers=[finder, nearest], progress=progress
    )
    assert tally.predictions is not None
    return *_copies(finder, nearest.neighbors), Outcome(problem.truth, tally.predictions, problem.truth_groups)


def _copies(finder: CopyFinder, neighbors: Neighbors) -> tuple[np.ndarray, np.ndarray]:
    """Each query with each reference that it copies, shaped (m, 2), and their distances. The nearest come first."""
    queries, ranks = np.nonzero(neighbors.distances <= finder.radii(_FALSE_COPIES)[:, None])
    distances = neighbors.distances[queries, ranks]
    order = distances.argsort(kind="stable")
    return np.c_[queries, neighbors.indices[queries, ranks]][order], distances[order]


def _duplicates(pairs: np.ndarray, distances: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair once, whichever of its rows found the other. Those whose labels clash come first."""
    pairs, firsts = np.unique(np.sort(pairs), axis=0, return_index=True)
    order = np.lexsort((distances[firsts], codes[pairs[:, 0]] == codes[pairs[:, 1]]))
    return pairs[order], distances[firsts][order]
