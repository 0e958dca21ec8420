"""Which of a file's arrays hold the features and the labels, and which way its samples lie."""

import re
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from metricknn.data.labels import as_text
from metricknn.data.names import LABEL_NAMES, fold, is_identifier, listing
from metricknn.data.readers.columns import Column, find_column, flagged_places
from metricknn.data.readers.hdf5 import Chunked
from metricknn.data.readers.options import FileRows, ReadOptions
from metricknn.data.readers.stored import Aligned, Stored
from metricknn.data.rows import Rows, View, blocks, read

_FEATURE_NAMES = ("x", "features", "feature", "embeddings", "embedding", "data")
_PART = re.compile(r"(?:(?<![a-z])|(?<=^[xy]))(train(?:ing)?|test|val(?:id|idation)?|dev)(?:(?![a-z])|(?=[xy]$))")


def choose_table(file: str, arrays: dict[str, Stored], layout: ReadOptions, *, either_way: bool = False) -> FileRows:
    """The features and labels among a file's arrays, with the test part where their names mark one.

    ``either_way``: the format has no custom of samples in rows, so only sizes or the user can settle it.
    """
    parts: dict[str, dict[str, Stored]] = {"train": {}, "test": {}, "other": {}}
    for name, array in arrays.items():
        parts[_split_name(name)[0]][name] = array
    filled = [part for part, found in parts.items() if any(map(_is_matrix, found.values()))]
    if len(filled) < 2:  # with no second part, the names' marks mean nothing
        return _Part(file, arrays, layout, either_way).table()
    usual = "test" if layout.width is not None and "test" in filled else filled[0]
    main = next((part for part in filled if layout.features in parts[part]), usual)
    table = _Part(file, parts[main], layout, either_way).table()
    unused = [f"{file}: did not use {listing(map(repr, parts['other']))}."] * (main != "other" and "other" in filled)
    if main != "other" and (main == "test" or layout.width is not None):
        unused = [f"{file}: took the {main} rows."]
    elif main == "train" and "test" in filled:
        queries = layout.for_queries(table.features.shape[-1], None)
        table = replace(table, test=_Part(file, parts["test"], queries, either_way).table())
    return replace(table, notes=(*table.notes, *unused))


def choose_vector(file: str, arrays: dict[str, Stored], name: str | None, layout: ReadOptions) -> np.ndarray:
    """The labels or groups in a file that is given for them alone."""
    if len(arrays) == 1:
        return _vector(next(iter(arrays.values())), layout)
    part = _Part(file, arrays, layout, either_way=False)
    return _vector(part.labels(None) if name is None else part.named(name, "--label-column"), layout)


def _split_name(name: str) -> tuple[str, str]:
    """The part that a name marks, and the rest of it: ``X_test`` and ``test/X`` give ``test`` and ``x``."""
    words = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))
    match = _PART.search(words)
    part = "train" if not match or match[1].startswith("train") else "test" if match[1] == "test" else "other"
    return part, _PART.sub("", words).strip("/_-. ").rpartition("/")[2].strip("_-. ")


def _is_vector(array: Stored) -> bool:
    return len(array.shape) in (1, 2) and prod(array.shape) == max(array.shape)


def _is_matrix(array: Stored) -> bool:
    return len(array.shape) > 1 and array.dtype.kind not in "SU"


def _vector(array: Stored, layout: ReadOptions) -> np.ndarray:
    values = np.atleast_1d(array.whole(layout))
    return _plain(values.ravel()) if _is_vector(array) else values


