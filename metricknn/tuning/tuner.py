"""`tune`: race the candidates, refit the winner, and only then score the test rows."""

import time
from collections.abc import Sequence
from dataclasses import replace
from math import inf
from numbers import Integral
from typing import Any, TypeVar, Unpack, cast

import numpy as np

from metricknn.data.data import Data
from metricknn.data.split import Split, holds_classes_out, is_splitter
from metricknn.data.units import Units
from metricknn.data.unlabelled import by_label
from metricknn.data.validation import check_count, check_number
from metricknn.evaluation.doubts import warn_telling_text
from metricknn.evaluation.inputs import (
    checked_pipeline,
    in_order_of,
    read_test,
    warn_of_copies,
    warn_of_repeats,
    warn_of_targets,
    with_own_split,
)
from metricknn.evaluation.stages import Evaluator, checked_k_max
from metricknn.model import Pipeline
from metricknn.model.tables import MAIN_COLUMNS
from metricknn.progress import Progress, silent
from metricknn.scoring import Score, score_named
from metricknn.scoring.classes import ACCURACY
from metricknn.scoring.score import check_vote
from metricknn.search import Engine, EngineOptions, Metric
from metricknn.transforms import Fitter, Projection
from metricknn.transforms.chain import read_for
from metricknn.tuning.candidates import PLAIN, Candidate, baselines, fixed_candidates
from metricknn.tuning.extensions import Extensions
from metricknn.tuning.folds import Folds
from metricknn.tuning.leaderboard import Tuning, leaderboard
from metricknn.tuning.learners import DEFAULT_METHODS, learners_for
from metricknn.tuning.race import Race
from metricknn.tuning.stages import Stages
from metricknn.tuning.votes import Rules, open_votes

_RACE_SHARE = 0.7
_REFIT_SHARE = 0.9
"""The shares of a time limit at which the race and the refit must end."""

_FEW_ROWS = 1000

Item = TypeVar("Item")


