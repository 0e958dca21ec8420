"""`evaluate`: the score at every K from one search, and a K chosen without the test rows."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import numpy as np

from metricknn.data.validation import check_count
from metricknn.evaluation.column_warnings import warn_dominant_column, warn_telling_text
from metricknn.evaluation.curves import Curves, Question, curves, loss_curves
from metricknn.evaluation.data_warnings import warn_absent_classes, warn_constant_targets, warn_copies, warn_near_copies
from metricknn.evaluation.intervals import mean_estimate
from metricknn.evaluation.problem import Problem
from metricknn.evaluation.result import Result, Validation
from metricknn.evaluation.retrieval import average_precisions, retrieval_mean, retrieve
from metricknn.evaluation.scores import LOG_LOSS, MAP_AT_R, Outcome, check_score, merit
from metricknn.evaluation.target_scores import TargetOutcome
from metricknn.evaluation.validation import ValidationSplit, count_folds, keep_copies_together, unseen_classes
from metricknn.model import Calibration, Model, Pipeline
from metricknn.model.calibrating import Calibrator, NeedsFreshRows
from metricknn.progress import Progress, silent
from metricknn.search import Engine, EngineOptions, Index, Metric, Vote
from metricknn.search.reducers.copies import CopyFinder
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
            ``map-at-r`` adds ``retrieval`` and compares pipelines by MAP@R; accuracy still chooses K.
        validate: Under ``classes``, test rows that share no class with the references are scored among themselves.
            Otherwise they are refused.
        groups: Each reference's group. Validation never pairs two rows of one group, nor two copies.
        query_groups: Each query's group. Intervals then allow for the likeness of a group's rows.
        retrieval: Also compute precision@1, R-precision and MAP@R, at the cost of one more search.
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
    score = check_score(score, problem.labels.task)
    unseen = unseen_classes(problem, validate, score)
    k_max = _check_k_max(unseen or problem, pipeline.k, k_max)
    evaluator = Evaluator(problem, score, Engine(**engine), progress, unseen)
    fitted = evaluator.fit(pipeline, seed)
    split = None if cv is None else ValidationSplit.of(cv, problem, fitted, seed)
    warn_absent_classes(unseen or problem)
    warn_constant_targets(problem)
    if queries is None and fitted.may_have_seen(problem.references):
        warnings.warn("leave-one-out on rows that a metric was learned from flatters it; give test rows", stacklevel=2)
    warn_dominant_column(problem, fitted, pipeline.metric)
    warn_telling_text(problem, fitted)
    if copies is None:
        copies = bool(pipeline.k or split) and evaluator.engine.scheduler is None
    if copies:
        warn_copies(problem)
    return evaluator.result(pipeline, fitted, k_max, split=split, retrieval=retrieval, copies=copies)


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Makes one `Result` from checked input, and times its stages.

    Attributes:
        goal: The score that was asked for.
        unseen: The test rows on their own, if they are to be scored among themselves.
    """

    problem: Problem
    goal: str
    engine: Engine
    progress: Progress
    unseen: Problem | None = None
    seconds: dict[str, float] = field(default_factory=dict)

    @property
    def score(self) -> str:
        """The score that is taken at every K."""
        return "accuracy" if self.goal == MAP_AT_R else self.goal

    def fit(self, pipeline: Pipeline, seed: int) -> Projection:
        """The pipeline's transforms, fitted on the references."""
        problem = self.problem
        training = TrainingRows(problem.references, problem.labels, problem.groups, seed, self.engine, self.progress)
        learns = any(step.method and not isinstance(step, Projection) for step in pipeline.transforms)
        with self._stage("learning" if learns else "normalising"):
            return fit_transforms(pipeline.transforms, training)

    def unscored(self, pipeline: Pipeline, projection: Projection, calibration: Calibration | None) -> Result:
        """A result that has its model's parts, but no scores yet."""
        vote = pipeline.vote or Vote()
        vote.check_task(self.problem.labels.task)
        if self.score == LOG_LOSS:
            calibration = calibration or self._calibrate(pipeline, projection)
            # A uniform vote classifies badly at the large K that gives the best probabilities.
            vote = calibration.softmax.vote(vote) if vote.name == "uniform" else vote
            pipeline = replace(pipeline, vote=vote)
        result = Result(self.problem, pipeline, projection, self.score, np.empty(0), np.empty(0))
        return replace(result, calibration=calibration, engine=self.engine, goal=self.goal)

    def result(
        self,
        pipeline: Pipeline,
        projection: Projection,
        k_max: int,
        *,
        split: ValidationSplit | None = None,
        retrieval: bool = False,
        copies: bool = False,
        calibration: Calibration | None = None,
    ) -> Result:
        """Choose K on the split, if there is one, and then score the test rows.

        A ``calibration`` stands in for that on the references, where they cannot give one. With ``copies``, it
        warns of near copies that the search of the test rows meets.
        """
        problem = self.problem
        result = self.unscored(pipeline, projection, calibration)
        index = Index(projection.view(problem.references), pipeline.metric, self.engine)
        if split is not None:
            result = self._validated(result, split, index if split.projection is projection else None, k_max)
        if self.unseen is not None:
            index = Index(projection.view(self.unseen.references), pipeline.metric, self.engine)
            result = replace(result, problem=self.unseen, training=problem)
        return self._tested(result, index, k_max, retrieval or self.goal == MAP_AT_R, copies)

    def _tested(self, result: Result, index: Index, k_max: int, retrieval: bool, copies: bool) -> Result:
        problem = result.problem
        if problem.queries is None:
            question = Question(index, problem.labels, None, problem.truth, problem.validation_groups)
        else:
            question = Question(index, problem.labels, result.projection.view(problem.queries), problem.truth)
        finder = CopyFinder(index.metric, len(problem.truth), len(problem.labels.codes), k_max)
        watched = replace(question, reducers=(finder,)) if copies else question
        with self._stage("testing") as progress:
            found = self._curves(watched, result.vote, result.calibration, k_max, result.k, progress)
        result = replace(result, accuracy=found.accuracy, curve=found.score)
        # Rows that chose K cannot also give the headline.
        if self.problem.queries is not None or not result.validation:
            result = _with_headline(result, found)
        if copies:
            warn_near_copies(problem, finder, result.outcome)
        if retrieval:
            with self._stage("retrieving") as progress:
                by_query = retrieve(question, progress)
            estimates = {name: retrieval_mean(values, problem.sampling_groups) for name, values in by_query.items()}
            result = replace(result, retrieval=estimates, average_precisions=by_query["map_at_r"])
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

    def _validated(self, result: Result, split: ValidationSplit, index: Index | None, k_max: int) -> Result:
        """With its K. ``index`` holds all references under the split's projection, if that has been made already."""
        question = split.question(self.problem, result.metric, self.engine, index)
        with self._stage("choosing K") as progress:
            k_max = min(k_max, question.most_neighbors)
            curve = self._curves(question, result.vote, result.calibration, k_max, None, progress).score
            if self.goal == MAP_AT_R:
                result = replace(result, validation_map_at_r=float(np.nanmean(average_precisions(question, progress))))
        pipeline = replace(result.pipeline, k=int(merit(self.score, curve).argmax()) + 1)
        return replace(result, pipeline=pipeline, validation=Validation(split.name, curve))

    @contextmanager
    def _stage(self, name: str) -> Iterator[Progress]:
        """Time a stage, and report any progress within it under its name."""
        start = time.perf_counter()
        yield lambda _, done, total: self.progress(name, done, total)
        self.seconds[name] = time.perf_counter() - start


def _with_headline(result: Result, found: Curves) -> Result:
    """With the answers at its K, if it has one."""
    truth = result.problem.truth
    groups = result.problem.sampling_groups
    if found.predictions is None:
        return result
    if found.truth_rank is None:
        return replace(result, outcome=TargetOutcome(truth, found.predictions, groups))
    outcome = Outcome(truth, found.predictions, groups, found.losses)
    return replace(result, outcome=outcome, top5=mean_estimate(found.truth_rank < 5, groups))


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
