"""One fit and search on one fold: the unit of work, here or on a Dask worker."""

import time
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.rows import Rows, Selected, read
from metricknn.learning import learn
from metricknn.progress import Progress, silent
from metricknn.search import Engine, Index, Metric, Vote, winners
from metricknn.transforms.projection import Projection
from metricknn.tuning.candidates import Candidate

VOTES = (("uniform", 1.0), ("distance", 1.0), ("softmax", 1.0), ("softmax", 0.5), ("softmax", 0.25))
"""Each vote, with its temperature in units of `neighbor_spread`. The simplest is first."""

WIDEST = 768
COMPONENTS = 384
"""Learners see rows wider than `WIDEST` through this many principal components."""

_FAILURES = (ValueError, TypeError, ArithmeticError, MemoryError, RuntimeError)


class OutOfTime(Exception):
    """Raised from a progress call, to stop whatever is running."""


def until(deadline: float, progress: Progress, stage: str) -> Progress:
    """Progress that is reported under ``stage``, and that stops the work at a `time.time` deadline."""

    def report(_: str, done: int, total: int) -> None:
        if time.time() > deadline:
            raise OutOfTime
        progress(stage, done, total)

    return report


class Task(NamedTuple):
    """Candidates that share a normalisation and a learner, and so one fit."""

    candidates: tuple[Candidate, ...]
    fold: int
    deadline: float


class Trial(NamedTuple):
    """For each candidate, its predictions shaped (votes, K, held rows), or else the reason that it has none."""

    answers: dict[Candidate, np.ndarray | str]
    projection: Projection | None
    seconds: float


@dataclass(frozen=True, eq=False)
class Arena:
    """The training rows and their folds. It holds no test rows, so no choice can depend on them.

    Attributes:
        splits: For each fold, the numbers of the rows to fit on and of those to predict.
        reduced: The PCA that learners start from, if any, and the rows under it.
    """

    references: Rows
    labels: Labels
    groups: np.ndarray | None
    splits: list[tuple[np.ndarray, np.ndarray]]
    k_max: int
    ties: str
    seed: int
    engine: Engine
    reduced: tuple[Projection, Rows] | None = None

    def for_learners(self, norm: str) -> "Arena":
        """With wide rows reduced once, for every learner and fold. PCA uses no labels, so it may see all the rows."""
        count, width = self.references.shape
        if width <= WIDEST or count <= COMPONENTS:
            return self
        try:
            pca = Projection.fit(self.references, norm=norm, pca=COMPONENTS)
        except ValueError:  # too wide even for that; each learner will give its own reason
            return self
        return replace(self, reduced=(pca, self.loaded(pca.view(self.references))))

    def fit(self, candidate: Candidate, fold: int | None, progress: Progress) -> tuple[Projection, Rows]:
        """The candidate's projection from one fold's fitting rows, or from all; and every row under it."""
        kept = np.arange(len(self.labels.codes)) if fold is None else self.splits[fold][0]
        if candidate.method is None:
            projection = Projection.fit(Selected(self.references, kept), norm=candidate.norm)
            return projection, projection.view(self.references)
        pca, rows = self.reduced or (None, self.references)
        groups = None if self.groups is None else self.groups[kept]
        options: dict[str, Any] = {"groups": groups, "seed": self.seed, "progress": progress} | vars(self.engine)
        norm = candidate.norm if pca is None else "none"
        learned = learn(Selected(rows, kept), self.labels.codes[kept], candidate.method, norm=norm, **options)
        return learned if pca is None else _after_pca(pca, learned), learned.view(rows)

    def loaded(self, rows: Rows) -> Rows:
        """The rows computed once, unless memory is bounded."""
        return read(rows) if self.engine.memory is None else rows


def run_trial(task: Task, arena: Arena, progress: Progress = silent) -> Trial | None:
    """Fit on the rest of the fold's rows and predict its held rows under every vote and K. None if time runs out."""
    start, first = time.perf_counter(), task.candidates[0]
    progress = until(task.deadline, progress, f"trying: {first.method or first.name}")
    answers: dict[Candidate, np.ndarray | str] = {}
    try:
        progress("", 0, 1)
        projection, rows = arena.fit(first, task.fold, progress)
        rows = arena.loaded(rows) if first.method else rows
        for candidate in task.candidates:
            answers[candidate] = _predict(arena, rows, candidate.metric, task.fold, progress)
    except OutOfTime:
        return None
    except _FAILURES as error:
        answers = dict.fromkeys(task.candidates, str(error) or type(error).__name__) | answers
        projection = None
    return Trial(answers, projection, time.perf_counter() - start)


def neighbor_spread(index: Index, references: Rows) -> float:
    """How much farther the tenth neighbour typically is than the first: a temperature's unit under any metric."""
    count = references.shape[0]
    sample = Selected(references, np.arange(0, count, -(-count // 200)))
    distances = index.nearest(sample, k=min(11, count)).distances
    gaps = distances[:, -1] - distances[:, min(1, count - 1)]  # the first is the row itself
    return float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0


def vote_of(number: int, spread: float, ties: str) -> Vote:
    """One of `VOTES`, at a temperature of two digits."""
    name, factor = VOTES[number]
    return Vote(name, float(f"{factor * spread:.2g}"), ties) if name == "softmax" else Vote(name, ties=ties)


def _predict(arena: Arena, rows: Rows, metric: str, fold: int, progress: Progress) -> np.ndarray:
    kept, held = arena.splits[fold]
    references, labels = Selected(rows, kept), replace(arena.labels, codes=arena.labels.codes[kept])
    # Every rank is exact, so that no device or cluster can tip a choice.
    index = Index(references, Metric.of(metric), engine=replace(arena.engine, exact_ranks=max(arena.k_max, 11)))
    found = index.nearest(Selected(rows, held), k=arena.k_max, progress=progress)
    spread = neighbor_spread(index, references)
    answers = [winners(found, labels, vote_of(number, spread, arena.ties)).T for number in range(len(VOTES))]
    return np.array(answers, np.min_scalar_type(len(labels.classes)))


def _after_pca(pca: Projection, learned: Projection) -> Projection:
    """One projection that does both. The principal axes are orthonormal, so the second mean can be carried back."""
    assert pca.matrix is not None and learned.matrix is not None and learned.mean is not None
    mean, matrix = pca.mean + learned.mean @ pca.matrix, learned.matrix @ pca.matrix
    notes = (f"PCA first brought the {pca.features:,} features down to {pca.dim}.", *learned.notes)
    return replace(learned, features=pca.features, before=pca.before, mean=mean, matrix=matrix, notes=notes)
