"""`tune`: race the candidates, refit the winner, and only then score the test rows."""

import time
from collections.abc import Sequence
from math import inf
from numbers import Integral
from typing import Any, TypeVar, Unpack, cast

import numpy as np

from metricknn.data.validation import check_count, check_number
from metricknn.evaluation.column_warnings import warn_telling_text
from metricknn.evaluation.data_warnings import (
    warn_absent_classes,
    warn_constant_targets,
    warn_copies,
    warn_small_classes,
)
from metricknn.evaluation.evaluator import DEFAULT_K_MAX, Evaluator
from metricknn.evaluation.problem import Problem
from metricknn.evaluation.scores import check_score
from metricknn.evaluation.validation import keep_copies_together, unseen_classes
from metricknn.model import Pipeline
from metricknn.progress import Progress, silent
from metricknn.search import Engine, EngineOptions, Metric
from metricknn.transforms import Projection
from metricknn.transforms.encoding import as_table
from metricknn.tuning.candidates import BASELINE, Candidate, fixed_candidates
from metricknn.tuning.folds import Folds
from metricknn.tuning.leaderboard import Tuning, leaderboard
from metricknn.tuning.learners import DEFAULT_METHODS, learners_for
from metricknn.tuning.race import Race
from metricknn.tuning.scoring import scoring_for
from metricknn.tuning.stages import Stages
from metricknn.tuning.trial import Rules
from metricknn.tuning.votes import open_votes

_RACE_SHARE = 0.7
_REFIT_SHARE = 0.9
"""The shares of a time limit at which the race and the refit must end."""

_BALANCED_SCORES = ("balanced-accuracy", "macro-f1")

Item = TypeVar("Item")


def tune(
    references: Any,
    labels: Any,
    queries: Any = None,
    query_labels: Any = None,
    *,
    task: str | None = None,
    categorical: bool = False,
    missing: str | None = None,
    pipelines: Sequence[Pipeline] = (),
    metrics: Sequence[str | Metric] | None = None,
    norms: Sequence[str] | None = None,
    methods: Sequence[str] = DEFAULT_METHODS,
    k_max: int | None = None,
    ties: str = "first",
    class_weight: str | None = None,
    cv: int = 5,
    validate: str = "rows",
    score: str = "accuracy",
    groups: Any = None,
    query_groups: Any = None,
    seed: int = 0,
    time_limit: float | None = None,
    probe: bool = True,
    retrieval: bool = False,
    progress: Progress = silent,
    **engine: Unpack[EngineOptions],
) -> Tuning:
    """Find the normalisation, distance, learner, vote and K that classify best. Ctrl-C gives the best so far.

    Args:
        references: Training rows, shaped (n, features), with their ``labels``. Every choice is made on them alone.
        queries: Test rows, with their ``query_labels``, on which the winner then meets plain Euclidean k-NN.
        pipelines: Your own. Only they, and any ``metrics``, ``norms`` or ``methods`` that you name, are then tried.
        metrics: Names or `Metric` values, each tried under each of ``norms``. Plain Euclidean is always tried.
        methods: The learners to try, and ``network`` for one with hidden layers; ``()`` for none.
        task, score, missing: As in `evaluate`.
        categorical: Encode a frame's text columns for every pipeline. Otherwise they are tried with and without.
        class_weight: ``balanced`` weighs every vote so. By default that is tried under a balanced score.
        cv: The number of folds. They run until 4,000 rows have been predicted, and at least two.
        validate: ``classes`` gives each fold whole classes, whose rows are scored among themselves. So are test rows
            that share no class with the training rows.
        groups: Each reference's group, which no fold divides; ``query_groups`` widen the test intervals.
        time_limit: Seconds. The baseline's first fold and the scoring of test rows run whatever it is.
        probe: Whether to fit a linear probe for reference.
        engine: The fields of `Engine`. Under ``scheduler``, the candidates run on Dask's workers.

    Example:
        >>> rows = np.random.default_rng(0).normal(size=(60, 3))
        >>> tune(rows, rows[:, 0] > 0, methods=()).model.predict([[2.0, 0.0, 0.0]]).tolist()
        [True]
    """
    start = time.time()
    limit = inf if time_limit is None else check_number("time_limit", time_limit)
    if not isinstance(cv, Integral):
        raise ValueError(f"tune refits its learners for each fold, so cv must be a number of folds, but is {cv!r}")
    given = [_own_candidate(pipeline) for pipeline in _listed(pipelines)]
    if given and methods is DEFAULT_METHODS:
        methods = ()
    named_methods = None if methods is DEFAULT_METHODS else _listed(methods)
    references = as_table(references, "references", (), categorical or "auto", missing)
    problem = Problem.of(references, labels, queries, query_labels, groups, query_groups, task)
    score = check_score(score, problem.labels.task)
    unseen = unseen_classes(problem, validate, score)
    learners = learners_for(named_methods, problem, validate, score)
    fixed = {}
    if metrics or norms or not given:
        fixed = fixed_candidates(problem.references, _listed(metrics), _listed(norms))
    count = problem.folds(check_count("cv", cv, 2))
    problem = keep_copies_together(problem, count, 1)
    settings = Engine(**engine)
    folds = Folds.of(problem, count, validate, seed, settings)
    votes = open_votes(ties, _class_weights(class_weight, problem, score))
    votes[0].check_task(problem.labels.task)
    most = folds.most_neighbors if unseen is None else min(folds.most_neighbors, unseen.most_neighbors())
    scoring = scoring_for(score, problem.labels, _sampling_groups(problem, validate))
    rules = Rules(scoring, votes, _check_k_max(k_max, given, most))
    race = Race(folds, rules, start + _RACE_SHARE * limit, settings.scheduler, progress)
    warn_small_classes(problem, count if validate == "rows" else 2)
    warn_absent_classes(unseen or problem)
    warn_constant_targets(problem)
    warn_copies(problem)
    stages = Stages(problem, race, Evaluator(problem, score, settings, progress, unseen), retrieval)
    stages.run_races([BASELINE, *fixed.values(), *given], learners)
    winner = race.winner()
    results = stages.finish(winner, start + _REFIT_SHARE * limit)
    warn_telling_text(problem, results[0].projection)
    probe_scores = stages.score_probe(start + limit) if probe else None
    rows = leaderboard(race, winner, fixed)
    return Tuning(results[0], results[-1], rows, probe_scores, tuple(stages.notes), time.time() - start)


