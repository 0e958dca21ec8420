"""What a reader is told about a file, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypedDict

import numpy as np

from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows
from metricknn.data.tables import ColumnTypes
from metricknn.data.tasks import TASKS
from metricknn.data.validation import check_choice

KEYWORDS = {"labels": "`label_column`", "ids": "`id_column`", "groups": "`groups`"}


class FileOptions(TypedDict, total=False):
    """The fields of `ReadOptions` that a user gives, as keywords."""

    label_column: str | None
    id_column: str | None
    features: str | None
    drop: Sequence[str]
    keep: Sequence[str]
    samples: str | None
    header: bool | None
    decimal: str | None
    encoding: str
    memory: int | str | None
    categorical: bool | Literal["auto"]
    missing: str | None
    task: str | None


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Settles what a file leaves open. A column is given by its name, or by its number counted from 1.

    Attributes:
        label_column: The column or array of labels.
        id_column: The column or array of identifiers.
        group_column: The column or array of groups.
        features: The array or list column of features.
        drop: Columns to leave out.
        keep: Columns that are features although they look like identifiers.
        samples: Whether an array's samples are its ``rows`` or its ``columns``.
        header: Whether a text file has a row of names.
        decimal: A text file's decimal mark.
        encoding: A text file's encoding.
        memory: The bound on what is read into memory.
        categorical: Whether text columns are read as categories. ``auto`` reads them only for `tune` to try.
        missing: ``median`` if gaps are to be filled.
        task: ``regression`` or ``multilabel``, under which ``label_column`` may name several, as ``a,b,c``.
        labelled: Whether the file must hold labels. Either way, a column of labels is not a feature.
        by_name: Whether labels and identifiers that nobody asked for are read too, if their names are the usual ones.
        rows: How many rows are expected, from labels in another file.
        width: How many features are expected, from the references. A split file then gives only its test part.
        names: The references' feature names.
        types: The types of the references' columns, if they are a table with text or gaps.
    """

    label_column: str | None = None
    id_column: str | None = None
    group_column: str | None = None
    features: str | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    samples: str | None = None
    header: bool | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    memory: int | str | None = None
    categorical: bool | Literal["auto"] = False
    missing: str | None = None
    task: str | None = None
    labelled: bool = False
    by_name: bool = False
    rows: int | None = None
    width: int | None = None
    names: tuple[str, ...] | None = None
    types: ColumnTypes | None = None

    def __post_init__(self) -> None:
        if self.samples is not None:
            check_choice("samples", self.samples, ("rows", "columns"))
        if self.task is not None:
            check_choice("task", self.task, TASKS)
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"the decimal mark must be '.' or ',', but is {self.decimal!r}")
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise ValueError(f"unknown encoding {self.encoding!r}; give one such as utf-8, utf-16 or cp1252") from None

    @property
    def has_classes(self) -> bool:
        return self.task in (None, "classification")

    @property
    def vector_names(self) -> dict[str, str]:
        """The columns or arrays that the user has named, by the field of `FileRows` that each fills."""
        names = {"labels": self.label_column, "ids": self.id_column, "groups": self.group_column}
        return {role: name for role, name in names.items() if name}

    @property
    def column_names(self) -> list[str]:
        """Every name that a column is expected to have."""
        return list(
            filter(None, [*self.vector_names.values(), self.features, *self.drop, *self.keep, *(self.names or ())])
        )

    def for_queries(self, width: int, names: tuple[str, ...] | None, types: ColumnTypes | None = None) -> "ReadOptions":
        """The options for rows to compare with references of this width, these feature names and these types."""
        missing = types.missing if types else None
        return replace(self, rows=None, width=width, names=names, types=types, missing=missing)

    def require_room(self, size: float, what: str) -> None:
        """Refuse to read into memory something that cannot fit."""
        remedy = "save the features as .npy or HDF5, which stream under `memory`"
        require_memory(size, what, remedy if self.memory is None else f"raise `memory`, or {remedy}", self.memory)


@dataclass(frozen=True, eq=False)
class FileRows:
    """The rows of a file. ``labels``, ``ids`` and ``groups`` are shaped (rows,) where the file has them.

    ``notes`` says in sentences what was inferred. ``test`` is the test part of a file that is already split.
    ``kept`` has the places of the features that the user has confirmed, and ``text`` of those that hold categories.
    ``file_places`` has each feature's place among the file's columns, where that may differ.
    """

    features: Rows
    labels: np.ndarray | None = None
    ids: np.ndarray | None = None
    groups: np.ndarray | None = None
    feature_names: tuple[str, ...] | None = None
    notes: Sequence[str] = ()
    test: "FileRows | None" = None
    kept: Sequence[int] = ()
    text: Sequence[int] = ()
    file_places: Sequence[int] = ()

    def noting(self, *notes: str) -> "FileRows":
        """The same rows, with further notes."""
        return replace(self, notes=[*self.notes, *notes])

    @property
    def count(self) -> int:
        """The number of rows."""
        return self.features.shape[0]

    def column_title(self, place: int) -> str:
        """What messages call a feature: its name, or else the number by which the user can name it."""
        if self.feature_names:
            return f"the column {self.feature_names[place]!r}"
        return f"column {(self.file_places[place] if self.file_places else place) + 1}"

    def column_types(self, options: ReadOptions) -> ColumnTypes | None:
        """The types of training rows that were read under these options; None if they are features as they stand."""
        if not (self.text or options.missing):
            return None
        optional = options.categorical == "auto" and 0 < len(self.text) < self.features.shape[-1]
        return ColumnTypes(tuple(self.text), options.missing, optional)

    def options_for_queries(self, options: ReadOptions) -> ReadOptions:
        """The options for rows that are to be compared with these."""
        return options.for_queries(self.features.shape[-1], self.feature_names, self.column_types(options))
