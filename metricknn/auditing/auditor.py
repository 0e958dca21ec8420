"""`audit`: one search of the rows among themselves, and one of the test rows."""

import warnings
from typing import Any, Unpack

import numpy as np

from metricknn.auditing.labels import DEPTH, LabelChecker
from metricknn.auditing.record import Audit, UnlabelledAudit
from metricknn.data.copies import copied_rows
from metricknn.data.data import Data
from metricknn.data.split import Fold
from metricknn.data.tasks import Classification
from metricknn.data.units import Units
from metricknn.data.validation import check_count
from metricknn.evaluation.chance import equal_by_chance
from metricknn.evaluation.inputs import read_test, warn_of_targets
from metricknn.model import Pipeline
from metricknn.progress import Progress, named, silent
from metricknn.scoring import Outcome, Search, Space, read_searches
from metricknn.scoring.classes import ACCURACY
from metricknn.scoring.score import Ballot
from metricknn.search import Engine, EngineOptions, Index, Metric, Neighbors, Vote
from metricknn.search.reducers.copies import SCALE_RANK, CopyFinder
from metricknn.search.reducers.stream import Collector
from metricknn.transforms import Fitter, Projection

_FALSE_COPIES = 0.05
"""How many pairs of unrelated rows chance may bring near enough to be listed."""


