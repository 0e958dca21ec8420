"""`audit`: one search of the rows among themselves, and one of the test rows."""

import warnings
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from metricknn.auditing.copies import Copies
from metricknn.auditing.labels import DEPTH, LabelChecker
from metricknn.auditing.partly_labelled import PartlyLabelledAudit
from metricknn.auditing.record import Audit, UnlabelledAudit
from metricknn.data.copies import copied_rows
from metricknn.data.data import Data
from metricknn.data.tasks import Classification
from metricknn.data.units import Units
from metricknn.data.unlabelled import by_label, known_labels
from metricknn.data.validation import check_count
from metricknn.evaluation.chance import equal_by_chance
from metricknn.evaluation.doubts import warn_dominant_column
from metricknn.evaluation.inputs import read_test, warn_of_targets
from metricknn.model import Pipeline
from metricknn.progress import Progress, named, silent
from metricknn.scoring import Space, read_searches
from metricknn.scoring.classes import ACCURACY
from metricknn.scoring.score import Ballot
from metricknn.search import Engine, EngineOptions, Metric, Vote
from metricknn.transforms import Fitter, Projection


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
            `Audit.clusters` of copies, `Audit.outliers` and the rows to `Audit.keep`. Rows whose label is None, NaN
            or empty text take no part, but keep their numbers.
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
    settings = Engine.of(engine)
    whole = pipeline.read(references, categorical, missing).labelled(None, groups=groups)
    data = _classified(whole, labels)
    if data.labels is None and queries is not None:
        raise ValueError("test rows are checked only beside labelled rows; give `labels`, or no `queries`")
    test = read_test(data, queries, query_labels, query_groups)
    units = Units(len(data), data.group_codes)
    if units.most_neighbors < 1:
        raise ValueError("an audit compares each row with others, so it needs two rows, or two of the `groups`")
    if data.labels:
        _warn_of_unchecked(data.task.require_classes("an audit"))
    fitted = _fair_to(Fitter(data, engine=settings).fit(pipeline.transforms)[0], data, test)
    warn_dominant_column(data, fitted, pipeline.metric)
    space = Space(data, fitted.view(data.rows), pipeline.metric, settings)
    copies = Copies(pipeline.metric, data, data, units.most_neighbors)
    checking = named(progress, "checking rows")
    if data.labels is None:
        space.searcher.reduce([copies], k=copies.depth, groups=units.codes, progress=checking)
        suspicion = suggested = np.empty(0, int)
        # Many near copies fill each other's lists. Embeddings are dense alike everywhere, so the usual radius tells.
        pairs = copies.pairs(at_least_usual=not data.schema.is_table)
        duplicates, distances = _duplicates(*pairs, np.zeros(len(data)))
    else:
        warn_of_targets(data, test)
        suspicion, suggested = _check_labels(space, units, copies, checking)
        duplicates, distances = _duplicates(*copies.pairs(), data.task.targets)
    kind = UnlabelledAudit if data.labels is None else Audit
    found = kind(
        training=data,
        test=test,
        projection=fitted,
        metric=pipeline.metric,
        k=k,
        engine=settings,
        suspicion=suspicion,
        suggested_codes=suggested,
        neighbors=copies.neighbors,
        duplicates=duplicates,
        duplicate_distances=distances,
        leaks=duplicates[:0],
        leak_distances=distances[:0],
    )
    if test is not None:
        found = _with_leaks(found, space, test, named(progress, "checking test rows"))
    if len(data) == len(whole):
        return found
    return PartlyLabelledAudit.of(found, known_labels(labels, len(whole))[0], whole)


def _check_labels(space: Space, units: Units, copies: Copies, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    """Each row's suspicion and suggested class. The same search fills in ``copies``."""
    data = space.data
    checker = LabelChecker(data.task.as_classes(), copies.finder, space.searcher)
    depth = min(DEPTH, units.most_neighbors)
    space.searcher.reduce([copies, checker], k=depth, groups=units.codes, progress=progress)
    if copies.finder.nearest.min() < 0:
        message = f"no copies or leaks can be found under {space.metric.label}; choose another `metric`"
        warnings.warn(message, stacklevel=3)
    if data.copies is not None and np.bincount(data.copies).max() > copies.finder.rank:
        # So many copies fill a row's list, and would vouch for each other.
        units = data.units()
        space.searcher.reduce([checker], k=min(depth, units.most_neighbors), groups=units.codes, progress=progress)
    return checker.suspicion, checker.suggested


def _with_leaks(found: Audit, space: Space, test: Data, progress: Progress) -> Audit:
    """The audit with the test rows that copy a row more often than chance explains, and all their answers at K."""
    data = space.data
    search = space.of_test(test, found.projection.view(test.rows))
    copies = Copies(space.metric, test, data, search.most_neighbors)
    k = min(found.k, search.most_neighbors)
    outcome = read_searches([search], [ACCURACY], Ballot(Vote(), max(k, copies.depth), k), progress, [copies]).outcome
    pairs, distances = copies.pairs()
    equal = copied_rows(data.rows, test.rows)
    if not equal_by_chance(data, len(equal), len(test)):
        return replace(found, leaks=pairs, leak_distances=distances, outcome=outcome)
    real = np.isin(pairs[:, 0], equal, invert=True) & (not data.is_discrete)  # there, near rows are chance too
    return replace(found, leaks=pairs[real], leak_distances=distances[real], coincidences=len(equal), outcome=outcome)


def _classified(data: Data, labels: Any) -> Data:
    """The rows that have a label, with one class each. The usual refusals would name `task`, which an audit lacks."""
    try:
        return by_label(data, labels, Classification.name)[0]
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
