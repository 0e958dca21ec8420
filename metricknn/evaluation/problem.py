"""Labelled references and queries, checked once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from metricknn.data.arrays import column_names, to_numpy
from metricknn.data.labels import Labels
from metricknn.data.rows import Rows
from metricknn.data.splits import joined_groups
from metricknn.data.tables import column_types
from metricknn.data.targets import Targets, encode_targets
from metricknn.data.validation import check_rows
from metricknn.search import most_neighbors


@dataclass(frozen=True, eq=False)
class Problem:
    """What is to be predicted, and from what.

    Attributes:
        queries: The test rows, or None if the references are scored among themselves.
        truth: The class codes of the rows that are scored; or their targets, where ``labels`` are `Targets`.
        class_names: By code: the references' classes, and then those that only the queries have.
        groups: Each reference's group, as codes, or None.
        truth_groups: The same for the rows that are scored.
        copies: For each reference the first that equals it, if copies are to be kept together.
    """

    references: Rows
    labels: Labels
    queries: Rows | None
    truth: np.ndarray
    class_names: list[str]
    groups: np.ndarray | None
    truth_groups: np.ndarray | None
    feature_names: tuple[str, ...] | None
    copies: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        references: Any,
        labels: Any,
        queries: Any = None,
        query_labels: Any = None,
        groups: Any = None,
        query_groups: Any = None,
        task: str | None = None,
    ) -> "Problem":
        """Check a caller's arrays."""
        if (queries is None) != (query_labels is None):
            raise ValueError("queries and query_labels go together: give both, or neither for leave-one-out")
        features = column_names(references)
        types = column_types(references)
        references = check_rows(references, "references", types=types)
        known = encode_targets(labels, task, rows=references.shape[0])
        groups = _group_codes(groups, "groups", references)
        if queries is None:
            return cls(references, known, None, truth_of(known), _class_names(known), groups, groups, features)
        queries = check_rows(queries, "queries", width=references.shape[1], names=features, types=types)
        truth, names = _test_truth(known, query_labels, queries.shape[0])
        query_groups = _group_codes(query_groups, "query_groups", queries)
        return cls(references, known, queries, truth, names, groups, query_groups, features)

    @property
    def scored_rows(self) -> Rows:
        """The rows that ``truth`` describes."""
        return self.references if self.queries is None else self.queries

    @cached_property
    def validation_groups(self) -> np.ndarray:
        """A code for each reference. When references are scored among themselves, none meets one of its own code."""
        if self.groups is not None:
            return joined_groups(self.groups, self.copies)
        return np.arange(len(self.labels.codes)) if self.copies is None else self.copies

    @property
    def sampling_groups(self) -> np.ndarray | None:
        """The groups of scored rows that are not independent, for intervals."""
        return self.validation_groups if self.queries is None and self.copies is not None else self.truth_groups

    def most_neighbors(self) -> int:
        """The neighbours that each reference is sure to have among the others. There must be one."""
        most = most_neighbors(self.validation_groups, self.validation_groups)
        if most < 1:
            cause = "there is only one row" if self.groups is None else "all rows are in one group"
            raise ValueError(f"the references cannot be scored against each other: {cause}; give test rows and `k`")
        return most

    def folds(self, wanted: int) -> int:
        """That many folds, or as many as the training rows or their groups can fill."""
        self.most_neighbors()
        return min(wanted, len(np.unique(self.validation_groups)))


def truth_of(labels: Labels) -> np.ndarray:
    """What these rows' predictions are held against: class codes, or targets."""
    return labels.values if isinstance(labels, Targets) else labels.codes


def _test_truth(known: Labels, query_labels: Any, rows: int) -> tuple[np.ndarray, list[str]]:
    if isinstance(known, Targets):
        aligned = known.align(query_labels, rows=rows)
        return aligned.values, _class_names(aligned)
    truth = known.codes_of(query_labels, rows=rows)
    codes, first_rows = np.unique(truth, return_index=True)
    unseen = to_numpy(query_labels).reshape(-1)[first_rows[codes >= len(known.classes)]]
    return truth, _class_names(known) + _names(unseen)


def _class_names(labels: Labels) -> list[str]:
    if isinstance(labels, Targets):
        return [] if labels.names is None else _names(labels.names)
    return _names(labels.classes)


def _group_codes(groups: Any, name: str, rows: Rows) -> np.ndarray | None:
    return None if groups is None else Labels.encode(groups, name, rows=rows.shape[0]).codes


def _names(classes: np.ndarray) -> list[str]:
    return [name.decode(errors="replace") if isinstance(name, bytes) else str(name) for name in classes.tolist()]