def audit(
    references: Any,
    labels: Any = None,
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
        references: Training rows, shaped (n, features), with their ``labels``, shaped (n,). Without labels, it finds
            `Audit.clusters` of copies, `Audit.outliers` and the rows to `Audit.keep`.
        queries: Test rows, with their ``query_labels``. Without them there are no leaks to find.
        k: The K of the test accuracy and of the Shapley values.
        metric: The distance. It and the keywords up to ``missing`` are those of `evaluate`.
        groups: Each reference's group. Rows of one group neither vouch for each other nor count as copies.
        query_groups: Each query's group, whose references it does not meet.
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
    data = _classified(pipeline.read(references, categorical, missing), labels, groups)
    if data.labels is None and queries is not None:
        raise ValueError("test rows are checked only beside labelled rows; give `labels`, or no `queries`")
    test = read_test(data, queries, query_labels, query_groups)
    units = Units(len(data), data.group_codes)
    if units.most_neighbors < 1:
        raise ValueError("an audit compares each row with others, so it needs two rows, or two of the `groups`")
    if data.labels:
        _warn_of_unchecked(data.task.require_classes("an audit"))
    fitted = _fair_to(Fitter(data, engine=settings).fit(pipeline.transforms)[0], data, test)
    if data.labels is None:
        return _without_labels(data, fitted, pipeline.metric, settings, named(progress, "checking rows"))
    known = data.task.as_classes()
    warn_of_targets(data, test)
    space = Space(data, fitted.view(data.rows), pipeline.metric, settings)

    search = space.of_fold(Fold.among_all(units.codes))
    depth = min(DEPTH, search.most_neighbors)
    finder = CopyFinder(pipeline.metric, len(data), len(data), depth)
    checker = LabelChecker(known, finder, search.searcher)
    nearest = Collector(len(data), min(depth, SCALE_RANK))
    search.reduce([finder, checker, nearest], depth, named(progress, "checking rows"))
    if finder.nearest.min() < 0:
        message = f"no copies or leaks can be found under {pipeline.metric.label}; choose another `metric`"
        warnings.warn(message, stacklevel=2)
    if data.copies is not None and np.bincount(data.copies).max() > finder.rank:
        # So many copies fill a row's list, and would vouch for each other.
        apart = space.of_fold(Fold.among_all(data.units().codes))
        apart.reduce([checker], min(depth, apart.most_neighbors), named(progress, "checking labels"))
    pairs = _with_equal_rows(*_copies(finder, nearest.neighbors), data, data, finder)
    duplicates, duplicate_distances = _duplicates(*pairs, known.codes)

    leaks = np.empty((0, 2), np.int64)
    leak_distances = np.empty(0)
    coincidences = 0
    outcome = None
    if test is not None:
        testing = space.of_test(test, fitted.view(test.rows))
        outcome, finder, found = _test(testing, pipeline.metric, k, named(progress, "checking test rows"))
        leaks, leak_distances = _with_equal_rows(*_copies(finder, found), test, data, finder)
        equal = copied_rows(data.rows, test.rows)
        if equal_by_chance(data, len(equal), len(test)):
            real = np.isin(leaks[:, 0], equal, invert=True) & (not data.is_discrete)  # there, near rows are chance too
            leaks, leak_distances, coincidences = leaks[real], leak_distances[real], len(equal)
    return Audit(
        training=data,
        test=test,
        projection=fitted,
        metric=pipeline.metric,
        k=k,
        engine=settings,
        suspicion=checker.suspicion,
        suggested_codes=checker.suggested,
        neighbors=nearest.neighbors,
        duplicates=duplicates,
        duplicate_distances=duplicate_distances,
        leaks=leaks,
        leak_distances=leak_distances,
        coincidences=coincidences,
        outcome=outcome,
    )


def _without_labels(data: Data, fitted: Projection, metric: Metric, engine: Engine, progress: Progress) -> Audit:
    """Copies and outliers, from one search of the rows among themselves."""
    units = Units(len(data), data.group_codes)
    depth = min(SCALE_RANK, units.most_neighbors)
    finder = CopyFinder(metric, len(data), len(data), depth)
    nearest = Collector(len(data), depth)
    index = Index(fitted.view(data.rows), metric, engine)
    index.reduce([finder, nearest], k=depth, exact_ranks=depth, groups=data.group_codes, progress=progress)
    # Many near copies fill each other's lists. Embeddings are dense alike everywhere, so the usual radius tells them.
    pairs = _copies(finder, nearest.neighbors, at_least_usual=not data.schema.is_table)
    duplicates, distances = _duplicates(*_with_equal_rows(*pairs, data, data, finder), np.zeros(len(data)))
    return UnlabelledAudit(
        training=data,
        test=None,
        projection=fitted,
        metric=metric,
        k=depth,
        engine=engine,
        suspicion=np.empty(0),
        suggested_codes=np.empty(0, np.int32),
        neighbors=nearest.neighbors,
        duplicates=duplicates,
        duplicate_distances=distances,
        leaks=np.empty((0, 2), np.int64),
        leak_distances=np.empty(0),
        coincidences=0,
        outcome=None,
    )


def _classified(data: Data, labels: Any, groups: Any) -> Data:
    """The data with one class a row. The usual refusals would name `task`, which an audit lacks."""
    try:
        return data.labelled(labels, Classification.name, groups)
    except (TypeError, ValueError) as error:
        if "`task" not in str(error):
            raise
        fault = str(error).rpartition("; ")[0]
        raise type(error)(f"{fault}; an audit checks one class a row, so audit each label on its own") from None


def _fair_to(projection: Projection, data: Data, test: Data | None) -> Projection:
    """The projection or, if it has learned from these labels, its steps from before that."""
    if not projection.may_validate(data).all():
        message = "a metric that was learned from these labels hides their mistakes, so the audit does without it"
        warnings.warn(message, stacklevel=3)
        return Projection(data.schema, projection.unsupervised_steps)
    if test is not None:
        projection.check_test_rows(test, data)
    return projection


def _test(search: Search, metric: Metric, k: int, progress: Progress) -> tuple[Outcome, CopyFinder, Neighbors]:
    """The test rows' answers at K, what tells their copies, and their nearest references."""
    count = len(search.truth.targets)
    k = min(k, search.most_neighbors)
    depth = min(SCALE_RANK, search.most_neighbors)
    finder = CopyFinder(metric, count, len(search.known.targets), depth)
    nearest = Collector(count, depth)
    reading = read_searches([search], [ACCURACY], Ballot(Vote(), max(k, depth), k), progress, [finder, nearest])
    return reading.outcome, finder, nearest.neighbors


def _with_equal_rows(
    pairs: np.ndarray, distances: np.ndarray, queries: Data, references: Data, finder: CopyFinder
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs, and first those of equal rows that the distance does not put at 0, as cosine does not zero rows."""
    if finder.nearest.min() < 0 or (queries is references and references.copies is None):
        return pairs, distances
    order = np.argsort(references.fingerprints, kind="stable")
    places = np.searchsorted(references.fingerprints[order], queries.fingerprints)
    originals = order[places.clip(max=len(order) - 1)]
    missed = (references.fingerprints[originals] == queries.fingerprints) & (finder.nearest > 0)
    if queries is references:
        missed &= originals != np.arange(len(queries))
    if queries.groups and references.groups:
        missed &= queries.groups.codes != references.groups.codes[originals]
    missed[pairs[:, 0]] = False
    equal = np.c_[np.flatnonzero(missed), originals[missed]]
    return np.concatenate([equal, pairs]), np.concatenate([np.zeros(len(equal)), distances])


def _copies(finder: CopyFinder, neighbors: Neighbors, at_least_usual: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Each query with each reference that it copies, shaped (m, 2), and their distances. The nearest come first."""
    radii = finder.radii(_FALSE_COPIES)
    radii = np.maximum(radii, np.median(radii)) if at_least_usual else radii
    queries, ranks = np.nonzero(neighbors.distances <= radii[:, None])
    distances = neighbors.distances[queries, ranks]
    order = distances.argsort(kind="stable")
    return np.c_[queries, neighbors.indices[queries, ranks]][order], distances[order]


def _duplicates(pairs: np.ndarray, distances: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair once, whichever of its rows found the other. Those whose labels clash come first."""
    pairs, firsts = np.unique(np.sort(pairs), axis=0, return_index=True)
    order = np.lexsort((distances[firsts], codes[pairs[:, 0]] == codes[pairs[:, 1]]))
    return pairs[order], distances[firsts][order]


def _warn_of_unchecked(labels: Classification) -> None:
    """Warn where few suspects would mean only that the neighbours have no class to agree on."""
    alone = np.count_nonzero(labels.sizes == 1)
    if labels.look_measured:
        warnings.warn("the labels look like measurements, but only classes can be checked; bin them", stacklevel=3)
    elif 2 * alone > len(labels.codes):
        warnings.warn(
            f"{alone:,} of the {len(labels.codes):,} rows have a label of their own, which no neighbour can confirm; "
            "check that the labels are classes, and bin any measurements",
            stacklevel=3,
        )
