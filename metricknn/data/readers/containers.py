"""Which of a file's arrays hold the features and the labels, and which way its samples lie."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from metricknn.data.labels import NoLabels
from metricknn.data.names import LABEL_NAMES, is_identifier, listing, place_of, places_of
from metricknn.data.readers.contents import Dataset, base_name, dataset_of, part_name, read_parts
from metricknn.data.readers.options import KEYWORDS, ReadOptions
from metricknn.data.readers.stored import Stored, plain_values
from metricknn.data.rows import Rows, read
from metricknn.data.sparse import some_columns

_FEATURE_NAMES = ("features", "feature", "embeddings", "embedding", "data")


def read_arrays(file: str, arrays: dict[str, Stored], options: ReadOptions) -> Dataset:
    """The features and labels among a file's arrays, with the test part where their names mark one."""
    if {"format_version", "settings"} <= set(arrays) and not options.features:
        raise ValueError(f"{file} is a metricknn model, not data; give a file of rows in its place")
    parts: dict[str, dict[str, Stored]] = {}
    for name, array in arrays.items():
        parts.setdefault(part_name(name), {})[name] = array
    parts = {part: found for part, found in parts.items() if any(array.is_matrix for array in found.values())}
    if len(parts) < 2:  # with no second part, the names' marks mean nothing
        return _Arrays(file, arrays, options).dataset()
    for part, found in parts.items():
        if options.features in found and (options.like or part != "train"):
            return _Arrays(file, found, options).dataset().noting(f"{file}: took the {part} rows.")
    return read_parts(file, parts, lambda found, how: _Arrays(file, found, how).dataset(), options)


def choose_vector(file: str, arrays: dict[str, Stored], name: str | None, options: ReadOptions) -> np.ndarray:
    """The labels or groups in a file that is given for them alone."""
    if len(arrays) == 1:
        return next(iter(arrays.values())).vector(options)
    choices = _Arrays(file, arrays, options)
    return (choices.named(name, "`label_column`") if name else choices.labels(None)).vector(options)


