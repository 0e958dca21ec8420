"""Any number of labels for each row."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from metricknn.data.arrays import column_names, is_missing, to_numpy
from metricknn.data.labels import Labels, as_text, check_length
from metricknn.data.memory import require_memory
from metricknn.data.tasks.task import Task, Voters, absent_classes

_SMALLEST_STRATUM = 5
_PRESENT = {1, "1", "1.", "1.0", "True", "true", "TRUE"}
_PRINTED = re.compile(r"\s*(?:array\(|frozenset\(?|c(?=\())?(?:\[(.*)\].*|(?:set)?\((.*)\)|\{(.*)\}\)?)\s*", re.S)
"""A collection as Python, NumPy, R or SQL prints it."""
_QUOTED = re.compile(r"'(?:\\.|[^'\\])*'|\"(?:\\.|[^\"\\])*\"")
_RECORDS = re.compile(rf"""[\s\[]*(\{{\s*(({_QUOTED.pattern})\s*:|\d+: )|\[\s*[(\[]['"])""")
"""The start of a printed dictionary, or of a list of dictionaries or of pairs."""


@dataclass(frozen=True, eq=False)
class Multilabel(Task):
    """A label is predicted if it has more than half of the vote.

    Attributes:
        marks: Booleans shaped (rows, labels).
        labels: The label that each column stands for.
        by_position: Whether the columns came without names, and so are only numbered.
    """

    marks: np.ndarray
    labels: np.ndarray
    by_position: bool = False

    name = "multilabel"
    stored_keys = "marks labels"
    takes_several_columns = True
    may_be_blank = True

    @classmethod
    def read(cls, labels: Any, name: str = "labels", rows: int | None = None) -> Self:
        given = cls.read_any(labels, name, rows)
        if not given.marks.any():
            raise ValueError(f"no row of {name} has a label; mark each row's labels with 1, or list them")
        known = set(map(as_text, given.labels.tolist()))
        runs = sorted(label for label in known if " " in label and not known.isdisjoint(label.split()))
        if runs and given.marks.sum(axis=1).max() == 1:
            raise ValueError(f"{name} holds {runs[0]!r}, which looks like several labels; put ; between a row's labels")
        return given

    @classmethod
    def read_any(cls, labels: Any, name: str, rows: int | None) -> Self:
        """A matrix of 0 and 1, or each row's collection of labels. A few rows may all be without a label."""
        cells = np.fromiter(labels, object, len(labels)) if isinstance(labels, list | tuple) else to_numpy(labels)
        if cells.ndim not in (1, 2):
            raise ValueError(
                f"{name} must be a matrix of 0 and 1, or each row's list of labels, but has shape {cells.shape}"
            )
        check_length(cells, name, rows)
        if cells.shape[1:] == (1,) and cells.dtype.kind in "OSU":
            cells = cells[:, 0]
        if cells.ndim == 1:
            sets = _label_sets(cells.tolist(), name)
            if not _are_rows_of_a_matrix(sets):
                return cls(*_marks(sets, name))
            cells = np.array([[mark in _PRESENT for mark in row] for row in sets])
        if cells.dtype.kind in "if" and cells.min(initial=0) == -1 and (np.abs(cells) == 1).all():
            cells = cells > 0  # MATLAB's data sets mark an absent label with -1
        for row, column in np.argwhere((cells != 0) & (cells != 1))[:1]:
            raise ValueError(
                f"{name} holds {cells[row].tolist()[column]!r} at row {row} (counted from 0), but a matrix of labels "
                "takes only 0 and 1; convert it, or give each row's labels as a list"
            )
        names = column_names(labels) if np.ndim(labels) == 2 else None
        return cls(cells.astype(bool), np.array(names or range(cells.shape[1])), by_position=names is None)

    def aligned(self, labels: Any, name: str = "query_labels", rows: int | None = None) -> Self:
        given = labels if isinstance(labels, Multilabel) else self.read_any(labels, name, rows)
        if given.by_position:
            if len(given.labels) != len(self.labels):
                raise ValueError(f"{name} has {len(given.labels)} columns, but there are {len(self.labels)} labels")
            return replace(self, marks=given.marks)
        columns = Labels(np.arange(len(self.labels)), self.labels).aligned(given.labels, name)
        marks = np.zeros((len(given.marks), len(columns.classes)), bool)
        marks[:, columns.codes] = given.marks
        return type(self)(marks, columns.classes)

    def select(self, rows: slice | np.ndarray) -> Self:
        return replace(self, marks=self.marks[rows])

    def followed_by(self, later: Self) -> Self:
        marks = np.pad(self.marks, ((0, 0), (0, len(later.labels) - len(self.labels))))
        return replace(later, marks=np.concatenate([marks, later.marks]))

    def stored(self) -> tuple[Any, ...]:
        return np.packbits(self.marks, axis=1), self.labels

    @classmethod
    def from_stored(cls, *values: Any) -> Self:
        packed, labels = values
        if packed.shape[1:] != (-(-len(labels) // 8),):
            raise ValueError("its marks do not fit its labels")
        return cls(np.unpackbits(packed, axis=1, count=len(labels)).view(bool), labels)

    @property
    def targets(self) -> np.ndarray:
        return self.marks

    def as_given(self) -> np.ndarray:
        """The `marks`, or each row's list of labels if those have names."""
        return (
            self.marks if self.by_position else np.fromiter((self.labels[row].tolist() for row in self.marks), object)
        )

    @property
    def share_columns(self) -> np.ndarray:
        return self.labels

    @property
    def summary(self) -> str:
        return f"{len(self.labels):,} labels, {self.marks.sum() / len(self.marks):.2g} a row"

    @property
    def strata(self) -> np.ndarray:
        """One code for each set of labels that several rows have, and one for all the rarer sets."""
        sets = Labels.encode([row.tobytes().hex() for row in np.packbits(self.marks, axis=1)]).codes
        return Labels.encode(np.where(np.bincount(sets)[sets] >= _SMALLEST_STRATUM, sets, -1)).codes

    def predict(self, voters: Voters) -> tuple[np.ndarray, np.ndarray]:
        shares = voters.means(self.marks)
        return self.decide(shares), shares

    def decide(self, means: np.ndarray) -> np.ndarray:
        return means > 0.5

    def columns(self, value: Any, shares: np.ndarray) -> dict[str, Any]:
        return {"labels": self.cell(value)}

    def cell(self, value: Any) -> str:
        return super().cell(self.labels[value].tolist())

    def doubts(self, truth: Self) -> Iterator[str]:
        known = len(self.labels)
        return absent_classes(truth.class_names[known:], truth.marks[:, known:].sum(axis=1) > 0)


def _label_sets(cells: list[Any], name: str) -> list[list[Any]]:
    """Each cell's labels. Text is split at one separator for all cells, so that a label may hold the others."""
    for row, cell in enumerate(cells):
        if isinstance(cell, dict) or (isinstance(cell, str) and _RECORDS.match(cell)):
            raise ValueError(
                f"{name} holds {str(cell)[:40]} at row {row} (counted from 0), whose keys or values could be the "
                "labels; list only the labels that each row has, or give each label a column of 0 and 1"
            )
    texts = [as_text(cell) for cell in cells if isinstance(cell, str | bytes)]
    separator = next((mark for mark in ";|" if any(mark in text for text in texts)), ",")
    return [_labels_in(cell, separator) for cell in cells]


def _labels_in(cell: Any, separator: str) -> list[Any]:
    """A cell is a collection of labels, the text of one, one label, or empty."""
    if isinstance(cell, str | bytes):
        return _labels_in_text(as_text(cell), separator)
    if isinstance(cell, np.ndarray):
        return cell.tolist()
    if isinstance(cell, list | tuple | set | frozenset):
        return list(cell)
    return [] if is_missing(cell) else [cell]


def _labels_in_text(text: str, separator: str) -> list[str]:
    if printed := _PRINTED.fullmatch(text):
        text = "".join(printed.groups(""))
        if not re.search(r"[^\s,]", re.sub(r"np\.str_\(|\)", "", _QUOTED.sub("", text))):
            return list(map(_unquoted, _QUOTED.findall(text)))
        if re.fullmatch(r"[\d\s.+-]*|(True|False|\s)*", text):  # NumPy prints no commas
            return text.split()
    if re.fullmatch(r"[\d\s]+", text):
        return text.split()
    parts = (part.strip(" \t'\"") for part in text.split(separator))
    return [part for part in parts if part]


def _unquoted(quoted: str) -> str:
    """A string as JSON or Python writes it, without its quotes and escapes."""
    with suppress(ValueError):
        return json.loads(quoted)
    return re.sub(r"\\(['\\])", r"\1", quoted[1:-1])


def _are_rows_of_a_matrix(sets: list[list[Any]]) -> bool:
    """Whether the collections are equally long and hold only 0 and 1, and so mark labels by their places."""
    marks = _PRESENT | {0, "0", "0.", "0.0", "False", "false", "FALSE"}
    return all(len(labels) == len(sets[0]) > 1 and marks.issuperset(labels) for labels in sets)


def _marks(sets: list[list[Any]], name: str) -> tuple[np.ndarray, np.ndarray]:
    """Booleans shaped (rows, labels), and the labels in sorted order."""
    found = Labels.encode([label for labels in sets for label in labels], name)
    what = f"a table of {len(sets):,} rows by {len(found.classes):,} labels"
    require_memory(len(sets) * len(found.classes), what, "drop the rare labels")
    marks = np.zeros((len(sets), len(found.classes)), bool)
    marks[np.repeat(np.arange(len(sets)), list(map(len, sets))), found.order[found.codes]] = True
    return marks, found.classes[np.argsort(found.order)]
