"""Which rows calibrate a model, and the searches for them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from metricknn.data.copies import chance_matches
from metricknn.data.data import Data
from metricknn.data.labels import Labels
from metricknn.data.rows import Rows, Selected, block_rows, spans
from metricknn.data.split import Fold
from metricknn.model.calibration import CALIBRATIONS, Calibration
from metricknn.progress import Progress, named
from metricknn.scoring import Search, Space
from metricknn.scoring.probabilities import Evidence
from metricknn.search import Engine, Index, Metric

if TYPE_CHECKING:
    from metricknn.model.model import Model

MOST_OWN = 5000
_MOST_FITTING = 1500
_FEW_FRESH = 100
"""Under this many fresh rows, none is spared for fitting, if the references can do that."""
_OWN_BESIDE_FRESH = 500
_WORTH_OF_OWN = 50
"""Beside fresh rows, all the references together count as this many in the fit."""
_LATEST_SHARE = 0.2
"""Of references in time order, only this share judges, each by those that are earlier than all of them."""
_SAMPLED_ROWS = 100
_SLIPS = 0.02
"""The share of fresh rows that may be copies of references without their being thought training rows."""


class NeedsFreshRows(ValueError):
    """None of a model's references can calibrate it. Its one argument says why."""

    def __str__(self) -> str:
        return f"{self.args[0]}; calibrate on fresh labelled rows"


def _grouped(model: "Model") -> Data:
    """The references, with a splitter's folds as their groups if they have no others."""
    data = model.data
    return data if data.groups or model.folds is None else replace(data, groups=Labels.encode(model.folds))


def own_judges(model: "Model") -> np.ndarray:
    """The numbers of the references that may calibrate the model."""
    data = _grouped(model)
    first_added = len(data) - model.added
    fair = np.flatnonzero(model.projection.may_validate(data))
    if data.moments is not None:
        return np.intersect1d(fair, data.units().hold_out(data.task.strata, _LATEST_SHARE)[1])
    held = fair[fair < first_added]
    # Rows that were added later join at the same rate, so that each class keeps its weight.
    rate = len(held) / first_added if first_added else 1
    added = np.random.default_rng(0).permutation(fair[len(held) :])
    return np.concatenate([held, added[: round(rate * len(added))]])


def unit_of(rows: Rows, metric: Metric, engine: Engine) -> float:
    """The mean distance among the same few training rows. Each run of a learner has a scale of its own."""
    sample = Selected(rows, np.sort(np.random.default_rng(0).permutation(rows.shape[0])[:_SAMPLED_ROWS]))
    count = sample.shape[0]
    distances = Index(sample, metric, engine).nearest(k=count - 1, exact_ranks=count).distances
    return float(np.abs(distances).mean()) or 1.0