def _class_weights(class_weight: str | None, problem: Problem, score: str) -> list[str | None]:
    """Weights are tried beside none where every class counts alike, but the classes differ in size."""
    if class_weight is None and problem.labels.task == "classification" and score in _BALANCED_SCORES:
        uneven = np.ptp(np.bincount(problem.labels.codes)) > 0
        return [None, "balanced"] if uneven else [None]
    return [class_weight]


def _sampling_groups(problem: Problem, validate: str) -> np.ndarray | None:
    """The rows that are not independent of each other, for standard errors."""
    if validate == "classes":
        return problem.labels.codes
    return problem.groups if problem.copies is None else problem.validation_groups


def _own_candidate(pipeline: Pipeline) -> Candidate:
    if not isinstance(pipeline, Pipeline):
        raise TypeError(f"pipelines must hold metricknn.Pipeline values, but holds a {type(pipeline).__name__}")
    if any(isinstance(step, Projection) and step.method for step in pipeline.transforms):
        raise ValueError(
            f"{pipeline.name} has been learned already, perhaps from the rows of the folds; "
            "give a metricknn.Learner in its place, to be learned anew for each fold"
        )
    return Candidate(pipeline)


def _check_k_max(k_max: int | None, given: Sequence[Candidate], most: int) -> int:
    if most < 1:
        raise ValueError("a fold's rows are all one row or one group, so they have no neighbours; lower `cv`")
    largest_k = max((candidate.pipeline.k or 1 for candidate in given), default=1)
    k_max = max(min(DEFAULT_K_MAX, most), largest_k) if k_max is None else check_count("k_max", k_max)
    if largest_k > min(k_max, most):
        raise ValueError(f"a pipeline's k is {largest_k}, but `k_max` and the folds allow only {min(k_max, most)}")
    if k_max > most:
        raise ValueError(f"k_max is {k_max}, but a fold has only {most} references; lower `k_max`")
    return k_max


def _listed(items: Sequence[Item] | None) -> list[Item]:
    """One name, metric or pipeline may stand for a list of one."""
    if isinstance(items, str | Metric | Pipeline):
        return cast(list[Item], [items])
    return list(items or ())
