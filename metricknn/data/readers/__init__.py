"""Files of every format, as tables of features and labels. `signatures` tells a file's format.

Formats with columns share `batches.ColumnFile` and `roles.assign_roles`, and formats with named arrays share
`containers.choose_table`, so that each question about a file is answered in one place.
"""

import json
import re
import warnings
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.files import FilePath
from metricknn.data.identifiers import serial_dates, suspects
from metricknn.data.readers import awa2
from metricknn.data.readers.arff import open_arff
from metricknn.data.readers.constraints import constraint_members, read_constraints
from metricknn.data.readers.containers import choose_table, choose_vector
from metricknn.data.readers.h5ad import read_h5ad
from metricknn.data.readers.hdf5 import open_hdf5
from metricknn.data.readers.json_records import open_json
from metricknn.data.readers.libsvm import is_libsvm, read_libsvm
from metricknn.data.readers.matlab import open_matlab
from metricknn.data.readers.numpy_files import open_npy, open_npz, open_vecs
from metricknn.data.readers.options import FileRows, ReadOptions
from metricknn.data.readers.parquet import open_parquet, read_parquet
from metricknn.data.readers.signatures import file_format, parquet_parts
from metricknn.data.readers.tensors import open_safetensors
from metricknn.data.readers.text import open_text, text_lines
from metricknn.data.readers.vectors import Vector, read_text_vector
from metricknn.data.readers.word_vectors import are_word_vectors, open_word_vectors
from metricknn.data.rows import View, block_rows, read
from metricknn.data.sparse import SparseRows
from metricknn.data.validation import Checked, check_rows

__all__ = [
    "constraint_members",
    "file_format",
    "files_behind",
    "open_npz",
    "read_constraints",
    "read_ids",
    "read_matrix",
    "read_vector",
]

_WITH_ARRAYS = {
    "npy": open_npy,
    "npz": open_npz,
    "vecs": open_vecs,
    "matlab": open_matlab,
    "safetensors": open_safetensors,
    "hdf5": open_hdf5,
    "h5ad": open_hdf5,
}
_WITH_COLUMNS = {
    "text": open_text,
    "json": open_json,
    "arff": open_arff,
    "words": open_word_vectors,
    "parquet": open_parquet,
}
_OWN_READERS = {
    "parquet": read_parquet,
    "h5ad": read_h5ad,
    "libsvm": read_libsvm,
    "zip": awa2.read_awa2,
    "folder": awa2.read_awa2,
}


def read_table(path: FilePath, options: ReadOptions) -> FileRows:
    """The checked rows of a file, as wide as ``options.width`` if that is given."""
    path = Path(path)
    table = _read(path, options)
    if table.test is None:
        return _checked(table, path.name, options)
    train = _checked(table, f"the training part of {path.name}", options)
    return replace(
        train, test=_checked(table.test, f"the test part of {path.name}", train.options_for_queries(options))
    )


def _read(path: Path, options: ReadOptions) -> FileRows:
    if path.exists() and awa2.awa2_files(path):
        return awa2.read_awa2(path, options)
    name = file_format(path)
    if name == "text" and path.is_file():
        name = _text_format(path, options)
    if name in _OWN_READERS:
        return _OWN_READERS[name](path, options)
    if name in _WITH_COLUMNS:
        return _WITH_COLUMNS[name](path, options).table(options)
    arrays = _WITH_ARRAYS[name](path)
    if {"format_version", "settings", "codes"} <= set(arrays) and not options.features:
        raise ValueError(f"{path} is a metricknn model, not data; give a file of rows in its place")
    return choose_table(path.name, arrays, options)


def _text_format(path: Path, options: ReadOptions) -> str:
    """Several text formats are often saved as .txt or .dat, or with no suffix."""
    lines = list(islice(text_lines(path, options), 20))
    start = next((line.strip() for line in lines if line.strip() and not line.startswith("%")), "%")
    if start.lower().startswith("@relation"):
        return "arff"
    if re.fullmatch(r'\{".*\}|\[[^][]*,[^][]*\]', start) and _is_json(start):
        return "json"
    if is_libsvm(lines):
        return "libsvm"
    return "words" if are_word_vectors(lines, options) else "text"


def _is_json(text: str) -> bool:
    with suppress(ValueError):
        return bool(json.loads(text))
    return False


def open_vector(path: FilePath, name: str | None, options: ReadOptions) -> Vector:
    """A file of labels or groups. ``name`` picks the column or array where there are several."""
    path = Path(path)
    form = file_format(path)
    if form == "text":
        return read_text_vector(path, name, options)
    if form in _WITH_COLUMNS:
        arrays = _WITH_COLUMNS[form](path, options).vectors()
    elif form in _WITH_ARRAYS:
        arrays = _WITH_ARRAYS[form](path)
    else:
        raise ValueError(f"cannot take labels or groups from {path}; give a text file with one on each line")
    ids = arrays.pop(options.id_column).whole(options) if options.id_column in arrays else None
    return Vector(path.name, choose_vector(path.name, arrays, name, options), ids)


def read_vector(path: FilePath, count: int, ids: np.ndarray | None = None, **layout: Any) -> np.ndarray:
    """A file's labels or groups for ``count`` rows, in their order: by identifier where both sides have ``ids``."""
    return open_vector(path, None, ReadOptions(**layout)).for_rows(count, ids)


def read_ids(path: FilePath, known: np.ndarray, **layout: Any) -> list[Any]:
    """The ids that a file lists. ``known`` holds the ids that it may name."""
    return open_vector(path, layout.get("id_column"), ReadOptions(**layout)).values.tolist()


def files_behind(path: FilePath) -> list[Path]:
    """The files on disk that reading this path would read."""
    return awa2.awa2_files(Path(path)) or list(parquet_parts(Path(path)))


def read_matrix(path: FilePath) -> np.ndarray:
    """The one matrix that a file holds."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # no column of it is an identifier
        return read(read_table(path, ReadOptions(samples="rows")).features)


def _checked(table: FileRows, title: str, options: ReadOptions) -> FileRows:
    features = table.features
    if options.width and features.shape[1:] == (options.width + 1,):
        raise ValueError(
            f"{title} has {options.width + 1} features, but the references have {options.width}; "
            "if one column holds labels or identifiers, give its number with `label_column` or `id_column`"
        )
    if table.ids is not None and table.ids.shape != features.shape[:1]:
        raise ValueError(f"{title} has {table.ids.size:,} identifiers for {table.count:,} rows; check `id_column`")
    if isinstance(features, SparseRows):
        return replace(table, features=check_rows(features, title, width=options.width))
    types = options.types if options.width else table.column_types(options)
    checked = check_rows(features, title, width=options.width, names=table.feature_names, types=types)
    table = replace(
        table, features=Checked(checked, title) if checked is features and isinstance(features, View) else checked
    )
    if not options.width:
        _warn_of_identifiers(table, title)
    return table


def _warn_of_identifiers(table: FileRows, title: str) -> None:
    sample = read(table.features, slice(0, max(block_rows(table.features.shape[1]), 100)))
    doubts = dict.fromkeys(serial_dates(sample), "could be a spreadsheet's dates")
    doubts |= dict.fromkeys(suspects(sample), "seldom or never repeat, as an identifier would")
    for place in sorted(set(doubts) - {*table.kept, *table.text}):
        warnings.warn(
            f"{table.column_title(place)} of {title} holds whole numbers that {doubts[place]}, "
            "but is used as a feature; leave it out with `id_column` or `drop`, or confirm it with `keep`",
            stacklevel=2,
        )