def tune(
    references: Any,
    labels: Any = None,
    queries: Any = None,
    query_labels: Any = None,
    *,
    unlabelled: Any = None,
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
    cv: Any = 5,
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
        queries: Test rows, with their ``query_labels``, on which the winner then meets the baseline.
        unlabelled: Rows without labels, as are references whose label is None, NaN or empty text. The labels are
            spread over their neighbour graph (semi-supervised learning), as one more candidate.
        pipelines: Your own. Only they, and any ``metrics``, ``norms`` or ``methods`` that you name, are then tried.
        metrics: Names or `Metric` values, each tried under each of ``norms``. Plain Euclidean is always tried.
        methods: The learners to try, and ``network`` for one with hidden layers; ``()`` for none.
        task, score: As in `evaluate`.
        missing: Gaps are filled with medians wherever the rows have any. ``median`` allows them in later rows too.
        categorical: Encode a frame's text columns for every pipeline. Otherwise they are tried with and without.
        class_weight: ``balanced`` weighs every vote so. By default that is tried under a balanced score.
        cv: The number of folds, or a splitter of scikit-learn's. They run
            until 4,000 rows have been predicted, and at least two.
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
    if not (isinstance(cv, Integral) or is_splitter(cv)):
        raise ValueError(
            f"tune refits its learners for each fold, so cv must be a number of folds or a splitter, but is {cv!r:.60}"
        )
    own = [_voting_by(checked_pipeline(pipeline), ties, class_weight) for pipeline in _listed(pipelines)]
    projections = [step for pipeline in own for step in pipeline.transforms[:1] if isinstance(step, Projection)]
    fill = None if projections else "auto"
    training = read_for(projections, references, "references", categorical or "auto", missing or fill)
    for name, others in {"queries": queries, "`unlabelled`": unlabelled}.items():
        if missing is None and fill and others is not None:
            training = training.ready_for(others, name)
    training, blank = by_label(in_order_of(cv, training).labelled(None, groups=groups), labels, task)
    if own and methods is DEFAULT_METHODS:
        methods = ()
    named_methods = None if methods is DEFAULT_METHODS else _listed(methods)
    test = read_test(training, queries, query_labels, query_groups)
    if retrieval and test is None:
        raise ValueError('`retrieval` is measured on test rows; give some, or choose by it with `score="map-at-r"`')
    goal = score_named(score, training.task)
    settings = Engine.of(engine)
    by_class = holds_classes_out(validate, training)
    test, own_split = with_own_split(training, test, by_class, goal)
    evaluator = Evaluator(training, test, goal, settings, progress, seed, own_split, retrieval)
    learners = learners_for(named_methods, training, by_class, goal)
    metrics, norms = _listed(metrics), _listed(norms)
    fixed = fixed_candidates(training, metrics, norms) if metrics or norms or not own else {}
    for pipeline in [*own, *(candidate.pipeline for candidate in fixed)]:  # a norm may be a projection
        _check_can_race(pipeline, training)

    if not is_splitter(cv):  # as many folds as the rows or their groups can fill
        cv = max(min(check_count("cv", cv, 2), Units(len(training), training.group_codes).number), 2)
    split = Split.of(cv, training, seed, by_class=by_class)
    folds = Folds.of(training, split, seed, settings)
    votes = open_votes(ties, _class_weights(class_weight, training, goal))
    check_vote(votes[0], training.task)
    most = min(folds.most_neighbors, evaluator.most_neighbors)
    if most < 1:
        raise ValueError("a fold's rows are all one row or one group, so they have no neighbours; lower `cv`")
    k_max = checked_k_max(max((pipeline.k or 1 for pipeline in own), default=1), k_max, most, "references in a fold")
    notes = []
    if named_methods is None and test and test.shares_groups_with(training):
        notes.append("Test rows share groups with training rows, so they cannot judge a learner or a probe.")
        learners, probe = [], False
    finer = goal is ACCURACY and len(training) < _FEW_ROWS
    rules = Rules(goal, votes, k_max, finer, ridge=bool(fixed or learners) and not goal.needs_calibration)
    race = Race(folds, rules, baselines(training), start + _RACE_SHARE * limit, settings.scheduler, progress)
    split.warn_of_small_classes(training)
    warn_of_targets(training, None if own_split else test)
    warn_of_copies(training, test)
    warn_of_repeats(None if own_split else test)

    extensions = Extensions(evaluator, split, [blank, unlabelled], notes, any_space=not (metrics or norms or own))
    stages = Stages(race, evaluator, notes)
    given = [Candidate(rules.with_usual_k(pipeline)) for pipeline in own]
    stages.run_races([race.baselines[0], PLAIN, *fixed.values(), *extensions.usual, *given], extensions, learners)
    winner = race.winner()
    results = stages.finish(winner, start + _REFIT_SHARE * limit)
    warn_telling_text(training, results[0].projection)
    probe_scores = stages.score_probe(start + limit) if probe else None
    importance = stages.importance(winner, results[0], start + limit)
    results[0] = replace(results[0], main_columns=tuple(importance or ())[:MAIN_COLUMNS])
    rows = leaderboard(race, winner, fixed)
    return Tuning(results[0], results[-1], rows, probe_scores, importance, tuple(notes), time.time() - start)


def _voting_by(pipeline: Pipeline, ties: str, class_weight: str | None) -> Pipeline:
    """The pipeline with `tune`'s ``ties`` and ``class_weight`` in its own vote, where that leaves them open."""
    vote = pipeline.vote
    if vote is None:
        return pipeline
    ties = ties if vote.ties == "first" else vote.ties
    return replace(pipeline, vote=replace(vote, ties=ties, class_weight=vote.class_weight or class_weight))


def _class_weights(class_weight: str | None, data: Data, score: Score) -> list[str | None]:
    """Weights are tried beside none where every class counts alike, but the classes differ in size."""
    if class_weight is None and score.weighs_classes_alike and np.ptp(np.bincount(data.task.strata)) > 0:
        return [None, "balanced"]
    return [class_weight]


def _check_can_race(pipeline: Pipeline, data: Data) -> None:
    """Refuse steps that cannot be told apart by a hash, or that have learned from these rows already."""
    try:
        hash(pipeline)
    except TypeError as error:
        remedy = "declare each transform of your own with @dataclass(frozen=True, eq=False)"
        raise TypeError(f"tune cannot tell {pipeline.name} from other pipelines ({error}); {remedy}") from None
    fitted = max((place + 1 for place, step in enumerate(pipeline.transforms) if step.lessons), default=0)
    if fitted and not Fitter(data).fit(pipeline.transforms[:fitted])[0].may_validate(data).all():
        raise ValueError(
            f"{pipeline.name} has been learned already, from rows of the folds; "
            "give a metricknn.Learner in its place, to be learned anew for each fold"
        )


def _listed(items: Sequence[Item] | None) -> list[Item]:
    """One name, metric or pipeline may stand for a list of one."""
    if isinstance(items, str | Metric | Pipeline):
        return cast(list[Item], [items])
    return [] if items is None else list(items)
