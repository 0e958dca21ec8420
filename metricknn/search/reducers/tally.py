"""The reducer that scores a vote at every K, on the device where the neighbours lie."""

from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.memory import require_memory
from metricknn.data.validation import check_count
from metricknn.search.cpu.voting import count_flips
from metricknn.search.cpu.workers import Workers
from metricknn.search.engine import Engine
from metricknn.search.reducers.doubt import ANY_CLASS, Curve
from metricknn.search.reducers.vote import Vote
from metricknn.search.slabs import Slab


@dataclass(frozen=True, eq=False)
class Tally:
    """What one search says of every K. Entry ``K - 1`` of a curve is for K.

    Attributes:
        right: The queries classified correctly, shaped (k_max,).
        right_by_class, predicted_by_class: The right answers and the predictions of each class; (classes, k_max).
        predictions: Each query's class code at the K asked for.
        truth_rank: The place of each query's true class in that vote: 0 if it won, last if it got no vote.
    """

    right: np.ndarray
    right_by_class: np.ndarray | None = None
    predicted_by_class: np.ndarray | None = None
    predictions: np.ndarray | None = None
    truth_rank: np.ndarray | None = None


class VoteCounter:
    """Counts right answers at every K up to ``k_max``. The search may be deeper.

    Verdicts are counted where they change, so that a running sum along K gives the totals. The table of those *flips*
    is shaped (2, classes, K), for right answers and for predictions, or (1, 1, K) for right answers alone.

    Args:
        labels: The references' labels; ``truth`` holds the queries' class codes.
        k: The K at which to keep each query's prediction and the place of its true class.
        per_class: Whether to count by class too.
    """

    def __init__(
        self,
        labels: Labels,
        truth: np.ndarray,
        vote: Vote,
        k_max: int,
        k: int | None = None,
        per_class: bool = False,
        engine: Engine = Engine(),  # noqa: B008 (it is frozen)
    ) -> None:
        if k is not None and check_count("k", k) > k_max:
            raise ValueError(f"k is {k}, above k_max, which is {k_max}; raise `k_max`")
        classes = len(labels.classes) if per_class else 1
        what = f"a table of {classes:,} classes by {k_max:,} values of K"
        shape = (2 if per_class else 1, classes, k_max)
        require_memory(16 * np.prod(shape, dtype=float), what, "lower `k_max`", engine.memory)
        self._flips = np.zeros(shape, np.int64)
        self._labels = labels
        self._truth = np.array(truth, np.int32)
        self.sizes = len(labels.codes), len(self._truth)
        self._vote = vote
        self._k = k
        self._threads = engine.threads
        rule = vote.rule(labels)
        self.curve = rule and Curve(rule, np.full_like(self._truth, ANY_CLASS) if per_class else self._truth)
        self.exact_ranks = (k or 1) if rule else vote.depth(k_max, len(labels.codes))
        self._on_card: Any = None
        self._verdicts: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, slab: Slab) -> None:
        vote = self._vote
        vote.check(slab.ends[:, 0])
        truth = self._truth[slab.span]
        k_max = self._flips.shape[2]
        voters = None
        if self.curve is None:
            voters = vote.weigh(slab.first(self.exact_ranks), k_max)
            count_flips(voters.winners(self._labels), truth, self._flips)
        elif slab.count_votes:
            self._on_card = self._on_card or slab.count_votes(self.curve.rule, self._flips.shape)
            self._on_card.add(slab, truth)
        else:
            neighbors = slab.first(k_max)
            lock = Lock()

            def count(span: slice) -> None:
                winners = vote.weigh(neighbors.of(span)).winners(self._labels)
                with lock:
                    count_flips(winners, truth[span], self._flips)

            Workers(self._threads).split(count, len(truth), 4 * k_max)
        if self._k is not None:
            if voters is None or self._k < k_max:
                voters = vote.weigh(slab.first(self.exact_ranks), self._k)
            self._verdicts.append(voters.verdicts(self._labels, truth))

    def tally(self) -> Tally:
        """The totals of all slabs so far."""
        curves = np.cumsum(self._flips + (self._on_card.flips() if self._on_card else 0), axis=2)
        by_class = curves if len(curves) > 1 else (None, None)
        verdicts = map(np.concatenate, zip(*self._verdicts, strict=True))
        return Tally(curves[0].sum(axis=0), *by_class, *verdicts)
