"""The training rows in their folds, and the fitting of transforms on them."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from metricknn.data.data import Data
from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows, read
from metricknn.data.sparse import read_as_stored, values_per_row
from metricknn.data.split import Fold, Split
from metricknn.learning.run import WorseThanPlain
from metricknn.progress import Progress
from metricknn.scoring import Search, Space
from metricknn.search import Engine, Metric
from metricknn.transforms import Fitter, Projection, Transform

_ENOUGH_ROWS = 4000
_FEWEST_FOLDS = 2


@dataclass(frozen=True, eq=False)
class Folds:
    """All that a trial is given. It holds no test rows, so no choice can depend on them.

    Attributes:
        shared: Transforms that were fitted once for every fold and every pipeline that starts with them,
            with a fitter that goes on from them.
        extensions: For each `Candidate.extension`, these folds with its further references.
    """

    fitter: Fitter
    split: Split
    shared: tuple[tuple[Transform, ...], Fitter] | None = None
    extensions: Mapping[str, "Folds"] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Data, split: Split, seed: int, engine: Engine) -> "Folds":
        """As many of the split's folds, and of their rows, as it takes to predict enough rows."""
        random = np.random.default_rng(seed)
        folds: list[Fold] = []
        for fold in split.folds:
            if len(folds) >= _FEWEST_FOLDS and sum(len(fold.judge) for fold in folds) >= _ENOUGH_ROWS:
                break
            judge = np.sort(random.permutation(fold.judge)[:_ENOUGH_ROWS])
            folds.append(fold._replace(judge=judge, meet=judge if split.by_class else fold.meet))
        if engine.scheduler is not None:
            size = len(data) * values_per_row(data.rows) * read(data.rows, slice(0, 0)).itemsize
            require_memory(size, "sending the training rows to each worker", "tune without `scheduler`", engine.memory)
            data = replace(data, rows=read_as_stored(data.rows))
        return cls(Fitter(data, seed, replace(engine, scheduler=None)), replace(split, folds=folds))

    @property
    def data(self) -> Data:
        return self.fitter.data

    @property
    def most_neighbors(self) -> int:
        """The references that every judged row is sure to have."""
        return min(fold.most_neighbors for fold in self.split.folds)

    def first_turns(self, count: int) -> np.ndarray:
        """Among the judges of the first so many folds in turn, the place where each row comes first."""
        judged = np.concatenate([fold.judge for fold in self.split.folds[:count]])
        return np.sort(np.unique(judged, return_index=True)[1])

    def extended(self, extension: str) -> "Folds":
        """The folds for a candidate with that extension, or with none."""
        return self.extensions.get(extension, self)

    def search(self, rows: Rows, metric: Metric, fold: int) -> Search:
        """The search for a fold's judges, given all rows under its projection."""
        space = Space(self.data, rows, metric, self.fitter.engine)
        return space.of_fold(self.split.folds[fold], self.split.units.sampled)

    def sharing(self, transforms: tuple[Transform, ...]) -> "Folds":
        """These folds with the transforms fitted once on all the rows, unless they read any target."""
        projection, rows = self.fitter.fit(transforms)
        if not projection.may_validate(self.data).all():
            return self
        return replace(self, shared=(transforms, replace(self.fitter, start=projection, start_rows=self.loaded(rows))))

    def fit(self, transforms: tuple[Transform, ...], fold: int | None, progress: Progress) -> tuple[Projection, Rows]:
        """The projection from the rows that teach in one fold, or from all; and every row under it."""
        fitter = self.fitter
        if self.shared and transforms[: len(self.shared[0])] == self.shared[0]:
            done, fitter = self.shared
            transforms = transforms[len(done) :]
        teach = None if fold is None else self.split.folds[fold].teach
        with warnings.catch_warnings(action="ignore", category=WorseThanPlain):  # the race will tell
            return replace(fitter, progress=progress).fit(transforms, teach)

    def loaded(self, rows: Rows) -> Rows:
        """The rows computed once, unless memory is bounded."""
        return read_as_stored(rows) if self.fitter.engine.memory is None else rows
