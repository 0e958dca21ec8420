"""The reducer that scores a vote at every K, on the device where the neighbours lie."""

from typing import Any

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.memory import require_memory
from metricknn.search.engine import Engine
from metricknn.search.reducers.stream import Slab
from metricknn.search.reducers.vote import Tally, Vote


class VoteCounter:
    """Counts right answers up to ``k_max`` against the class codes ``truth``, and keeps each verdict at ``k``."""

    def __init__(
        self, labels: Labels, truth: np.ndarray, vote: Vote, k_max: int, k: int | None, per_class: bool, engine: Engine
    ) -> None:
        classes = len(labels.classes) if per_class else 1
        what = f"a table of {classes:,} classes by {k_max:,} values of K"
        self._shape = (2 if per_class else 1, classes, k_max)
        require_memory(16 * np.prod(self._shape, dtype=float), what, "lower `k_max`", engine.memory)
        self._rule = vote.rule(labels)
        self._truth = truth
        self._k = k
        self._threads = engine.threads
        self._count: Any = None
        self._verdicts: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, slab: Slab) -> None:
        if self._count is None:
            self._count = slab.device.count_votes(self._rule, self._shape, self._threads)
        truth = self._truth[slab.span]
        self._count.add(slab.neighbors, truth)
        if self._k is not None:
            self._verdicts.append(self._count.verdicts(slab.neighbors, truth, self._k))

    def tally(self) -> Tally:
        """The totals of all slabs."""
        curves = self._count.flips().cumsum(axis=2)
        by_class = curves if len(curves) > 1 else (None, None)
        verdicts = map(np.concatenate, zip(*self._verdicts, strict=True))
        return Tally(curves[0].sum(axis=0), *by_class, *verdicts)
