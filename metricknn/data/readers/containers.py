"""Which of a file's arrays hold the features and the labels, and which way its samples lie."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from metricknn.data.names import LABEL_NAMES, fold, is_identifier, listing
from metricknn.data.readers.columns import Column, with_columns
from metricknn.data.readers.options import KEYWORDS, FileRows, ReadOptions
from metricknn.data.readers.roles import assign_roles
from metricknn.data.readers.stored import Stored, plain_values
from metricknn.data.rows import View, blocks, read
from metricknn.data.sparse import SparseRows

_FEATURE_NAMES = ("features", "feature", "embeddings", "embedding", "data")
_PART = re.compile(r"(?:(?<![a-z])|(?<=^[xy]))(?:(train)(?:ing)?|(test)|val(?:id|idation)?|dev)(?:(?![a-z])|(?=[xy]$))")


def choose_table(file: str, arrays: dict[str, Stored], options: ReadOptions) -> FileRows:
    """The features and labels among a file's arrays, with the test part where their names mark one."""
    parts: dict[str, dict[str, Stored]] = {"train": {}, "test": {}, "other": {}}
    for name, array in arrays.items():
        parts[part_name(name)][name] = array
    filled = [part for part in parts if any(array.is_matrix for array in parts[part].values())]
    if len(filled) < 2:  # with no second part, the names' marks mean nothing
        return _Arrays(file, arrays, options).table()
    usual = "test" if options.width and "test" in filled else filled[0]
    main = next((part for part in filled if options.features in parts[part]), usual)
    table = _Arrays(file, parts[main], options).table()
    if main == "other":
        return table
    if main == "test" or options.width:
        return table.noting(f"{file}: took the {main} rows.")
    if "test" in filled:
        test_options = table.options_for_queries(options)
        table = replace(table, test=_Arrays(file, parts["test"], test_options).table())
    return table.noting(f"{file}: did not use {listing(map(repr, parts['other']))}.") if "other" in filled else table


def choose_vector(file: str, arrays: dict[str, Stored], name: str | None, options: ReadOptions) -> np.ndarray:
    """The labels or groups in a file that is given for them alone."""
    if len(arrays) == 1:
        return next(iter(arrays.values())).vector(options)
    choices = _Arrays(file, arrays, options)
    return (choices.named(name, "`label_column`") if name else choices.labels(None)).vector(options)


def _words(name: str) -> str:
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))


def part_name(name: str) -> str:
    """The part of a split that a name marks: ``train``, ``test``, or ``other`` for validation."""
    match = _PART.search(_words(name))
    return (match[1] or match[2] or "other") if match else "train"


def _base_name(name: str) -> str:
    """The name without its part or its folder: ``X_test`` and ``test/X`` give ``x``."""
    return _PART.sub("", _words(name)).strip("/_-. ").rpartition("/")[2].strip("_-. ")


