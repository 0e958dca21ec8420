"""`tune`: race the candidates, refit the winner, and only then score the test rows."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from math import inf
from numbers import Integral
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from metricknn.data.memory import require_memory
from metricknn.data.rows import read
from metricknn.data.splits import fold_numbers
from metricknn.data.validation import check_choice, check_count, check_number
from metricknn.evaluation.audit import warn_absent_classes, warn_copies, warn_small_classes
from metricknn.evaluation.evaluator import DEFAULT_K_MAX, Scorer
from metricknn.evaluation.problem import Problem
from metricknn.evaluation.result import Result, Validation
from metricknn.evaluation.scores import SCORES, Outcome
from metricknn.learning import METHODS
from metricknn.progress import Progress, silent
from metricknn.search import Engine, Index, Metric, Vote
from metricknn.transforms.projection import Projection
from metricknn.tuning.candidates import DEFAULT_METHODS, Candidate, fixed_candidates, learned_candidates
from metricknn.tuning.leaderboard import ProbeScores, Tuning, leaderboard
from metricknn.tuning.probe import fit_probe
from metricknn.tuning.race import BASELINE, Race, Standing
from metricknn.tuning.trial import VOTES, Arena, OutOfTime, neighbor_spread, until, vote_of

_MOST_HELD_ROWS = 4000
_RACE_SHARE, _REFIT_SHARE = 0.7, 0.9
"""The shares of a time limit at which the race and the refit must end."""


def tune(
    references: Any,
    labels: Any,
    queries: Any = None,
    query_labels: Any = None,
    *,
    metrics: Sequence[str] | None = None,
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
    **engine: Any,
) -> Tuning:
    """Find the normalisation, distance, learner, vote and K that classify best. Ctrl-C gives the best so far.

    Args:
        references: Training rows, shaped (n, features), with their ``labels``. Every choice is made on them alone.
        queries: Test rows, with their ``query_labels``, on which the winner then meets plain Euclidean k-NN.
        metrics: The distances to try, each under each of ``norms``. Plain Euclidean is always tried.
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
    start, limit = time.time(), inf if time_limit is None else check_number("time_limit", time_limit)
    problem = Problem.of(references, labels, queries, query_labels, groups, query_groups)
    methods = [check_choice("method", method, METHODS) for method in _listed(methods)]
    fixed = fixed_candidates(problem.references, _listed(metrics), _listed(norms))
    settings, score = Engine(**engine), check_choice("score", score, SCORES)
    arena = _arena(problem, cv, k_max, Vote(ties=ties).ties, seed, settings)
    warn_small_classes(problem, len(arena.splits))
    warn_absent_classes(problem)
    warn_copies(problem)
    race = Race(arena, score, start + _RACE_SHARE * limit, settings.scheduler, progress)
    tuner = _Tuner(problem, race, settings, retrieval)
    tuner.run_races(list(fixed.values()), methods)
    winner = race.winner()
    results = tuner.finish(winner, start + _REFIT_SHARE * limit)
    reference = tuner.fit_probe(start + limit) if probe else None
    rows = leaderboard(race, winner, fixed)
    return Tuning(results[0], results[-1], rows, reference, tuple(tuner.notes), time.time() - start)


