"""The record that `audit` returns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metricknn.auditing.unlabelled import RowFindings
from metricknn.auditing.values import ShapleyValues
from metricknn.data.data import Data
from metricknn.data.tasks import Classification
from metricknn.data.units import Units
from metricknn.progress import Progress, named, silent
from metricknn.scoring import Estimate, Outcome
from metricknn.scoring.classes import ACCURACY
from metricknn.search import Engine, Index, Metric, Neighbors
from metricknn.transforms import Projection

SUSPECT = 0.9
"""From this suspicion up, a label is called likely wrong: another class has over three times its votes."""


@dataclass(frozen=True, eq=False, repr=False)
class Audit(RowFindings):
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
    coincidences: int
    outcome: Outcome | None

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
