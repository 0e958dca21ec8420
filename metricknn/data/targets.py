"""What is predicted besides one class a row: numbers, or several labels."""

import re
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from metricknn.data.arrays import column_names, to_numpy
from metricknn.data.labels import Labels, as_text
from metricknn.data.validation import check_choice

TASKS = ("classification", "regression", "multilabel")
_SEPARATORS = re.compile("[;|,]")
_MOST_BANDS = 10
_SMALLEST_STRATUM = 5


@dataclass(frozen=True, eq=False)
class Targets(Labels):
    """Labels whose ``classes`` are the distinct targets, so that ``classes[codes]`` are the rows' own.

    Attributes:
        task: ``regression``, where a target is a float or a row of them; or ``multilabel``, a row of booleans.
        names: Under ``multilabel``, the label that each column stands for.
    """

    task: str = "regression"
    names: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.task == "regression":
            fits = self.classes.dtype == np.float64 and self.classes.ndim <= 2 and np.isfinite(self.classes).all()
        else:
            columns = None if self.names is None else self.names.shape
            fits = self.task == "multilabel" and self.classes.dtype == bool and self.classes.shape[1:] == columns
        if not fits:
            raise ValueError(f"the targets do not fit the task {self.task!r}")

    @classmethod
    def of(cls, values: np.ndarray, task: str, names: np.ndarray | None = None) -> "Targets":
        """From checked values. Like classes, the distinct ones are numbered by first appearance."""
        _, firsts, ranks = np.unique(values, axis=0, return_index=True, return_inverse=True)
        return cls(firsts.argsort().argsort().astype(np.int32)[ranks.ravel()], values[np.sort(firsts)], task, names)

    @cached_property
    def values(self) -> np.ndarray:
        """Each row's target, shaped (n,) or (n, outputs)."""
        return self.classes[self.codes]

    @property
    def summary(self) -> str:
        if self.names is not None:
            return f"{len(self.names):,} labels, {self.values.sum(axis=1).mean():.2g} a row"
        return f"numbers from {self.classes.min():.4g} to {self.classes.max():.4g}"

    @property
    def strata(self) -> np.ndarray:
        """Codes of like rows, for splits to spread evenly: bands of the first number, or the common sets of labels."""
        if self.task == "multilabel":
            common = np.bincount(self.codes)[self.codes] >= _SMALLEST_STRATUM
            return Labels.encode(np.where(common, self.codes, -1)).codes
        first = self.values.reshape(len(self.codes), -1)[:, 0]
        bands = np.clip(len(first) // _SMALLEST_STRATUM, 1, _MOST_BANDS)
        return Labels.encode(np.searchsorted(np.sort(first), first) * bands // len(first)).codes

    def align(self, labels: Any, name: str = "query_labels", *, rows: int | None = None) -> "Targets":
        """Other rows' targets in the same columns. Labels that are new here get columns after the last one."""
        if self.names is None:
            values = _numbers(labels, name, rows)
            if values[0].size != self.classes[0].size:
                raise ValueError(
                    f"{name} has {values[0].size} numbers a row, but the references have {self.classes[0].size}"
                )
            return Targets.of(values.reshape(-1, *self.classes.shape[1:]), self.task)
        marks, names = _label_sets(labels, name, rows)
        if names is None:
            if marks.shape[1] != len(self.names):
                raise ValueError(f"{name} has {marks.shape[1]} columns, but there are {len(self.names)} labels")
            return Targets.of(marks, self.task, self.names)
        known = len(self.names)
        columns = Labels(np.arange(known), self.names).codes_of(names, name) if len(names) else np.arange(0)
        values = np.zeros((len(marks), columns.max(initial=known - 1) + 1), bool)
        values[:, columns] = marks
        new = names[columns >= known]
        return Targets.of(values, self.task, np.r_[self.names.astype(object), new] if len(new) else self.names)


def encode_targets(labels: Any, task: str | None, name: str = "labels", *, rows: int | None = None) -> Labels:
    """`Labels` for classification, and otherwise `Targets`. Without a task, what looks measured gets a warning."""
    if task is None or check_choice("task", task, TASKS) == "classification":
        encoded = Labels.encode(labels, name, rows=rows)
        if task is None and looks_measured(encoded):
            warnings.warn(
                f"the labels are {len(encoded.classes):,} different numbers, and each counts as a class; "
                'to predict numbers, give `task="regression"`',
                stacklevel=4,
            )
        return encoded
    if task == "regression":
        return Targets.of(_numbers(labels, name, rows), task)
    marks, names = _label_sets(labels, name, rows)
    if not marks.any():
        raise ValueError(f"no row of {name} has a label; mark each row's labels with 1, or list them")
    return Targets.of(marks, task, np.arange(marks.shape[1]) if names is None else names)


def decide(mean: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The prediction: for numbers the mean itself, and for booleans whether more than half of the weight says yes."""
    return mean > 0.5 if values.dtype == bool else mean


def looks_measured(labels: Labels) -> bool:
    """Whether the labels are floats, and too varied to be classes."""
    distinct = len(labels.classes)
    rows = len(labels.codes)
    if distinct < 10 or (distinct < 200 and 3 * distinct < rows):
        return False
    try:
        numbers = labels.classes.astype(np.float64)
    except (TypeError, ValueError):
        return False
    if (numbers != numbers.round()).mean() >= 0.4:
        return True
    # Whole numbers may number the classes, but then they leave few gaps.
    return labels.classes.dtype.kind == "f" and 3 * distinct >= rows and bool(np.ptp(numbers) > 1.2 * distinct)


def _numbers(labels: Any, name: str, rows: int | None) -> np.ndarray:
    given = to_numpy(labels)
    if given.dtype.kind in "cmM":
        raise ValueError(f"{name} must hold real numbers for regression, but holds {given.dtype}; convert them")
    try:
        values = given.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers for regression ({error}); mend them, or leave out `task`") from None
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(f"{name} must hold a number, or a row of numbers, for each row, but has shape {values.shape}")
    _check_length(values, name, rows)
    if not np.isfinite(values).all():
        row = np.argwhere(~np.isfinite(values))[0, 0]
        raise ValueError(f"{name} has no finite number at row {row} (counted from 0); fill it in or drop the row")
    return values


def _label_sets(labels: Any, name: str, rows: int | None) -> tuple[np.ndarray, np.ndarray | None]:
    """Booleans shaped (rows, labels), and the columns' labels unless a bare matrix was given."""
    if hasattr(labels, "toarray"):
        labels = labels.toarray()
    is_list = isinstance(labels, list | tuple)
    cells = np.fromiter(labels, object, len(labels)) if is_list else to_numpy(labels)
    if is_list and all(isinstance(cell, list | np.ndarray) and len(cell) == len(cells[0]) > 1 for cell in cells):
        matrix = np.array(labels)
        cells = matrix if matrix.dtype.kind in "biuf" and np.isin(matrix, (0, 1)).all() else cells
    if cells.ndim not in (1, 2):
        raise ValueError(
            f"{name} must be a matrix of 0 and 1, or each row's list of labels, but has shape {cells.shape}"
        )
    _check_length(cells, name, rows)
    if cells.ndim == 1:
        return _marks([_labels_in(cell) for cell in cells.tolist()], name)
    others = ~np.isin(cells, (0, 1))
    if others.any():
        row, column = np.argwhere(others)[0]
        raise ValueError(
            f"{name} holds {cells[row].tolist()[column]!r} at row {row} (counted from 0), but a matrix of labels "
            "takes only 0 and 1; convert it, or give each row's labels as a list"
        )
    names = column_names(labels)
    return cells.astype(bool), None if names is None else np.array(names)


def _labels_in(cell: Any) -> list[Any]:
    """A cell is a collection of labels, text such as ``cat;dog``, one label, or empty."""
    if isinstance(cell, str | bytes):
        parts = (part.strip(" \t'\"") for part in _SEPARATORS.split(as_text(cell).strip("[] ")))
        return [part for part in parts if part]
    if isinstance(cell, np.ndarray):
        return cell.tolist()
    if isinstance(cell, list | tuple | set | frozenset):
        return list(cell)
    return [] if cell is None or (cell == cell) is not True else [cell]


def _marks(sets: list[list[Any]], name: str) -> tuple[np.ndarray, np.ndarray]:
    found = Labels.encode([label for labels in sets for label in labels], name)
    marks = np.zeros((len(sets), len(found.classes)), bool)
    marks[np.repeat(np.arange(len(sets)), list(map(len, sets))), found.order[found.codes]] = True
    return marks, found.classes[np.argsort(found.order)]


def _check_length(values: np.ndarray, name: str, rows: int | None) -> None:
    if rows is not None and len(values) != rows:
        raise ValueError(f"{name} has {len(values)} values, but the features have {rows} rows; give one for each row")
