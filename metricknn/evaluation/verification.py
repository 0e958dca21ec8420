"""`evaluate_pairs`: how well a threshold on the distance tells alike pairs from unlike ones."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.data import Data
from metricknn.data.validation import check_choice, check_number
from metricknn.evaluation.findings import Findings
from metricknn.evaluation.inputs import fair_rows, pipeline_under, warn_of_marks, warn_of_own_copies
from metricknn.evaluation.same_rows import check_same_rows
from metricknn.learning.supervision.constraints import chains_of, check_members, check_similar
from metricknn.model import Model
from metricknn.progress import Progress, silent
from metricknn.scoring import Comparison, Estimate, Outcome, paired
from metricknn.scoring.roc import FEWEST_FALSE_ACCEPTS, AllPairs, Roc, Tile, precisions, rates
from metricknn.scoring.verification import AUC, AVERAGE_PRECISION, EER, PAIR_SCORES, PairScore, tar_score
from metricknn.search import Engine, Metric
from metricknn.search.cpu.pair_distances import PairDistances
from metricknn.transforms import Fitter, Projection

_MOST_UNITS = 10_000


class OperatingPoint(NamedTuple):
    """The pairs within ``threshold`` are a share ``tar`` of the alike ones, and ``far`` of the unlike ones."""

    tar: Estimate
    threshold: float
    far: float


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Findings):
    """The scores of some pairs under the pipeline of that ``name``.

    Attributes:
        fars: The false-accept rates that are reported. The verdict is at the first.
        scored: The numbers of the rows that were scored, without any that the metric was learned from.
        data: Those rows.
    """

    view_name = "verification"

    name: str
    roc: Roc
    fars: tuple[float, ...]
    scored: np.ndarray
    data: Data

    @cached_property
    def auc(self) -> Estimate:
        """The chance that an alike pair is nearer than an unlike one."""
        return self._estimate(AUC)

    @cached_property
    def eer(self) -> Estimate:
        """The equal error rate: the share of false accepts where that of false rejects is as large."""
        return self._estimate(EER)

    @cached_property
    def average_precision(self) -> Estimate:
        """The area under precision against recall."""
        return self._estimate(AVERAGE_PRECISION)

    @cached_property
    def curve(self) -> dict[str, np.ndarray]:
        """Each rising ``threshold`` with its ``far``, its ``tar``, which is the recall, and its ``precision``."""
        roc = self.roc
        shares = {"far": rates(roc.unlike), "tar": rates(roc.alike), "precision": precisions(roc.alike, roc.unlike)}
        return {"threshold": roc.thresholds} | shares

    def at_far(self, far: float) -> OperatingPoint:
        """The threshold that accepts the most pairs, with at most this share of the unlike ones."""
        place = self.roc.place_of(check_number("`far`", far, most=0.99))
        threshold, reached = (float(self.curve[name][place]) for name in ("threshold", "far"))
        return OperatingPoint(self._estimate(tar_score(far)), threshold, reached)

    def against(self, baseline: "Verification", score: str = "eer") -> Comparison:
        """The gain over a baseline on the same pairs, with a paired 95% interval and test by identity."""
        if self.roc.sizes != baseline.roc.sizes or not np.array_equal(self.roc.units, baseline.roc.units):
            raise ValueError(
                "the two were scored on different pairs; give both the same rows in the same order, "
                "and if one left rows out, only those in its .scored"
            )
        check_same_rows(self.data, baseline.data)
        chosen = PAIR_SCORES[check_choice("score", score, PAIR_SCORES)]
        return paired(chosen, baseline._outcome(chosen), self._outcome(chosen))

    def _outcome(self, score: PairScore) -> Outcome:
        return score.outcome_of(score.values(self.roc), self.roc.units)

    def _estimate(self, score: PairScore) -> Estimate:
        return score.estimate(self._outcome(score))


def evaluate_pairs(
    rows: Any,
    labels: Any = None,
    *,
    pairs: Any = None,
    similar: Any = None,
    groups: Any = None,
    far: float | Iterable[float] = (),
    metric: str | Metric = "euclidean",
    p: float | None = None,
    matrix: Any = None,
    smoothing: float | None = None,
    norm: str = "none",
    pca: int | None = None,
    projection: Projection | Model | None = None,
    categorical: bool = False,
    missing: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    progress: Progress = silent,
) -> Verification:
    """Score verification: the ROC curve, its AUC, the equal error rate, TAR at FAR, and precision against recall.

    Args:
        rows: Shaped (n, features).
        labels: Each row's identity. Without ``pairs``, every pair of rows is scored, and is alike if it has one label.
        pairs: Row numbers shaped (m, 2), and ``similar`` whether each pair is alike. If all are, as by default, every
            pair of the rows that they name is scored, and is alike if a chain of them joins it.
        groups: Each row's group, such as a video or a shop. A pair within one group is left out.
        far: The false-accept rates to report. By default the powers of ten that there are enough pairs for.
        projection: A learned metric; or a model, which brings its distance too. Rows that it has read are left out.
            The other keywords are as in `evaluate`.

    Example:
        >>> evaluate_pairs([[0.0], [1.0], [5.0], [7.0]], ["a", "a", "b", "b"]).auc.value
        1.0
    """
    space = {"norm": norm, "pca": pca, "metric": metric, "p": p, "matrix": matrix, "smoothing": smoothing}
    pipeline, fitted = pipeline_under(projection, space)
    data = pipeline.read(rows, categorical, missing).labelled(labels, None, groups)
    chain, mapped = Fitter(data).fit(pipeline.transforms)
    fitted = fitted or pipeline.metric.fit(mapped)
    scored, tiles, units = _pairs_of(data, pairs, similar, fair_rows(chain, data, "rows", data), memory)
    data = data.select(scored)
    between = PairDistances(chain.view(data.rows), fitted, Engine(threads=threads, memory=memory))
    roc = Roc(between, tiles, units, progress)
    usual = [far for far in (1e-3, 1e-2, 0.1, 1e-4, 1e-5, 1e-6) if far * roc.sizes[1] >= FEWEST_FALSE_ACCEPTS]
    found = Verification(pipeline.name, roc, tuple(np.ravel(far).tolist() or usual), scored, data)  # type: ignore[arg-type]
    for one in found.fars:
        found.at_far(one)
    return found


def _pairs_of(
    data: Data, pairs: Any, similar: Any, fair: np.ndarray, memory: int | str | None
) -> tuple[np.ndarray, Iterable[Tile], np.ndarray]:
    """The numbers of the rows to score, the pairs as places among those, and each one's unit."""
    identities = None if data.labels is None else data.labels.require_classes("verification").codes
    groups = data.group_codes
    if pairs is None:
        if identities is None or similar is not None:
            raise ValueError("give `labels` to score every pair of rows, or `pairs` with any `similar`")
        warn_of_marks(data)
        warn_of_own_copies(data)
        codes = identities
    else:
        members = check_members("pairs", pairs, 2, len(data))
        alike = check_similar(similar, len(members))
        if similar is None and identities is not None and (unlike := np.count_nonzero(np.ptp(identities[members], 1))):
            raise ValueError(
                f"{unlike:,} of the {len(members):,} pairs have two labels, but pairs are taken to be alike; "
                "say which are, in `similar` or in a file's third column"
            )
        codes = chains_of(members[alike], len(data))
        fair &= np.isin(np.arange(len(data)), members)
    scored = np.flatnonzero(fair)
    tiles: Iterable[Tile] = AllPairs(codes[scored], scored if groups is None else groups[scored], memory)
    if pairs is not None and not alike.all():
        kept = fair[members].all(axis=1) & (groups is None or np.ptp(groups[members], axis=1) > 0)
        if alike[kept].all():
            raise ValueError("no unlike pair is left to score; give some whose rows may judge, and are of two groups")
        tiles = [(*scored.searchsorted(members[kept].T), alike[kept])]
    has_alike = np.bincount(codes[scored])[codes[scored]] > 1
    return scored, tiles, _units((codes if identities is None else identities)[scored], has_alike)


def _units(identities: np.ndarray, has_alike: np.ndarray) -> np.ndarray:
    """Each row's unit for the intervals: its identity, numbered as it first appears so that names do not matter.

    An identity without an alike pair is no evidence for the TAR, so it only joins the unit of another.
    """
    _, firsts, codes = np.unique(identities, return_index=True, return_inverse=True)
    tells = np.isin(codes, codes[has_alike])
    units = np.unique(firsts[codes] + len(codes) * ~tells, return_inverse=True)[1]
    return units % np.clip(len(np.unique(codes[tells])), 1, _MOST_UNITS)
