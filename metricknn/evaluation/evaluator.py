"""`evaluate`: the score at every K from one search, and a K chosen without the test rows."""

from dataclasses import replace
from typing import Any, Unpack

from metricknn.data.split import Split, count_folds, holds_classes_out, is_splitter
from metricknn.evaluation.doubts import warn_dominant_column, warn_of_learned_folds, warn_telling_text
from metricknn.evaluation.inputs import (
    checked_pipeline,
    in_order_of,
    read_test,
    warn_of_copies,
    warn_of_repeats,
    warn_of_targets,
    with_own_split,
)
from metricknn.evaluation.result import Result
from metricknn.evaluation.stages import Evaluator, checked_k_max
from metricknn.model import Pipeline
from metricknn.progress import Progress, silent
from metricknn.scoring import score_named
from metricknn.search import Engine, EngineOptions, Metric
from metricknn.transforms import Projection


def evaluate(
    references: Any,
    labels: Any = None,
    queries: Any = None,
    query_labels: Any = None,
    *,
    task: str | None = None,
    categorical: bool = False,
    missing: str | None = None,
    pipeline: Pipeline | None = None,
    k: int | None = None,
    k_max: int | None = None,
    metric: str | Metric = "euclidean",
    p: float | None = None,
    matrix: Any = None,
    smoothing: float | None = None,
    norm: str = "none",
    pca: int | None = None,
    projection: Projection | None = None,
    vote: str | None = None,
    temperature: float | None = None,
    ties: str = "first",
    class_weight: str | None = None,
    cv: Any = None,
    score: str = "accuracy",
    validate: str = "rows",
    groups: Any = None,
    query_groups: Any = None,
    seed: int = 0,
    retrieval: bool = False,
    copies: bool | None = None,
    progress: Progress = silent,
    **engine: Unpack[EngineOptions],
) -> Result:
    """Classify the queries by their K nearest references, for every K up to ``k_max``.

    Args:
        references: Training rows, shaped (n, features), with their ``labels``, shaped (n,).
        queries: Test rows, with their ``query_labels``. Without them, each reference is classified by the others.
        task: ``classification`` by default. Under ``regression`` the labels are numbers, shaped (n,) or (n, outputs);
            under ``multilabel``, a matrix of 0 and 1 or each row's list of labels.
        categorical: Give each category of a frame's text columns a column of 0 and 1.
        missing: ``median`` fills the gaps in each column of numbers. Both are fitted on the references.
        pipeline: What to score, in place of the keywords from ``metric`` to ``class_weight``.
        k: The K of the headline. ``cv`` then gives its ``validation_score`` or, without queries, the headline.
        k_max: By default 100, or fewer on a small set, and at least ``k``.
        metric: A distance's name, with its ``p``, ``matrix`` or ``smoothing``; or a `distance` or `bregman`.
        norm: A normalisation, followed by ``pca`` components; both are fitted on the references.
        projection: A learned metric, in place of ``norm`` and ``pca``.
        vote: ``uniform``, ``distance``, ``softmax`` or ``ridge``. By default uniform, or softmax at a ``temperature``.
        ties: A tied vote goes to the class that led ``first``, or to the ``lowest`` label.
        class_weight: ``balanced`` divides each class's votes by its number of references.
        cv: How K is chosen on the references: ``"loo"``, a number of folds, or a splitter of scikit-learn's.
            Only rows whose labels no transform has learned from take part.
            With None and no ``k`` there is no headline, and the whole cost is one search.
        score: What K is chosen for: ``accuracy``, ``balanced-accuracy``, ``macro-f1`` or ``roc-auc``. For numbers
            ``r2``, ``rmse`` or ``mae``; for several labels,
            ``accuracy`` (all of them right), ``micro-f1``, ``macro-f1`` or ``label-accuracy``.
            ``log-loss`` scores `Model.assess`'s probabilities, calibrated on the references, from K neighbours;
            a uniform vote then gives way to the softmax that they use.
            ``map-at-r`` adds ``retrieval`` and compares pipelines by MAP@R; accuracy still chooses K.
        validate: Under ``classes``, test rows that share no class with the references are scored among themselves.
            It is needed for such rows, and refused for any others.
        groups: Each reference's group. Validation never pairs two rows of one group, nor two copies.
        query_groups: Each query's group. It meets no reference of that group, and intervals count by group.
        retrieval: Also compute precision@1, R-precision and MAP@R, for which the search goes as deep as a class.
        copies: Warn of exact and near copies. By default, whenever there is a headline on one machine.
        engine: The fields of `Engine`, such as ``backend``, ``exact_ranks`` and ``memory``.

    Example:
        >>> rows, labels = [[0.0], [1.0], [5.0], [6.0]], ["a", "a", "b", "b"]
        >>> evaluate(rows, labels, [[2.0], [4.0]], ["a", "b"], cv="loo").test_accuracy
        1.0
    """
    described = Pipeline.of(
        norm=norm,
        pca=pca,
        projection=projection,
        metric=metric,
        p=p,
        matrix=matrix,
        smoothing=smoothing,
        vote=vote,
        temperature=temperature,
        ties=ties,
        class_weight=class_weight,
    )
    if pipeline is not None and described != Pipeline.of():
        raise ValueError("a pipeline holds its own transforms, metric and vote; give them there, not as keywords too")
    pipeline = described if pipeline is None else checked_pipeline(pipeline)
    if k is not None:
        pipeline = replace(pipeline, k=k)
    count_folds(cv)
    training = in_order_of(cv, pipeline.read(references, categorical, missing).labelled(labels, task, groups))
    test = read_test(training, queries, query_labels, query_groups)
    by_class = holds_classes_out(validate, training)
    goal = score_named(score, training.task)
    test, own_split = with_own_split(training, test, by_class, goal)
    if by_class and own_split is None:
        raise ValueError("there are no test rows whose classes are all new; give such rows, or leave out `validate`")
    if test is None:
        folds = cv if is_splitter(cv) or (pipeline.k and cv is not None) else "loo"
        own_split = Split.of(folds, training, seed, neighbors=k_max or pipeline.k or 1)
    settings = Engine.of(engine)
    evaluator = Evaluator(training, test, goal, settings, progress, seed, own_split, retrieval)
    most = evaluator.most_neighbors
    what = "references" if most == len(training) else "other references for a row to meet"
    k_max = checked_k_max(pipeline.k, k_max, most, what)
    split = None if cv is None or (pipeline.k and test is None) else Split.of(cv, training, seed)
    fitted = evaluator.fit(pipeline)

    if split is not None and not fitted.lessons:
        split.warn_of_small_classes(training)
    warn_of_learned_folds(split or own_split, pipeline, fitted, training)
    warn_of_targets(training, None if own_split else test)
    warn_dominant_column(training, fitted, pipeline.metric)
    warn_telling_text(training, fitted)
    if copies is None:
        copies = bool(pipeline.k or split) and settings.scheduler is None
    if copies:
        warn_of_copies(training, test)
        warn_of_repeats(None if own_split else test)
    return evaluator.scored(evaluator.unscored(pipeline, fitted, split=split), k_max, split, copies=copies)
