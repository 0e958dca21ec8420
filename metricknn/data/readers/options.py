"""What a reader is told about a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypedDict

import numpy as np

from metricknn.data.data import Data
from metricknn.data.files import FilePath
from metricknn.data.labels import Labels, blank_for_nan
from metricknn.data.memory import require_memory
from metricknn.data.schema import Categorical, Schema
from metricknn.data.tasks import Task, read_targets, task_named
from metricknn.data.validation import check_choice
from metricknn.progress import Progress, silent

Names = tuple[str, ...]

KEYWORDS = {"labels": "`label_column`", "ids": "`id_column`", "groups": "`groups`", "times": "`time_column`"}
"""The roles that a column or array may have besides that of a feature, and the keyword that gives each."""


class FileOptions(TypedDict, total=False):
    """The fields of `ReadOptions` that a user gives, as keywords."""

    label_column: str | Sequence[str] | None
    id_column: str | None
    time_column: str | None
    features: str | None
    drop: Sequence[str]
    keep: Sequence[str]
    samples: str | None
    header: bool | None
    decimal: str | None
    encoding: str
    memory: int | str | None
    categorical: Categorical
    missing: str | None
    task: str | None
    encoder: str | None
    text_column: str | Sequence[str]
    prompt: str | None
    progress: Progress
    other_files: Sequence[FilePath]
    partly_labelled: bool
    both_parts: bool


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Settles what a file leaves open. A column is given by its name, or by its number counted from 1.

    Attributes:
        label_column: The column or array of labels. Under ``regression`` or ``multilabel``, several may be named.
        id_column: The column or array of identifiers.
        group_column: The column or array of groups.
        time_column: The column or array of times.
        features: The array or list column of features.
        drop: Columns to leave out.
        keep: Columns that are features although they look like identifiers.
        samples: Whether an array's samples are its ``rows`` or its ``columns``.
        header: Whether a text file has a row of names.
        decimal: A text file's decimal mark.
        encoding: A text file's encoding.
        memory: The bound on what is read into memory.
        categorical: Whether text columns are read as categories. ``auto`` reads them only for `tune` to try.
        missing: ``median`` if gaps are to be filled, or ``auto`` to fill them if there are any.
        task: What the labels are read for.
        encoder: What makes rows of texts or images, with any ``prompt``, as for `embed`. It reports to ``progress``.
        text_column: The column of texts or of images' paths. The texts of several are joined.
        other_files: Files that are read apart under the same settings. One that no file takes is refused.
        partly_labelled: Whether a row's class may be left empty. Such rows teach, so they are never a test part.
        labelled: Whether the file must hold labels. Either way, a column of labels is not a feature.
        by_name: Whether labels and identifiers that nobody asked for are read too, if their names are the usual ones.
        rows: How many rows are expected, from labels in another file.
        joins: Whether a side file may name the rows, so that the columns that could identify them are kept.
        categories: Columns that hold text in a file of further rows, though this one may show only numbers.
        like: The references, if the file holds rows to compare with them. A split file then gives only its test part.
        both_parts: Whether a split file gives its training rows and its test rows, even under ``like``.
        is_table: Marks a side file, which holds no features. Given its first rows as a separator splits them, and
            that separator, it says whether they form a table. If none does, each line is one cell.
    """

    label_column: Sequence[str] | None = None
    id_column: str | None = None
    group_column: str | None = None
    time_column: str | None = None
    features: str | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    samples: str | None = None
    header: bool | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    memory: int | str | None = None
    categorical: Categorical = False
    missing: str | None = None
    task: str | None = None
    encoder: str | None = None
    text_column: Sequence[str] = ()
    prompt: str | None = None
    progress: Progress = silent
    other_files: Sequence[FilePath] = ()
    partly_labelled: bool = False
    labelled: bool = False
    by_name: bool = False
    rows: int | None = None
    joins: bool = False
    categories: Names = ()
    like: Data | None = None
    both_parts: bool = False
    is_table: Callable[[list[list[str]], str], bool] | None = None

    def __post_init__(self) -> None:
        for name in ("label_column", "drop", "keep", "text_column"):
            vars(self)[name] = _as_names(getattr(self, name))
        for name in ("id_column", "time_column", "features"):
            vars(self)[name] = ",".join(_as_names(getattr(self, name))) or None
        if self.samples is not None:
            check_choice("samples", self.samples, ("rows", "columns"))
        if not self.kind.takes_several_columns and len(self.label_column or ()) > 1:
            raise ValueError(
                "`label_column` names several columns, but a row has one class; name one, "
                'or give `task="multilabel"` or `task="regression"`'
            )
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"the decimal mark must be '.' or ',', but is {self.decimal!r}")
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise ValueError(f"unknown encoding {self.encoding!r}; give one such as utf-8, utf-16 or cp1252") from None

    @property
    def kind(self) -> type[Task]:
        """The class of the ``task``."""
        return task_named(self.task)

    @property
    def schema(self) -> Schema:
        """The references' columns. Without references, their width is 0."""
        return self.like.schema if self.like else Schema(0)

    @property
    def named(self) -> dict[str, Names]:
        """The columns or arrays that the user has named, by their roles."""
        given = zip(KEYWORDS, (self.label_column, self.id_column, self.group_column, self.time_column), strict=True)
        return {role: _as_names(names) for role, names in given if names}

    @property
    def asks_for_columns(self) -> bool:
        """Whether the user has said how a table's columns are to be features."""
        return bool(self.features or self.keep or self.categorical is True or self.missing == "median")

    @property
    def asks_for_items(self) -> bool:
        """Whether the user has said that the file holds texts or images."""
        return bool(self.encoder or self.text_column or self.prompt)

    @property
    def expects_items(self) -> bool:
        """Whether the user has said so, or the references were made from such."""
        return self.asks_for_items or bool(self.schema.encoder)

    def roles_in(self, has: Callable[[str], Any]) -> dict[str, Names]:
        """The names to look for in a file, by their roles. ``has`` tells whether the file has a name.

        Those that the references were read from count where the file has them. Queries may lack what they do not need.
        """
        named = self.named
        if self.kind.takes_several_columns and len(labels := named.get("labels", ())) == 1 and not has(labels[0]):
            named["labels"] = tuple(labels[0].split(","))
        if not self.like:
            return named
        needed = ("ids", "labels") if self.labelled else ("ids",)
        roles = [(role, names) for role, names in {**self.like.columns, **named}.items() if role in KEYWORDS]
        return {role: names for role, names in roles if (role in named and role in needed) or all(map(has, names))}

    def features_in(self, has: Callable[[str], Any]) -> str | None:
        """The name under ``features``, or else the one that the references were read by, if the file ``has`` it."""
        known = self.like.columns.get("features", ()) if self.like else ()
        return self.features or next(filter(has, known), None)

    def reads(self, role: str) -> bool:
        """Whether the values of a role are wanted. Queries without labels need only those that are asked for."""
        if role == "labels":
            return self.labelled or self.by_name
        return role == "ids" or not self.like or role in self.named or (role == "groups" and self.labelled)

    @property
    def column_names(self) -> list[str]:
        """Every name that has been given for a column, other than the references' features."""
        known = self.like.columns if self.like else {}
        roles = [*self.named.values(), *(known.get(role, ()) for role in KEYWORDS)]
        listed = [part for names in roles for name in names for part in (name, *name.split(","))]
        texts = self.text_column or self.schema.item_columns
        return list(filter(None, [*listed, *texts, self.features, *self.drop, *self.keep]))

    def for_queries(self, like: Data) -> Self:
        """The options for rows to compare with these references."""
        missing = like.schema.missing or ("auto" if self.missing == "auto" else None)
        task = like.task.name if like.labels else self.task
        return replace(self, rows=None, like=like, missing=missing, task=task, partly_labelled=False)

    def read_labels(self, labels: Any, name: str, rows: int) -> Task:
        """A file's labels for the task, and numbered as the references' if those have any."""
        known = self.like and self.like.labels
        if self.partly_labelled and self.kind.name == "classification":
            labels = Labels.encode(blank_for_nan(labels), name, rows=rows)
        return known.aligned(labels, name, rows) if known else read_targets(labels, self.task, name, rows=rows)

    def require_room(self, size: float, what: str) -> None:
        """Refuse to read into memory something that cannot fit."""
        remedy = "save the features as .npy or HDF5, which stream under `memory`"
        require_memory(size, what, remedy if self.memory is None else f"raise `memory`, or {remedy}", self.memory)


def _as_names(given: Any) -> Names:
    """A column's name or number, or several, as text."""
    return () if given is None else tuple(filter(None, map(str, np.ravel(given))))
