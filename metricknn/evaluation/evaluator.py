"""`evaluate`: the score at every K from one search, and a K chosen without the test rows."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

from metricknn.data.rows import Selected
from metricknn.data.validation import check_count
from metricknn.evaluation.column_warnings import warn_dominant_column, warn_telling_text
from metricknn.evaluation.curves import Curves, Question, curves, loss_curves
from metricknn.evaluation.data_warnings import warn_absent_classes, warn_copies
from metricknn.evaluation.intervals import mean_estimate
from metricknn.evaluation.problem import Problem, truth_of
from metricknn.evaluation.result import Result, Validation
from metricknn.evaluation.retrieval import retrieval_scores
from metricknn.evaluation.scores import LOG_LOSS, Outcome, check_score, merit
from metricknn.evaluation.target_scores import TargetOutcome
from metricknn.evaluation.validation import ValidationSplit, count_folds, keep_copies_together
from metricknn.model import Calibration, Model, Pipeline
from metricknn.model.calibrating import Calibrator, NeedsFreshRows
from metricknn.progress import Progress, silent
from metricknn.search import Engine, EngineOptions, Index, Metric, Vote
from metricknn.search.index import most_neighbors
from metricknn.transforms import Projection, TrainingRows
from metricknn.transforms.encoding import as_table
from metricknn.transforms.projection import fit_transforms

DEFAULT_K_MAX = 100


def evaluate(
    references: Any,
    labels: Any,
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
    vote: str = "uniform",
    temperature: float = 0.07,
    ties: str = "first",
    class_weight: str | None = None,
    cv: str | int | None = None,
    score: str = "accuracy",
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
        k: The K of the headline. It takes the place of ``cv``.
        k_max: By default 100, or fewer on a small set, and at least ``k``.
        metric: A distance's name, with its ``p``, ``matrix`` or ``smoothing``; or a `distance` or `bregman`.
        norm: A normalisation, followed by ``pca`` components; both are fitted on the references.
        projection: A learned metric, in place of ``norm`` and ``pca``.
        vote: ``uniform``, ``distance``, or ``softmax`` at ``temperature``; ``ties`` is ``first`` or ``lowest``.
        class_weight: ``balanced`` divides each class's votes by its number of references.
        cv: How K is chosen on the references: ``"loo"`` or a number of folds; under a learned metric, either
            stands for the rows held out of its learning.
            With None and no ``k`` there is no headline, and the whole cost is one search.
        score: What K is chosen for: ``accuracy``, ``balanced-accuracy`` or ``macro-f1``. For numbers it is ``r2``;
            for several labels, ``accuracy`` (all of them right), ``micro-f1``, ``macro-f1`` or ``label-accuracy``.
            ``log-loss`` scores `Model.assess`'s probabilities, calibrated on the references, from K neighbours;
            a uniform vote then gives way to the softmax that they use.
        groups: Each reference's group. Validation never pairs two rows of one group, nor two copies.
        query_groups: Each query's group. Intervals then allow for the likeness of a group's rows.
        retrieval: Also compute precision@1, R-precision and MAP@R, at the cost of one more search.
        copies: Warn of queries that copy a reference. By default, whenever there is a headline on one machine.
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
    pipeline = _one_pipeline(pipeline, described, k)
    folds = count_folds(cv)
    cv = cv if pipeline.k is None else None
    references = as_table(references, "references", pipeline.transforms, categorical, missing)
    problem = Problem.of(references, labels, queries, query_labels, groups, query_groups, task)
    k_max = None if k_max is None else check_count("k_max", k_max)
    if queries is None:
        problem = keep_copies_together(problem, folds, k_max or pipeline.k or 1)
    elif cv is not None:
        problem = keep_copies_together(problem, folds, 1)
    k_max = _check_k_max(problem, pipeline.k, k_max)
    evaluator = Evaluator(problem, check_score(score, problem.labels.task), Engine(**engine), progress)
    fitted = evaluator.fit(pipeline, seed)
    split = None if cv is None else ValidationSplit.of(cv, problem, fitted, seed)
    warn_absent_classes(problem)
    if queries is None and fitted.method is not None:
        warnings.warn("leave-one-out on rows that a metric was learned from flatters it; give test rows", stacklevel=2)
    warn_dominant_column(problem, fitted, pipeline.metric)
    warn_telling_text(problem, fitted)
    if copies is None:
        copies = bool(pipeline.k or split) and evaluator.engine.scheduler is None
    if copies:
        warn_copies(problem)
    return evaluator.result(pipeline, fitted, k_max, split=split, retrieval=retrieval)


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Makes one `Result` from checked input, and times its stages."""

    problem: Problem
    score: str
    engine: Engine
    progress: Progress
    seconds: dict[str, float] = field(default_factory=dict)

    def fit(self, pipeline: Pipeline, seed: int) -> Projection:
        """The pipeline's transforms, fitted on the references."""
        problem = self.problem
        training = TrainingRows(problem.references, problem.labels, problem.groups, seed, self.engine, self.progress)
        learns = any(step.method and not isinstance(step, Projection) for step in pipeline.transforms)
        with self._stage("learning" if learns else "normalising"):
            return fit_transforms(pipeline.transforms, training)

    def result(
        self,
        pipeline: Pipeline,
        projection: Projection,
        k_max: int,
        *,
        split: ValidationSplit | None = None,
        retrieval: bool = False,
        calibration: Calibration | None = None,
    ) -> Result:
        """Choose K on the split, if there is one, and then score the test rows.

        A ``calibration`` stands in for that on the references, where they cannot give one.
        """
        problem = self.problem
        vote = pipeline.vote or Vote()
        vote.check_task(problem.labels.task)
        if self.score == LOG_LOSS:
            calibration = calibration or self._calibrate(pipeline, projection)
            # A uniform vote classifies badly at the large K that gives the best probabilities.
            vote = calibration.softmax.vote(vote) if vote.name == "uniform" else vote
            pipeline = replace(pipeline, vote=vote)
        index = Index(projection.view(problem.references), pipeline.metric, self.engine)
        validation = None
        if split is not None:
            made = index if split.projection is projection else None
            validation = self._validate(split, made, pipeline, k_max, calibration)
            pipeline = replace(pipeline, k=int(merit(self.score, validation.curve).argmax()) + 1)
        queries = None if problem.queries is None else projection.view(problem.queries)
        groups = problem.validation_groups if queries is None else None
        question = Question(index, problem.labels, queries, problem.truth, groups)
        with self._stage("testing") as progress:
            found = self._curves(question, vote, calibration, k_max, pipeline.k, progress)
        result = Result(problem, pipeline, projection, self.score, found.accuracy, found.score, validation)
        result = replace(result, calibration=calibration, engine=self.engine)
        # Rows that chose K cannot also give the headline.
        if found.predictions is not None and (queries is not None or not validation):
            answers = (problem.truth, found.predictions, problem.sampling_groups)
            if found.truth_rank is None:
                result = replace(result, outcome=TargetOutcome(*answers))
            else:
                top5 = mean_estimate(found.truth_rank < 5, problem.sampling_groups)
                result = replace(result, outcome=Outcome(*answers, found.losses), top5=top5)
        if retrieval:
            with self._stage("retrieving") as progress:
                result = replace(result, retrieval=retrieval_scores(index, problem, queries, progress))
        return replace(
            result, device=index.device, path=index.path, seconds=self.seconds, search_seconds=dict(index.seconds)
        )

    def _calibrate(self, pipeline: Pipeline, projection: Projection) -> Calibration:
        problem = self.problem
        model = Model(problem.references, problem.labels, projection, pipeline.metric, 1, Vote())
        try:
            with self._stage("calibrating") as progress:
                return Calibrator(model, problem.groups, self.engine, progress).on_own_rows()
        except NeedsFreshRows as error:
            remedy = "choose another `score`" + (", or learn with a `holdout`" if projection.method else "")
            raise ValueError(f"log loss needs a calibration, but {error.cause}; {remedy}") from None

    def _curves(
        self,
        question: Question,
        vote: Vote,
        calibration: Calibration | None,
        k_max: int,
        k: int | None,
        progress: Progress,
    ) -> Curves:
        if calibration is not None and self.score == LOG_LOSS:
            return loss_curves(question, calibration.softmax, vote, k_max, k, progress)
        return curves(question, self.score, vote, k_max, k, progress)

    def _validate(
        self,
        split: ValidationSplit,
        index: Index | None,
        pipeline: Pipeline,
        k_max: int,
        calibration: Calibration | None,
    ) -> Validation:
        """``index`` holds all references under the split's projection, if that has been made already."""
        references = split.projection.view(self.problem.references)
        labels = self.problem.labels
        truth = truth_of(labels)
        groups = split.groups
        queries = query_groups = None
        if split.queries is not None and split.references is not None:
            queries = Selected(references, split.queries)
            truth = truth[split.queries]
            query_groups = groups[split.queries]
            references = Selected(references, split.references)
            labels = replace(labels, codes=labels.codes[split.references])
            groups = groups[split.references]
            index = None
        index = index or Index(references, pipeline.metric, self.engine)
        question = Question(index, labels, queries, truth, groups, query_groups)
        k_max = min(k_max, most_neighbors(groups, groups if query_groups is None else query_groups))
        with self._stage("choosing K") as progress:
            found = self._curves(question, pipeline.vote or Vote(), calibration, k_max, None, progress)
        return Validation(split.name, found.score)

    @contextmanager
    def _stage(self, name: str) -> Iterator[Progress]:
        """Time a stage, and report any progress within it under its name."""
        start = time.perf_counter()
        yield lambda _, done, total: self.progress(name, done, total)
        self.seconds[name] = time.perf_counter() - start


def _one_pipeline(given: Pipeline | None, described: Pipeline, k: int | None) -> Pipeline:
    if given is None:
        return replace(described, k=k)
    if not isinstance(given, Pipeline):
        raise TypeError(f"pipeline must be a metricknn.Pipeline, but is a {type(given).__name__}")
    if described != Pipeline.of():
        raise ValueError("a pipeline holds its own transforms, metric and vote; give them there, not as keywords too")
    return given if k is None else replace(given, k=k)


def _check_k_max(problem: Problem, k: int | None, k_max: int | None) -> int:
    most = problem.references.shape[0]
    what = "references"
    if problem.queries is None:
        most = problem.most_neighbors()
        what = "other references for a row to meet"
    for name, value in (("k", k), ("k_max", k_max)):
        if value is not None and value > most:
            raise ValueError(f"{name} is {value}, but there are only {most} {what}; lower `{name}`")
    if k is not None and k_max is not None and k > k_max:
        raise ValueError(f"k is {k}, but k_max is only {k_max}; raise `k_max` or lower `k`")
    return k_max or max(min(DEFAULT_K_MAX, most), k or 1)
