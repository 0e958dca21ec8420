"""One fit and search on one fold: the unit of work, here or on a Dask worker."""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from metricknn.data.rows import Rows, Selected
from metricknn.progress import Progress, silent
from metricknn.search import Index, winners
from metricknn.transforms import Projection
from metricknn.tuning.candidates import Candidate
from metricknn.tuning.folds import Folds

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
    k_max: int
    ties: str
    deadline: float


class TrialResult(NamedTuple):
    """For each candidate, its predictions shaped (votes, K, held rows), or else the reason that it has none."""

    answers: list[np.ndarray | str]
    projection: Projection | None
    seconds: float


def run_trial(trial: Trial, folds: Folds, progress: Progress = silent) -> TrialResult | None:
    """Fit on the fold's kept rows, and predict its held rows under every vote and K. None if time runs out."""
    start = time.perf_counter()
    first = trial.candidates[0]
    answers: list[np.ndarray | str] = []
    projection = None
    try:
        progress = until(trial.deadline, progress, f"trying: {first.method or first.name}")
        projection, rows = folds.fit(first.pipeline.transforms, trial.fold, progress)
        rows = folds.loaded(rows) if first.method else rows
        for candidate in trial.candidates:
            answers.append(_predict(candidate, rows, trial, folds, progress))
    except OutOfTime:
        return None
    except _DOES_NOT_APPLY as error:
        answers += [str(error) or type(error).__name__] * (len(trial.candidates) - len(answers))
    return TrialResult(answers, projection, time.perf_counter() - start)


def neighbor_spread(index: Index) -> float:
    """How much farther the tenth neighbour typically is than the first: a temperature's unit under any metric."""
    count = index.references.shape[0]
    sample = Selected(index.references, np.arange(0, count, -(-count // 200)))
    distances = index.nearest(sample, k=min(11, count)).distances
    gaps = distances[:, -1] - distances[:, min(1, count - 1)]  # the first is the row itself
    return float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0


def _predict(candidate: Candidate, rows: Rows, trial: Trial, folds: Folds, progress: Progress) -> np.ndarray:
    kept, held = folds.splits[trial.fold]
    labels = folds.training.select(kept).labels
    assert labels is not None
    # Every rank is exact, so that no device or cluster can tip a choice.
    engine = replace(folds.training.engine, exact_ranks=max(trial.k_max, 11))
    index = Index(Selected(rows, kept), candidate.pipeline.metric, engine)
    found = index.nearest(Selected(rows, held), k=trial.k_max, progress=progress)
    votes = candidate.votes(neighbor_spread(index), trial.ties)
    if found.distances.min() < 0:
        # A user's distance can be negative, and then has no inverse to weigh by. The simplest vote stands in, and wins.
        votes = [votes[0] if vote.name == "distance" else vote for vote in votes]
    return np.array([winners(found, labels, vote).T for vote in votes], np.min_scalar_type(len(labels.classes)))