def _plain(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "SO":
        return np.array([as_text(value) for value in values.tolist()], str)
    # MATLAB keeps every number as a double, and a class is 3, not 3.0, in any other format.
    whole = values.dtype.kind == "f" and (np.abs(values) < np.float64(2**53)).all() and not (values % 1).any()
    return values.astype(np.int64) if whole else values


@dataclass(frozen=True)
class _Part:
    file: str
    arrays: dict[str, Stored]
    layout: ReadOptions
    either_way: bool

    def table(self) -> FileRows:
        layout, matrix = self.layout, self.features()
        if list(self.arrays) == [""]:
            return _split_columns(self.file, self.oriented(matrix, layout.rows), layout)
        labels = self.named(layout.label_column, "--label-column") if layout.label_column else None
        labels = labels or (self.labels(matrix) if layout.labelled else None)
        ids = self.named(layout.id_column, "--id-column") if layout.id_column else None
        groups = None
        if layout.group_column and (layout.width is None or self.find(layout.group_column)):  # test rows need none
            groups = self.named(layout.group_column, "--groups")
        vectors = [_vector(array, layout) if array else None for array in (labels, ids, groups)]
        rows = layout.rows if vectors[0] is None else len(vectors[0])
        by_number = ReadOptions(drop=layout.drop, keep=layout.keep, width=layout.width)
        table = _split_columns(self.file, self.oriented(matrix, rows), by_number)
        return replace(table, labels=vectors[0], ids=vectors[1], groups=vectors[2])

    def find(self, name: str) -> list[str]:
        found = [key for key in self.arrays if key == name.lstrip("/")]
        return found or [key for key in self.arrays if _split_name(key)[1] == _split_name(name)[1]]

    def named(self, name: str, flag: str) -> Stored:
        if len(found := self.find(name)) != 1:
            raise ValueError(
                f"{self.file} has no one array {name!r}; give {flag} one of: {self.described(self.arrays)}"
            )
        return self.arrays[found[0]]

    def features(self) -> Stored:
        if self.layout.features is not None:
            return self.named(self.layout.features, "--features")
        bases = {name: _split_name(name)[1] for name in self.arrays}
        matrices = [name for name, array in self.arrays.items() if _is_matrix(array) and bases[name] not in LABEL_NAMES]
        wide = [name for name in matrices if not _is_vector(self.arrays[name])]
        by_custom = [name for name in self.arrays if bases[name] in ("x", "")]
        by_meaning = [name for name in self.arrays if bases[name] in _FEATURE_NAMES]
        # A second matrix of as many rows may be another embedding of the same samples.
        rivals = [
            name for name in wide if by_meaning and self.arrays[name].shape[:1] == self.arrays[by_meaning[0]].shape[:1]
        ]
        candidates = by_custom or (by_meaning if len(rivals) < 2 else rivals) or wide or matrices
        if len(candidates) != 1:
            raise ValueError(
                f"cannot tell which array of {self.file} holds the features; "
                f"give --features one of: {self.described(candidates or self.arrays)}"
            )
        return self.arrays[candidates[0]]

    def labels(self, matrix: Stored | None) -> Stored:
        others = {name: array for name, array in self.arrays.items() if array is not matrix}
        fitting = [name for name, array in others.items() if _is_vector(array)]
        fitting = [name for name in fitting if matrix is None or max(others[name].shape) in matrix.shape]
        named = [name for name in others if _split_name(name)[1] in (*LABEL_NAMES, "targets")]
        unnamed = [name for name in fitting if not is_identifier(_split_name(name)[1])]
        candidates = [name for name in named if name in fitting] or named or unnamed
        if len(candidates) != 1:
            raise ValueError(
                f"cannot tell which array of {self.file} holds the labels; give a file of them with --labels, "
                f"or --label-column one of: {self.described(candidates or others)}"
            )
        return others[candidates[0]]

    def oriented(self, matrix: Stored, rows: int | None) -> FileRows:
        """The matrix with a sample in each row, given that there are ``rows`` labels if that is known."""
        samples = self.layout.samples or (self.samples(matrix, rows) if len(matrix.shape) == 2 else "rows")
        features = matrix.rows(self.layout)
        if samples == "rows" or len(matrix.shape) != 2:
            return FileRows(features)
        return FileRows(
            _transposed(features), notes=(f"{self.file}: each of the {matrix.shape[1]:,} columns is a sample.",)
        )

    def samples(self, matrix: Stored, rows: int | None) -> str:
        ways = {"rows": matrix.shape, "columns": matrix.shape[::-1]}
        width = self.layout.width
        fitting = [way for way, shape in ways.items() if rows in (None, shape[0]) and width in (None, shape[1])]
        if len(fitting) == 2 and self.either_way and max(matrix.shape) > 1:
            raise ValueError(
                f"{matrix.title} has shape {matrix.shape}, so either its rows or its columns may be the samples; "
                "give --samples rows or --samples columns"
            )
        return "columns" if fitting == ["columns"] and (self.either_way or rows is not None) else "rows"

    def described(self, names: list[str] | dict[str, Stored]) -> str:
        return listing(f"{name!r} {self.arrays[name].shape}" for name in names)


def _transposed(rows: Rows) -> Rows:
    if isinstance(rows, Chunked):
        return replace(rows, transposed=not rows.transposed)
    return Aligned(_transposed(rows.source)) if isinstance(rows, Aligned) else np.transpose(rows)  # type: ignore[call-overload]


@dataclass(frozen=True, eq=False)
class _Narrowed(View):
    """Some columns of the source."""

    places: list[int]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape[0], len(self.places)

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        return read(self.source, index)[:, self.places]


def _split_columns(file: str, table: FileRows, layout: ReadOptions) -> FileRows:
    """Take out of the matrix the columns that flags name by their numbers."""
    asked = {"--label-column": layout.label_column, "--id-column": layout.id_column, "--groups": layout.group_column}
    if layout.labelled and layout.label_column is None:
        raise ValueError(f"{file} holds no labels; give a file of them with --labels, or a number with --label-column")
    rows = table.features
    if len(rows.shape) != 2 or not (layout.drop or layout.keep or any(asked.values())):
        return table
    columns = [Column(place, "", "real") for place in range(rows.shape[1])]
    places = [None if name is None else find_column(file, columns, name, flag).place for flag, name in asked.items()]
    taken = {*places, *flagged_places(file, columns, layout.drop, "--drop-column", layout)}
    narrowed = _Narrowed(rows, [place for place in range(len(columns)) if place not in taken])
    confirmed = flagged_places(file, columns, layout.keep, "--keep-column", layout)
    kept = tuple(number for number, place in enumerate(narrowed.places) if place in confirmed)
    if taken == {None}:
        return replace(table, kept=kept)
    labels, ids, groups = (
        None if place is None else _plain(np.concatenate([block[:, place].copy() for _, block in blocks(rows)]))
        for place in places
    )
    features = read(narrowed) if type(rows) is np.ndarray else narrowed
    return FileRows(features, labels, ids, groups, notes=table.notes, kept=kept)
