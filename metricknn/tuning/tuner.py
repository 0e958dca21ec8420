"""`tune`: race the candidates, refit the winner, and only then score the test rows."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from math import inf
from numbers import Integral
from typing import Any, TypeVar, Unpack, cast

import numpy as np
from threadpoolctl import threadpool_limits

from metricknn.data.validation import check_choice, check_count, check_number
from metricknn.evaluation.data_warnings import warn_absent_classes, warn_copies, warn_small_classes
from metricknn.evaluation.evaluator import DEFAULT_K_MAX, Evaluator
from metricknn.evaluation.problem import Problem
from metricknn.evaluation.result import Result, Validation
from metricknn.evaluation.scores import SCORES
from metricknn.evaluation.validation import keep_copies_together
from metricknn.learning import METHODS
from metricknn.learning.pipeline_step import Learner
from metricknn.model import Pipeline
from metricknn.progress import Progress, silent
from metricknn.search import Engine, EngineOptions, Index, Metric, Vote
from metricknn.transforms import PCA, Projection, Transform
from metricknn.tuning.candidates import BASELINE, DEFAULT_METHODS, Candidate, fixed_candidates, learned_candidates
from metricknn.tuning.folds import Folds
from metricknn.tuning.leaderboard import Tuning, leaderboard
from metricknn.tuning.probe import ProbeScores, score_probe
from metricknn.tuning.race import Race, Standing
from metricknn.tuning.trial import OutOfTime, neighbor_spread, until

WIDEST = 768
COMPONENTS = 384
"""Learners see rows wider than `WIDEST` through this many principal components."""

_RACE_SHARE = 0.7
_REFIT_SHARE = 0.9
"""The shares of a time limit at which the race and the refit must end."""

Item = TypeVar("Item")


def tune(
    references: Any,
    labels: Any,
    queries: Any = None,
    query_labels: Any = None,
    *,
    pipelines: Sequence[Pipeline] = (),
    metrics: Sequence[str | Metric] | None = None,
    norms: Sequence[str] | None = None,
    methods: Sequence[str] = DEFAULT_METHODS,
    k_max: int | None = None,
    ties: str = "first",
    cv: int = 5,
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
        methods: The learners to try; ``()`` for none.
        cv: The number of folds.
        score: ``accuracy``, ``balanced-accuracy`` or ``macro-f1``.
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
    learners = [Learner(check_choice("method", method, METHODS), norm="none") for method in _listed(methods)]
    problem = Problem.of(references, labels, queries, query_labels, groups, query_groups)
    fixed = {}
    if metrics or norms or not given:
        fixed = fixed_candidates(problem.references, _listed(metrics), _listed(norms))
    count = problem.folds(check_count("cv", cv, 2))
    problem = keep_copies_together(problem, count, 1)
    settings = Engine(**engine)
    folds = Folds.of(problem, count, seed, settings)
    race = Race(
        folds,
        truth=problem.labels.codes,
        groups=problem.groups if problem.copies is None else problem.validation_groups,
        score=check_choice("score", score, SCORES),
        k_max=_check_k_max(k_max, given, folds),
        ties=Vote(ties=ties).ties,
        deadline=start + _RACE_SHARE * limit,
        scheduler=settings.scheduler,
        progress=progress,
    )
    warn_small_classes(problem, count)
    warn_absent_classes(problem)
    warn_copies(problem)
    tuner = _Tuner(problem, race, settings, retrieval)
    tuner.run_races([BASELINE, *fixed.values(), *given], learners)
    winner = race.winner()
    results = tuner.finish(winner, start + _REFIT_SHARE * limit)
    probe_scores = tuner.score_probe(start + limit) if probe else None
    rows = leaderboard(race, winner, fixed)
    return Tuning(results[0], results[-1], rows, probe_scores, tuple(tuner.notes), time.time() - start)


@dataclass(eq=False)
class _Tuner:
    """The stages of a run. Each can be cut short, and then leaves a note."""

    problem: Problem
    race: Race
    engine: Engine
    retrieval: bool
    best_start: tuple[Transform, ...] = ()
    interrupted: bool = False
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def _stoppable(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except OutOfTime:
            self.notes.append(f"The time limit was reached, so {consequence}.")
        except KeyboardInterrupt:
            if self.interrupted or not self.race.entries[BASELINE].folds:
                raise
            self.interrupted = True
            self.notes.append(f"Interrupted, so {consequence}.")

    def run_races(self, candidates: Sequence[Candidate], learners: Sequence[Learner]) -> None:
        """The fixed distances first: they are cheap, and they settle how the learners' rows are normalised."""
        with self._stoppable("the winner is the best so far"):
            self.race.run([candidate for candidate in candidates if not candidate.method], "distances")
            self.best_start = self.race.winner(lambda other: other.starts_learning).candidate.euclidean_transforms
            learned = [candidate for candidate in candidates if candidate.method]
            if learners:
                learned += learned_candidates(learners, self._prepare_to_learn())
            if learned:
                self.race.run(learned, "learners")

    def _prepare_to_learn(self) -> tuple[Transform, ...]:
        """The transforms before each learner. Wide rows are reduced once, for every learner and fold."""
        race = self.race
        until(race.deadline, race.progress, "preparing to learn")
        count, width = self.problem.references.shape
        if width > WIDEST and count > COMPONENTS:
            reducing = (*self.best_start, PCA(COMPONENTS))
            with suppress(ValueError):  # too wide even for that; each learner will give its own reason
                race.folds = race.folds.sharing(reducing)
                return reducing
        return self.best_start

    def finish(self, winner: Standing, deadline: float) -> list[Result]:
        """The winner refitted on all training rows and then, unless that is the winner, plain Euclidean k-NN."""
        finalists = [(winner, self._refit(winner.candidate, deadline))]
        if winner.candidate != BASELINE or winner.vote > 0:
            finalists.append((self.race.standing(BASELINE, first_vote=True), self._refit(BASELINE, inf)))
        with self._stoppable("only the test rows were still scored"):
            return [self._result(*finalist) for finalist in finalists]
        return [self._result(*finalist) for finalist in finalists]

    def score_probe(self, deadline: float) -> ProbeScores | None:
        """The probe's scores, unless there is no time or memory for it."""
        race = self.race
        if self.interrupted:
            return None
        with self._stoppable("there is no linear probe"), threadpool_limits(self.engine.threads, "blas"):
            progress = until(deadline, race.progress, "linear probe")
            try:
                return score_probe(self.problem, race.folds, self.best_start, race.score, progress)
            except ValueError as error:
                self.notes.append(f"There is no linear probe: {error}.")
        return None

    def _refit(self, candidate: Candidate, deadline: float) -> Projection:
        race = self.race
        transforms = candidate.pipeline.transforms
        if candidate.method is None:
            return race.folds.fit(transforms, None, silent)[0]
        kept = "the winner keeps the metric learned on its last fold, with all training rows as references"
        if self.interrupted:
            self.notes.append(f"To save time, {kept}.")
        else:
            with self._stoppable(kept):
                progress = until(deadline, race.progress, f"refitting: {candidate.method}")
                return race.folds.fit(transforms, None, progress)[0]
        projection = race.entries[candidate].projection
        assert projection is not None
        return projection

    def _result(self, standing: Standing, projection: Projection) -> Result:
        problem = self.problem
        race = self.race
        candidate = standing.candidate
        spread = 1.0
        if candidate.votes()[standing.vote].name == "softmax":
            references = projection.view(problem.references)
            spread = neighbor_spread(Index(references, candidate.pipeline.metric, race.folds.training.engine))
        pipeline = replace(candidate.pipeline, vote=candidate.votes(spread, race.ties)[standing.vote], k=standing.k)
        validation = Validation(f"validation on {len(standing.outcome.truth):,} training rows", standing.curve)
        if problem.queries is None:
            return Result(problem, pipeline, projection, race.score, np.empty(0), np.empty(0), validation)
        evaluator = Evaluator(problem, race.score, self.engine, race.progress)
        result = evaluator.result(pipeline, projection, race.k_max, retrieval=self.retrieval)
        return replace(result, validation=validation)


def _own_candidate(pipeline: Pipeline) -> Candidate:
    if not isinstance(pipeline, Pipeline):
        raise TypeError(f"pipelines must hold metricknn.Pipeline values, but holds a {type(pipeline).__name__}")
    if any(isinstance(step, Projection) and step.method for step in pipeline.transforms):
        raise ValueError(
            f"{pipeline.name} has been learned already, perhaps from the rows of the folds; "
            "give a metricknn.Learner in its place, to be learned anew for each fold"
        )
    return Candidate(pipeline)


def _check_k_max(k_max: int | None, given: Sequence[Candidate], folds: Folds) -> int:
    most = min(len(fold.kept) for fold in folds.splits)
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
