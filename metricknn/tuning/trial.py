"""One fit and search on one fold: the unit of work, here or on a Dask worker."""

import time
from typing import Any, NamedTuple

from metricknn.evaluation.curves import Question
from metricknn.model.probabilities import SPREAD_RANK, Evidence
from metricknn.progress import Progress, silent
from metricknn.search import Index, Neighbors, Vote
from metricknn.search.reducers.stream import first_neighbors
from metricknn.transforms import Projection
from metricknn.tuning.calibration import fold_evidence, holds_none_out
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


class Answer(NamedTuple):
    """A candidate's `Scoring.record` on a fold, and its `fold_evidence` if it will need that to be calibrated."""

    record: Any
    evidence: Evidence | None


class TrialResult(NamedTuple):
    """For each candidate its answer, or else the reason that it has none."""

    answers: list[Answer | str]
    projection: Projection | None
    seconds: float


def run_trial(trial: Trial, folds: Folds, rules: Rules, progress: Progress = silent) -> TrialResult | None:
    """Fit on the fold's kept rows, and predict its held rows under every vote and K. None if time runs out."""
    start = time.perf_counter()
    first = trial.candidates[0]
    answers: list[Answer | str] = []
    projection = None
    try:
        progress = until(trial.deadline, progress, f"trying: {first.method or first.name}")
        projection, rows = folds.fit(first.pipeline.transforms, trial.fold, progress)
        rows = folds.loaded(rows) if first.method else rows
        classifies = folds.apart is None and rules.scoring.labels.task == "classification"
        calibrates = classifies and holds_none_out(projection)
        depth = max(rules.k_max, min(SPREAD_RANK, folds.most_neighbors)) if calibrates else rules.k_max
        for candidate in trial.candidates:
            question = folds.question(rows, candidate.pipeline.metric, trial.fold, depth)
            found = question.index.nearest(question.queries, k=depth, groups=question.groups, progress=progress)
            record = _record(candidate, question, first_neighbors(found, rules.k_max), rules)
            answers.append(Answer(record, fold_evidence(question, found, rows) if calibrates else None))
    except OutOfTime:
        return None
    except _DOES_NOT_APPLY as error:
        answers += [str(error) or type(error).__name__] * (len(trial.candidates) - len(answers))
    return TrialResult(answers, projection, time.perf_counter() - start)


def _record(candidate: Candidate, question: Question, found: Neighbors, rules: Rules) -> Any:
    votes = rules.votes_of(candidate, question.index)
    if found.distances.min() < 0:
        # A negative distance has no inverse to weigh by. The simplest vote stands in, and wins.
        votes = [votes[0] if vote.name == "distance" else vote for vote in votes]
    return rules.scoring.record(question, found, votes)
