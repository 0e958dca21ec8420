"""One fit and search on one fold: the unit of work, here or on a Dask worker."""

import time
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from metricknn.progress import Progress, silent
from metricknn.scoring import Score, Search
from metricknn.scoring.probabilities import SPREAD_RANK
from metricknn.scoring.reading import readers_of
from metricknn.scoring.score import Ballot
from metricknn.search import Neighbors, Vote
from metricknn.transforms import Projection
from metricknn.tuning.candidates import Candidate
from metricknn.tuning.choice import Record
from metricknn.tuning.fold_calibration import unit_of
from metricknn.tuning.folds import Folds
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
    """What is the same for every trial.

    Attributes:
        votes: Those that are tried for a candidate that names none.
        finer: Whether the rows are so few that a finer loss picks among what the score cannot tell apart.
    """

    score: Score
    votes: tuple[Vote, ...]
    k_max: int
    finer: bool

    def votes_of(self, candidate: Candidate, index: Any = None) -> list[Vote]:
        """The votes to try. With the ``index`` that is searched, their temperatures are in its units."""
        if vote := candidate.pipeline.vote:
            return [replace(vote, temperature=value) for value in candidate.temperatures] or [vote]
        if index is None:
            return list(self.votes)
        spread = neighbor_spread(index)
        return [at_spread(vote, spread) for vote in self.votes]


class Trial(NamedTuple):
    """Candidates that share their transforms, to be run on one fold."""

    candidates: list[Candidate]
    fold: int
    deadline: float


class Answer(NamedTuple):
    """A candidate's record on a fold. If the folds must calibrate it, ``unit`` is the scale of its distances."""

    record: Record
    unit: float | None


class TrialResult(NamedTuple):
    """For each candidate its answer, or else the reason that it has none."""

    answers: list[Answer | str]
    projection: Projection | None
    seconds: float


def run_trial(trial: Trial, folds: Folds, rules: Rules, progress: Progress = silent) -> TrialResult | None:
    """Fit on the fold's kept rows, and predict its held rows under every vote and K. None if time runs out."""
    start = time.perf_counter()
    first = trial.candidates[0]
    folds = folds.extended(first.extension)
    answers: list[Answer | str] = []
    projection = None
    try:
        progress = until(trial.deadline, progress, f"trying: {first.name}")
        projection, rows = folds.fit(first.pipeline.transforms, trial.fold, progress)
        rows = folds.loaded(rows) if first.learner else rows
        calibrates = not folds.split.by_class and any(not len(lesson.held_out) for lesson in projection.lessons)
        for metric, candidates in groupby(trial.candidates, lambda candidate: candidate.pipeline.metric):
            search = folds.search(rows, metric, trial.fold)
            (reader,) = readers_of(search, [rules.score], Ballot(Vote(), rules.k_max))
            found = search.nearest(max(reader.depth, min(SPREAD_RANK, folds.most_neighbors)), progress)
            unit = unit_of(rows, metric, search.engine) if calibrates else None
            for candidate in candidates:
                answers.append(Answer(_record(candidate, search, found, rules, calibrates), unit))
    except OutOfTime:
        return None
    except _DOES_NOT_APPLY as error:
        answers += [str(error) or type(error).__name__] * (len(trial.candidates) - len(answers))
    return TrialResult(answers, projection, time.perf_counter() - start)


def _record(candidate: Candidate, search: Search, found: Neighbors, rules: Rules, calibrates: bool) -> Record:
    votes = rules.votes_of(candidate, search.searcher)
    if found.distances.min() < 0 and candidate.pipeline.vote is None:
        # A negative distance has no inverse to weigh by. The simplest vote stands in, and wins.
        votes = [votes[0] if vote.name == "distance" else vote for vote in votes]
    k = candidate.pipeline.k if votes[0].weighting.usual_k else None
    ballots = [Ballot(vote, k or rules.k_max, k) for vote in votes]
    return Record.of(rules.score, search, found, ballots, finer=rules.finer, calibrates=calibrates)
