"""One fit and search on one fold: the unit of work, here or on a Dask worker."""

import time
from itertools import groupby
from typing import NamedTuple

from metricknn.model.calibrating import unit_of
from metricknn.progress import Progress, silent
from metricknn.scoring.probabilities import SPREAD_RANK
from metricknn.scoring.reading import Readers
from metricknn.scoring.score import Ballot
from metricknn.search import Vote
from metricknn.transforms import Projection
from metricknn.tuning.candidates import Candidate
from metricknn.tuning.choice import Record
from metricknn.tuning.folds import Folds
from metricknn.tuning.votes import Rules

FEW_HELD_OUT = 100
"""If a learner holds fewer rows out than this, the folds calibrate it."""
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


class Trial(NamedTuple):
    """Candidates that share their transforms, to be run on one fold."""

    candidates: list[Candidate]
    fold: int
    deadline: float


class TrialResult(NamedTuple):
    """For each candidate its record, or else the reason that it has none."""

    answers: list[Record | str]
    projection: Projection | None
    seconds: float


def run_trial(trial: Trial, folds: Folds, rules: Rules, progress: Progress = silent) -> TrialResult | None:
    """Fit on the fold's kept rows, and predict its held rows under every vote and K. None if time runs out."""
    start = time.perf_counter()
    first = trial.candidates[0]
    folds = folds.extended(first.extension)
    answers: list[Record | str] = []
    projection = None
    try:
        progress = until(trial.deadline, progress, f"trying: {first.name}")
        projection, rows = folds.fit(first.pipeline.transforms, trial.fold, progress)
        rows = folds.loaded(rows) if first.learner else rows
        spares_few_rows = any(len(lesson.held_out) < FEW_HELD_OUT for lesson in projection.lessons)
        calibrates = (folds.split.calibrates or spares_few_rows) and not folds.split.by_class
        for metric, candidates in groupby(trial.candidates, lambda candidate: candidate.pipeline.metric):
            search = folds.search(rows, metric, trial.fold)
            depth = Readers(search, [rules.score, rules.score.by_k], Ballot(Vote(), rules.k_max)).depth
            found = search.nearest(max(depth, min(SPREAD_RANK, folds.most_neighbors)), progress)
            unit = unit_of(rows, metric, search.engine) if calibrates else 0
            for candidate in candidates:
                answers.append(Record(candidate, search, found, rules, unit))
    except OutOfTime:
        return None
    except _DOES_NOT_APPLY as error:
        answers += [str(error) or type(error).__name__] * (len(trial.candidates) - len(answers))
    return TrialResult(answers, projection, time.perf_counter() - start)
