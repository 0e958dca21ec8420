"""What a reader gives back, and the checks and the choice of parts that all formats share."""

import re
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from metricknn.data.cell_values import Spellings
from metricknn.data.data import Data
from metricknn.data.identifiers import serial_dates, suspects
from metricknn.data.names import fold, listing
from metricknn.data.readers.source import Source
from metricknn.data.readers.times import check_later, parse_times
from metricknn.data.rows import Rows, View, block_rows, read
from metricknn.data.schema import WIDEST_TABLE, Schema
from metricknn.data.sparse import is_sparse
from metricknn.data.validation import Checked, check_shape

_PART = re.compile(r"(?:(?<![a-z])|(?<=^[xy]))(?:(train|test)(?:ing)?|val(?:id|idation)?|dev)(?:(?![a-z])|(?=[xy]$))")


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that were read, and how.

    Attributes:
        name: The file's name, or ``digits``.
        training: The rows; of a file that is split, its training part.
        test: The test rows, with their columns, classes and groups aligned to ``training``; or None.
        notes: How the files were understood, as sentences.
        times: Under ``time_column``, each training row's time. They rise.
        column_titles: What messages call each feature, for the narrow tables of which they may speak.
        unlabelled: Rows without labels, if any were asked for; or None.
    """

    name: str
    training: Data
    test: Data | None = None
    notes: tuple[str, ...] = ()
    times: np.ndarray | None = None
    column_titles: tuple[str, ...] = ()
    unlabelled: Data | None = None

    @property
    def references(self) -> Any:
        """The training rows alone: an array or a view, or `Data` for a table with text or gaps."""
        return _rows_alone(self.training)

    @property
    def queries(self) -> Any:
        """The test rows alone, or None."""
        return self.test and _rows_alone(self.test)

    @property
    def labels(self) -> Any:
        """The training rows' labels as an array, or None."""
        return self.training.labels and self.training.labels.as_given()

    @property
    def query_labels(self) -> Any:
        return self.test and self.test.labels and self.test.labels.as_given()

    @property
    def groups(self) -> Any:
        """The name of each training row's group, which tells it from the groups of any other file; or None."""
        return self.training.groups and self.training.groups.values

    @property
    def query_groups(self) -> Any:
        return self.test and self.test.groups and self.test.groups.values

    @property
    def ids(self) -> Any:
        """Each training row's identifier, or else its row number in a file that was split; or None."""
        return self.training.ids

    @property
    def query_ids(self) -> Any:
        return self.test and self.test.ids

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.training.schema.names

    @property
    def summary(self) -> str:
        """One line that says what was read: rows, features and classes."""
        rows, features = self.training.shape
        if self.training.labels is None:
            return f"{self.name}: {rows:,} rows, {features:,} features, no labels"
        test = "no" if self.test is None else f"{len(self.test):,}"
        labels = self.training.labels.summary
        others = f"{len(self.unlabelled):,} without labels, " if self.unlabelled else ""
        return f"{self.name}: {rows:,} training rows, {others}{test} test rows, {features:,} features, {labels}"

    def with_test(self, test: "Dataset") -> "Dataset":
        """This dataset with the rows of another as its test rows, and with that one's notes."""
        check_later(self.times, test.times)
        return replace(self, test=test.training).noting(*test.notes)

    def noting(self, *notes: str) -> "Dataset":
        """This dataset with further notes, each given once."""
        return replace(self, notes=tuple(dict.fromkeys([*self.notes, *notes])))


def _rows_alone(data: Data) -> Any:
    return Data(data.rows, data.schema) if data.schema.is_coded else data.rows


