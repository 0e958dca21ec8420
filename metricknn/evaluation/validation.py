"""Where a split meets a chain: the searches that can judge a pipeline fairly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle
from typing import NamedTuple

import numpy as np

from metricknn.data.data import Data
from metricknn.data.split import Split
from metricknn.model import Pipeline
from metricknn.scoring import Search, Space
from metricknn.transforms import Fitter, Projection

_REFITS = 5
"""The folds that stand in for leave-one-out where each needs a fit of its own."""


class Judging(NamedTuple):
    """The method's name as it reads in a sentence, its searches, the rows that they judge in turn, and their spaces."""

    name: str
    searches: list[Search]
    judges: Data
    spaces: Sequence[Space]

    @classmethod
    def of(cls, name: str, split: Split, spaces: Sequence[Space]) -> "Judging":
        """The split's searches, each in its own of the ``spaces``, or all in the only one."""
        searches = [space.of_fold(fold, split.units.sampled) for fold, space in zip(split.searches, cycle(spaces))]
        data = spaces[0].data
        rows = np.concatenate([fold.judge for fold in split.searches])
        judges = data if np.array_equal(rows, np.arange(len(data))) else data.select(rows)
        return cls(name, searches, judges, spaces)

    @property
    def most_neighbors(self) -> int:
        return min(search.most_neighbors for search in self.searches)


@dataclass(frozen=True, eq=False)
class Validator:
    """A pipeline, and its ``projection`` as the ``fitter`` fitted it on all training rows."""

    pipeline: Pipeline
    projection: Projection
    fitter: Fitter

    def of_test(self, test: Data, own_split: Split | None) -> Judging:
        """The search of test rows: among the training rows or, if they have their ``own_split``, among themselves."""
        rows = self.projection.view(test.rows)
        if own_split:
            return Judging.of("unseen-class", own_split, [replace(self._space, data=test, rows=rows)])
        return Judging("test", [self._space.of_test(test, rows)], test, [self._space])

    def for_choosing(self, split: Split) -> Judging | None:
        """Searches that may choose K; None if every row has been learned from, and nothing can be learned anew."""
        fair = self.projection.may_validate(self.fitter.data)
        held_out = fair & ~self.projection.may_test(self.fitter.data)
        # The rows that a learner held out spare a fit for each fold. A splitter's own folds are followed, though.
        if held_out.any() and not fair.all() and split.whole is not None:
            return self._judged_by(held_out, split)
        return self._refitted(fair, split) or self._judged_by(fair, split)

    def for_testing(self, split: Split) -> Judging | None:
        """Searches that may give a test score; None if no row can."""
        fair = self.projection.may_test(self.fitter.data)
        return self._refitted(fair, split) or self._judged_by(fair, split)

    def before_learning(self, split: Split) -> Judging:
        """Searches under only those steps of the projection that depend on no target."""
        space = self._under(Projection(self.fitter.data.schema, self.projection.unsupervised_steps))
        return Judging.of(f"{split.name} before learning, as no rows were held out", split, [space])

    def _judged_by(self, fair: np.ndarray, split: Split) -> Judging | None:
        narrowed = split.judged_by(fair, self.fitter.data.task.strata)
        return Judging.of(narrowed.name, narrowed, [self._space]) if narrowed else None

    def _refitted(self, fair: np.ndarray, split: Split) -> Judging | None:
        """Searches under a fit for each fold; None if all rows are ``fair``, or if a step came already learned."""
        if fair.all() or any(transform.lessons for transform in self.pipeline.transforms):
            return None
        if split.whole is split.folds[0]:
            split = Split.of(min(_REFITS, split.units.number), self.fitter.data, self.fitter.seed)
        spaces = [self._under(self.fitter.fit(self.pipeline.transforms, fold.teach)[0]) for fold in split.folds]
        return Judging.of(f"{split.name}, fitted anew for each fold", replace(split, whole=None), spaces)

    @cached_property
    def _space(self) -> Space:
        return self._under(self.projection)

    def _under(self, projection: Projection) -> Space:
        data = self.fitter.data
        return Space(data, projection.view(data.rows), self.pipeline.metric, self.fitter.engine)
