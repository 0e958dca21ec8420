"""Parquet files: a column for each feature, or one column of lists as Hugging Face datasets write it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.extras import import_extra
from metricknn.data.readers.columns import Column, Kind, assign_roles
from metricknn.data.readers.faults import reading
from metricknn.data.readers.options import FileRows, ReadOptions
from metricknn.data.readers.stored import Stored

_SAMPLE_ROWS = 200
_BATCH_ROWS = 4096


def read_parquet(path: Path, layout: ReadOptions) -> FileRows:
    """The table in a Parquet file."""
    with _open(path) as file:
        roles = assign_roles(path.name, _columns(path, file), layout)
        features = _features(path, file, roles.features, layout)
        vectors = {role: _vector(path, file, column) for role, column in roles.vectors.items()}
    return roles.table(path.name, features, vectors, layout)


def open_parquet_vectors(path: Path) -> dict[str, Stored]:
    """The columns of a file that is given for its labels or groups alone."""
    file = _open(path)
    shape, dtype = (file.metadata.num_rows,), np.dtype(object)
    return {
        column.name: Stored(f"{column} in {path.name}", shape, dtype, partial(_vector, path, file, column))
        for column in _columns(path, file)
        if column.kind not in ("index", "list", "empty")
    }


def _open(path: Path) -> Any:
    parquet = import_extra("pyarrow.parquet", "formats", f"reading {path.name}")
    with reading(path):
        return parquet.ParquetFile(path)


def _batches(path: Path, file: Any, columns: list[Column] | None, rows: int = _BATCH_ROWS) -> Iterator[Any]:
    with reading(path):
        yield from file.iter_batches(rows, columns=[column.name for column in columns] if columns else None)


def _columns(path: Path, file: Any) -> list[Column]:
    sample = next(_batches(path, file, None, _SAMPLE_ROWS), None)
    if sample is None:
        raise ValueError(f"{path.name} is empty: it has no rows; export it again")
    if len(set(sample.column_names)) < sample.num_columns:
        raise ValueError(f"{path.name} has two columns of one name; rename one")
    index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
    return [
        _column(place, name, values, name in index)
        for place, (name, values) in enumerate(zip(sample.column_names, sample.columns, strict=True))
    ]


def _column(place: int, name: str, sample: Any, is_index: bool) -> Column:
    from pyarrow import types

    if hasattr(sample.type, "value_field"):
        return Column(place, name, "list" if _is_numeric(sample.type.value_type) else "empty")
    if hasattr(sample.type, "storage_type"):  # Arrow's tensor type wraps a list
        return _column(place, name, sample.storage, is_index)
    if types.is_nested(sample.type):
        return Column(place, name, "empty")
    values = sample.drop_null().to_pylist()
    kind: Kind = "text"
    if _is_numeric(sample.type):
        kind = "real" if any(value % 1 for value in values) else "whole"
    return Column(place, name, "index" if is_index else kind, len(set(values)) < len(values))


def _is_numeric(arrow_type: Any) -> bool:
    from pyarrow import types

    return any(test(arrow_type) for test in (types.is_integer, types.is_floating, types.is_boolean, types.is_decimal))


def _features(path: Path, file: Any, columns: list[Column], layout: ReadOptions) -> np.ndarray:
    features, start = None, 0
    for batch in _batches(path, file, columns):
        if columns[0].kind == "list":
            block = _lists(path, batch.column(0), columns[0], start, None if features is None else features.shape[1])
        else:
            block = np.column_stack([_numbers(path, batch.column(column.name), column) for column in columns])
        if not np.isfinite(block).all():
            row, place = np.argwhere(~np.isfinite(block))[0]
            column = columns[min(place, len(columns) - 1)]
            raise _bad_row(path, start + row, column, "is missing, NaN or infinite")
        if features is None:
            layout.require_room(file.metadata.num_rows * block[0].nbytes, f"the table in {path.name}")
            features = np.empty((file.metadata.num_rows, block.shape[1]), block.dtype)
        features[start : start + len(block)] = block
        start += len(block)
    if features is None or start != len(features):
        raise ValueError(f"{path.name} is damaged: it holds fewer rows than it claims; copy or export it again")
    return features


def _numbers(path: Path, values: Any, column: Column) -> np.ndarray:
    if not _is_numeric(values.type):
        raise ValueError(f"the column {column} of {path.name} holds {values.type}, not numbers; convert it")
    numbers = values.to_numpy(zero_copy_only=False)
    return numbers.astype(np.float64) if numbers.dtype == object else numbers


def _lists(path: Path, lists: Any, column: Column, start: int, width: int | None) -> np.ndarray:
    lists = getattr(lists, "storage", lists)
    lengths = lists.value_lengths().fill_null(0).to_numpy()
    width = width or int(np.median(lengths))
    for row in np.flatnonzero((lengths != width) | (lengths == 0))[:1]:
        raise _bad_row(path, start + row, column, f"holds {lengths[row]} numbers, but other rows hold {width}")
    return _numbers(path, lists.flatten(), column).reshape(len(lists), width)


def _vector(path: Path, file: Any, column: Column) -> np.ndarray:
    values = [value for batch in _batches(path, file, [column]) for value in batch.column(0).to_pylist()]
    if None in values:
        raise _bad_row(path, values.index(None), column, "is missing")
    return np.array(values)


def _bad_row(path: Path, row: int, column: Column, fault: str) -> ValueError:
    return ValueError(f"row {row} (counted from 0), column {column} of {path.name} {fault}; mend or drop the row")
