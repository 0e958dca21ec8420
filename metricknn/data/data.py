"""Rows with all that is known about them. They are checked once, here, and every layer above takes them as they are."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from metricknn.data.copies import are_discrete, copy_groups, fingerprints
from metricknn.data.labels import Labels
from metricknn.data.rows import Rows, Selected, read
from metricknn.data.schema import Categorical, Schema
from metricknn.data.tasks import Task, read_targets
from metricknn.data.units import Units

_MOST_COPIES = 10
"""Rows of a discrete table that come more often than this, on average, are not kept together."""


@dataclass(frozen=True, eq=False)
class Data:
    """Checked rows. Any function that takes rows takes these too, with their names, labels, ids and groups.

    Attributes:
        rows: Shaped (rows, features), with the columns that ``schema`` describes.
        labels: Their targets; None for rows without labels.
        ids: What each row is called; None stands for the numbers from 0.
        groups: Each row's group, such as a patient or a speaker.
        columns: The names of the columns that ``labels``, ``ids`` and ``groups`` were read from, under those keys.
    """

    rows: Rows
    schema: Schema
    labels: Task | None = None
    ids: np.ndarray | None = None
    groups: Labels | None = None
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, rows: Any, name: str = "references", categorical: Categorical = False, missing: str | None = None
    ) -> "Data":
        """Check training rows of any kind. Messages call them ``name``."""
        schema, checked = Schema.read(rows, name, categorical, missing)
        if not isinstance(rows, Data):
            return cls(checked, schema)
        return rows if schema is rows.schema else replace(rows, rows=checked, schema=schema)

    def ready_for(self, others: Any, name: str = "queries") -> "Data":
        """These rows with a way to fill gaps, if the ``others`` have any. It completes ``missing="auto"``."""
        return Data.of(self, missing="median") if self.schema.finds_gaps_in(others, name) else self

    @classmethod
    def under(cls, schema: Schema, rows: Any, name: str) -> "Data":
        """Check rows of any kind, and give them the columns of this schema."""
        checked = schema.align(rows, name)
        return replace(rows, rows=checked, schema=schema) if isinstance(rows, Data) else cls(checked, schema)

    def labelled(self, labels: Any, task: str | None = None, groups: Any = None) -> "Data":
        """These rows with a user's labels, read for the task of that name, and groups. None keeps what they have."""
        data = self
        if labels is not None:
            column = getattr(labels, "name", None)
            columns = {**self.columns, "labels": (column,)} if isinstance(column, str) else self.columns
            data = replace(data, labels=read_targets(labels, task, rows=len(self)), columns=columns)
        if groups is not None:
            data = replace(data, groups=Labels.encode(groups, "groups", rows=len(self)))
        return data

    def aligned(self, rows: Any, labels: Any = None, groups: Any = None, *, name: str = "queries") -> "Data":
        """Other rows, with their columns, classes and groups numbered as those of these rows are."""
        given = Data.under(self.schema, rows, name)
        labels = given.labels if labels is None else labels
        groups = given.groups if groups is None else groups
        prefix = "query_" if name == "queries" else ""
        count = len(given)
        if labels is not None:
            labels = self.task.aligned(labels, f"{prefix}labels", count)
        if groups is not None:
            known = self.groups or Labels(np.arange(0), np.arange(0))
            groups = known.aligned(groups, f"{prefix}groups", count)
        return replace(given, labels=labels, groups=groups)

    def select(self, numbers: np.ndarray) -> "Data":
        """Some of the rows, which are not copied. Classes and groups keep their codes."""
        return replace(
            self,
            rows=Selected(self.rows, numbers),
            labels=self.labels and self.labels.select(numbers),
            ids=None if self.ids is None else self.ids[numbers],
            groups=self.groups and self.groups.select(numbers),
        )

    @property
    def task(self) -> Task:
        """The ``labels``, for work that cannot do without them."""
        if self.labels is None:
            raise ValueError("the rows have no labels; give one for each row")
        return self.labels

    @property
    def group_codes(self) -> np.ndarray | None:
        return None if self.groups is None else self.groups.codes

    def shares_groups_with(self, known: "Data") -> bool:
        """Whether any of these rows, which are `aligned` to the ``known`` ones, is in a group of theirs."""
        return bool(self.groups and known.groups and np.isin(self.groups.codes, known.groups.codes).any())

    @property
    def row_names(self) -> np.ndarray:
        """The ``ids``, or else the numbers from 0."""
        return np.arange(len(self)) if self.ids is None else self.ids

    @cached_property
    def fingerprints(self) -> np.ndarray:
        """A hash of each row's values, by which a chain knows the rows that it has learned from."""
        return fingerprints(self.rows)

    @cached_property
    def copies(self) -> np.ndarray | None:
        """For each row, the number of the first row that equals it; None if no row has a copy."""
        return copy_groups(self.rows)

    @cached_property
    def is_discrete(self) -> bool:
        """Whether rows repeat because the columns have few values, so that new rows will repeat them too."""
        return self.copies is not None and are_discrete(self.rows, self.copies)

    def units(self, folds: int = 2, neighbors: int = 1) -> Units:
        """The groups and copies that validation keeps together.

        Copies count as ordinary rows in a discrete table whose rows all come many times. So they do
        if too few units would be left to fill that many ``folds``, or to give each row that many ``neighbors``.
        """
        units = Units(len(self), self.group_codes, self.copies)
        if self.copies is None:
            return units
        distinct = len(np.unique(self.copies))
        repeats_anyway = len(self) > _MOST_COPIES * distinct and self.is_discrete
        if units.number >= folds and units.most_neighbors >= neighbors and not repeats_anyway:
            return units
        return replace(units, copies=None)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape

    def __len__(self) -> int:
        return self.rows.shape[0]

    def __getitem__(self, index: Any) -> "Data":
        """The rows that a slice, a mask or some row numbers pick."""
        return self.select(np.atleast_1d(np.arange(len(self))[index]))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(read(self.rows), dtype)
