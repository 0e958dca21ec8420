"""What a reader is told about a file, and what it gives back."""

from dataclasses import dataclass, replace

import numpy as np

from metricknn.data.memory import parse_size, require_memory
from metricknn.data.rows import Rows
from metricknn.data.validation import check_choice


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
        labelled: Whether the file must hold labels. Either way, a column of labels is not a feature.
        rows: How many rows are expected, from labels in another file.
        width: How many features are expected, from the references. A split file then gives only its test part.
        names: The references' feature names.
    """

    label_column: str | None = None
    id_column: str | None = None
    group_column: str | None = None
    features: str | None = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    samples: str | None = None
    header: bool | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    memory: int | str | None = None
    labelled: bool = False
    rows: int | None = None
    width: int | None = None
    names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.samples is not None:
            check_choice("samples", self.samples, ("rows", "columns"))
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"the decimal mark must be '.' or ',', but is {self.decimal!r}")
        if self.memory is not None:
            parse_size(self.memory)
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise ValueError(f"unknown encoding {self.encoding!r}; give one such as utf-8, utf-16 or cp1252") from None

    def for_queries(self, width: int, names: tuple[str, ...] | None) -> "ReadOptions":
        """The layout of rows to compare with references of this width and these feature names."""
        return replace(self, rows=None, width=width, names=names)

    def require_room(self, size: float, what: str) -> None:
        """Refuse to read into memory something that cannot fit."""
        remedy = "save the features as .npy or HDF5, which stream under --memory"
        require_memory(size, what, remedy if self.memory is None else f"raise --memory, or {remedy}", self.memory)


@dataclass(frozen=True, eq=False)
class FileRows:
    """The rows of a file. ``labels``, ``ids`` and ``groups`` are shaped (rows,) where the file has them.

    ``notes`` says in sentences what was inferred. ``test`` is the test part of a file that is already split.
    ``kept`` has the places of the features that the user has confirmed.
    """

    features: Rows
    labels: np.ndarray | None = None
    ids: np.ndarray | None = None
    groups: np.ndarray | None = None
    feature_names: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()
    test: "FileRows | None" = None
    kept: tuple[int, ...] = ()
