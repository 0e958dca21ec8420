"""Which of a file's arrays hold the features and the labels, and which way its samples lie."""

from contextlib import suppress
from typing import Any

import numpy as np

from metricknn.data.labels import NoLabels
from metricknn.data.names import LABEL_NAMES, is_identifier, listing, place_of, places_of
from metricknn.data.readers.contents import Dataset, base_name, dataset_of, part_name, read_parts
from metricknn.data.readers.joins import Identifiers
from metricknn.data.readers.options import KEYWORDS, Names
from metricknn.data.readers.source import Source
from metricknn.data.readers.stored import Arrays, Stored, plain_values
from metricknn.data.rows import Rows, read
from metricknn.data.sparse import some_columns

_FEATURE_NAMES = ("features", "feature", "embeddings", "embedding", "data")
_LABEL_NAMES = (*LABEL_NAMES, "targets")


def read_arrays(source: Source, arrays: Arrays) -> Dataset:
    """The features and labels among a file's arrays, with the test part where their names mark one."""
    if {"format_version", "settings"} <= set(arrays) and not source.features:
        raise ValueError(f"{source.name} is a metricknn model, not data; give a file of rows in its place")
    marks = {part_name(name) for name, array in arrays.items() if array.is_matrix}
    if len(marks) < 2:  # with no second part, the names' marks mean nothing
        return _read_part(source, arrays)
    parts = {part: {name: array for name, array in arrays.items() if part_name(name) == part} for part in marks}
    for part, found in parts.items():
        if source.features in found and (part != "train" or (source.like and not source.both_parts)):
            return _read_part(source, found).noting(f"{source.name}: took the {part} rows.")
    return read_parts(source, parts, _read_part)


def choose_vector(source: Source, arrays: Arrays, name: str | None) -> np.ndarray:
    """The labels, groups or identifiers in a file that is given for them alone."""
    if len(arrays) == 1:
        return next(iter(arrays.values())).vector(source)
    return (_named(source, arrays, name, "`label_column`") if name else _labels(source, arrays, None)).vector(source)


def identifying_arrays(source: Source, arrays: Arrays) -> Identifiers:
    """Those of a file's vectors that can be read and whose values seldom repeat, unless they are named as labels."""
    found = {}
    for name, array in arrays.items():
        with suppress(ValueError):
            if len(arrays) > 1 and array.is_vector and base_name(name) not in _LABEL_NAMES:
                found[base_name(name)] = array.vector(source)
    return {name: ids for name, ids in found.items() if ids.dtype.kind != "f" and 2 * len(set(ids)) > len(ids)}


def _read_part(source: Source, arrays: Arrays) -> Dataset:
    features = source.features_in(lambda name: _find(arrays, name))
    matrix = _named(source, arrays, features, "`features`") if features else _features(source, arrays)
    is_bare = list(arrays) == [""]
    roles = {} if is_bare else source.roles_in(lambda name: _find(arrays, name))
    vectors: dict[str, Any] = _found_by_name(source, arrays, matrix) if source.by_name else {}
    for role in filter(source.reads, roles):
        named = [_named(source, arrays, name, KEYWORDS[role]).vector(source) for name in roles[role]]
        vectors[role] = named[0] if len(named) == 1 else np.column_stack(named)
    vectors["join_ids"] = identifying_arrays(source, arrays) if source.joins else {}
    if source.labelled and is_bare and not source.label_column:
        matrix.rows(source)  # an array that cannot be read at all is told of first
        raise NoLabels(
            f"{source.name} holds no labels; give a file of them with `labels`, or a number with `label_column`"
        )
    if source.labelled and not is_bare and "labels" not in roles:
        vectors["labels"] = _labels(source, arrays, matrix).vector(source)
    count = source.rows
    if "labels" in vectors:
        vectors["labels"] = _by_sample(vectors["labels"], matrix.shape)
        count = len(vectors["labels"])
    rows, notes = _oriented(source, matrix, count)
    layout: dict[str, Any] = {"names": matrix.names}
    if len(rows.shape) == 2 and (source.drop or source.keep or (is_bare and source.named)):
        rows, layout = _without_columns(source, rows, matrix.names, vectors, is_bare)
    columns = roles | ({"features": (features,)} if features else {})
    return dataset_of(source, rows, vectors, columns=columns, **layout).noting(*notes)


def _without_columns(
    source: Source, rows: Rows, names: Names | None, vectors: dict[str, Any], is_bare: bool
) -> tuple[Rows, dict[str, Any]]:
    """The rows without the columns that the user has named, and the keywords of `dataset_of` that describe the rest.

    The named columns of a bare matrix are added to the ``vectors``, as labels and the like.
    """
    titles = names or [""] * rows.shape[1]
    taken = source.places("drop", titles)
    for role, given in source.roles_in(lambda name: places_of(name, titles)).items() if is_bare else ():
        places = [place_of(name, titles, source.name, KEYWORDS[role]) for name in given]
        taken += places
        if source.reads(role):
            values = plain_values(read(some_columns(rows, places)))
            vectors[role] = values[:, 0] if len(places) == 1 else values
    rest = np.delete(np.arange(len(titles)), taken).tolist()
    rows = some_columns(rows, rest) if taken else rows
    names = names and tuple(names[place] for place in rest)
    return rows, {"names": names, "places": rest, "kept": source.places("keep", titles)}