@dataclass
class _Arrays:
    """The arrays of one part of a file."""

    file: str
    arrays: dict[str, Stored]
    options: ReadOptions

    def table(self) -> FileRows:
        options = self.options
        matrix = self.named(options.features, "`features`") if options.features else self.features()
        if list(self.arrays) == [""]:
            table = self.oriented(matrix, options.rows)
            if options.labelled and not options.label_column:
                raise ValueError(
                    f"{self.file} holds no labels; give a file of them with `labels`, or a number with `label_column`"
                )
            return _split_columns(self.file, table, options)
        vectors: dict[str, Any] = {
            role: self.named(name, KEYWORDS[role]).vector(options)
            for role, name in options.vector_names.items()
            if role != "groups" or not options.width or self.find(name)  # test rows need no groups
        }
        if options.labelled and "labels" not in vectors:
            vectors["labels"] = self.labels(matrix).vector(options)
        if options.by_name:
            vectors = self.found_by_name(matrix) | vectors
        table = self.oriented(matrix, len(vectors["labels"]) if "labels" in vectors else options.rows)
        by_number = replace(options, label_column=None, id_column=None, group_column=None)
        return replace(_split_columns(self.file, table, by_number), **vectors)

    def found_by_name(self, matrix: Stored) -> dict[str, np.ndarray]:
        fitting = {name for name, array in self.arrays.items() if array.is_vector and max(array.shape) in matrix.shape}
        candidates = {"labels": self.called(*LABEL_NAMES), "ids": self.called("id", "ids")}
        sure = {role: names[0] for role, names in candidates.items() if len(names) == 1 and names[0] in fitting}
        return {role: self.arrays[name].vector(self.options) for role, name in sure.items()}

    def find(self, name: str) -> list[str]:
        paths = [path for path in (name.lstrip("/"), name.replace(".", "/")) if path in self.arrays]
        return paths[:1] or self.called(_base_name(name))

    def called(self, *base_names: str) -> list[str]:
        return [name for name in self.arrays if _base_name(name) in base_names]

    def named(self, name: str, keyword: str) -> Stored:
        return self.only(self.find(name), f"{self.file} has no one array {name!r}; give {keyword}")

    def only(self, candidates: list[str], complaint: str) -> Stored:
        if len(candidates) != 1:
            choices = listing(map(self.described, candidates or self.arrays))
            raise ValueError(f"{complaint} one of: {choices}")
        return self.arrays[candidates[0]]

    def described(self, name: str) -> str:
        shape = self.arrays[name].shape
        return repr(name) if shape == (1,) else f"{name!r} {shape}"

    def features(self) -> Stored:
        matrices = [
            name for name, array in self.arrays.items() if array.is_matrix and _base_name(name) not in LABEL_NAMES
        ]
        wide = [name for name in matrices if not self.arrays[name].is_vector]
        named = self.called(*_FEATURE_NAMES)
        # A second matrix of as many rows may be another embedding of the same samples.
        rivals = [name for name in wide if named and self.arrays[name].shape[:1] == self.arrays[named[0]].shape[:1]]
        candidates = self.called("x", "") or (named if len(rivals) < 2 else rivals) or wide or matrices
        return self.only(candidates, f"cannot tell which array of {self.file} holds the features; give `features`")

    def labels(self, matrix: Stored | None) -> Stored:
        vectors = [name for name, array in self.arrays.items() if array.is_vector and array is not matrix]
        fitting = [name for name in vectors if not matrix or max(self.arrays[name].shape) in matrix.shape]
        named = [name for name in self.called(*LABEL_NAMES, "targets") if self.arrays[name] is not matrix]
        unnamed = [name for name in fitting if not is_identifier(_base_name(name))]
        return self.only(
            [name for name in named if name in fitting] or named or unnamed,
            f"cannot tell which array of {self.file} holds the labels; give a file with `labels`, or `label_column`",
        )

    def oriented(self, matrix: Stored, rows: int | None) -> FileRows:
        """The matrix with a sample in each row, given that there are ``rows`` labels if that is known."""
        if matrix.shape == (self.options.width,):
            return FileRows(matrix.whole(self.options)[None]).noting(f"{self.file} is read as one row.")
        if len(matrix.shape) != 2 or (self.options.samples or self.samples(matrix, rows)) == "rows":
            return FileRows(matrix.rows(self.options))
        features: Any = matrix.rows(self.options)
        features = SparseRows.of(features.source.T) if isinstance(features, SparseRows) else features.T
        return FileRows(features).noting(f"{self.file}: each of the {matrix.shape[1]:,} columns is a sample.")

    def samples(self, matrix: Stored, rows: int | None) -> str:
        ways = {"rows": matrix.shape, "columns": matrix.shape[::-1]}
        fitting = [way for way, (n, width) in ways.items() if rows in (None, n) and self.options.width in (None, width)]
        either_way = self.file.lower().endswith(".mat")  # MATLAB has no custom of samples in rows
        if len(fitting) == 2 and either_way and max(matrix.shape) > 1:
            raise ValueError(
                f"{matrix.title} has shape {matrix.shape}, so either its rows or its columns may be the samples; "
                'give `samples="rows"` or `samples="columns"`'
            )
        return "columns" if fitting == ["columns"] and (either_way or rows) else "rows"


def _split_columns(file: str, table: FileRows, options: ReadOptions) -> FileRows:
    """Take out of the matrix the columns that the user names by their numbers."""
    rows = table.features
    if len(rows.shape) != 2 or not (options.drop or options.keep or options.vector_names):
        return table
    columns = [Column(place, "", "real") for place in range(rows.shape[1])]
    roles = assign_roles(file, columns, replace(options, labelled=False, features=None, types=None, names=None))
    vectors: dict[str, Any] = {
        role: plain_values(np.concatenate([block[:, column.place].copy() for _, block in blocks(rows)]))
        for role, column in roles.vectors.items()
    }
    if len(roles.features) < len(columns):
        narrowed = _Narrowed(rows, [column.place for column in roles.features])
        if isinstance(rows, SparseRows):
            rows = SparseRows.of(rows.source[:, narrowed.places])
        else:
            rows = read(narrowed) if type(rows) is np.ndarray else narrowed
    return with_columns(replace(table, features=rows, **vectors), roles.features)


@dataclass(frozen=True, eq=False)
class _Narrowed(View):
    """Some columns of the source."""

    places: list[int]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape[0], len(self.places)

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        return read(self.source, index)[:, self.places]
