"""Where a split meets a chain: the searches among the training rows that can judge a pipeline fairly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metricknn.data.data import Data
from metricknn.data.split import Fold, Split
from metricknn.model import Pipeline
from metricknn.scoring import Search, Space
from metricknn.transforms import Fitter, Projection

_REFITS = 5
"""The folds that stand in for leave-one-out where each needs a fit of its own."""


class Judging(NamedTuple):
    """Some searches, the method's name as it reads in a sentence, and the rows that are judged, in turn."""

    name: str
    searches: list[Search]
    judges: Data

    @classmethod
    def of(cls, split: Split, space: Space) -> "Judging":
        """The fewest searches that score the split's judges in that space."""
        searches = [space.of_fold(fold, split.units.sampled) for fold in split.searches]
        return cls(split.name, searches, _judges(split.searches, space.data))

    @property
    def most_neighbors(self) -> int:
        return min(search.most_neighbors for search in self.searches)


@dataclass(frozen=True, eq=False)
class Validator:
    """A pipeline, its ``projection`` as the ``fitter`` fitted it on all training rows, and those rows under it."""

    pipeline: Pipeline
    projection: Projection
    fitter: Fitter
    space: Space

    def for_choosing(self, split: Split) -> Judging | None:
        """Searches that may choose K; None if every row has been learned from, and nothing can be learned anew."""
        fair = self.projection.may_validate(self.space.data)
        held_out = fair & ~self.projection.may_test(self.space.data)
        # The rows that a learner held out spare a fit for each fold. A splitter's own folds are followed, though.
        if held_out.any() and not fair.all() and split.whole is not None:
            return self._judged_by(held_out, split)
        return self._judged_by(fair, split) if fair.all() or not self._can_refit else self._refitted(split)

    def for_testing(self, split: Split) -> Judging | None:
        """Searches that may give a test score; None if no row can."""
        fair = self.projection.may_test(self.space.data)
        return self._judged_by(fair, split) if fair.all() or not self._can_refit else self._refitted(split)

    def before_learning(self, split: Split) -> Judging:
        """Searches under only those steps of the projection that depend on no target."""
        data = self.space.data
        space = self._under(Projection(data.schema, self.projection.unsupervised_steps))
        return Judging.of(split, space)._replace(name=f"{split.name} before learning, as no rows were held out")

    @property
    def _can_refit(self) -> bool:
        return not any(transform.lessons for transform in self.pipeline.transforms)

    def _judged_by(self, fair: np.ndarray, split: Split) -> Judging | None:
        narrowed = split.judged_by(fair, self.space.data.task.strata)
        return None if narrowed is None else Judging.of(narrowed, self.space)

    def _refitted(self, split: Split) -> Judging:
        if split.whole is split.folds[0]:
            split = Split.of(min(_REFITS, split.units.number), self.space.data, self.fitter.seed)
        searches = []
        for fold in split.folds:
            projection, _ = self.fitter.fit(self.pipeline.transforms, fold.teach)
            searches.append(self._under(projection).of_fold(fold, split.units.sampled))
        return Judging(f"{split.name}, fitted anew for each fold", searches, _judges(split.folds, self.space.data))

    def _under(self, projection: Projection) -> Space:
        data = self.space.data
        return Space(data, projection.view(data.rows), self.space.metric, self.space.engine)


def _judges(folds: Sequence[Fold], data: Data) -> Data:
    rows = np.concatenate([fold.judge for fold in folds])
    return data if np.array_equal(rows, np.arange(len(data))) else data.select(rows)
