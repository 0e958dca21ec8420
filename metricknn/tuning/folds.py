"""The training rows in their folds, and the fitting of transforms on them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows, Selected, read
from metricknn.data.sparse import read_as_stored, values_per_row
from metricknn.data.splits import fold_numbers
from metricknn.data.tables import column_types
from metricknn.evaluation.curves import Question
from metricknn.evaluation.problem import Problem, truth_of
from metricknn.progress import Progress
from metricknn.search import Engine, Index, Metric, most_neighbors
from metricknn.transforms import Projection, TrainingRows, Transform
from metricknn.transforms.projection import fit_transforms

_ENOUGH_ROWS = 4000
_FEWEST_FOLDS = 2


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
    """All that a trial is given. It holds no test rows, so no choice can depend on them.

    Attributes:
        apart: If the folds hold whole classes, their rows meet each other, but none that has its own code here.
    """

    training: TrainingRows
    splits: list[Fold]
    apart: np.ndarray | None = None
    shared: SharedStart | None = None

    @classmethod
    def of(cls, problem: Problem, count: int, validate: str, seed: int, engine: Engine) -> "Folds":
        """Of ``count`` folds, as many as it takes to predict enough rows."""
        random = np.random.default_rng(seed)
        if validate == "classes":
            numbers = _deal_classes(problem.labels, count, random)
        else:
            numbers = fold_numbers(
                problem.labels.strata, count, seed=seed, groups=problem.groups, copies=problem.copies
            )
        splits: list[Fold] = []
        for fold in range(numbers.max() + 1):
            if fold >= _FEWEST_FOLDS and sum(len(split.held) for split in splits) >= _ENOUGH_ROWS:
                break
            held = random.permutation(np.flatnonzero(numbers == fold))[:_ENOUGH_ROWS]
            splits.append(Fold(np.flatnonzero(numbers != fold), np.sort(held)))
        rows = problem.references
        if engine.scheduler is not None and not column_types(rows):  # a table is in memory, and keeps its types
            size = rows.shape[0] * values_per_row(rows) * read(rows, slice(0, 0)).itemsize
            require_memory(size, "sending the training rows to each worker", "tune without `scheduler`", engine.memory)
            rows = read_as_stored(rows)
        training = TrainingRows(rows, problem.labels, problem.groups, seed, replace(engine, scheduler=None))
        return cls(training, splits, problem.validation_groups if validate == "classes" else None)

    @property
    def most_neighbors(self) -> int:
        """The references that every held row is sure to have."""
        if self.apart is None:
            return min(len(fold.kept) for fold in self.splits)
        return min(most_neighbors(self.apart[fold.held], self.apart[fold.held]) for fold in self.splits)

    def question(self, rows: Rows, metric: Metric, fold: int, depth: int) -> Question:
        """The search for a fold's held rows, given all rows under its projection."""
        kept, held = self.splits[fold]
        labels = self.training.labels
        assert labels is not None
        # Every rank is exact, so that no device or cluster can tip a choice.
        engine = replace(self.training.engine, exact_ranks=max(depth, 11))
        references = kept if self.apart is None else held
        index = Index(Selected(rows, references), metric, engine)
        known = replace(labels, codes=labels.codes[references])
        if self.apart is None:
            return Question(index, known, Selected(rows, held), truth_of(labels)[held])
        return Question(index, known, None, known.codes, self.apart[held])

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
        return read_as_stored(rows) if self.training.engine.memory is None else rows


def _deal_classes(labels: Labels, count: int, random: np.random.Generator) -> np.ndarray:
    """Each row's fold, such that a fold holds at least two whole classes."""
    classes = len(labels.classes)
    if classes < 2 * _FEWEST_FOLDS:
        raise ValueError(f"{classes} classes are too few to hold some out; give at least 4, or leave out `validate`")
    return (random.permutation(classes) % min(count, classes // 2))[labels.codes]
