"""`evaluate`: the score at every K from one search, and a K chosen without the test rows."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.rows import Rows, Selected
from metricknn.data.validation import check_choice, check_count
from metricknn.evaluation.audit import warn_absent_classes, warn_copies
from metricknn.evaluation.intervals import mean_estimate
from metricknn.evaluation.problem import Problem, most_neighbors
from metricknn.evaluation.result import Result, Validation
from metricknn.evaluation.retrieval import retrieval_scores
from metricknn.evaluation.scores import SCORES, Counts, Outcome
from metricknn.evaluation.validation import Plan
from metricknn.progress import Progress, silent
from metricknn.search import Engine, Index, Metric, Vote
from metricknn.search.reducers.vote import Tally
from metricknn.transforms.projection import Projection

DEFAULT_K_MAX = 100


def evaluate(
    references: Any,
    labels: Any,
    queries: Any = None,
    query_labels: Any = None,
    *,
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
    cv: Any = None,
    score: str = "accuracy",
    groups: Any = None,
    query_groups: Any = None,
    seed: int = 0,
    retrieval: bool = False,
    copies: bool | None = None,
    progress: Progress = silent,
    **engine: Any,
) -> Result:
    """Classify the queries by their K nearest references, for every K up to ``k_max``.

    Args:
        references: Training rows, shaped (n, features), with their ``labels``, shaped (n,).
        queries: Test rows, with their ``query_labels``. Without them, each reference is classified by the others.
        k: The K of the headline. It takes the place of ``cv``.
        k_max: By default 100, or fewer on a small set, and at least ``k``.
        metric: A distance's name, with its ``p``, ``matrix`` or ``smoothing``; or a `distance` or `bregman`.
        norm: A normalisation, followed by ``pca`` components; both are fitted on the references.
        projection: A learned metric, in place of ``norm`` and ``pca``.
        vote: ``uniform``, ``distance``, or ``softmax`` at ``temperature``; ``ties`` is ``first`` or ``lowest``.
        cv: How K is chosen on the references: ``"loo"`` or a number of folds; under a learned metric, either
            stands for the rows held out of its learning.
            With None and no ``k`` there is no headline, and the whole cost is one search.
        score: What K is chosen for: ``accuracy``, ``balanced-accuracy`` or ``macro-f1``.
        groups: Each reference's group. Validation never pairs two rows of one group.
        query_groups: Each query's group. Intervals then allow for the likeness of a group's rows.
        retrieval: Also compute precision@1, R-precision and MAP@R, at the cost of one more search.
        copies: Warn of queries that copy a reference. By default, whenever there is a headline on one machine.
        engine: The fields of `Engine`, such as ``backend``, ``exact_ranks`` and ``memory``.

    Example:
        >>> rows, labels = [[0.0], [1.0], [5.0], [6.0]], ["a", "a", "b", "b"]
        >>> evaluate(rows, labels, [[2.0], [4.0]], ["a", "b"], cv="loo").test_accuracy
        1.0
    """
    problem = Problem.of(references, labels, queries, query_labels, groups, query_groups)
    scorer = Scorer(problem, Vote(vote, temperature, ties), score, Engine(**engine), progress)
    chosen = Metric.of(metric, p=p, matrix=matrix, smoothing=smoothing)
    k, k_max = _check_ks(problem, k, k_max)
    with scorer.stage("normalising"):
        projection = _projection(problem, projection, norm, pca)
    plan = None if cv is None or k is not None else Plan.of(cv, problem, projection, seed)
    warn_absent_classes(problem)
    if queries is None and projection.method is not None:
        warnings.warn("leave-one-out on rows that a metric was learned from flatters it; give test rows", stacklevel=2)
    if copies or (copies is None and (k or plan) and scorer.engine.scheduler is None):
        warn_copies(problem)
    return scorer.result(projection, chosen, k_max, k=k, plan=plan, retrieval=retrieval)


@dataclass(frozen=True, eq=False)
class Scorer:
    """Makes one `Result` from checked input, and times its stages."""

    problem: Problem
    vote: Vote
    score: str
    engine: Engine
    progress: Progress
    seconds: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_choice("score", self.score, SCORES)

    @contextmanager
    def stage(self, name: str) -> Iterator[Progress]:
        """Time a stage, and report any progress within it under its name."""
        start = time.perf_counter()
        yield lambda _, done, total: self.progress(name, done, total)
        self.seconds[name] = time.perf_counter() - start

    def result(
        self,
        projection: Projection,
        metric: Metric,
        k_max: int,
        *,
        k: int | None = None,
        plan: Plan | None = None,
        retrieval: bool = False,
    ) -> Result:
        """Choose K by the plan, if there is one, and then score the test rows."""
        problem = self.problem
        references = projection.view(problem.references)
        index = Index(references, metric, engine=self.engine)
        validation = None if plan is None else self._validate(index, references, metric, plan, k_max)
        k = k if validation is None else int(np.argmax(validation.curve)) + 1
        queries = None if problem.queries is None else projection.view(problem.queries)
        with self.stage("testing") as progress:
            groups = problem.groups if queries is None else None
            tally = self._tally(index, problem.labels, queries, problem.truth, groups, k_max, k, progress)
        accuracy, curve = tally.right / len(problem.truth), self._curve(tally, problem.truth)
        result = Result(problem, projection, metric, self.vote, k, self.score, accuracy, curve, validation)
        # Rows that chose K cannot also give the headline.
        if tally.predictions is not None and tally.truth_rank is not None and (queries is not None or not validation):
            outcome = Outcome(problem.truth, tally.predictions, problem.truth_groups)
            result = replace(result, outcome=outcome, top5=mean_estimate(tally.truth_rank < 5, outcome.groups))
        if retrieval:
            with self.stage("retrieving") as progress:
                result = replace(result, retrieval=retrieval_scores(index, problem, queries, progress))
        return replace(
            result, device=index.device, path=index.path, seconds=self.seconds, search_seconds=dict(index.seconds)
        )

    def _validate(self, index: Index, references: Rows, metric: Metric, plan: Plan, k_max: int) -> Validation:
        labels, queries = self.problem.labels, None
        truth, rows = labels.codes, len(labels.codes)
        if plan.stand_in is not None:
            index = Index(plan.stand_in.view(self.problem.references), metric, engine=self.engine)
        if plan.held is None:
            most = most_neighbors(rows, plan.groups)
        else:
            kept = np.setdiff1d(np.arange(rows), plan.held)
            index, most = Index(Selected(references, kept), metric, engine=self.engine), len(kept)
            queries, truth, labels = (
                Selected(references, plan.held),
                truth[plan.held],
                replace(labels, codes=truth[kept]),
            )
        with self.stage("choosing K") as progress:
            tally = self._tally(index, labels, queries, truth, plan.groups, min(k_max, most), None, progress)
        return Validation(plan.name, self._curve(tally, truth))

    def _tally(
        self,
        index: Index,
        labels: Labels,
        queries: Rows | None,
        truth: np.ndarray,
        groups: np.ndarray | None,
        k_max: int,
        k: int | None,
        progress: Progress,
    ) -> Tally:
        options: dict[str, Any] = {"vote": self.vote, "per_class": self.score != "accuracy", "progress": progress}
        return index.tally(labels, queries, truth, k_max=k_max, k=k, groups=groups, **options)

    def _curve(self, tally: Tally, truth: np.ndarray) -> np.ndarray:
        if tally.right_by_class is None or tally.predicted_by_class is None:
            return tally.right / len(truth)
        support = np.bincount(truth, minlength=len(tally.right_by_class))
        absent = ((0, 0), (0, len(support) - len(tally.right_by_class)))
        right, predicted = (np.pad(counts.T, absent) for counts in (tally.right_by_class, tally.predicted_by_class))
        return Counts(support, right, predicted).score(self.score)


def _check_ks(problem: Problem, k: int | None, k_max: int | None) -> tuple[int | None, int]:
    most, what = problem.references.shape[0], "references"
    if problem.queries is None:
        most, what = most_neighbors(most, problem.groups), "other references for a row to meet"
    for name, value in (("k", k), ("k_max", k_max)):
        if value is not None and check_count(name, value) > most:
            raise ValueError(f"{name} is {value}, but there are only {most} {what}; lower --{name.replace('_', '-')}")
    if k is not None and k_max is not None and k > k_max:
        raise ValueError(f"k is {k}, but k_max is only {k_max}; raise --k-max or lower --k")
    return None if k is None else int(k), int(k_max or max(min(DEFAULT_K_MAX, most), k or 1))


def _projection(problem: Problem, projection: Projection | None, norm: str, pca: int | None) -> Projection:
    if projection is None:
        return Projection.fit(problem.references, norm=norm, pca=pca)
    if not isinstance(projection, Projection):
        raise TypeError(f"projection must be what learn() returns, but is a {type(projection).__name__}")
    if norm != "none" or pca is not None:
        raise ValueError("a projection holds its own normalisation and PCA; give norm and pca to learn() instead")
    if projection.features != problem.references.shape[1]:
        width = problem.references.shape[1]
        raise ValueError(f"the projection takes {projection.features} features, but the references have {width}")
    return projection