def _called(arrays: Arrays, *base_names: str) -> list[str]:
    return [name for name in arrays if base_name(name) in base_names]


def _find(arrays: Arrays, name: str) -> list[str]:
    """The arrays that a user's name may mean."""
    paths = [path for path in (name.lstrip("/"), name.replace(".", "/")) if path in arrays]
    return paths[:1] or _called(arrays, base_name(name))


def _named(source: Source, arrays: Arrays, name: str, keyword: str) -> Stored:
    return _only(arrays, _find(arrays, name), f"{source.name} has no one array {name!r}; give {keyword}")


def _only(arrays: Arrays, candidates: list[str], complaint: str) -> Stored:
    if len(candidates) != 1:
        choices = listing(f"{name!r} {arrays[name].shape}" for name in candidates or arrays)
        raise ValueError(f"{complaint} one of: {choices}")
    return arrays[candidates[0]]


def _fits(array: Stored, matrix: Stored | None) -> bool:
    """Whether it is a vector with a value for each row, or each column, of the matrix if there is one."""
    return array.is_vector and (not matrix or max(array.shape) in matrix.shape)


def _found_by_name(source: Source, arrays: Arrays, matrix: Stored) -> dict[str, np.ndarray]:
    vectors = {}
    for role, names in {"labels": _called(arrays, *LABEL_NAMES), "ids": _called(arrays, "id", "ids")}.items():
        if len(names) == 1 and _fits(arrays[names[0]], matrix):
            vectors[role] = arrays[names[0]].vector(source)
    return vectors


def _features(source: Source, arrays: Arrays) -> Stored:
    matrices = [name for name, array in arrays.items() if array.is_matrix and base_name(name) not in _LABEL_NAMES]
    wide = [name for name in matrices if not arrays[name].is_vector]
    named = _called(arrays, *_FEATURE_NAMES)
    # A second matrix of as many rows may be another embedding of the same samples.
    rivals = [name for name in wide if named and arrays[name].shape[:1] == arrays[named[0]].shape[:1]]
    candidates = _called(arrays, "x", "") or (named if len(rivals) < 2 else rivals) or wide or matrices
    if source.like and "features" in source.like.columns:  # then the usual names say nothing
        candidates = [name for name in wide if source.schema.width in arrays[name].shape] or candidates
    return _only(arrays, candidates, f"cannot tell which array of {source.name} holds the features; give `features`")


def _labels(source: Source, arrays: Arrays, matrix: Stored | None) -> Stored:
    others = {name: array for name, array in arrays.items() if array is not matrix}
    fitting = [name for name, array in others.items() if _fits(array, matrix)]
    named = _called(others, *_LABEL_NAMES)
    unnamed = [name for name in fitting if not is_identifier(base_name(name))]
    if matrix and not (named or unnamed):
        raise NoLabels(f"no array of {source.name} holds the labels; give a file of them with `labels`")
    return _only(
        arrays,
        [name for name in named if name in fitting] or named or unnamed,
        f"cannot tell which array of {source.name} holds the labels; give a file with `labels`, or `label_column`",
    )


def _oriented(source: Source, matrix: Stored, count: int | None) -> tuple[Any, list[str]]:
    """The matrix with a sample in each row, given the ``count`` of labels if that is known; and a note on that."""
    width = source.schema.width
    if matrix.shape == (width,):
        return matrix.whole(source)[None], [f"{source.name} is read as one row."]
    samples = source.samples
    if len(matrix.shape) == 2 and not samples:
        ways = {"rows": matrix.shape, "columns": matrix.shape[::-1]}
        fitting = [way for way, shape in ways.items() if count in (None, shape[0]) and width in (0, shape[1])]
        either_way = source.path.suffix.lower() == ".mat"  # MATLAB has no custom of samples in rows
        if len(fitting) == 2 and either_way and max(matrix.shape) > 1:
            raise ValueError(
                f"{matrix.title} has shape {matrix.shape}, so either its rows or its columns may be the samples; "
                'give `samples="rows"` or `samples="columns"`'
            )
        samples = fitting[0] if fitting and (either_way or count) else None
    if len(matrix.shape) == 2 and samples == "columns":
        return matrix.rows(source).T, [f"{source.name}: each of the {matrix.shape[1]:,} columns is a sample."]
    return matrix.rows(source), []


def _by_sample(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A matrix of labels with a sample in each row. MATLAB's files often have one in each column."""
    if labels.ndim != 2 or labels.shape[0] == shape[0] or labels.shape[1] not in shape:
        return labels
    return labels.T if labels.shape[0] not in shape or labels.shape[0] < labels.shape[1] else labels
