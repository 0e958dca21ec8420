"""The record that `audit` returns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from metricknn.auditing.values import ShapleyValues
from metricknn.data.data import Data
from metricknn.data.tasks import Classification
from metricknn.data.units import Units
from metricknn.evaluation.chance import equal_by_chance
from metricknn.evaluation.findings import Findings
from metricknn.progress import Progress, named, silent
from metricknn.scoring import Estimate, Outcome
from metricknn.scoring.classes import ACCURACY
from metricknn.search import Engine, Index, Metric, Neighbors
from metricknn.transforms import Projection

SUSPECT = 0.9
"""From this suspicion up, a label is called likely wrong: another class has over three times its votes."""
_FENCE = 2.5
"""An outlier's isolation is over this many interquartile ranges above the upper quartile."""


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Findings):
    """What was found in n labelled rows, and in any test rows. Rows are numbered from 0.

    Attributes:
        suspicion: Shaped (n,), from 0 to 1: higher where the label is more likely wrong. It ranks, and is no
            probability.
        suggested_codes: The class that each row's neighbours favour; `suggested` gives its label.
        neighbors: Each row's nearest others, as evidence.
        duplicates: Shaped (m, 2): each pair of near or exact copies once, the lower row first. Pairs whose labels
            clash come first, and then the nearest. ``duplicate_distances`` is shaped (m,).
        leaks: Shaped (m, 2): a query and a row that it copies, the nearest first; ``leak_distances`` likewise.
        coincidences: How many test rows equal a row only as chance would have it. They are not among the leaks.
        outcome: The answers of a uniform vote at ``k`` on the test rows, if there are any.
    """

    view_name = "audit"

    training: Data
    test: Data | None
    projection: Projection
    metric: Metric
    k: int
    engine: Engine
    suspicion: np.ndarray
    suggested_codes: np.ndarray
    neighbors: Neighbors
    duplicates: np.ndarray
    duplicate_distances: np.ndarray
    leaks: np.ndarray
    leak_distances: np.ndarray
    coincidences: int = 0
    outcome: Outcome | None = None

    @property
    def labels(self) -> Classification:
        """The labels that were checked."""
        return self.training.task.require_classes("an audit")

    @property
    def scored(self) -> Data:
        """The test rows or, without any, the rows themselves."""
        return self.test or self.training

    @property
    def query_ids(self) -> np.ndarray | None:
        return self.test.ids if self.test else None

    @property
    def suggested(self) -> np.ndarray:
        """Each row's likeliest label, shaped (n,). For most rows that is their own."""
        return self.labels.classes[self.suggested_codes]

    @cached_property
    def ranking(self) -> np.ndarray:
        """Every row's number, the most suspect first."""
        return np.argsort(-self.suspicion, kind="stable")

    @property
    def suspects(self) -> np.ndarray:
        """The start of `ranking`: the rows whose label is likely wrong."""
        return self.ranking[: np.count_nonzero(self.suspicion >= SUSPECT)]

    @property
    def clashing(self) -> np.ndarray:
        """For each of ``duplicates``, whether its two labels differ."""
        first, second = self.labels.codes[self.duplicates.T]
        return first != second

    @cached_property
    def originals(self) -> np.ndarray:
        """For each row, the first row of its cluster of copies, shaped (n,). A row without copies is its own."""
        count = len(self.training)
        links = coo_array((np.ones(len(self.duplicates)), tuple(self.duplicates.T)), shape=(count, count))
        _, clusters = connected_components(links, directed=False)
        return np.unique(clusters, return_index=True)[1][clusters]

    @cached_property
    def clusters(self) -> list[np.ndarray]:
        """The rows of each cluster of near or exact copies, the largest cluster first."""
        copied = np.flatnonzero(np.bincount(self.originals)[self.originals] > 1)
        copied = copied[self.originals[copied].argsort(kind="stable")]
        starts = np.unique(self.originals[copied], return_index=True)[1]
        return sorted(np.split(copied, starts)[1:], key=len, reverse=True)

    @cached_property
    def copies_are_chance(self) -> bool:
        """Whether the rows are a table of so few values that different things give equal rows."""
        return equal_by_chance(self.training, self.training.repeated, len(self.training))

    @property
    def keep(self) -> np.ndarray:
        """The rows that remain once each cluster is cut to its first; all, if chance explains the copies.

        Outliers stay, since a rare row need not be a bad one.
        """
        return np.arange(len(self.training)) if self.copies_are_chance else np.unique(self.originals)

    @property
    def isolation(self) -> np.ndarray:
        """Each row's distance to the last of its ``neighbors``, shaped (n,)."""
        return self.neighbors.distances[:, -1]

    @cached_property
    def outliers(self) -> np.ndarray:
        """The rows that lie unusually far from all others, the most isolated first."""
        apart = np.flatnonzero(self.isolation > 0)
        if not len(apart):
            return apart
        # In a table's few dimensions, ordinary rows differ in isolation many times over.
        scores = np.log(self.isolation[apart]) if self.training.schema.is_table else self.isolation[apart]
        lower, upper = np.quantile(scores, [0.25, 0.75])
        found = apart[(scores > upper + _FENCE * (upper - lower)) & ~np.isclose(scores, upper, rtol=0.05, atol=0)]
        return found[np.argsort(-self.isolation[found], kind="stable")]

    @property
    def accuracy(self) -> Estimate | None:
        """On all test rows, with its 95% interval."""
        return None if self.outcome is None else ACCURACY.estimate(self.outcome)

    @property
    def accuracy_without_leaks(self) -> Estimate | None:
        """On the test rows that copy no row; None if there are none."""
        clean = np.setdiff1d(np.arange(len(self.scored)), self.leaks[:, 0])
        if self.outcome is None or not len(clean):
            return None
        return ACCURACY.estimate(self.outcome.select(clean))

    @cached_property
    def values(self) -> np.ndarray:
        """Each row's k-NN Shapley value, shaped (n,), over the test rows or else by leave-one-out.

        It is computed on first use, as it sorts all rows for every query. Reports show it from then on.
        """
        return self.compute_values()

    def compute_values(self, progress: Progress = silent) -> np.ndarray:
        """`values`, with a report of progress."""
        groups = None if self.test else Units(len(self.training), self.training.group_codes).codes
        reducer = ShapleyValues(self.labels.codes, self.scored.task.targets, self.k, groups)
        index = Index(self.projection.view(self.training.rows), self.metric, self.engine)
        queries = self.projection.view(self.scored.rows)
        index.reduce([reducer], queries, k=len(self.suspicion), progress=named(progress, "valuing rows"))
        vars(self)["values"] = reducer.values
        vars(self).pop("sections", None)
        return reducer.values

    @property
    def has_values(self) -> bool:
        """Whether `values` has been computed."""
        return "values" in vars(self)


class UnlabelledAudit(Audit):
    """An audit of rows without labels, whose findings on labels and leaks are empty."""

    view_name = "unlabelled_audit"
