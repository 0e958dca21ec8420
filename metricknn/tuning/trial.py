"""One fit and search on one fold: the unit of work, here or on a Dask worker."""

import time
from typing import Any, NamedTuple

from metricknn.data.rows import Rows
from metricknn.progress import Progress, silent
from metricknn.search import Index, Vote
from metricknn.transforms import Projection
from metricknn.tuning.candidates import Candidate
from metricknn.tuning.folds import Folds
from metricknn.tuning.scoring import Scoring
from metricknn.tuning.votes import at_spread, neighbor_spread

_DOES_NOT_APPLY = (ValueError, MemoryError, RuntimeError)
"""A refusal of these rows, or a lack of memory, which JAX raises as RuntimeError. Any other error is a bug."""


class OutOfTime(Exception):
    """Raised from a progress call, to stop whatever is running."""


def until(deadline: float, progress: Progress, stage: str) -> Progress:
    """Progress that is reported under ``stage``, and that stops the work at a `time.time` deadline. It starts now."""

    def report(_: str, done: int, total: int) -> None:
        if time.time() > deadline:
            raise OutOfTime
        progress(stage, done, total)

    report(stage, 0, 1)
    return report


class Rules(NamedTuple):
    """What is the same for every trial. ``votes`` are for the candidates that name none."""

    scoring: Scoring
    votes: tuple[Vote, ...]
    k_max: int

    def votes_of(self, candidate: Candidate, index: Index | None = None) -> list[Vote]:
        """The votes to try. With the ``index`` that is searched, their temperatures are in its units."""
        if candidate.pipeline.vote is not None:
            return [candidate.pipeline.vote]
        if index is None:
            return list(self.votes)
        spread = neighbor_spread(index)
        return [at_spread(vote, spread) for vote in self.votes]


class Trial(NamedTuple):
    """Candidates that share their transforms, to be run on one fold."""

    candidates: list[Candidate]
    fold: int
    deadline: float


class TrialResult(NamedTuple):
    """For each candidate, its `Scoring.record`, or else the reason that it has none."""

    answers: list[Any]
    projection: Projection | None
    seconds: float


def run_trial(trial: Trial, folds: Folds, rules: Rules, progress: Progress = silent) -> TrialResult | None:
    """Fit on the fold's kept rows, and predict its held rows under every vote and K. None if time runs out."""
    start = time.perf_counter()
    first = trial.candidates[0]
    answers: list[Any] = []
    projection = None
    try:
        progress = until(trial.deadline, progress, f"trying: {first.method or first.name}")
        projection, rows = folds.fit(first.pipeline.transforms, trial.fold, progress)
        rows = folds.loaded(rows) if first.method else rows
        for candidate in trial.candidates:
            answers.append(_predict(candidate, rows, trial.fold, folds, rules, progress))
    except OutOfTime:
        return None
    except _DOES_NOT_APPLY as error:
        answers += [str(error) or type(error).__name__] * (len(trial.candidates) - len(answers))
    return TrialResult(answers, projection, time.perf_counter() - start)


def _predict(candidate: Candidate, rows: Rows, fold: int, folds: Folds, rules: Rules, progress: Progress) -> Any:
    question = folds.question(rows, candidate.pipeline.metric, fold, rules.k_max)
    found = question.index.nearest(question.queries, k=rules.k_max, groups=question.groups, progress=progress)
    votes = rules.votes_of(candidate, question.index)
    if found.distances.min() < 0:
        # A negative distance has no inverse to weigh by. The simplest vote stands in, and wins.
        votes = [votes[0] if vote.name == "distance" else vote for vote in votes]
    return rules.scoring.record(question, found, votes)