def dataset_of(
    source: Source,
    rows: Rows,
    vectors: Mapping[str, Any],
    *,
    names: tuple[str, ...] | None = None,
    spellings: Spellings | None = None,
    columns: Mapping[str, tuple[str, ...]] = {},
    places: Sequence[int] = (),
    kept: Collection[int] = (),
) -> Dataset:
    """Check a file's features, and the ``vectors`` of labels, ids, groups and times that go with them.

    Args:
        names: The features' names, and ``spellings`` those of the features that are category codes.
        columns: The names under which the file holds the vectors.
        places: Each feature's place among the file's columns, if that may differ.
        kept: The places, among the file's columns, of those that the user has confirmed as features.
    """
    file = source.name
    known = source.schema
    width = None if names and known.names else known.width or None
    if width and rows.shape[1:] == (width + 1,):
        raise ValueError(
            f"{file} has {width + 1} features, but the references have {width}; "
            "if one column is no feature, give its number with `label_column`, `id_column` or `drop`"
        )
    check_shape(rows.shape, file, width)
    is_dense = not is_sparse(rows)
    rows = Checked(rows, file) if is_dense and isinstance(rows, View) else rows
    schema, rows = Schema.of(rows, file, names, spellings or {}, source.categorical, source.missing)
    count = rows.shape[0]
    for role, noun in (("ids", "identifiers"), ("times", "times")):
        if role in vectors and vectors[role].shape != (count,):
            raise ValueError(f"{file} has {vectors[role].size:,} {noun} for {count:,} rows; name another array")
    data = Data(rows, replace(schema, by_meaning=known.by_meaning), ids=vectors.get("ids"), columns=columns)
    join_ids = {name: ids for name, ids in vectors.get("join_ids", {}).items() if len(ids) == count}
    data = replace(data, join_ids=join_ids).labelled(None, groups=vectors.get("groups"))
    if "labels" in vectors:
        name = f"in {file}, the array of {'test ' if source.like else ''}labels"
        data = replace(data, labels=source.read_labels(vectors["labels"], name, count))
    places = places or range(schema.width)

    def title(place: int) -> str:
        return f"the column {names[place]!r}" if names else f"column {places[place] + 1}"

    if is_dense and not source.like:
        sample = read(rows, slice(0, max(block_rows(schema.width), 100)))
        doubts = dict.fromkeys(serial_dates(sample), "could be a spreadsheet's dates")
        doubts |= dict.fromkeys(suspects(sample), "seldom or never repeat, as an identifier would")
        for place, doubt in sorted(doubts.items()):
            if place not in schema.text and places[place] not in kept:
                warnings.warn(
                    f"{title(place)} of {file} holds whole numbers that {doubt}, but is used as a feature; "
                    "leave it out with `id_column` or `drop`, or confirm it with `keep`",
                    stacklevel=2,
                )
    times = parse_times(vectors["times"], file) if "times" in vectors else None
    return Dataset(file, data, times=times, column_titles=tuple(map(title, range(min(schema.width, WIDEST_TABLE)))))


def part_name(name: str) -> str:
    """The part of a split that a name marks: ``train``, ``test``, or ``other`` for validation. No mark means train."""
    match = _PART.search(snake_case(name))
    return (match[1] or "other") if match else "train"


def base_name(name: str) -> str:
    """The name without its part or its folder: ``X_test`` and ``test/X`` give ``x``."""
    return _PART.sub("", snake_case(name)).strip("/_-. ").rpartition("/")[2].strip("_-. ")


def snake_case(name: str) -> str:
    """The name folded, with ``_`` between the words of one such as ``trainLabels``."""
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))


def read_parts(source: Source, parts: Mapping[str, Any], read_part: Callable[[Source, Any], Dataset]) -> Dataset:
    """A split file's training and test rows; for queries, its test rows alone.

    ``parts`` has two or three of the names that `part_name` gives, each with the arrays or files that it marks.
    """
    takes_one = source.like and not source.both_parts
    are_queries = takes_one and not source.partly_labelled
    main = "test" if "test" in parts and (are_queries or "train" not in parts) else "train"
    found = read_part(source, parts[main])
    if takes_one or main == "test":
        return found.noting(f"{source.name}: took the {main} rows.")
    if "test" in parts:
        test = read_part(source.for_queries(found.training), parts["test"])
        found = found.with_test(test)
    if "other" in parts:
        found = found.noting(f"{source.name}: did not use {listing(map(repr, parts['other']))}.")
    return found
