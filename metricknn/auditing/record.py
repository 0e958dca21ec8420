"""The record that `audit` returns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metricknn.auditing.values import ShapleyValues
from metricknn.evaluation import Estimate, Outcome
from metricknn.evaluation.findings import Findings
from metricknn.evaluation.intervals import estimate
from metricknn.evaluation.problem import Problem
from metricknn.progress import Progress, named, silent
from metricknn.search import Engine, Index, Metric, Neighbors
from metricknn.transforms import Projection

SUSPECT = 0.9
"""From this suspicion up, a label is called likely wrong: another class has over nine times its votes."""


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
        outcome: The answers of a uniform vote at ``k`` on the test rows, if there are any.
        ids: What to call the rows in tables and files, and ``query_ids`` the queries; by default their numbers.
    """

    view_name = "audit"

    problem: Problem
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
    outcome: Outcome | None
    ids: np.ndarray | None = None
    query_ids: np.ndarray | None = None

    @property
    def suggested(self) -> np.ndarray:
        """Each row's likeliest label, shaped (n,). For most rows that is their own."""
        return self.problem.labels.classes[self.suggested_codes]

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
        first, second = self.problem.labels.codes[self.duplicates.T]
        return first != second

    @property
    def accuracy(self) -> Estimate | None:
        """On all test rows, with its 95% interval."""
        return None if self.outcome is None else estimate(self.outcome)

    @property
    def accuracy_without_leaks(self) -> Estimate | None:
        """On the test rows that copy no row; None if there are none."""
        clean = np.setdiff1d(np.arange(len(self.problem.truth)), self.leaks[:, 0])
        if self.outcome is None or not len(clean):
            return None
        groups = None if self.outcome.groups is None else self.outcome.groups[clean]
        return estimate(Outcome(self.outcome.truth[clean], self.outcome.predictions[clean], groups))

    @cached_property
    def values(self) -> np.ndarray:
        """Each row's k-NN Shapley value, shaped (n,), over the test rows or else by leave-one-out.

        It is computed on first use, as it sorts all rows for every query. Reports show it from then on.
        """
        return self.compute_values()

    def compute_values(self, progress: Progress = silent) -> np.ndarray:
        """`values`, with a report of progress."""
        problem = self.problem
        groups = problem.validation_groups if problem.queries is None else None
        reducer = ShapleyValues(problem.labels.codes, problem.truth, self.k, groups)
        index = Index(self.projection.view(problem.references), self.metric, self.engine)
        queries = self.projection.view(problem.scored_rows)
        index.reduce([reducer], queries, k=len(self.suspicion), progress=named(progress, "valuing rows"))
        vars(self)["values"] = reducer.values
        vars(self).pop("sections", None)
        return reducer.values

    @property
    def has_values(self) -> bool:
        """Whether `values` has been computed."""
        return "values" in vars(self)