@dataclass
class _Arrays:
    """The arrays of one part of a file."""

    file: str
    arrays: dict[str, Stored]
    options: ReadOptions

    def dataset(self) -> Dataset:
        options = self.options
        matrix = self.named(options.features, "`features`") if options.features else self.features()
        is_bare = list(self.arrays) == [""]
        sources = {} if is_bare else options.roles_in(self.find)
        vectors = {role: self.joined(names, role) for role, names in sources.items() if options.reads(role)}
        if options.labelled and is_bare and not options.label_column:
            matrix.rows(options)  # an array that cannot be read at all is told of first
            raise NoLabels(
                f"{self.file} holds no labels; give a file of them with `labels`, or a number with `label_column`"
            )
        if options.labelled and not is_bare and "labels" not in vectors:
            vectors["labels"] = self.labels(matrix).vector(options)
        if options.by_name:
            vectors = self.found_by_name(matrix) | vectors
        if "labels" in vectors:
            vectors["labels"] = _by_sample(vectors["labels"], matrix.shape)
        rows, notes = self.oriented(matrix, len(vectors["labels"]) if "labels" in vectors else options.rows)
        if len(rows.shape) != 2 or not (options.drop or options.keep or (is_bare and options.named)):
            return dataset_of(self.file, rows, options, vectors, names=matrix.names, columns=sources).noting(*notes)
        return self.without_columns(rows, matrix.names, vectors, is_bare).noting(*notes)

    def without_columns(self, rows: Rows, names: Any, vectors: dict[str, Any], is_bare: bool) -> Dataset:
        """The rows without the columns that the user has named. Those of a bare matrix may give labels and the like."""
        options = self.options
        titles = names or [""] * rows.shape[1]

        def places(given: Any, keyword: str) -> list[int]:
            present = [name for name in given if not options.like or keyword in KEYWORDS.values() or has(name)]
            return [place_of(name, titles, self.file, keyword) for name in present]

        def has(name: str) -> list[int]:
            return places_of(name, titles)

        taken = places(options.drop, "`drop`")
        for role, given in options.roles_in(has).items() if is_bare else ():
            taken += (found := places(given, KEYWORDS[role]))
            if options.reads(role):
                values = plain_values(read(some_columns(rows, found)))
                vectors[role] = values[:, 0] if len(found) == 1 else values
        rest = np.delete(np.arange(len(titles)), taken).tolist()
        return dataset_of(
            self.file,
            some_columns(rows, rest) if taken else rows,
            options,
            vectors,
            names=names and tuple(names[place] for place in rest),
            places=rest,
            kept=places(options.keep, "`keep`"),
        )

    def joined(self, names: tuple[str, ...], role: str) -> np.ndarray:
        vectors = [self.named(name, KEYWORDS[role]).vector(self.options) for name in names]
        return vectors[0] if len(vectors) == 1 else np.column_stack(vectors)

    def found_by_name(self, matrix: Stored) -> dict[str, np.ndarray]:
        fitting = {name for name, array in self.arrays.items() if array.is_vector and max(array.shape) in matrix.shape}
        candidates = {"labels": self.called(*LABEL_NAMES), "ids": self.called("id", "ids")}
        sure = {role: names[0] for role, names in candidates.items() if len(names) == 1 and names[0] in fitting}
        return {role: self.arrays[name].vector(self.options) for role, name in sure.items()}

    def find(self, name: str) -> list[str]:
        paths = [path for path in (name.lstrip("/"), name.replace(".", "/")) if path in self.arrays]
        return paths[:1] or self.called(base_name(name))

    def called(self, *base_names: str) -> list[str]:
        return [name for name in self.arrays if base_name(name) in base_names]

    def named(self, name: str, keyword: str) -> Stored:
        return self.only(self.find(name), f"{self.file} has no one array {name!r}; give {keyword}")

    def only(self, candidates: list[str], complaint: str) -> Stored:
        if len(candidates) != 1:
            choices = listing(f"{name!r} {self.arrays[name].shape}" for name in candidates or self.arrays)
            raise ValueError(f"{complaint} one of: {choices}")
        return self.arrays[candidates[0]]

    def features(self) -> Stored:
        label_names = (*LABEL_NAMES, "targets")
        matrices = [
            name for name, array in self.arrays.items() if array.is_matrix and base_name(name) not in label_names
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
        unnamed = [name for name in fitting if not is_identifier(base_name(name))]
        if matrix and not (named or unnamed):
            raise NoLabels(f"no array of {self.file} holds the labels; give a file of them with `labels`")
        return self.only(
            [name for name in named if name in fitting] or named or unnamed,
            f"cannot tell which array of {self.file} holds the labels; give a file with `labels`, or `label_column`",
        )

    def oriented(self, matrix: Stored, count: int | None) -> tuple[Rows, list[str]]:
        """The matrix with a sample in each row, given the ``count`` of labels if that is known; and a note on that."""
        if matrix.shape == (self.options.schema.width,):
            return matrix.whole(self.options)[None], [f"{self.file} is read as one row."]
        if len(matrix.shape) != 2 or (self.options.samples or self.samples(matrix, count)) == "rows":
            return matrix.rows(self.options), []
        columns: Any = matrix.rows(self.options)
        return columns.T, [f"{self.file}: each of the {matrix.shape[1]:,} columns is a sample."]

    def samples(self, matrix: Stored, count: int | None) -> str:
        ways = {"rows": matrix.shape, "columns": matrix.shape[::-1]}
        width = self.options.schema.width
        fitting = [way for way, shape in ways.items() if count in (None, shape[0]) and width in (0, shape[1])]
        either_way = self.file.lower().endswith(".mat")  # MATLAB has no custom of samples in rows
        if len(fitting) == 2 and either_way and max(matrix.shape) > 1:
            raise ValueError(
                f"{matrix.title} has shape {matrix.shape}, so either its rows or its columns may be the samples; "
                'give `samples="rows"` or `samples="columns"`'
            )
        return "columns" if fitting == ["columns"] and (either_way or count) else "rows"


def _by_sample(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A matrix of labels with a sample in each row. MATLAB's files often have one in each column."""
    if labels.ndim != 2 or labels.shape[0] == shape[0] or labels.shape[1] not in shape:
        return labels
    return labels.T if labels.shape[0] not in shape or labels.shape[0] < labels.shape[1] else labels
