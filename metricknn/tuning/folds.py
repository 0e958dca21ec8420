"""The training rows in their folds, and the fitting of transforms on them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows, read
from metricknn.data.splits import fold_numbers
from metricknn.evaluation.problem import Problem
from metricknn.progress import Progress
from metricknn.search import Engine
from metricknn.transforms import Projection, TrainingRows, Transform
from metricknn.transforms.projection import fit_transforms

_MOST_HELD_ROWS = 4000


class Fold(NamedTuple):
    """The numbers of the rows to fit on, and of those to predict."""

    kept: np.ndarray
    held: np.ndarray


class SharedStart(NamedTuple):
    """Transforms that were fitted once for every learner and fold, and all the rows under them."""

    transforms: tuple[Transform, ...]
    projection: Projection
    rows: Rows


@dataclass(frozen=True, eq=False)
class Folds:
    """All that a trial is given. It holds no test rows, so no choice can depend on them."""

    training: TrainingRows
    splits: list[Fold]
    shared: SharedStart | None = None

    @classmethod
    def of(cls, problem: Problem, count: int, seed: int, engine: Engine) -> "Folds":
        numbers = fold_numbers(problem.labels.strata, count, seed=seed, groups=problem.groups, copies=problem.copies)
        random = np.random.default_rng(seed)
        splits = []
        for fold in range(count):
            held = random.permutation(np.flatnonzero(numbers == fold))[:_MOST_HELD_ROWS]
            splits.append(Fold(np.flatnonzero(numbers != fold), np.sort(held)))
        rows = problem.references
        if engine.scheduler is not None:
            size = rows.shape[0] * read(rows, slice(0, 1)).nbytes
            require_memory(size, "sending the training rows to each worker", "tune without `scheduler`", engine.memory)
            rows = read(rows)
        return cls(TrainingRows(rows, problem.labels, problem.groups, seed, replace(engine, scheduler=None)), splits)

    def sharing(self, transforms: tuple[Transform, ...]) -> "Folds":
        """With these transforms fitted once, on all the rows. They must use no labels."""
        projection = fit_transforms(transforms, self.training)
        rows = self.loaded(projection.view(self.training.rows))
        return replace(self, shared=SharedStart(transforms, projection, rows))

    def fit(self, transforms: tuple[Transform, ...], fold: int | None, progress: Progress) -> tuple[Projection, Rows]:
        """The projection from one fold's kept rows, or from all; and every row under it."""
        count, features = self.training.rows.shape
        kept = np.arange(count) if fold is None else self.splits[fold].kept
        start = SharedStart((), Projection(features), self.training.rows)
        if self.shared and transforms[:-1] == self.shared.transforms:
            start = self.shared
        training = replace(self.training, rows=start.rows, progress=progress).select(kept)
        rest = fit_transforms(transforms[len(start.transforms) :], training)
        projection = start.projection.then(rest)
        if projection.held_out is not None:
            projection = replace(projection, held_out=kept[projection.held_out]).learned_from(self.training.rows)
        return projection, rest.view(start.rows)

    def loaded(self, rows: Rows) -> Rows:
        """The rows computed once, unless memory is bounded."""
        return read(rows) if self.training.engine.memory is None else rows
