"""Which rows may calibrate a model: never those that its metric was learned from."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from metricknn.data.copies import copy_groups, fingerprints
from metricknn.data.labels import Labels
from metricknn.data.rows import Rows, Selected
from metricknn.data.splits import joined_groups
from metricknn.model.calibration import Calibration
from metricknn.model.probabilities import Evidence
from metricknn.progress import Progress
from metricknn.search import Engine, most_neighbors

if TYPE_CHECKING:
    from metricknn.model.model import Model

_DEEPEST = 256
_MOST_OWN = 5000
_MOST_FITTING = 1500
_FEW_FRESH = 100
"""Under this many fresh rows, none is spared for fitting the softmax, if the references can fit it."""
_OWN_BESIDE_FRESH = 500
_WORTH_OF_OWN = 50
"""Beside fresh rows, all the references together count as this many in the fit."""
_MOST_COPIES = 10
"""Rows that come more often than this on average are the values of a discrete table, which new rows repeat too."""


class NeedsFreshRows(ValueError):
    """None of a model's references can calibrate it."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.cause}; calibrate on fresh labelled rows"


def not_learned_from(model: "Model") -> np.ndarray:
    """The numbers of the references that may calibrate the model."""
    count = len(model.labels.codes)
    if model.projection.method is None:
        return np.arange(count)
    first_added = count - (model.added or 0)
    held = model.projection.held_out_among(model.references)
    held = held[held < first_added]
    # Rows that were added later join at the same rate, so that each class keeps its weight.
    rate = len(held) / first_added if first_added else 1
    added = np.random.default_rng(0).permutation(np.arange(first_added, count))
    return np.concatenate([held, added[: round(rate * len(added))]])


@dataclass(frozen=True, eq=False)
class Calibrator:
    """Searches for one model's calibration. ``groups`` holds one for each reference, or is None."""

    model: "Model"
    groups: Any
    engine: Engine
    progress: Progress

    def on_own_rows(self) -> Calibration:
        """By leave-one-out: of every reference, or under a learned metric of those that it was not learned from."""
        evidence = self._own_evidence(_MOST_OWN)
        count = len(evidence.truth)
        if self.model.projection.method is not None:
            source = f"{count:,} references held out of learning"
        else:
            source = f"{count:,} references, by leave-one{'' if self.groups is None else '-group'}-out"
        return Calibration.fit(evidence, len(self.model.classes), source)

    def on_fresh_rows(self, rows: Rows, labels: Any) -> Calibration:
        """Some of the rows fit the softmax. Only the others set the thresholds, which is what guarantees coverage."""
        truth = self.model.labels.codes_of(labels, "labels", rows=rows.shape[0])
        usable = np.random.default_rng(0).permutation(self._usable(rows, truth))
        parts = []
        try:
            parts.append(self._own_evidence(_OWN_BESIDE_FRESH))
        except NeedsFreshRows:
            if len(usable) < 3:
                raise ValueError(f"{len(usable)} fresh rows cannot calibrate this model; give at least 3") from None
        own = sum(len(part.truth) for part in parts)
        fitting = 0 if own and len(usable) < _FEW_FRESH else min(len(usable) // 3, _MOST_FITTING)
        parts += self._fresh_evidence(rows, truth, usable[:fitting])
        importance = np.ones(own + fitting)
        if own and fitting:
            importance[:own] = min(_WORTH_OF_OWN / own, 1)
        return Calibration.fit(
            Evidence.joined(*parts),
            len(self.model.classes),
            f"{len(usable):,} fresh rows",
            importance=importance,
            scored=self._fresh_evidence(rows, truth, usable[fitting:]),
        )

    def _own_evidence(self, most: int) -> Evidence:
        model = self.model
        chosen = np.sort(np.random.default_rng(0).permutation(not_learned_from(model))[:most])
        if not len(chosen):
            raise NeedsFreshRows(
                f"the metric was learned by {model.projection.method}, and no reference is known to have been "
                "held out of that, so they would all flatter it"
            )
        groups = self._kept_apart()
        depth = min(_DEEPEST, most_neighbors(groups, groups[chosen]))
        if depth < 1:
            raise NeedsFreshRows("the references are all one row or one group")
        queries = model.projection.view(Selected(model.references, chosen))
        found = model.segments.whole(self.engine).stream(
            queries, k=depth, exact_ranks=depth, groups=groups, query_groups=groups[chosen], progress=self._report
        )
        codes = model.labels.codes
        truth = codes[chosen]
        evidence = Evidence.joined(
            *(Evidence.of(slab, codes, truth[start : start + len(slab.indices)]) for start, slab in found)
        )
        if not (evidence.codes == truth[:, None]).any():
            raise NeedsFreshRows("no reference meets another of its own class")
        return evidence

    def _kept_apart(self) -> np.ndarray:
        """A code for each reference, shared by those that must not vouch for each other: a group, or copies."""
        count = len(self.model.labels.codes)
        copies = copy_groups(self.model.references)
        if copies is not None and count > _MOST_COPIES * len(np.unique(copies)):
            copies = None
        if self.groups is not None:
            return joined_groups(Labels.encode(self.groups, "groups", rows=count).codes, copies)
        return np.arange(count) if copies is None else copies

    def _usable(self, rows: Rows, truth: np.ndarray) -> np.ndarray:
        """The numbers of the fresh rows that are of a known class, and are not training rows given again."""
        known = truth < len(self.model.classes)
        if not known.any():
            raise ValueError("none of the labels is a class of the model; check them, or add their classes first")
        if not known.all():
            message = f"{np.sum(~known):,} rows are of classes that the model lacks, and take no part in calibrating"
            warnings.warn(message, stacklevel=4)
        distinct, sizes = np.unique(fingerprints(self.model.references), return_counts=True)
        copied = np.isin(fingerprints(rows), distinct)
        # New rows repeat a reference about as often as the references repeat each other.
        natural = sizes[sizes > 1].sum() / sizes.sum()
        if copied.mean() <= 1.5 * natural + 0.02:
            return np.flatnonzero(known)
        if copied[known].all():
            raise ValueError(
                "these rows are the model's own references, and each would find itself; "
                "give rows that it has not seen, or give none to calibrate on its references"
            )
        message = f"{np.sum(copied):,} rows are copies of references, and take no part in calibrating"
        warnings.warn(message, stacklevel=4)
        return np.flatnonzero(known & ~copied)

    def _fresh_evidence(self, rows: Rows, truth: np.ndarray, chosen: np.ndarray) -> Iterator[Evidence]:
        if not len(chosen):
            return
        model = self.model
        chosen = np.sort(chosen)
        depth = min(_DEEPEST, len(model.labels.codes))
        queries = model.projection.view(Selected(rows, chosen))
        searcher = model.segments.searcher(self.engine)
        for start, slab in searcher.stream(queries, k=depth, exact_ranks=depth, progress=self._report):
            yield Evidence.of(slab, model.labels.codes, truth[chosen[start : start + len(slab.indices)]])

    def _report(self, stage: str, done: int, total: int) -> None:
        self.progress("calibrating", done, total)