@dataclass(eq=False)
class _Tuner:
    """The stages of a run. Each can be cut short, and then leaves a note."""

    problem: Problem
    race: Race
    engine: Engine
    retrieval: bool
    norm: str = "none"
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

    def run_races(self, fixed: Sequence[Candidate], methods: Sequence[str]) -> None:
        """The fixed distances first: they are cheap, and they settle how the learners' rows are normalised."""
        with self._stoppable("the winner is the best so far"):
            self.race.run(fixed)
            self.norm = self.race.winner(lambda candidate: candidate.starts_learning).candidate.euclidean_norm
            if methods:
                preparing = until(self.race.deadline, self.race.progress, "preparing to learn")
                preparing("", 0, 1)
                self.race.arena = self.race.arena.for_learners(self.norm)
                preparing("", 1, 1)
                self.race.run(learned_candidates(methods, self.norm))

    def finish(self, winner: Standing, deadline: float) -> list[Result]:
        """The winner refitted on all training rows and then, unless that is the winner, plain Euclidean k-NN."""
        pipelines = [(winner, self._refit(winner.candidate, deadline))]
        if (winner.candidate, winner.vote) != (BASELINE, 0):
            pipelines.append((self.race.standing(BASELINE, uniform=True), self._refit(BASELINE, inf)))
        with self._stoppable("only the test rows were still scored"):
            return [self._result(*pipeline) for pipeline in pipelines]
        return [self._result(*pipeline) for pipeline in pipelines]

    def fit_probe(self, deadline: float) -> ProbeScores | None:
        """The probe's scores, unless there is no time or memory for it."""
        problem, race = self.problem, self.race
        if self.interrupted:
            return None
        with self._stoppable("there is no linear probe"):
            progress = until(deadline, race.progress, "linear probe")
            progress("", 0, 1)
            try:
                with threadpool_limits(self.engine.threads, "blas"):
                    probe = fit_probe(race.arena, self.norm, race.score, progress)
            except ValueError as error:
                self.notes.append(f"There is no linear probe: {error}.")
                return None
            test = None
            if problem.queries is not None:
                test = Outcome(problem.truth, probe.predict(problem.queries), problem.truth_groups)
            return ProbeScores(probe.strength, probe.validation, test)
        return None

    def _refit(self, candidate: Candidate, deadline: float) -> Projection:
        arena, progress = self.race.arena, self.race.progress
        if candidate.method is None:
            return arena.fit(candidate, None, silent)[0]
        kept = "the winner keeps the metric learned on its last fold, with all training rows as references"
        if self.interrupted:
            self.notes.append(f"To save time, {kept}.")
        else:
            with self._stoppable(kept):
                return arena.fit(candidate, None, until(deadline, progress, f"refitting: {candidate.method}"))[0]
        projection = self.race.entries[candidate].projection
        assert projection is not None
        return replace(projection, held_out=np.arange(0))  # its row numbers were those of the fold

    def _result(self, standing: Standing, projection: Projection) -> Result:
        problem, race, arena = self.problem, self.race, self.race.arena
        metric, spread = Metric.of(standing.candidate.metric), 1.0
        if VOTES[standing.vote][0] == "softmax":
            references = projection.view(problem.references)
            spread = neighbor_spread(Index(references, metric, engine=arena.engine), references)
        vote = vote_of(standing.vote, spread, arena.ties)
        validation = Validation(f"validation on {len(standing.outcome.truth):,} training rows", standing.curve)
        if problem.queries is None:
            return Result(
                problem, projection, metric, vote, standing.k, race.score, np.empty(0), np.empty(0), validation
            )
        scorer = Scorer(problem, vote, race.score, self.engine, race.progress)
        result = scorer.result(projection, metric, arena.k_max, k=standing.k, retrieval=self.retrieval)
        return replace(result, validation=validation)


def _arena(problem: Problem, cv: int, k_max: int | None, ties: str, seed: int, engine: Engine) -> Arena:
    if not isinstance(cv, Integral):
        raise ValueError(f"tune refits its learners for each fold, so cv must be a number of folds, but is {cv!r}")
    codes, groups = problem.labels.codes, problem.groups
    count = problem.folds(check_count("cv", cv, 2))
    folds, random = fold_numbers(codes, count, seed=seed, groups=groups), np.random.default_rng(seed)
    held = (np.sort(random.permutation(np.flatnonzero(folds == fold))[:_MOST_HELD_ROWS]) for fold in range(count))
    splits = [(np.flatnonzero(folds != fold), rows) for fold, rows in enumerate(held)]
    most = min(len(kept) for kept, _ in splits)
    if k_max is not None and check_count("k_max", k_max) > most:
        raise ValueError(f"k_max is {k_max}, but a fold has only {most} references; lower --k-max")
    k_max, local = k_max or min(DEFAULT_K_MAX, most), replace(engine, scheduler=None)
    references = problem.references
    if engine.scheduler is not None:
        size = references.shape[0] * references.shape[1] * references.dtype.itemsize
        require_memory(size, "sending the training rows to each worker", "tune without --scheduler", engine.memory)
        references = read(references)
    return Arena(references, problem.labels, groups, splits, k_max, ties, seed, local)


def _listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())