@dataclass(frozen=True, eq=False)
class Calibrator:
    """Searches for one model's calibration. With ``follows_vote``, its answers will be the vote's."""

    model: "Model"
    engine: Engine
    progress: Progress
    follows_vote: bool = False

    def on_own_rows(self) -> Calibration:
        """By leave-one-out: of every reference, or under a learned metric of those that it was not learned from."""
        data = self._references
        evidence = self._own_evidence(MOST_OWN)
        method = f", by leave-one{'' if data.groups is None else '-group'}-out"
        if len(self._judges) < len(data):
            method = " held out of learning" if data.moments is None else ", the latest in time"
        return self._fit(evidence, f"{len(evidence.truth):,} references{method}")

    def on_folds(self, searches: Sequence[Search], spaces: Sequence[Space], source: str) -> Calibration:
        """By the folds' searches, each in its own of the ``spaces`` or all in one. ``source`` describes the rows."""
        unit, *units = (unit_of(space.rows, space.metric, self.engine) for space in (self._space, *spaces))
        parts = [self._evidence(search).scaled(unit / own) for search, own in zip(searches, cycle(units))]
        evidence = _meeting_own_class(Evidence.joined(*parts))
        return self._fit(evidence, f"{len(evidence.truth):,} {source}")

    def on_fresh_rows(self, fresh: Data) -> Calibration:
        """Some of the rows do the fitting. Only the others set the thresholds, which is what guarantees coverage."""
        self.model.data.schema.check_encoder(fresh.schema.encoder, "rows", with_prompt=True)
        usable = np.random.default_rng(0).permutation(self._usable(fresh))
        parts = []
        try:
            parts.append(self._own_evidence(_OWN_BESIDE_FRESH))
        except NeedsFreshRows:
            if len(usable) < 3:
                raise ValueError(f"{len(usable)} fresh rows cannot calibrate this model; give at least 3") from None
        own = sum(len(part.truth) for part in parts)
        fitting = 0 if own and len(usable) < _FEW_FRESH else min(len(usable) // 3, _MOST_FITTING)
        importance = np.ones(own + fitting)
        if fitting:
            parts.append(self._fresh_evidence(fresh, usable[:fitting]))
            importance[:own] = min(_WORTH_OF_OWN / max(own, 1), 1)
        # The rest may be many, so they are searched a part at a time.
        rest = np.array_split(usable[fitting:], -(-(len(usable) - fitting) // MOST_OWN))
        return self._fit(
            Evidence.joined(*parts),
            f"{len(usable):,} fresh rows",
            importance=importance,
            scored=(self._fresh_evidence(fresh, part) for part in rest),
        )

    def _fit(self, evidence: Evidence, source: str, **rows: Any) -> Calibration:
        fitted = self._kind.fit(evidence, self.model.data.task, source, **rows)
        return replace(fitted, follows_vote=self.follows_vote)

    @property
    def _kind(self) -> type[Calibration]:
        return CALIBRATIONS[self.model.task]

    @cached_property
    def _references(self) -> Data:
        return _grouped(self.model)

    @cached_property
    def _judges(self) -> np.ndarray:
        return own_judges(self.model)

    @cached_property
    def _space(self) -> Space:
        model = self.model
        rows = model.projection.view(model.references)
        return Space(model.data, rows, model.metric, self.engine, model.segments.whole(self.engine))

    def _own_evidence(self, most: int) -> Evidence:
        chosen = np.sort(np.random.default_rng(0).permutation(self._judges)[:most])
        if not len(chosen):
            method = self.model.projection.method
            cause = f"the metric was learned by {method}" if method else "a transform or spreading has read the labels"
            unit = "reference" if self._references.groups is None else "whole group, or fold of a splitter,"
            cause += f", and no {unit} is known to have been held out of that"
            raise NeedsFreshRows(f"{cause}, so they would all flatter it")
        fold = Fold.among_all(self._references.units().codes)._replace(judge=chosen)
        if (moments := self.model.data.moments) is not None:
            fold = fold._replace(meet=np.flatnonzero(moments < moments[chosen].min()))
        if fold.most_neighbors < 1:
            raise NeedsFreshRows("the references are all one row or one group")
        return _meeting_own_class(self._evidence(self._space.of_fold(fold)))

    def _usable(self, fresh: Data) -> np.ndarray:
        """The numbers of the fresh rows that are of a known class, and are neither training rows nor repeats."""
        known = self.model.data.task.can_predict(fresh.task)
        if not known.any():
            raise ValueError("none of the labels is a class of the model; check them, or add their classes first")
        if not known.all():
            message = f"{np.sum(~known):,} rows are of classes that the model lacks, and take no part in calibrating"
            warnings.warn(message, stacklevel=4)
        references = self.model.data
        copied = fresh.among(references.hashes)
        natural = chance_matches(references.fingerprints, len(fresh), references.is_discrete)
        copied &= copied.sum() > max(natural, _SLIPS * len(fresh))
        seen = copied | ~self.model.projection.may_be_fresh(fresh, references)
        if seen[known].all():
            own = ", or give none to calibrate on its references" if len(self._judges) else ""
            raise ValueError(
                "these rows are the model's own references, or it has learned from them or from their groups; "
                f"give rows that it has not seen{own}"
            )
        if seen.any():
            warnings.warn(
                f"{np.sum(seen):,} rows are copies of references, or they or their groups were learned from, "
                "and take no part in calibrating",
                stacklevel=4,
            )
        usable = np.flatnonzero(known & ~seen)
        return usable if fresh.is_discrete or references.is_discrete else np.sort(fresh.units().distinct(usable))

    def _fresh_evidence(self, fresh: Data, chosen: np.ndarray) -> Evidence:
        some = fresh.select(np.sort(chosen))
        return self._evidence(self._space.of_test(some, self.model.projection.view(some.rows)))

    def _evidence(self, search: Search) -> Evidence:
        kind = self._kind
        most = search.most_neighbors
        vote = search.voting(self.model.vote)
        k = min(self.model.k, most) if self.follows_vote or kind.needs_vote else 0
        found = search.nearest(max(min(kind.deepest, most), k), named(self.progress, "calibrating"))
        truth = search.truth.targets
        parts = []
        for span in spans(0, len(truth), block_rows(len(self.model.classes) or 1)):
            some = found.of(span)
            parts.append(kind.evidence(some, vote.weigh(some, k) if k else None, search.known, truth[span]))
        return Evidence.joined(*parts).first(kind.deepest)


def _meeting_own_class(evidence: Evidence) -> Evidence:
    """The evidence, unless no row in it could have been classified rightly."""
    if evidence.truth.ndim == 1 and not (evidence.targets == evidence.truth[:, None]).any():
        raise NeedsFreshRows("no reference meets another of its own class")
    return evidence
