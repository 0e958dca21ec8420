"""What a model has measured on labelled rows, and the probabilities, sets and familiarity that follow from it."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np

from metricknn.data.rows import block_rows, spans
from metricknn.data.tasks import Classification
from metricknn.scoring.probabilities import SPREAD_RANK, Evidence, Softmax
from metricknn.search import Neighbors

_NEGLIGIBLE_LOSS = 1e-3
_STALE_SHARE = 0.1
_ROUNDING = 1e-9


class Assessment(NamedTuple):
    """How sure a model is of each of n queries. Columns are in the order of `Model.classes`.

    Attributes:
        labels: The likeliest label, shaped (n,), and ``confidence`` its probability.
        probabilities: Shaped (n, classes). None is 0, and each row sums to 1.
        sets: Booleans shaped (n, classes), which hold the true class at the coverage asked for. A set may be empty.
        familiarity: In (0, 1]: the share of calibrating rows that were at least as novel to the references.
    """

    labels: np.ndarray
    confidence: np.ndarray
    probabilities: np.ndarray
    sets: np.ndarray
    familiarity: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """A fitted softmax, and how it did on some labelled rows.

    Attributes:
        depth: How many neighbours the softmax weighs.
        true_shares: The share that each of those rows gave to its true class, in rising order.
        novelty: Each one's novelty score, in rising order: its distance to its nearest reference, less half its lead.
            The lead is how much farther the nearest reference of another class lies, up to ``longest_lead``.
        source: Which rows they were, as it reads in a sentence.
        changes: How many references have been added or removed since.
    """

    softmax: Softmax
    depth: int
    true_shares: np.ndarray
    novelty: np.ndarray
    longest_lead: float
    source: str
    changes: int = 0

    def __post_init__(self) -> None:
        for scores in (self.true_shares, self.novelty):
            if scores.ndim != 1 or not len(scores) or not np.isfinite(scores).all() or (np.diff(scores) < 0).any():
                raise ValueError("a calibration's scores must be finite and in rising order")
        if not isinstance(self.softmax, Softmax) or not isinstance(self.depth, int) or self.depth < 1:
            raise ValueError("a calibration needs a softmax, and a depth of at least 1")
        if not 0 <= self.longest_lead < math.inf:
            raise ValueError("a calibration's longest lead must be a number from 0 up")

    def __repr__(self) -> str:
        return f"Calibration({self.source}; {self.depth} neighbours)"

    @classmethod
    def fit(
        cls,
        evidence: Evidence,
        classes: int,
        source: str,
        *,
        importance: np.ndarray | None = None,
        scored: Iterable[Evidence] | None = None,
    ) -> "Calibration":
        """Fit the softmax and its depth to the evidence, and then measure the ``scored`` rows: by default, the same.

        Sets have their coverage guaranteed only if the scored rows took no part in the fit.
        """
        softmax = Softmax.fit(evidence, classes, importance)
        losses = _mean_losses(softmax, evidence, classes, importance)
        enough = int(np.argmax(losses <= losses.min() + _NEGLIGIBLE_LOSS)) + 1
        depth = max(enough, min(SPREAD_RANK, len(losses)))
        # Without a limit, the gaps between classes that lie far apart would drown the distance itself.
        lower, upper = np.percentile(evidence.distances[:, 0], [25, 75])
        longest_lead = 2 * float(upper - lower)
        true_shares = []
        novelty = []
        for part in [evidence] if scored is None else scored:
            for span in spans(0, len(part.truth), block_rows(classes)):
                distances, codes, truth = part.select(span)
                shares = softmax.shares(distances[:, :depth], codes[:, :depth], classes)
                true_shares.append(shares[np.arange(len(truth)), truth])
                novelty.append(_novelty(distances[:, :depth], codes[:, :depth], longest_lead))
        return cls(softmax, depth, _sorted(true_shares), _sorted(novelty), longest_lead, source)

    def least_share(self, coverage: float) -> float:
        """The share that a class needs to be in a set: the split conformal quantile of `true_shares`."""
        if isinstance(coverage, bool) or not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise ValueError(f"`coverage` must be a share between 0 and 1, such as 0.95, but is {coverage!r}")
        rows = len(self.true_shares)
        misses = min(math.floor((rows + 1) * (1 - coverage) + _ROUNDING), rows)
        if misses:
            return float(self.true_shares[misses - 1])
        warnings.warn(
            f"{rows:,} calibrating rows are too few for a coverage of {coverage:g}, so every set holds every class; "
            f"lower `coverage`, or calibrate on at least {rows_needed(1 - coverage):,} fresh rows",
            stacklevel=4,
        )
        return 0.0

    def warn_if_stale(self, references: int) -> None:
        """Say so if updates have changed much of a model that now has this many references."""
        if self.changes > _STALE_SHARE * references:
            warnings.warn(
                f"{self.changes:,} references have been added or removed since the model was calibrated, and it now "
                f"has {references:,}; calibrate it again, or its confidence may be off",
                stacklevel=4,
            )

    def assess(self, neighbors: Neighbors, labels: Classification, least_share: float) -> Assessment:
        """Assess queries by their neighbours among references with these labels."""
        distances = neighbors.distances[:, : self.depth]
        codes = labels.codes[neighbors.indices[:, : self.depth]]
        classes = len(labels.classes)
        shares = self.softmax.shares(distances, codes, classes)
        probabilities = self.softmax.probabilities(shares, classes)
        # Of classes that tie, the one with the nearest neighbour wins, and is raised by one unit in the last place.
        rows = np.arange(len(codes))
        winners = codes[rows, np.take_along_axis(probabilities, codes, axis=1).argmax(axis=1)]
        confidence = probabilities[rows, winners]
        tied = (probabilities == confidence[:, None]).sum(axis=1) > 1
        confidence[tied] = np.nextafter(confidence[tied], 2)
        probabilities[rows, winners] = confidence
        count = len(self.novelty)
        less_novel = np.searchsorted(self.novelty, _novelty(distances, codes, self.longest_lead))
        familiarity = (count - less_novel + 1) / (count + 1)
        sets = shares >= least_share
        order = labels.sorted_codes
        return Assessment(labels.classes[winners], confidence, probabilities[:, order], sets[:, order], familiarity)


def rows_needed(rarest: float) -> int:
    """Fresh rows enough to measure an event this rare, given that a third of them fit the softmax."""
    return math.ceil(1.5 / rarest * (1 - _ROUNDING))


def _mean_losses(softmax: Softmax, evidence: Evidence, classes: int, importance: np.ndarray | None) -> np.ndarray:
    """The mean log loss at each depth."""
    count, depth = evidence.codes.shape
    counted = np.ones(count) if importance is None else importance
    totals = np.zeros(depth)
    for span in spans(0, count, block_rows(depth)):
        totals += counted[span] @ softmax.losses(evidence.select(span), classes)
    return totals / counted.sum()


def _novelty(distances: np.ndarray, codes: np.ndarray, longest_lead: float) -> np.ndarray:
    """A row of an unknown class tends to lie far from the references, and also between two classes."""
    nearest = distances[:, 0]
    rival = np.where(codes == codes[:, :1], distances[:, -1:], distances).min(axis=1)
    return nearest - np.minimum(rival - nearest, longest_lead) / 2


def _sorted(parts: list[np.ndarray]) -> np.ndarray:
    return np.sort(np.concatenate(parts))
